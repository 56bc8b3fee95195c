package daemon_test

import (
	"slices"
	"testing"

	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/health"
)

func TestRefusalForLackOfRoomShowsInHealth(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair(setting(func(c *config.Config) { c.InboxQuota = 1000 }))
		refuses := func(want bool) {
			t.Helper()
			list := b.Health().List()
			if slices.ContainsFunc(list, func(p health.Problem) bool { return p.Kind() == "room" }) != want {
				t.Fatalf("the problems are %v", list)
			}
		}
		delivered(t, a.send(b, "first", noise(1, 600)))
		refuses(false)
		second := a.send(b, "second", noise(2, 600))
		waitsFor(t, second, "full")
		refuses(true)
		_, err := b.Inbox().Remove("a/first")
		must(t, err)
		delivered(t, second)
		refuses(false)

		waitsFor(t, a.send(b, "third", noise(3, 600)), "full")
		must(t, b.RemovePeer(a.ID(), true))
		refuses(false)
	})
}
