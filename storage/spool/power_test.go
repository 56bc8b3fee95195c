package spool

import (
	"maps"
	"testing"

	"github.com/edged/edged/internal/durable/faults"
)

// The queue takes an entry that it finds for accepted, and one that it has removed for settled.
func TestAPowerCutChangesNothingThatWasFoundOrRemoved(t *testing.T) {
	for n, died := 1, true; died; n++ {
		disk := faults.NewDisk(t.TempDir(), 1)
		d := openDB(t, disk.FS())
		s, _ := reopen(t, d)
		died = false
		disk.DieAt(n, func() { died = true })
		_, _ = add(s, "name", "pixels")
		disk.Revive()
		_, found := reopen(t, d)
		check(t, disk.LoseAll())
		if _, left := reopen(t, d); !maps.Equal(left, found) {
			t.Errorf("after a kill at change %d, %v was found and %v is left", n, found, left)
		}

		s, entries, err := scan(d)
		check(t, err)
		for _, e := range entries {
			check(t, s.Remove(e.File))
		}
		check(t, disk.LoseAll())
		if _, left := reopen(t, d); len(left) > 0 {
			t.Errorf("%v is back", left)
		}
	}
}
