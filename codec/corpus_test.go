package codec_test

import (
	"bytes"
	"image/jpeg"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/internal/format/containertest"
	"github.com/edged/edged/internal/measure"
)

func TestCorpusTextCellsCoverTheInk(t *testing.T) {
	var pages, covered, marked float64
	containertest.Corpus(t, "bench/text-ink", func(t *testing.T, name string, truth []byte) {
		file, err := os.ReadFile(filepath.Join(os.Getenv("EDGED_CORPUS"), "bench/text", strings.TrimSuffix(name, ".tiff")+".png"))
		if err != nil {
			t.Fatal(err)
		}
		_, result := encode(t, file, codec.EncodeOptions{Quality: codec.Quality{Fidelity: codec.Latent}})
		mask, ink := result.TextMask(), rasterOf(t, truth)
		var inked, found, area float64
		for i, m := range mask.Pix {
			area += float64(m / 255)
			if ink.At(i) == 0 {
				inked, found = inked+1, found+float64(m/255)
			}
		}
		pages, covered, marked = pages+1, covered+found/inked, marked+area/float64(len(mask.Pix))
	})
	t.Logf("the text cells cover %.1f%% of the ink and %.1f%% of the area", 100*covered/pages, 100*marked/pages)
	if covered/pages < 0.98 || marked/pages > 0.5 {
		t.Error("want at least 98% and at most 50%")
	}
}

func TestCorpusPreviewShowsThePhotoAndNotItsThumbnail(t *testing.T) {
	containertest.Corpus(t, "bench/camera", func(t *testing.T, _ string, file []byte) {
		config, err := jpeg.DecodeConfig(bytes.NewReader(file))
		if err != nil {
			t.Fatal(err)
		}
		frames, sent := encode(t, file, codec.EncodeOptions{})
		picture, err := codec.Preview(t.Context(), from(frames[:2]), codec.DecodeOptions{})
		if err != nil {
			t.Fatal(err)
		}
		preview := picture.Bounds()
		if want := config.Width / 8; preview.Dx() < want || sent.TextMask().Bounds().Dx() < want {
			t.Errorf("the preview is %v and the mask %v, for a width of %d blocks", preview, sent.TextMask().Bounds(), want)
		}
	})
}

func TestCorpusBoundedTextBeatsJPEGLS(t *testing.T) {
	// What CharLS makes of the same samples with NEAR=2.
	const jpegLS = 6701157
	var total, pages int
	var psnr float64
	containertest.Corpus(t, "bench/text", func(t *testing.T, _ string, file []byte) {
		frames, _ := encode(t, file, codec.EncodeOptions{Quality: codec.Quality{Fidelity: codec.Bounded, MaxError: 2}})
		got, _ := decode(t, frames)
		sent, arrived := rasterOf(t, file), rasterOf(t, got)
		if worst := worstError(sent, arrived, nil); worst > 2 {
			t.Errorf("a sample is off by %d", worst)
		}
		if total += streamSize(frames); sent.Depth == 8 {
			psnr, pages = psnr+measure.PSNR(sent.Pix8, arrived.Pix8), pages+1
		}
	})
	t.Logf("%d bytes, %.1f dB", total, psnr/float64(pages))
	if total >= jpegLS {
		t.Errorf("JPEG-LS takes %d", jpegLS)
	}
}

func TestCorpusPreviewAndLatentsResembleTheImage(t *testing.T) {
	var pages, previewDB, latentDB float64
	var previewBytes, exactBytes, latentBytes int
	containertest.Corpus(t, "bench/bossbase", func(t *testing.T, _ string, file []byte) {
		original := rasterOf(t, file).Pix8
		frames, _ := encode(t, file, codec.EncodeOptions{})
		m, err := codec.Preview(t.Context(), from(frames), codec.DecodeOptions{})
		if err != nil {
			t.Fatal(err)
		}
		preview := make([]uint8, len(original))
		for i := range preview {
			_, green, _, _ := m.At(i%m.Bounds().Dx(), i/m.Bounds().Dx()).RGBA()
			preview[i] = uint8(green >> 8)
		}
		previewDB += measure.PSNR(original, preview)
		got, _, err := tryDecode(t, frames, codec.DecodeOptions{})
		if err != nil || !bytes.Equal(got, file) {
			t.Fatalf("the file does not arrive whole: %v", err)
		}
		previewBytes, exactBytes = previewBytes+streamSize(frames[:2]), exactBytes+streamSize(frames)

		frames, _ = encode(t, file, codec.EncodeOptions{Quality: codec.Quality{Fidelity: codec.Latent}})
		got, _ = decode(t, frames)
		pages, latentDB, latentBytes = pages+1, latentDB+measure.PSNR(original, rasterOf(t, got).Pix8), latentBytes+streamSize(frames)
	})
	t.Logf("preview: %.1f dB after %d of %d bytes; latent: %.1f dB in %d bytes",
		previewDB/pages, previewBytes, exactBytes, latentDB/pages, latentBytes)
	if previewDB/pages < 24 || latentDB/pages < 29 {
		t.Error("want 24 and 29 dB")
	}
}
