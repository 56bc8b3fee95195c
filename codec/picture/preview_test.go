package picture

import (
	"bytes"
	"fmt"
	"image/jpeg"
	"math/rand/v2"
	"testing"

	"github.com/edged/edged/codec/container"
)

// grey returns a PGM of a slope with grain of some strength.
func grey(width, height, grain int) []byte {
	file, random := fmt.Appendf(nil, "P5 %d %d 255\n", width, height), rand.New(rand.NewPCG(1, 2))
	for i := range width * height {
		file = append(file, byte(i%width*100/width+random.IntN(grain)))
	}
	return file
}

func TestAPreviewHasTheSideThatIsAskedForIfItCan(t *testing.T) {
	for _, c := range []struct {
		file       []byte
		side, want int
	}{
		{grey(1400, 700, 8), MinPreviewSide, MinPreviewSide}, {grey(1400, 700, 8), MaxPreviewSide, MaxPreviewSide},
		{grey(200, 100, 8), 640, 200},
		{grey(1280, 960, 256), MaxPreviewSide, MaxPreviewSide * 3 / 4}, // noise, of which no more fits
	} {
		preview, drawn, err := Preview(container.InMemory(c.file), c.side, 200, Memory)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := jpeg.DecodeConfig(bytes.NewReader(preview)); got.Width != c.want || len(preview) > maxChosen || drawn.Rect.Dx() < 200 {
			t.Errorf("at %d: %d wide in %d bytes, from %v: %v", c.side, got.Width, len(preview), drawn.Rect, err)
		}
	}
}

func TestALargerSideNeverMakesAPreviewWorse(t *testing.T) {
	file := container.InMemory(grey(200, 150, 40))
	usual, _, _ := Preview(file, 0, 0, Memory)
	if larger, _, err := Preview(file, 640, 0, Memory); err != nil || len(larger) < len(usual) {
		t.Errorf("%d bytes, and %d at the usual side: %v", len(larger), len(usual), err)
	}
}
