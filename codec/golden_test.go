package codec_test

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
)

var update = flag.Bool("update", false, "write the golden streams anew")

// Each file is drawn for this test. Its stream lies beside it as
// FILE.FIDELITY.stream.
var golden = []struct {
	file, route string
	fidelity    codec.Fidelity
}{
	{"colour.ppm", "pnm", codec.Exact},
	{"colour.ppm", "pnm", codec.Text},
	{"colour.ppm", "pnm", codec.Bounded},
	{"colour.ppm", "pnm", codec.Latent},
	{"alpha.png", "png", codec.Exact},
	{"few-colours.bmp", "bmp", codec.Exact},
	{"screen.png", "png", codec.Exact},
	{"lzw.tif", "tiff", codec.Exact},
	{"bilevel.tif", "tiff", codec.Exact},
	{"baseline.jpg", "jpeg", codec.Exact},
	{"progressive.jpg", "jpeg", codec.Exact},
	{"signed.dcm", "dicom", codec.Exact},
	{"readings.txt", codec.RouteBytes, codec.Exact},

	// These need version 2. libjpeg, libtiff, DCMTK, FFmpeg and img2pdf coded most of them.
	{"cut-progressive.jpg", "jpeg", codec.Exact},
	{"sloppy.jpg", "jpeg", codec.Exact},
	{"thermal.jpg", "jpeg", codec.Exact},
	{"movie.mkv", "mjpeg", codec.Exact},
	{"scan.pdf", "pdf", codec.Exact},
	{"sky.fits", "fits", codec.Exact},
	{"rle.dcm", "dicom", codec.Exact},
	{"lossless.dcm", "dicom", codec.Exact},
	{"group3.tif", "tiff", codec.Exact},
	{"jpeg-strips.tif", "tiff", codec.Exact},
	{"packbits.tif", "tiff", codec.Exact},
	{"mosaic.dng", "tiff", codec.Exact},
	{"no-data.tif", "tiff", codec.Bounded},
}

func TestGoldenStreams(t *testing.T) {
	for _, g := range golden {
		name := g.file + "." + g.fidelity.String()
		t.Run(name, func(t *testing.T) {
			file, err := os.ReadFile(filepath.Join("testdata", "golden", g.file))
			if err != nil {
				t.Fatal(err)
			}
			frames, sent := encode(t, file, codec.EncodeOptions{Quality: codec.Quality{Fidelity: g.fidelity, MaxError: 3}})
			path := filepath.Join("testdata", "golden", name+".stream")
			if *update {
				if err := os.WriteFile(path, flatten(frames), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			stream, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if _, lossy := encode(t, file, codec.EncodeOptions{Quality: codec.Quality{Fidelity: codec.Latent}}); lossy.Fidelity != codec.Exact && !codec.MayChange(container.InMemory(file)) {
				t.Error("it changes, and MayChange denies that it can")
			}
			if sent.Route != g.route || !bytes.Equal(flatten(frames), stream) {
				t.Errorf("the encoder gives another stream, by route %s", sent.Route)
			}
			// A receiver of the stream's version gets the same, and an older one what it reads.
			for version := 1; version <= codec.Version; version++ {
				older, _ := encode(t, file, codec.EncodeOptions{Quality: codec.Quality{Fidelity: g.fidelity, MaxError: 3}, Version: version})
				if int(older[0].Data[0]) > version || int(frames[0].Data[0]) <= version && !bytes.Equal(flatten(older), stream) {
					t.Errorf("a receiver of version %d gets another stream, of version %d", version, older[0].Data[0])
				}
			}
			got, arrived := decode(t, unflatten(stream))
			var want, content bytes.Buffer
			if sent.Content(&want, container.InMemory(file)) != nil || arrived.Content(&content, container.InMemory(got)) != nil || !bytes.Equal(content.Bytes(), want.Bytes()) {
				t.Error("the stream decodes to another file")
			}
		})
	}
}
