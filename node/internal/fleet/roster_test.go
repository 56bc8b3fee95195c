package fleet_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/trust"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/fleet/roster"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/storage/db"
)

func refused(t *testing.T, err error, because string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), because) {
		t.Errorf("got %v, want a refusal with %q", err, because)
	}
}

func TestATokenWorksOnce(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.gateway("a"), w.gateway("b")
	token := w.invite("a", fleet.Settings{})
	results := make(chan error)
	for _, g := range []*gateway{a, b} {
		go func() { results <- g.join(token) }()
	}
	first, second := <-results, <-results
	if first != nil && second != nil {
		t.Fatal(first, second)
	}
	refused(t, errors.Join(first, second), "has been used")
	if _, err := a.Fleet().Status(); err != nil {
		a, b = b, a
	}

	// It is the winner's for good, as if the answer had been lost.
	must(t, a.join(token))
	must(t, a.Fleet().Leave(false))
	if list := a.Peers().List(); len(list) > 0 {
		t.Errorf("after leaving, a has the peers %v", list)
	}
	must(t, a.join(" "+token[:70]+"\r\n"+token[70:]+"\n"))

	w.owner.stop()
	eventually(t, "b hears that the owner is off", func() bool { return errors.Is(b.Fleet().Join(t.Context(), token), broker.ErrNoOwner) })
	w.owner.start()
	refused(t, b.join(token), "has been used")
	w.change()(w.owner.Fleet().Remove(t.Context(), "a"))
	refused(t, b.join(token), "has been used")
	must(t, a.Fleet().Leave(false))
	refused(t, a.join(token), "has been used")

	replaced, withdrawn := w.invite("c", fleet.Settings{}), w.invite("c", fleet.Settings{})
	refused(t, b.join(replaced), "withdrawn or replaced")
	w.change()(w.owner.Fleet().Remove(t.Context(), "c"))
	refused(t, b.join(withdrawn), "withdrawn or replaced")
	for _, damaged := range []string{"", token[:len(token)-1], token[1:], token[:50] + token[51:], strings.ToLower(token)} {
		refused(t, b.Fleet().Join(t.Context(), damaged), "not a whole token")
	}

	// The name is free again, and so is the removed gateway to come back.
	must(t, a.join(w.invite("a", fleet.Settings{})))
	reaches(t, a.send(w.owner, "back", noise(1, 10)), outbox.Delivered)
}

func TestGroupsSayWhoMaySend(t *testing.T) {
	w := newWorld(t, 1)
	owner, ctx := w.owner.Fleet(), t.Context()
	cam, cam2, store := w.member("cam", "cameras"), w.member("cam2", "cameras"), w.member("store", "archive")
	must(t, cam.Peers().Add(peers.Peer{Name: "Store", ID: identity.Generate().ID()}))
	w.change(cam, store)(owner.Allow(ctx, roster.Rule{From: "cameras", To: "archive"}))

	if p := cam.peer(store); p.Direction != peers.SendOnly || p.Name != "store-"+store.id.Short() || len(cam.Peers().List()) != 2 {
		t.Errorf("cam has the peers %+v", cam.Peers().List())
	}
	if store.peer(cam2).Direction != peers.ReceiveOnly {
		t.Errorf("store has cam2 as %+v", store.peer(cam2))
	}
	if ids, err := cam.Fleet().Group("archive"); err != nil || !slices.Equal(ids, []identity.ID{store.id}) {
		t.Errorf("@archive is %v: %v", ids, err)
	}
	_, err := store.Fleet().Group("cameras")
	refused(t, err, "no member that this node may send to")
	reaches(t, cam.send(store, "picture", noise(1, 10)), outbox.Delivered)

	// A gateway's operator cannot grant it more: the other end decides.
	must(t, store.Peers().Update(cam.id, func(p *peers.Peer) { p.Direction = peers.Both }))
	unwanted := store.send(cam, "unwanted", noise(1, 10))
	eventually(t, "the file waits for a rule", func() bool { return strings.Contains(unwanted.Status().Err, "no rule of the fleet") })
	cam.holds(nil)
	refused(t, cam.RemovePeer(store.id, true), "roster")

	w.change(cam, store)(owner.Deny(ctx, roster.Rule{From: "cameras", To: "archive"}))
	if len(store.Peers().List()) != 0 || len(cam.Peers().List()) != 1 {
		t.Errorf("the peers are still %+v and %+v", store.Peers().List(), cam.Peers().List())
	}
	_, err = cam.Fleet().Revoke(ctx, "store")
	refused(t, err, "only the fleet's owner")
}

func TestRevocationReachesThoseThatWereOff(t *testing.T) {
	w := newWorld(t, 1)
	stolen, on, off := w.member("stolen"), w.member("on"), w.member("off")
	w.settle(stolen)
	off.stop()
	reaches(t, stolen.send(off, "planted", noise(1, 10)), outbox.Relayed)
	w.change(on)(w.owner.Fleet().Revoke(t.Context(), "stolen"))
	eventually(t, "the broker refuses stolen", func() bool { return errors.Is(stolen.status().Problem, broker.ErrRefused) })
	w.owner.stop()

	// Neither a restart of the server nor the operator lets it back in.
	w.servers[0].Kill()
	w.servers[0].Start()
	off.start()
	eventually(t, "off evicts stolen", func() bool { return off.peer(stolen).Evicted })
	_, err := stolen.Fleet().Connect(t.Context())
	refused(t, err, "refuses this node")
	refused(t, off.Peers().Reinstate(stolen.id), "fleet reinstate")
	if !on.peer(stolen).Evicted {
		t.Error("on has not evicted stolen")
	}
	w.emptied(off)
	off.holds(nil)

	w.owner.start()
	w.change(on, off)(w.owner.Fleet().Reinstate(t.Context(), "stolen"))
	stolen.stop()
	stolen.start()
	reaches(t, stolen.send(on, "found", noise(1, 10)), outbox.Delivered)
}

func (w *world) get(key string) (value []byte) {
	w.asBroker(func(ctx context.Context, c *broker.Conn) (err error) {
		value, err = c.Get(ctx, broker.Roster, key)
		return err
	})
	return value
}

func (w *world) put(key string, value []byte) {
	w.asBroker(func(ctx context.Context, c *broker.Conn) error {
		_, err := c.Put(ctx, broker.Roster, key, value)
		return err
	})
}

func TestForgedAndRolledBackRecords(t *testing.T) {
	w := newWorld(t, 1)
	stolen, on, off := w.member("stolen"), w.member("on"), w.member("off")
	key := "member." + stolen.id.String()
	old := w.get(key)
	off.stop()
	w.change(on)(w.owner.Fleet().Revoke(t.Context(), "stolen"))
	w.change(on)(w.owner.Fleet().Set(t.Context(), "on", fleet.Settings{Groups: []string{"default", "later"}}))
	w.owner.stop() // or it would mend the bucket
	version := on.status().Roster.Version()

	// The broker, with the help of a member that knows the fleet's secret.
	intruder := identity.Generate()
	forged, err := on.status().Roster.Sign(intruder, roster.Record{Member: &roster.Member{ID: intruder.ID(), Name: "intruder", Groups: []string{"default"}}})
	must(t, err)
	w.put(forged.Key(), forged.Signed)
	on.logs("sealed with another key")
	w.put(forged.Key(), on.Fleet().SealEntry(forged.Key(), forged.Signed))
	on.logs("the record is not the owner's")
	w.put(key, old)
	on.logs("a later version of it is known")
	on.stop()
	on.start()
	if _, err := on.Peers().Get(intruder.ID()); err == nil || !on.peer(stolen).Evicted || on.status().Roster.Version() != version {
		t.Errorf("on has the peers %+v", on.Peers().List())
	}

	// One that never saw the revocation notices that it is being left out.
	off.start()
	eventually(t, "off finds the roster incomplete", func() bool {
		problem := off.status().Problem
		return problem != nil && strings.Contains(problem.Error(), "lacks a record")
	})
	if off.status().Roster.Version() == version {
		t.Error("off took a roster without the revocation")
	}
	w.owner.start()
	w.settle(off)
	if !off.peer(stolen).Evicted {
		t.Error("off has not evicted stolen")
	}
}

// catch has a gateway evict a peer as its audits would.
func (g *gateway) catch(cheater *gateway) {
	must(g.t, g.Peers().Update(cheater.id, func(p *peers.Peer) { p.Evicted, p.Points, p.Reason = true, trust.EvictAt, "false receipts" }))
}

func TestNoticesReachEveryMember(t *testing.T) {
	w := newWorld(t, 1)
	owner, ctx := w.owner.Fleet(), t.Context()
	hub := w.member("hub", "hubs")
	w1, w2, other, off := w.member("w1", "cameras"), w.member("w2", "cameras"), w.member("other", "cameras"), w.member("off", "cameras")
	w.change()(owner.Allow(ctx, roster.Rule{From: "cameras", To: "hubs"}))
	w.change(w1, w2, other, off)(owner.SetWitnesses(ctx, []string{"w1", "w2", "office"}))
	accusers := func(g *gateway, n int) {
		t.Helper()
		eventually(t, g.name+" has the notices", func() bool { return len(g.status().Accusers[hub.id]) == n })
	}
	off.stop()

	// One witness of three is not enough, even with another member, and even for a witness.
	w1.catch(hub)
	other.catch(hub)
	accusers(w2, 2)
	w2.logs("by=w1")
	w2.logs("by=other")
	if c := w2.Notices().Against(hub.id); w2.peer(hub).Evicted || c.Quorum() != 2 {
		t.Errorf("w2 has hub as %+v, with a quorum of %d", w2.peer(hub), c.Quorum())
	}

	w2.catch(hub)
	accusers(w.owner, 3)
	replays := map[string][]byte{}
	for _, g := range []*gateway{w1, w2} {
		replays[broker.NoticePrefix+g.id.String()] = w.get(broker.NoticePrefix + g.id.String())
		g.stop()
	}
	off.start()
	eventually(t, "off evicts hub", func() bool { return off.peer(hub).Evicted })

	// The owner's pardon withdraws the notices, and the broker cannot bring them back.
	w1.start()
	w2.start()
	w.change(w1, w2, other, off)(owner.Reinstate(ctx, "hub"))
	accusers(off, 0)
	w1.stop()
	w2.stop()
	for key, notice := range replays {
		w.put(key, notice)
	}
	late := w.member("late", "cameras")
	accusers(late, 2)
	w.settle(off)
	accusers(off, 0)
	for _, g := range []*gateway{w1, w2, other, off, late} {
		if p := g.peer(hub); p.Evicted || p.Points > 0 {
			t.Errorf("%s has hub as %+v", g.name, p)
		}
	}
}

func TestOwnerRefillsABrokerThatLostItsDisk(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.twoMembers(fleet.Settings{})
	stolen := w.member("stolen")
	reaches(t, a.send(b, "before", noise(1, 10)), outbox.Delivered)
	w.servers[0].Kill()
	must(t, os.RemoveAll(w.servers[0].Data()))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if change, err := w.owner.Fleet().Revoke(ctx, "stolen"); err != nil || change.Published {
		t.Fatalf("without a broker, revoking gave %+v and %v", change, err)
	}
	w.servers[0].Start()
	w.settle(a, b)
	if !a.peer(stolen).Evicted {
		t.Error("a has not evicted stolen")
	}
	reaches(t, b.send(a, "after", noise(2, 10)), outbox.Delivered)
}

func TestOwnerRestoredFromAnOldBackup(t *testing.T) {
	w := newWorld(t, 1)
	a := w.member("a")
	token := w.invite("b", fleet.Settings{})
	var backup bytes.Buffer
	must(t, w.owner.DB().Backup(&backup))
	b := w.gateway("b")
	must(t, b.join(token))
	w.change(a)(w.owner.Fleet().Revoke(t.Context(), "b"))

	w.owner.stop()
	w.owner.opt.Dir = t.TempDir()
	_, err := db.Restore(w.owner.opt.Dir, &backup, db.Options{})
	must(t, err)
	w.owner.start()
	t.Cleanup(w.owner.stop)
	eventually(t, "the owner has caught up", func() bool { return w.owner.peer(b).Evicted })
	refused(t, w.gateway("thief").join(token), "has been used")
	w.change(a)(w.owner.Fleet().Reinstate(t.Context(), "b"))
	if a.peer(b).Evicted {
		t.Error("a did not take the restored owner's word")
	}
}
