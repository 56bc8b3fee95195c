package codec_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/internal/suite"
)

// sendLossy is link.send for a lossy quality. It checks the bound, and that the
// sender comes to the receiver's audit both now and without the reference.
func (l *link) sendLossy(t *testing.T, file []byte, q codec.Quality) (size int, referenced bool) {
	t.Helper()
	opt := codec.EncodeOptions{Quality: q, Reference: l.sender, Learn: true, Disk: l.disk}
	frames, sent := encode(t, file, opt)
	got, arrived, err := tryDecode(t, frames, l.options())
	if err != nil || arrived.Referenced != sent.Referenced || arrived.Fidelity != sent.Fidelity {
		t.Fatalf("the ends say %+v and %+v: %v", sent, arrived, err)
	}
	opt.Reference, opt.Learn = nil, false
	_, again := encode(t, file, opt)
	if sent.Referenced {
		if again, err = codec.AsReferenced(t.Context(), container.InMemory(file), opt); err != nil {
			t.Fatal(err)
		}
	}
	content, samples := audited(t, arrived, got)
	for _, r := range []*codec.Result{sent, again} {
		if c, s := audited(t, r, file); !bytes.Equal(c, content) || !slices.Equal(s, samples) {
			t.Fatalf("the audits differ; referenced: %v, afresh: %v", sent.Referenced, r == again)
		}
	}
	if sent.Fidelity == codec.Exact && !bytes.Equal(got, file) || sent.Fidelity != codec.Exact && worstError(rasterOf(t, file), rasterOf(t, got), nil) > q.MaxError {
		t.Fatal("the file is not within its bound")
	}
	if sent.Route != codec.RouteBytes {
		if sent.Next == nil || arrived.Next == nil || sent.Next.ID() != arrived.Next.ID() {
			t.Fatal("the ends have learnt different things")
		}
		l.sender, l.receiver = sent.Next, arrived.Next
	}
	return streamSize(frames), sent.Referenced
}

func TestLossyRunsAreNoDearerThanExactOnesNorThanAlone(t *testing.T) {
	suite.Slow(t)
	for name, file := range map[string]func(n int) []byte{
		"JPEG":          func(n int) []byte { return snapshot(t, 1, n, smallColour, 80) },
		"camera":        func(n int) []byte { return still(1, n, smallColour) },
		"two cameras":   func(n int) []byte { return still(n%2, n/2, smallGrey) },
		"rendered page": func(n int) []byte { return dashboard(n, smallColour) },
		"16 bits":       func(n int) []byte { return still(1, n, smallDeep) },
	} {
		for _, fidelity := range []codec.Fidelity{codec.Text, codec.Bounded} {
			t.Run(fmt.Sprint(name, " ", fidelity), func(t *testing.T) {
				q := codec.Quality{Fidelity: fidelity, MaxError: 3}
				var exactLink, lossyLink link
				var exact, lossy, alone int
				for n := range 8 {
					size, _ := lossyLink.sendLossy(t, file(n), q)
					plain, _ := encode(t, file(n), codec.EncodeOptions{Quality: q})
					exact, lossy, alone = exact+streamSize(exactLink.send(t, file(n))), lossy+size, alone+streamSize(plain)
				}
				// A lossy stream's head and text mask take a few bytes.
				if lossy > exact+8*10 || lossy > alone {
					t.Errorf("the run takes %d bytes, against %d exact and %d without references", lossy, exact, alone)
				}
			})
		}
	}
}

func TestRoundingKeepsWhatHasAMeaningOfItsOwn(t *testing.T) {
	var l link
	for n := range 3 {
		at := view(1, n, smallColour)
		// The first channel has two values, and the last stays below a maximum that is no multiple of the step.
		file := netpbm(smallColour, func(x, y, c int) int { return []int{x/5%2*101 + 3, at(x, y, c), min(at(x, y, c), 122)}[c] })
		q := codec.Quality{Fidelity: codec.Bounded, MaxError: 4}
		frames, _ := encode(t, file, codec.EncodeOptions{Quality: q, Reference: l.sender})
		got, _, err := tryDecode(t, frames, l.options())
		if _, referenced := l.sendLossy(t, file, q); err != nil || referenced != (n > 0) {
			t.Fatalf("file %d is referenced: %v, %v", n, referenced, err)
		}
		want, arrived := rasterOf(t, file).Pix8, rasterOf(t, got).Pix8
		for i := 0; i < len(want); i += 3 {
			if arrived[i] != want[i] || arrived[i+2] > 122 {
				t.Fatalf("file %d: %v has become %v", n, want[i:i+3], arrived[i:i+3])
			}
		}
	}
}

func TestGoldenLossyRun(t *testing.T) {
	var l link
	for n := range goldenRunLength {
		// The third is another camera's, and goes alone.
		file := still(1+n%3/2, n, container.Shape{Width: 40, Height: 32, Channels: 3, Depth: 8})
		q := codec.Quality{Fidelity: codec.Bounded, MaxError: 2}
		frames, _ := encode(t, file, codec.EncodeOptions{Quality: q, Reference: l.sender})
		if *update {
			if err := os.WriteFile(goldenPath("lossy", n), flatten(frames), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if !bytes.Equal(flatten(frames), readFile(t, goldenPath("lossy", n))) {
			t.Fatalf("the encoder gives another stream %d", n)
		}
		if _, referenced := l.sendLossy(t, file, q); referenced != (n%2 == 1) {
			t.Errorf("stream %d does not exercise what it should", n)
		}
	}
}

func TestAReferenceDoesNotDecideWhetherALossyFileGoesAsBytes(t *testing.T) {
	// The trailer repeats the picture, which only the bytes route finds. It is in the reference too.
	picture, q := still(2, 0, smallGrey), codec.Quality{Fidelity: codec.Bounded, MaxError: 1}
	var l link
	l.sendLossy(t, append(still(1, 0, smallGrey), picture...), q)
	l.sendLossy(t, append(slices.Clone(picture), picture...), q)
}
