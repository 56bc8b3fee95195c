package packbits

import (
	"bufio"
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/edged/edged/codec/container"
	ct "github.com/edged/edged/codec/internal/format/containertest"
)

func again(t *testing.T, stored []byte, rowSize int64) (recipe, written []byte) {
	t.Helper()
	plain, _ := io.ReadAll(NewReader(bufio.NewReader(bytes.NewReader(stored)))) // up to a packet that is cut short
	recipe = Describe(func() io.Reader { return bytes.NewReader(stored) }, int64(len(plain)), rowSize)
	var out bytes.Buffer
	if err := Encode(&out, bytes.NewReader(plain), int64(len(plain)), rowSize, recipe); err != nil {
		t.Fatal(err)
	}
	return recipe, out.Bytes()
}

func TestAnyEncoderIsReproduced(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		r := ct.Picture(rng, container.Shape{Width: 1 + rng.IntN(300), Height: 1 + rng.IntN(9), Channels: 1, Depth: 8})
		stored := ct.PackBits(rng, r.Pix8)
		if _, written := again(t, stored, int64(r.Width)); !bytes.Equal(written, stored) {
			t.Fatalf("%+v comes back with other packets", r.Shape)
		}
	}
}

func TestASteadyEncoderCostsOnlyItsStyle(t *testing.T) {
	r := ct.Picture(rand.New(rand.NewPCG(1, 1)), container.Shape{Width: 400, Height: 40, Channels: 1, Depth: 8})
	for _, s := range []style{{pairsAtStart, 127, 127, false}, {pairsAlways, 128, 128, true}, {pairsNever, 64, 100, false}, {pairsNever, 1, 1, false}} {
		var stored bytes.Buffer
		if err := Encode(&stored, bytes.NewReader(r.Pix8), r.Samples(), 400, s.marshal()); err != nil {
			t.Fatal(err)
		}
		if recipe, written := again(t, stored.Bytes(), 400); len(recipe) > styleSize || !bytes.Equal(written, stored.Bytes()) {
			t.Errorf("%+v takes a recipe of %d bytes", s, len(recipe))
		}
	}
}

func FuzzPackBits(f *testing.F) {
	f.Add([]byte("\x02abc\xfdz\x80\x00q"), uint8(3), []byte{1, 5, 5, 1, 2, 0x90})
	f.Fuzz(func(t *testing.T, stored []byte, row uint8, forged []byte) {
		_, written := again(t, stored, 1+int64(row))
		tail, ok := bytes.CutPrefix(stored, written)
		if more, _ := io.ReadAll(NewReader(bufio.NewReader(bytes.NewReader(tail)))); !ok || len(more) > 0 {
			t.Fatalf("%x comes back as %x", stored, written)
		}
		_ = Encode(io.Discard, bytes.NewReader(stored), int64(len(stored)), 1+int64(row), forged) // it must only end
	})
}
