package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
)

// An uplink is a gateway's network, on which peers answer sooner than the broker.
type uplink struct {
	broker string
	down   atomic.Bool  // nothing can be dialled
	epoch  atomic.Int64 // connections to the broker from before a change stay open, and carry nothing
}

func (w *world) uplink(g *gateway) *uplink {
	u := &uplink{broker: w.owner.status().Servers[0]}
	g.opt.Dial = u.dial
	return u
}

func (u *uplink) dial(ctx context.Context, address string) (net.Conn, error) {
	if u.down.Load() {
		return nil, errors.New("no signal")
	}
	if address != u.broker {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	select {
	case <-time.After(500 * time.Millisecond):
	case <-ctx.Done():
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	return forgottenConn{conn, u, u.epoch.Load()}, err
}

// A forgottenConn goes silent when its uplink's epoch changes, as after a new NAT address.
type forgottenConn struct {
	net.Conn
	uplink *uplink
	epoch  int64
}

func (c forgottenConn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || c.uplink.epoch.Load() == c.epoch {
			return n, err
		}
	}
}

func (c forgottenConn) Write(p []byte) (int, error) {
	if c.uplink.epoch.Load() != c.epoch {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

// cameraAndHub returns two members, of which the hub can be dialled.
func (w *world) cameraAndHub() (camera, hub *gateway) {
	camera, hub = w.member("camera"), w.gateway("hub")
	must(w.t, hub.join(w.invite("hub", fleet.Settings{Address: new(hub.listen())})))
	w.envelopes(hub) // which waits for its mailbox
	w.settle(camera, hub)
	return camera, hub
}

func (g *gateway) evicts(other *gateway) {
	g.t.Helper()
	eventually(g.t, g.name+" evicts "+other.name, func() bool { return g.peer(other).Evicted })
}

func TestHubThatWasRevokedDuringASleepGetsNothing(t *testing.T) {
	t.Parallel()
	// Each case takes the camera off the network, and returns how to bring it back.
	for name, sleep := range map[string]func(camera *gateway, u *uplink) (wake func()){
		"switched off": func(camera *gateway, u *uplink) func() {
			u.down.Store(true)
			camera.start()
			return func() { camera.stop(); u.down.Store(false); camera.start() }
		},
		"modem off": func(camera *gateway, u *uplink) func() {
			u.down.Store(true)
			camera.start()
			return func() { u.down.Store(false) }
		},
		"suspended": func(camera *gateway, u *uplink) func() {
			var slept atomic.Int64
			camera.opt.Now = func() time.Time { return time.Now().Add(time.Duration(slept.Load())) }
			u.down.Store(true)
			camera.start()
			u.down.Store(false)
			eventually(camera.t, "the camera has read its mailbox", camera.Fleet().Collected)
			u.down.Store(true)
			u.epoch.Add(1)
			camera.hangUp()
			return func() { slept.Store(int64(time.Hour)); u.down.Store(false) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1)
			camera, hub := w.cameraAndHub()
			camera.stop()
			camera.opt.Config.ProgressTimeout = 18 * time.Second
			wake := sleep(camera, w.uplink(camera))
			for i := 0; i < 10 && name != "suspended"; i++ {
				camera.send(hub, fmt.Sprint(i), noise(byte(i), 2000))
			}
			w.change()(w.owner.Fleet().Revoke(t.Context(), "hub"))
			if wake(); name == "suspended" { // its connection to the broker seems to be alive
				eventually(t, "the camera has dialled the hub", func() bool { return camera.Link(hub.id).Connected })
				camera.send(hub, "picture", noise(1, 2000))
			}
			eventually(t, "the camera evicts the hub, or sends to it", func() bool { return camera.peer(hub).Evicted || hub.Inbox().Last() > 0 })
			hub.stop()
			hub.holds(nil)
		})
	}
}

func TestLinkThatOutlastsASuspensionWaitsForTheRosterAgain(t *testing.T) {
	w := newWorld(t, 1)
	camera, hub := w.cameraAndHub()
	camera.stop()
	u := w.uplink(camera)
	var slept atomic.Int64
	camera.opt.Now = func() time.Time { return time.Now().Add(time.Duration(slept.Load())) }
	camera.opt.Config.ProgressTimeout = 30 * time.Second
	camera.start()
	want := map[string][]byte{"camera/before": noise(1, 2000)}
	reaches(t, camera.send(hub, "before", want["camera/before"]), outbox.Delivered)
	eventually(t, "the camera has read its mailbox", camera.Fleet().Collected)
	u.epoch.Add(1)
	w.change()(w.owner.Fleet().Revoke(t.Context(), "hub"))
	slept.Store(int64(time.Hour))
	camera.send(hub, "after", noise(2, 2000))
	eventually(t, "the camera evicts the hub, or sends to it", func() bool { return camera.peer(hub).Evicted || hub.Inbox().Last() > 1 })
	hub.stop()
	hub.holds(want)
}

// hangUp ends the gateway's direct connections.
func (g *gateway) hangUp() {
	for _, p := range g.Peers().List() {
		for _, address := range []string{"", p.Address} {
			must(g.t, g.Peers().Update(p.ID, func(now *peers.Peer) { now.Address = address }))
		}
	}
}

func TestMemberThatWakesTakesNothingFromARevokedOne(t *testing.T) {
	w := newWorld(t, 1)
	camera, hub := w.cameraAndHub()
	camera.stop()
	w.change()(w.owner.Fleet().Revoke(t.Context(), "hub"))
	eventually(t, "the broker has dropped the hub", func() bool { return !hub.status().Connected })
	hub.send(camera, "planted", noise(1, 2000))
	w.uplink(camera)
	camera.opt.Config.ProgressTimeout = time.Minute
	camera.start()
	camera.evicts(hub)
	camera.stop()
	camera.holds(nil)
}

func TestBrokerThatIsDownOrSilentStopsNoDirectFile(t *testing.T) {
	w := newWorld(t, 1)
	camera, hub := w.cameraAndHub()
	broker := w.owner.status().Servers[0]
	for name, fail := range map[string]func(context.Context){"down": func(context.Context) {}, "silent": func(ctx context.Context) { <-ctx.Done() }} {
		camera.stop()
		camera.opt.Config.ProgressTimeout = 2 * time.Second
		camera.opt.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			if address == broker {
				fail(ctx)
				return nil, errors.New("no answer")
			}
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
		camera.start()
		reaches(t, camera.send(hub, name, noise(1, 2000)), outbox.Delivered)
	}
}

// copyBroker copies the server's folder, and returns a function that puts the copy back.
func (w *world) copyBroker() (putBack func()) {
	server, saved := w.servers[0], filepath.Join(w.t.TempDir(), "copy")
	server.Kill()
	must(w.t, os.CopyFS(saved, os.DirFS(server.Data())))
	server.Start()
	return func() {
		server.Kill()
		must(w.t, os.RemoveAll(server.Data()))
		must(w.t, os.CopyFS(server.Data(), os.DirFS(saved)))
		server.Start()
	}
}

// The member has read four changes that the copy lacks. The owner makes up for them with one
// record, so the revocation takes a number that the member has had.
func TestRevocationIsNotMissedAfterTheBrokerIsPutBack(t *testing.T) {
	t.Parallel()
	for name, later := range map[string]int{"short of the member's place": 0, "at it": 2, "past it": 3} {
		t.Run("the roster ends "+name, func(t *testing.T) {
			w := newWorld(t, 1)
			member, revoked := w.cameraAndHub()
			change := func(times int, readers ...*gateway) {
				for i := range times {
					w.change(readers...)(w.owner.Fleet().Set(t.Context(), "office", fleet.Settings{Quota: new(int64(5e6 + i))}))
				}
			}
			putBack := w.copyBroker()
			change(4, member)
			member.stop()
			w.owner.stop()
			putBack()
			w.owner.start()
			w.change()(w.owner.Fleet().Revoke(t.Context(), "hub"))
			change(later)
			w.owner.stop()

			member.opt.Config.RetryMax, member.opt.Config.Heartbeat = time.Hour, time.Hour // no timer is to help
			member.start()
			eventually(t, "the member has read its mailbox", member.Fleet().Collected)
			if !member.peer(revoked).Evicted {
				t.Error("the member has missed the revocation")
			}
		})
	}
}

func TestMailboxIsReadWholeAfterTheBrokerIsPutBack(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.twoMembers(fleet.Settings{})
	b.stop()
	u := w.uplink(b)
	b.start()
	putBack := w.copyBroker()
	want := map[string][]byte{}
	send := func(files int, state outbox.State) {
		for range files {
			name, content := fmt.Sprint(len(want)), noise(byte(len(want)), 100)
			want["a/"+name] = content
			reaches(t, a.send(b, name, content), state)
		}
	}
	send(3, outbox.Delivered)
	u.down.Store(true)
	putBack()
	send(8, outbox.Relayed)
	u.down.Store(false)
	eventually(t, "b has read its mailbox", func() bool { return b.Fleet().Unfinished() == nil })
	b.holds(want)
}
