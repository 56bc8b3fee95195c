package codec_test

import (
	"bytes"
	"path"
	"testing"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/internal/format/containertest"
)

func TestCorpusDeviceFilesShrinkLikeTheirControls(t *testing.T) {
	sizes := map[string]int{}
	containertest.Corpus(t, "devices", func(t *testing.T, name string, file []byte) {
		frames, sent := encode(t, file, codec.EncodeOptions{})
		if got, _ := decode(t, frames); !bytes.Equal(got, file) || sent.Route == codec.RouteBytes && path.Ext(name) != ".tsv" {
			t.Errorf("the file changes, or goes as bytes: %s", sent.Reason)
		}
		sizes[path.Base(name)] = streamSize(frames)
		t.Logf("%d bytes become %d", len(file), streamSize(frames))
	})
	for name, most := range map[string]int{"pdf-c02.pdf": 147_500, "webcam-mjpeg.jpg": 82_900, "flir-vuepro.jpg": 200_000, "dcm-us-cine-jpeg.dcm": 80_000} {
		if size := sizes[name]; size == 0 || size > most {
			t.Errorf("%s takes %d bytes, want at most %d", name, size, most)
		}
	}
	for control, names := range map[string][]string{
		"dcm-ct2-native.dcm":          {"dcm-ct2-rle.dcm", "dcm-ct2-jpegll.dcm"},
		"ffmpeg-packbits-control.tif": {"ffmpeg-packbits.tif"},
		"mosaic-control.tif":          {"mosaic-sub-directory.dng"},
		"page-control.jpg":            {"page.pdf", "jpeg-inside.dcm"},
		"sky-control.pgm":             {"sky.fits"},
		"control.jpg": {
			"fill-byte-before-restart.jpg", "spare-byte-before-restart.jpg", "spare-bytes-before-end.jpg", "one-byte-before-start.jpg",
			"last-100-bytes-lost.jpg", "last-tenth-lost.jpg", "no-end-mark.jpg", "zero-padded.jpg",
		},
	} {
		for _, name := range names {
			if size := sizes[name]; size == 0 || size > sizes[control]*105/100 {
				t.Errorf("%s takes %d bytes, and %s %d", name, size, control, sizes[control])
			}
		}
	}
}

func TestCorpusBoundedIsNoDearerThanExact(t *testing.T) {
	cost := func(frames []codec.Frame) int { return streamSize(frames) + 32*len(frames) } // with their tags
	for _, dir := range []string{"devices", "formats"} {
		containertest.Corpus(t, dir, func(t *testing.T, _ string, file []byte) {
			exact, _ := encode(t, file, codec.EncodeOptions{})
			if bounded, _ := encode(t, file, lossy(codec.Bounded, codec.DefaultMaxError)); cost(bounded) > cost(exact) {
				t.Errorf("%d bytes against %d", cost(bounded), cost(exact))
			}
		})
	}
}
