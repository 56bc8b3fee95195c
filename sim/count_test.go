package sim

import (
	"bytes"
	"errors"
	"image"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"golang.org/x/image/tiff"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/sim/pages"
)

func TestTheSeedFixesThePlan(t *testing.T) {
	s := Default()
	s.PageWidth, s.Accusers = 16, 2
	a, b := newPlan(s, s.drawPages()), newPlan(s, s.drawPages())
	if !reflect.DeepEqual(a, b) || !reflect.DeepEqual(s.drawPages(), s.drawPages()) {
		t.Error("one seed gave two plans")
	}
	s.Seed++
	if reflect.DeepEqual(a, newPlan(s, s.drawPages())) {
		t.Error("two seeds gave one plan")
	}
}

// The count must believe the disks, whatever the nodes say.
func TestTheCountFindsWhatIsDoneToAnInbox(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := Default()
		s.Nodes, s.Cheaters, s.Files, s.PageWidth, s.Fidelities = 3, 0, 2, 48, []codec.Fidelity{codec.Exact, codec.Bounded}
		r, err := newRun(s)
		if err != nil {
			t.Fatal(err)
		}
		defer r.network.Close()
		if err := errors.Join(r.build(t.Context()), r.play(t.Context())); err != nil {
			t.Fatal(err)
		}
		for i, f := range r.files {
			path := filepath.Join(r.nodes[f.to].Dir, "inbox", r.names[f.from], fileName(i))
			held, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			changed := bytes.Clone(held)
			changed[len(changed)-1] ^= 1
			for _, c := range []struct {
				path     string
				content  []byte
				failures string
			}{
				{path, changed, "files lost: 1;files reported as delivered that the receiver does not hold intact: 1"},
				{path, held, ""},
				{path + " (1)", held, "stray files in inboxes: 1"},
				{filepath.Join(r.impostors[0].Dir, "inbox", fileName(i)), held, "files that others than the receiver could read: 1;stray files in inboxes: 1"},
			} {
				if err := os.WriteFile(c.path, c.content, 0o600); err != nil {
					t.Fatal(err)
				}
				res, err := r.count(t.Context())
				if err != nil {
					t.Fatal(err)
				}
				if got := strings.Join(res.Failures, ";"); got != c.failures {
					t.Errorf("%s: the failures are %q, want %q", c.path, got, c.failures)
				}
				if why := strings.Join(res.Causes, " "); strings.Contains(why, fileName(i)) != (c.failures != "") {
					t.Errorf("%s: the causes are %q", c.path, why)
				}
				if c.path != path {
					os.Remove(c.path)
				}
			}
		}
	})
}

func TestEveryLossyCopyThatTheCodecMakesCountsAsIntact(t *testing.T) {
	translucent := image.NewNRGBA(image.Rect(0, 0, 64, 64))
	for i, v := range pages.Draw(1, 64, 64, false).Pix {
		copy(translucent.Pix[4*i:], []uint8{v, v - v/9, v - v/5, 32})
	}
	var withAlpha bytes.Buffer
	if err := tiff.Encode(&withAlpha, translucent, nil); err != nil {
		t.Fatal(err)
	}
	deep := append([]byte("P5 32 64 65535\n"), pages.Draw(1, 64, 64, false).Pix...)
	for _, file := range [][]byte{withAlpha.Bytes(), deep} {
		for _, maxError := range []int{4, 40} {
			opt := codec.EncodeOptions{Quality: codec.Quality{Fidelity: codec.Bounded, MaxError: maxError}, Learn: true}
			for n := range 3 { // the first alone, and each other against those before
				held, next, err := throughCodec(t.Context(), file, opt)
				if err != nil || bytes.Equal(held, file) {
					t.Fatalf("no lossy copy: %v", err)
				}
				l, err := newComparer([][]byte{file}, 4).likeness(t.Context(), shipment{fidelity: codec.Bounded}, held)
				if err != nil || l.intact != (maxError == 4) {
					t.Errorf("copy %d of %.2s with errors up to %d where 4 are allowed: %+v, %v", n, file, maxError, l, err)
				}
				opt.Reference = next
			}
		}
	}
}
