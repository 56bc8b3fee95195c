package daemon_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/watch"
)

func (g *gateway) flush(timeout time.Duration) (f daemon.Flushed, took time.Duration) {
	g.w.t.Helper()
	ctx, cancel := context.WithTimeout(g.w.t.Context(), timeout)
	defer cancel()
	start := time.Now()
	f, err := g.Flush(ctx)
	must(g.w.t, err)
	return f, time.Since(start)
}

func TestBootFlushAndStopWaitsOnlyForSettling(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		w.setShape(path{bytesPerSecond: 1_000_000, delay: 20 * time.Millisecond}.shape)
		gw, hub := w.gateway("gw", camera), w.gateway("hub")
		pair(hub, gw)
		dir := t.TempDir() + "/cam"
		must(t, os.Mkdir(dir, 0o700))
		must(t, gw.Watcher().Add(watch.Folder{Path: dir, To: []identity.ID{hub.id}, Delete: true}))
		gw.stop()
		hub.send(gw, "orders", []byte("look left"))
		time.Sleep(time.Hour)

		gw.start()
		time.Sleep(10 * time.Millisecond) // its first scan misses the picture
		shot := snapshot(t, 1, 320, 240)
		shoot(t, dir, "1.jpg", shot)
		f, took := gw.flush(time.Minute)
		gw.stop()
		t.Logf("it took %v", took)
		if left, _ := os.ReadDir(dir); len(f.Waiting)+len(f.Left)+len(left) > 0 || took > gw.opt.Config.WatchSettle+500*time.Millisecond {
			t.Errorf("%+v, and %d files in the folder", f, len(left))
		}
		hub.holds(map[string][]byte{"gw/cam/1.jpg": shot})
		gw.holds(map[string][]byte{"hub/orders": []byte("look left")})
	})
}

func TestFlushWaitsForWhatThePeerSends(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		w.setShape(mobileLink.shape)
		gw, hub := w.gateway("gw", camera), w.gateway("hub")
		pair(hub, gw)
		gw.stop()
		hub.send(gw, "firmware", noise(1, 1_000_000))
		gw.start()
		if f, _ := gw.flush(5 * time.Second); len(f.Waiting) != 1 || !strings.HasPrefix(f.Waiting[0], "hub: ") {
			t.Errorf("too early: %+v", f)
		}
		if f, _ := gw.flush(time.Minute); len(f.Waiting) > 0 || len(hub.Outbox().List()) > 0 {
			t.Errorf("%+v", f)
		}
	})
}

func TestFlushAfterAnOutage(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		var dead atomic.Bool
		w.setShape(path{bytesPerSecond: 1_000_000, fate: func(int) error {
			if dead.Load() {
				return errSilent
			}
			return nil
		}}.shape)
		gw, hub := w.gateway("gw", camera), w.gateway("hub")
		pair(hub, gw)
		delivered(t, gw.send(hub, "0", nil))

		dead.Store(true) // the modem was off, and nobody was told
		w.setShape(nil)
		gw.send(hub, "1", []byte{1})
		if f, took := gw.flush(time.Minute); len(f.Waiting) > 0 || took > 11*time.Second {
			t.Errorf("over a dead connection: %+v after %v", f, took)
		}

		hub.stop()
		gw.send(hub, "2", []byte{2})
		if f, took := gw.flush(3 * time.Minute); took != 3*time.Minute || len(f.Waiting) != 1 || !strings.HasPrefix(f.Waiting[0], "1 file for hub: cannot connect") {
			t.Errorf("without the hub: %+v after %v", f, took)
		}
		hub.start()
		if f, took := gw.flush(time.Minute); len(f.Waiting) > 0 || took > time.Second || len(hub.files()) != 3 {
			t.Errorf("deep in the back-off: %+v after %v", f, took)
		}
	})
}

// The receipt is there at each start, before the watch has looked at its file again.
func TestSleepingCameraSendsEachFileOnceThoughReceiptsComeWhileItIsOff(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		gw, hub, r := w.gateway("gw", camera), w.gateway("hub", behindNAT), new(relay)
		pair(hub, gw)
		r.attach(gw, hub)
		r.attach(hub, gw)
		delivered(t, gw.send(hub, "first", nil))
		dir := t.TempDir()
		must(t, gw.Watcher().Add(watch.Folder{Path: dir, To: []identity.ID{hub.id}, Delete: true}))
		const wakes = 5
		for i := range wakes {
			hub.stop()
			gw.restart()
			r.attach(gw, hub)
			shoot(t, dir, fmt.Sprint(i, ".jpg"), snapshot(t, byte(i), 320, 240))
			gw.flush(time.Minute)
			gw.stop()
			if left, _ := os.ReadDir(dir); len(left) != 1 {
				t.Errorf("wake %d leaves %d files", i, len(left))
			}
			hub.start()
			r.attach(hub, gw)
			time.Sleep(time.Minute)
		}
		gw.start()
		r.attach(gw, hub)
		time.Sleep(time.Minute)
		if history, _ := gw.Outbox().History(100); len(history) != 1+wakes || len(hub.files()) != 1+wakes {
			t.Errorf("%d files took %d transfers", len(hub.files()), len(history))
		}
	})
}

func TestFlushNamesTheFilesThatWaitForARemovedMembersReplacement(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		gw, hub := w.gateway("gw", camera), w.gateway("hub")
		pair(hub, gw)
		hub.stop()
		gw.send(hub, "picture", noise(1, 1000))
		must(t, gw.Peers().Remove(hub.id)) // as a roster without it does
		if f, _ := gw.flush(time.Minute); len(f.Waiting) > 0 || len(f.Left) != 1 || !strings.HasPrefix(f.Left[0], "1 file for "+hub.id.Short()) {
			t.Errorf("%+v", f)
		}
	})
}
