package fleet_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/outbox"
)

// A sleeper is a gateway whose power is cut whenever so many bytes have crossed its link.
type sleeper struct {
	*gateway
	disk  *faults.Disk
	total atomic.Int64 // of all its wakes
	wakes int
}

func asSleeper(g *gateway) *sleeper {
	g.stop()
	s := &sleeper{gateway: g, disk: faults.NewDisk(g.opt.Dir, 1)}
	g.opt.FS = s.disk.FS()
	g.t.Cleanup(func() { // leaves it able to stop without an error
		_ = g.Close()
		s.disk.Revive()
		g.opt.Dial = nil
		g.start()
	})
	return s
}

// A cutConn calls cut once its gateway's bytes pass a limit, and carries no more.
type cutConn struct {
	net.Conn
	total *atomic.Int64
	limit int64
	cut   func()
}

func (c cutConn) pass(p []byte, move func([]byte) (int, error)) (int, error) {
	if c.total.Load() >= c.limit {
		c.cut()
		c.Close()
		return 0, io.ErrClosedPipe
	}
	n, err := move(p)
	c.total.Add(int64(n))
	return n, err
}

// Read is slower than the card, as a modem is.
func (c cutConn) Read(p []byte) (int, error) {
	n, err := c.pass(p, c.Conn.Read)
	time.Sleep(time.Duration(n) * time.Second / 500_000)
	return n, err
}

func (c cutConn) Write(p []byte) (int, error) { return c.pass(p, c.Conn.Write) }

// wake runs the gateway until its power is cut after some bytes, or until done reports true.
func (s *sleeper) wake(bytes int64, done func() bool) (finished bool) {
	s.t.Helper()
	if s.wakes++; s.wakes > 20 {
		s.t.Fatalf("%s has not finished after 20 wakes and %d bytes", s.name, s.total.Load())
	}
	var dead atomic.Bool
	limit, cut := s.total.Load()+bytes, sync.OnceFunc(func() { s.disk.Die(); dead.Store(true) })
	s.opt.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return cutConn{conn, &s.total, limit, cut}, err
	}
	s.start()
	eventually(s.t, s.name+"'s wake is over", func() bool { finished = done(); return finished || dead.Load() })
	if finished && !dead.Load() {
		s.stop()
		return true
	}
	_ = s.Close() // which fails on a dead disk
	s.disk.Revive()
	return false
}

func (g *gateway) relayedAll() bool {
	for _, s := range g.Outbox().List() {
		if s.State != outbox.Relayed {
			return false
		}
	}
	return true
}

// queueAsleep queues files on a stopped gateway, and sends none.
func (g *gateway) queueAsleep(to *gateway, files map[string][]byte) {
	g.opt.Dial = func(context.Context, string) (net.Conn, error) { return nil, io.ErrClosedPipe }
	g.start()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		g.send(to, strings.TrimPrefix(name, g.name+"/"), files[name])
	}
	g.stop()
}

func TestRelayedFileGoesOnOverItsSendersWakes(t *testing.T) {
	t.Parallel()
	const size, eachWake = 1_200_000, 400_000
	// Each case is what the hub does between two of the camera's wakes.
	for name, between := range map[string]func(w *world, hub *gateway){
		"the hub is on":  func(*world, *gateway) {},
		"the hub is off": func(_ *world, hub *gateway) { hub.stop() },
		"the hub wakes in between": func(w *world, hub *gateway) {
			hub.stop()
			hub.start()
			eventually(w.t, "the hub has read its mailbox", hub.Fleet().Collected)
			hub.stop()
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1)
			a, hub := w.twoMembers(fleet.Settings{})
			camera, want := asSleeper(a), map[string][]byte{"a/clip": noise(1, size)}
			camera.queueAsleep(hub, want)
			for between(w, hub); !camera.wake(eachWake, camera.relayedAll); {
				between(w, hub)
			}
			hub.stop()
			hub.start()
			camera.wake(2*size, func() bool { return len(camera.Outbox().List()) == 0 })
			hub.holds(want)
			w.emptied(hub)
			t.Logf("%d bytes in %d wakes", camera.total.Load(), camera.wakes)
			if camera.total.Load() > size*3/2 {
				t.Error("that is too much")
			}
		})
	}
}

func TestRelayedFileStartsAgainIfItsStartIsLost(t *testing.T) {
	w := newWorld(t, 1)
	a, hub := w.twoMembers(fleet.Settings{})
	hub.stop()
	camera, want := asSleeper(a), map[string][]byte{"a/clip": noise(1, 600_000)}
	camera.queueAsleep(hub, want)
	camera.wake(400_000, camera.relayedAll)
	parcels := w.parcels(hub)
	w.asBroker(func(ctx context.Context, c *broker.Conn) error {
		return c.Discard(ctx, hub.id, parcels[len(parcels)-1].Seq+1)
	})
	hub.start()
	if !camera.wake(1_200_000, func() bool { return len(camera.Outbox().List()) == 0 }) {
		t.Error("it was sent more than once more")
	}
	hub.holds(want)
	hub.logs("lacks the start")
}

func TestRelayedFileGoesOnOverItsReceiversWakes(t *testing.T) {
	const size, eachWake = 1_200_000, 300_000
	w := newWorld(t, 1)
	hub, b := w.twoMembers(fleet.Settings{})
	camera, want := asSleeper(b), map[string][]byte{"a/firmware": noise(1, size)}
	reaches(t, hub.send(b, "firmware", want["a/firmware"]), outbox.Relayed)
	for !camera.wake(eachWake, func() bool { return camera.Inbox().Last() > 0 && camera.Fleet().Unfinished() == nil }) {
	}
	camera.holds(want)
	hub.drain()
	t.Logf("%d bytes in %d wakes", camera.total.Load(), camera.wakes)
	if camera.total.Load() > size*5/2 {
		t.Error("that is too much")
	}
	if left, _ := os.ReadDir(filepath.Join(camera.opt.Dir, "mailbox")); len(left) > 0 {
		t.Errorf("%d envelopes are left on its card", len(left))
	}
}

func TestHalfAFileInTheMailboxDoesNotKeepItsReceiverAwake(t *testing.T) {
	w := newWorld(t, 1)
	a, hub := w.twoMembers(fleet.Settings{})
	hub.stop()
	camera := asSleeper(a)
	camera.queueAsleep(hub, map[string][]byte{"a/clip": noise(1, 600_000)})
	camera.wake(300_000, camera.relayedAll)
	hub.opt.Config.ProgressTimeout = 2 * time.Second
	eventually(t, "a flush ends sooner than progress_timeout", func() bool {
		hub.start()
		defer hub.stop()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		f, err := hub.Flush(ctx)
		return err == nil && len(f.Waiting) == 0
	})
}

func TestPicturesOfTheCorpusGoOnOverTheirSendersWakes(t *testing.T) {
	if os.Getenv("EDGED_CORPUS") == "" {
		t.Skip("set EDGED_CORPUS")
	}
	w := newWorld(t, 1)
	a, hub := w.twoMembers(fleet.Settings{})
	want := map[string][]byte{"a/first": noise(1, 10)}
	reaches(t, a.send(hub, "first", want["a/first"]), outbox.Delivered) // so that references are used
	camera, pictures, size := asSleeper(a), map[string][]byte{}, 0
	for i := range 4 {
		name := fmt.Sprintf("%04d.jpg", i+1)
		file, err := os.ReadFile(filepath.Join(os.Getenv("EDGED_CORPUS"), "sequences/bench/trap-peru-a", name))
		must(t, err)
		pictures["a/"+name], size = file, size+len(file)
	}
	camera.queueAsleep(hub, pictures)
	for !camera.wake(400_000, func() bool { return len(camera.Outbox().List()) == 0 }) {
	}
	maps.Copy(want, pictures)
	hub.holds(want)
	t.Logf("%d bytes for %d, in %d wakes", camera.total.Load(), size, camera.wakes)
	if camera.total.Load() > int64(size)*5/4 {
		t.Error("that is too much")
	}
}
