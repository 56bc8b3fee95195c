package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/watch"
)

func (c *camera) watch(target string) {
	c.t.Helper()
	must(c.t, c.Watcher().Add(watch.Folder{Path: c.folder, Targets: []string{target}, Delete: true}))
}

func TestAnyOneOfTwoHubsGetsEachPicture(t *testing.T) {
	t.Parallel()
	for name, direct := range map[string]bool{"direct": true, "relayed": false} {
		t.Run(name, func(t *testing.T) {
			w := newSite(t)
			var hubs []*gateway
			for _, name := range []string{"east", "west"} {
				hub, s := w.gateway(name), fleet.Settings{Groups: []string{"hubs"}}
				if direct {
					s.Address = new(hub.listen())
				}
				must(t, hub.join(w.invite(name, s)))
				hubs = append(hubs, hub)
			}
			c := w.camera("cam")
			w.settle(hubs[0], hubs[1], c.gateway)
			c.watch("any@hubs")
			c.shoot()
			c.shoot()
			c.cleared()
			first, second := hubs[0], hubs[1]
			if c.Peers().Stats(first.id).Files == 0 {
				first, second = second, first
			}
			first.holds(c.shot)
			earlier := maps.Clone(c.shot)

			first.stop()
			eventually(t, "the camera has lost the link", func() bool { return !c.Link(first.id).Connected })
			for range 3 {
				c.shoot()
			}
			c.cleared()
			maps.DeleteFunc(c.shot, func(path string, _ []byte) bool { return earlier[path] != nil })
			second.holds(c.shot)
			if n := len(w.parcels(first)); direct && n > 0 {
				t.Errorf("the camera also paid for %d envelopes to the hub that is off", n)
			}
		})
	}
}

func TestAWatchSendsAgainWhatTheHubThatItHasLeftLoses(t *testing.T) {
	w := newSite(t)
	first, c := w.member("first", "hubs"), w.camera("cam")
	w.settle(first, c.gateway)
	first.stop()
	copied := filepath.Join(t.TempDir(), "copy")
	must(t, os.CopyFS(copied, os.DirFS(first.opt.Dir)))
	first.start()
	must(t, c.Watcher().Add(watch.Folder{Path: c.folder, Targets: []string{"any@hubs"}}))
	c.shoot()
	eventually(t, "the first hub has signed", func() bool { return c.Peers().Stats(first.id).Files == 1 })

	first.stop()
	second := w.member("second", "hubs")
	w.settle(second, c.gateway)
	c.shoot()
	eventually(t, "the second hub has signed", func() bool { return c.Peers().Stats(second.id).Files == 1 })

	must(t, errors.Join(os.RemoveAll(first.opt.Dir), os.CopyFS(first.opt.Dir, os.DirFS(copied))))
	first.start()
	c.send(first, "its receipt shows the loss", nil)
	eventually(t, "a hub has the first picture again", func() bool {
		return slices.ContainsFunc([]*gateway{first, second}, func(hub *gateway) bool {
			_, err := os.Stat(filepath.Join(hub.opt.Dir, "inbox/cam/card/0.dat"))
			return err == nil
		})
	})
	c.drain()
}

func TestAHubWithoutAnAddressKeepsItsCameras(t *testing.T) {
	w := newSite(t)
	relayed, direct, c := w.gateway("relayed"), w.gateway("direct"), w.camera("cam")
	must(t, relayed.join(w.invite("relayed", fleet.Settings{Groups: []string{"hubs"}})))
	w.settle(relayed, c.gateway)
	c.watch("any@hubs")
	c.shoot()
	c.cleared()

	must(t, direct.join(w.invite("direct", fleet.Settings{Groups: []string{"hubs"}, Address: new(direct.listen())})))
	w.settle(relayed, direct, c.gateway)
	c.stop()
	c.opt.Config.FailoverAfter = time.Hour
	c.start()
	eventually(t, "the camera is connected to the new hub", func() bool { return c.Link(direct.id).Connected })
	c.shoot()
	c.cleared()
	relayed.holds(c.shot)
	direct.holds(nil)
}

func TestFilesGoOnWhenTheirHubIsBack(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*world, *gateway, *camera){
		"enrolled again": func(w *world, hub *gateway, c *camera) {
			w.change(c.gateway)(w.owner.Fleet().Remove(w.t.Context(), "hub"))
			c.reports("which was removed")
			hub.offline(func() { must(w.t, hub.Fleet().Leave(false)) })
			must(w.t, hub.join(w.invite("hub", fleet.Settings{Groups: []string{"hubs"}})))
		},
		"allowed again": func(w *world, hub *gateway, c *camera) {
			w.change(c.gateway)(w.owner.Fleet().Deny(w.t.Context(), camerasToHubs))
			c.reports("may no longer send")
			hub.start()
			w.emptied(hub)
			c.shoot()
			w.change(c.gateway)(w.owner.Fleet().Allow(w.t.Context(), camerasToHubs))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newSite(t)
			w.config.RetryMax *= 10 // so that no file is sent again just in case
			hub, c := w.member("hub", "hubs"), w.camera("cam")
			w.settle(c.gateway)
			hub.stop()
			c.watch("hub")
			c.shoot()
			c.relayed(1)
			interrupt(w, hub, c)
			c.cleared()
			hub.holds(c.shot)
			c.recovers()
		})
	}
}

func TestTheIDOfARemovedHubIsExplainedByItsName(t *testing.T) {
	w := newSite(t)
	hub, c := w.member("hub", "hubs"), w.camera("cam")
	w.settle(c.gateway)
	hub.stop()
	w.change(c.gateway)(w.owner.Fleet().Remove(t.Context(), "hub"))
	eventually(t, "the camera has let the hub go", func() bool { _, err := c.Peers().Get(hub.id); return err != nil })
	if _, err := c.Targets().Resolve(hub.id.String()); !strings.Contains(fmt.Sprint(err), "hub was removed from the fleet") {
		t.Errorf("the error is: %v", err)
	}
}

func TestFilesForAGroupFollowItsMembers(t *testing.T) {
	w := newSite(t)
	old, c := w.member("old", "hubs"), w.camera("cam")
	w.settle(c.gateway)
	old.stop()
	c.watch("@hubs")
	c.shoot()
	c.relayed(1)
	w.change(c.gateway)(w.owner.Fleet().Set(t.Context(), "old", fleet.Settings{Groups: []string{"spares"}}))
	c.reports("may no longer send")
	next := w.member("next", "hubs")
	c.cleared()
	next.holds(c.shot)
	c.recovers()
	// The watch starts anew for the new member, and may ask it for a second receipt.
	astray := func(s outbox.Status) bool { return s.Peer != next.id || s.State != outbox.Delivered }
	if past, err := c.Outbox().History(9); err != nil || len(past) == 0 || slices.ContainsFunc(past, astray) {
		t.Errorf("the history is %v (%v)", past, err)
	}
}

func TestAMovedFileStaysMovedAfterARestart(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.twoMembers(fleet.Settings{})
	c := w.member("c")
	w.settle(a)
	b.stop()
	c.stop()
	want := map[string][]byte{"a/picture": noise(1, 2000)}
	job := a.send(b, "picture", want["a/picture"])
	must(t, a.Outbox().Reassign(reaches(t, job, outbox.Relayed).ID, []identity.ID{c.id}, false))
	if s := reaches(t, job, outbox.Relayed); s.Peer != c.id || len(a.Outbox().Totals()) != 1 {
		t.Errorf("the file waits for %s, and the totals are %v", s.PeerName, a.Outbox().Totals())
	}
	a.stop()
	a.start()
	c.start()
	a.drain()
	c.holds(want)
}

func TestACameraThatSleepsSendsAgainWhatTheBrokerLost(t *testing.T) {
	w := newWorld(t, 1)
	w.config.RetryMax = time.Hour
	a, b := w.twoMembers(fleet.Settings{})
	b.stop()
	want := map[string][]byte{"a/picture": noise(1, 2000)}
	reaches(t, a.send(b, "picture", want["a/picture"]), outbox.Relayed)
	w.asBroker(func(ctx context.Context, c *broker.Conn) error { return c.DropFiles(ctx, 8) })
	w.emptied(b)
	b.start()
	for range 2 {
		a.stop()
		a.start()
	}
	a.drain()
	b.holds(want)
}
