package sim_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/delivery"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/sim"
	"github.com/edged/edged/sim/cheat"
	"github.com/edged/edged/storage/db"
)

// A post is a hub, and a camera that has sent it a picture, with a daemon's timeouts and no fleet.
type post struct {
	*world
	hub, camera *sim.Node
}

func atPost(t *testing.T, test func(*testing.T, post), hubWrappers ...cheat.Wrapper) {
	t.Helper()
	inWorld(t, func(t *testing.T, w *world) {
		w.Config, w.ctx = config.Default(), t.Context()
		p := post{w, w.node("hub", hubWrappers...), w.node("camera")}
		p.camera.BehindNAT = true
		w.pair(p.camera, p.hub)
		p.shoot()
		test(t, p)
	})
}

func (p post) shoot() {
	p.t.Helper()
	must(p.t, p.camera.Deliver(p.ctx, p.hub, p.page(codec.Exact)))
	time.Sleep(5 * time.Second)
}

func (p post) sleep(d time.Duration) {
	p.t.Helper()
	must(p.t, p.camera.Stop())
	time.Sleep(d)
	must(p.t, p.camera.Start())
}

func (p post) cameraHealth() daemon.GatewayHealth {
	for _, g := range p.hub.Daemon().Monitor().Gateways() {
		if g.ID == p.camera.ID {
			return g
		}
	}
	return daemon.GatewayHealth{}
}

func TestAHubNoticesASilenceThatIsUnusual(t *testing.T) {
	atPost(t, func(t *testing.T, p post) {
		for range 3 {
			p.sleep(time.Hour)
			p.shoot()
		}
		must(t, p.camera.Stop())
		time.Sleep(90 * time.Minute)
		if g := p.cameraHealth(); g.Quiet || g.Report == nil || time.Since(g.Picture).Round(time.Minute) != 90*time.Minute {
			t.Errorf("after one missed wake: %+v", g)
		}
		time.Sleep(time.Hour)
		if worst := p.hub.Daemon().Monitor().Gateways()[0]; worst.ID != p.camera.ID || !worst.Quiet {
			t.Errorf("after two missed wakes, the worst is %+v", worst)
		}

		// The hub's own absence is not the camera's.
		must(t, p.camera.Start())
		p.shoot()
		must(t, errors.Join(p.camera.Stop(), p.hub.Stop()))
		time.Sleep(24 * time.Hour)
		must(t, p.hub.Start())
		if seen := p.hub.Daemon().Monitor().LastSeen(p.camera.ID); p.cameraHealth().Quiet || time.Since(seen).Round(time.Hour) != 24*time.Hour {
			t.Errorf("after the hub's restart: %+v, last seen %v", p.cameraHealth(), seen)
		}
	})
}

// A deaf link drops all bulletins, and counts them.
type deaf struct {
	delivery.Link
	seen *atomic.Int64
}

func (l deaf) Wrap(_ *daemon.Node, link delivery.Link) delivery.Link { return deaf{link, l.seen} }

func (l deaf) Receive() (*peerv1.Message, error) {
	for {
		if m, err := l.Link.Receive(); m.GetBulletin() == nil {
			return m, err
		}
		l.seen.Add(1)
	}
}

func TestHealthIsNotPressedOnAPeerThatIgnoresIt(t *testing.T) {
	seen := new(atomic.Int64)
	atPost(t, func(t *testing.T, p post) {
		for range 6 {
			p.sleep(time.Minute)
			p.shoot()
		}
		if seen.Load() != 2 {
			t.Errorf("the report was sent %d times, want 2", seen.Load())
		}
	}, deaf{seen: seen})
}

func TestACameraRestoredFromABackupIsStillHeard(t *testing.T) {
	atPost(t, func(t *testing.T, p post) {
		var backup bytes.Buffer
		must(t, p.camera.Daemon().DB().Backup(&backup))
		report := func(text string) {
			t.Helper()
			p.camera.Daemon().Health().Set(daemon.Warning{Kind: "lens", Text: text}, "")
			p.shoot()
			time.Sleep(2 * time.Minute)
			if got := p.cameraHealth().Report.GetProblems(); len(got) != 1 || got[0].GetText() != text {
				t.Errorf("the hub shows %v, want %q", got, text)
			}
		}
		for i := range 3 {
			p.sleep(time.Minute)
			report(fmt.Sprint("before ", i))
		}
		must(t, errors.Join(p.camera.Stop(), os.RemoveAll(p.camera.Dir)))
		_, err := db.Restore(p.camera.Dir, &backup, db.Options{})
		must(t, errors.Join(err, p.camera.Start()))
		report("after")
	})
}
