package codec_test

import (
	"errors"
	"image/color"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
)

// from gives frames one at a time.
func from(frames []codec.Frame) func() (codec.Frame, error) {
	return func() (f codec.Frame, err error) {
		if len(frames) == 0 {
			return f, io.ErrUnexpectedEOF
		}
		f, frames = frames[0], frames[1:]
		return f, nil
	}
}

func TestEncodeImageDeclinesBeforeAnyFrame(t *testing.T) {
	for _, file := range [][]byte{[]byte("plain text"), []byte("P5 1 1 255 x"), []byte("P5 9 9 255 cut")} {
		_, err := codec.EncodeImage(t.Context(), container.InMemory(file), codec.EncodeOptions{}, func(codec.Frame) error {
			t.Errorf("%q gave a frame", file)
			return nil
		})
		if _, ok := errors.AsType[*codec.NotImageError](err); !ok {
			t.Errorf("%q: got %v, want a NotImageError", file, err)
		}
	}
}

func TestPreviewNeedsOnlyTheLatents(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 5))
	frames, _ := encode(t, netpbm(colourPage, func(_, _, c int) int { return 200 - 70*c + rng.IntN(11) }), codec.EncodeOptions{})
	early := slices.DeleteFunc(frames, func(f codec.Frame) bool { return f.Kind > codec.KindLatent })
	preview, err := codec.Preview(t.Context(), from(early), codec.DecodeOptions{})
	if err != nil {
		t.Fatal(err)
	}
	c := color.RGBAModel.Convert(preview.At(100, 75)).(color.RGBA)
	if preview.Bounds().Dx() != 200 || c.R < 200 || c.G/10 != 13 || c.B > 70 {
		t.Errorf("the preview is %v with the colour %v", preview.Bounds(), c)
	}
	if _, err := codec.Preview(t.Context(), from(early), codec.DecodeOptions{Budget: codec.NewBudget(1000)}); !errors.Is(err, codec.ErrBusy) {
		t.Errorf("without memory: %v", err)
	}
	text, _ := encode(t, []byte("plain text"), codec.EncodeOptions{})
	if _, err := codec.Preview(t.Context(), from(text), codec.DecodeOptions{}); !errors.Is(err, codec.ErrNoPreview) {
		t.Errorf("of a text: %v", err)
	}
}
