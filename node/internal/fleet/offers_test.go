package fleet_test

import (
	"testing"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/fleet/roster"
	"github.com/edged/edged/node/internal/watch"
	"github.com/edged/edged/storage/preview"
)

func (g *gateway) offers() (offers []preview.Offer) {
	for o, err := range g.Offers().All() {
		must(g.t, err)
		offers = append(offers, o)
	}
	return offers
}

func (c *camera) offered(files int64) {
	c.t.Helper()
	eventually(c.t, c.name+"'s files are on offer", func() bool {
		offered, _ := c.Outbox().Offered()
		return offered == files && len(c.Outbox().Totals()) == 0
	})
}

func TestOffersFollowAHubThatIsReplaced(t *testing.T) {
	t.Parallel()
	for _, target := range []string{"hub", "@hubs", "any@hubs"} {
		t.Run(target, func(t *testing.T) {
			w := newSite(t)
			old, c := w.member("hub", "hubs"), w.camera("cam")
			w.settle(old, c.gateway)
			must(t, c.Watcher().Add(watch.Folder{Path: c.folder, Targets: []string{target}, Preview: true}))
			c.shoot()
			c.offered(1)
			old.stop()
			w.change(c.gateway)(w.owner.Fleet().Remove(t.Context(), "hub"))
			next := w.member("hub", "hubs")
			eventually(t, "the new hub has the preview", func() bool { return len(next.offers()) == 1 })
			must(t, next.Offers().Request(next.offers()...))
			c.drain()
			next.holds(c.shot)
		})
	}
}

func TestOffersStayWithAHubThatIsOnlyAway(t *testing.T) {
	w := newSite(t)
	var hubs []*gateway
	for _, name := range []string{"east", "west"} {
		hub := w.gateway(name)
		must(t, hub.join(w.invite(name, fleet.Settings{Groups: []string{"hubs"}, Address: new(hub.listen())})))
		hubs = append(hubs, hub)
	}
	c := w.camera("cam")
	w.settle(hubs[0], hubs[1], c.gateway)
	must(t, c.Watcher().Add(watch.Folder{Path: c.folder, Targets: []string{"any@hubs"}, Preview: true, Delete: true}))
	c.shoot()
	c.shoot()
	c.offered(2)
	first, second := hubs[0], hubs[1]
	if len(first.offers()) == 0 {
		first, second = second, first
	}
	first.stop()
	eventually(t, "the camera has lost the link", func() bool { return !c.Link(first.id).Connected })
	c.shoot()
	c.offered(3)
	if n := len(second.offers()); n != 1 {
		t.Fatalf("the other hub was sent %d previews, want only the new one", n)
	}

	first.opt.Listener = nil
	first.start()
	for _, hub := range hubs {
		must(t, hub.Offers().Request(hub.offers()...))
	}
	c.cleared()
	if got := first.Peers().Stats(c.id).ReceivedFiles + second.Peers().Stats(c.id).ReceivedFiles; got != 6 {
		t.Errorf("three previews and three originals took %d transfers", got)
	}
}

func TestAWatchFollowsAHubThatItCouldNeverSendTo(t *testing.T) {
	w := newSite(t)
	w.change()(w.owner.Fleet().Deny(t.Context(), camerasToHubs))
	w.change()(w.owner.Fleet().Allow(t.Context(), roster.Rule{From: "hubs", To: "cameras"}))
	old, c := w.member("hub", "hubs"), w.camera("cam")
	w.settle(c.gateway)
	must(t, c.Watcher().Add(watch.Folder{Path: c.folder, To: []identity.ID{old.id}, Delete: true}))
	c.shoot()
	w.change(c.gateway)(w.owner.Fleet().Remove(t.Context(), "hub"))
	next := w.member("hub", "hubs")
	w.change(c.gateway, next)(w.owner.Fleet().Allow(t.Context(), camerasToHubs))
	c.cleared()
	next.holds(c.shot)
}
