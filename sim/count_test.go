package sim

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/edged/edged/codec"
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
			changed := append(held[:len(held)-1:len(held)-1], held[len(held)-1]^1)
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
				if c.path != path {
					os.Remove(c.path)
				}
			}
		}
	})
}
