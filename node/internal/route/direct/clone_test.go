package direct

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/sim/wire"
)

var testLinks = map[string]wire.Options{
	"fast":      {Delay: time.Millisecond, Bandwidth: 20_000},
	"slow":      {Delay: 300 * time.Millisecond, Bandwidth: 5_000},
	"very late": {Delay: 2 * time.Second, Bandwidth: 5_000}, // no probe is answered in time
}

func problems(h *host) (texts string) {
	for _, p := range h.opt.Health.List() {
		texts += p.Text + " " + p.Advice + "\n"
	}
	return texts
}

func TestClonesStayConnectedAndAreReportedUntilOneIsGone(t *testing.T) {
	for name, opt := range testLinks {
		for _, busy := range []bool{false, true} {
			simulate(t, opt, func(t *testing.T, network *wire.Network) {
				camera, hub := startPair(t, network)
				if busy {
					go flood(camera.conn(), math.MaxInt)
				}
				clone := newCamera(t, network, "clone", camera.opt.Key, hub)
				clone.start()
				within(t, time.Minute, name+": all three know", func() bool {
					return hub.State(camera.id()).Cloned && problems(camera) != "" && problems(clone) != ""
				})
				for _, h := range []*host{hub, camera, clone} {
					if !strings.Contains(problems(h), "pair it again") {
						t.Errorf("%s: %s does not say what to do: %s", name, h.name, problems(h))
					}
				}
				first, second := camera.conn(), clone.conn()
				time.Sleep(2 * hub.opt.Config.ProgressTimeout)
				if first.socket.closed() || second.socket.closed() || !hub.conn().Cloned() {
					t.Errorf("%s: a connection was closed, or the clone forgotten", name)
				}

				network.Partition("clone") // as when its power is cut
				within(t, 5*time.Minute, name+": the clone is forgotten", func() bool { return problems(hub)+problems(camera) == "" })
				if hub.State(camera.id()).Cloned || first.socket.closed() {
					t.Errorf("%s: the remaining node cannot be sent to", name)
				}
				network.Cut("camera")
				time.Sleep(time.Minute / 2)
				if hub.conn().Cloned() {
					t.Errorf("%s: the remaining node's next connection was taken for a clone", name)
				}
			})
		}
	}
}

func TestRebootIsNotAClone(t *testing.T) {
	for name, opt := range testLinks {
		simulate(t, opt, func(t *testing.T, network *wire.Network) {
			camera, hub := startPair(t, network)
			changed := hub.opt.Health.Changed()
			for _, next := range []string{"second boot", "third boot"} {
				old := hub.conn()
				network.Partition(camera.name) // the hub hears no goodbye
				camera = newCamera(t, network, next, camera.opt.Key, hub)
				camera.start()
				within(t, time.Minute, "the camera is back", func() bool { return hub.conn() != old })
				if !old.Cloned() && !old.socket.closed() {
					t.Errorf("%s: files may go to the dead connection", name)
				}
				within(t, 4*time.Second, name+": files may go to the camera", func() bool { return !hub.conn().Cloned() })
			}
			select {
			case <-changed:
				t.Errorf("%s: a problem was reported", name)
			default:
			}
		})
	}
}

func TestClonesThatTakeTurnsAreFound(t *testing.T) {
	simulate(t, testLinks["fast"], func(t *testing.T, network *wire.Network) {
		camera, hub := startPair(t, network)
		heal := network.Partition("camera")
		network.Cut("camera")
		clone := newCamera(t, network, "clone", camera.opt.Key, hub)
		clone.start()
		clone.conn()
		time.Sleep(10 * time.Second)
		clone.Close()
		heal()
		within(t, 10*time.Second, "the hub knows", func() bool { return hub.State(camera.id()).Cloned })
	})
}
