package watch_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

func TestCardsThatTakeTurnsInASlotAreSentOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ clock, restart bool }{
		"cameras with clocks": {clock: true}, "without": {}, "swapped while the gateway is off": {restart: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "hub")
			slot := s.folder.Path
			var want []string
			for card, files := range []int{3, 2, 1} { // so some names are on only some cards
				s.folder.Path = fmt.Sprint(slot, card)
				for i := range files {
					name, taken := fmt.Sprint("DCIM/IMG_", i), time.Unix(315532800, 0)
					if c.clock {
						taken = taken.Add(time.Duration(card) * time.Hour)
					}
					want = append(want, fmt.Sprint(card, name))
					s.write(name, fmt.Sprint(card, name))
					check(t, os.Chtimes(s.path(name), taken, taken))
				}
			}
			s.folder.Path = slot
			s.watch()
			for turn := range 7 {
				if c.restart {
					check(t, s.Close())
				}
				card := fmt.Sprint(slot, turn%3, "/DCIM")
				check(t, os.Rename(card, s.path("DCIM")))
				if c.restart {
					s.restart()
				}
				_, err := s.Flush(t.Context())
				check(t, err)
				s.idle()
				check(t, os.Rename(s.path("DCIM"), card))
			}
			s.arrive(0, slices.Clone(want)...)
		})
	}
}
