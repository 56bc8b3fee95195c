package daemon_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/node/config"
)

func (g *gateway) warns(when, text string, want bool) {
	g.w.t.Helper()
	time.Sleep(10 * time.Millisecond) // in a bubble, until all else rests
	if list := g.Health().List(); strings.Contains(fmt.Sprint(list), text) != want {
		g.w.t.Errorf("%s, %s has the problems %v", when, g.name, list)
	}
}

func TestARefusalThatLastsIsAProblemAtBothEnds(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair(setting(func(c *config.Config) { c.InboxQuota = 1000 }))
		const refuses, noRoom = "b refuses files: its disk, or its quota for this node, is full", "lack of room"
		delivered(t, a.send(b, "first", noise(1, 600)))
		a.send(b, "second", noise(2, 600))
		a.warns("at once", refuses, false)
		time.Sleep(2 * a.opt.Config.RetryMax)
		a.warns("later", refuses, true)
		delivered(t, a.send(b, "small", noise(3, 10)))
		a.warns("when only a small file has passed", refuses, true)
		time.Sleep(2 * a.opt.Config.RetryMax)

		a.stop()
		b.restart()
		b.warns("after a restart", noRoom, true)
		b.stop()
		a.start()
		a.warns("after a restart", refuses, true)

		b.start()
		_, err := b.Inbox().Remove("a/first")
		must(t, err)
		a.drain()
		for _, when := range []string{"once there is room", "and after a restart"} {
			a.warns(when, refuses, false)
			b.warns(when, noRoom, false)
			a.restart()
			b.restart()
		}
	})
}

func TestASenderNamesAReceiverThatIsTooSmallForItsPictures(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		const tooSmall = "b has too little memory"
		send := func(memory int64, from, to int) {
			b.opt.Config.ReceiveMemory = memory
			b.restart()
			for n := from; n < to; n++ {
				delivered(t, a.send(b, fmt.Sprint(n, ".pgm"), picture(uint64(n), 160, 160)))
				a.restart()
			}
		}
		send(100<<10, 0, 3)
		a.warns("after three pictures", tooSmall, true)
		send(64<<20, 3, 6)
		a.warns("when it has more", tooSmall, false)
	})
}
