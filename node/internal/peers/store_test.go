package peers_test

import (
	"errors"
	"testing"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/trust"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/storage/db"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newStore returns a function that reads a store afresh, which has one peer.
func newStore(t *testing.T) (open func() *peers.Store, self identity.ID, peer *identity.Key) {
	d, err := db.Open(t.TempDir(), db.Options{})
	must(t, err)
	t.Cleanup(func() { d.Close() })
	open = func() *peers.Store {
		b, err := peers.Open(d, time.Now)
		must(t, err)
		return b
	}
	peer = identity.Generate()
	must(t, open().Add(peers.Peer{Name: "hub", ID: peer.ID()}))
	return open, d.Identity().ID(), peer
}

func TestAddRefusesBadPeers(t *testing.T) {
	open, self, hub := newStore(t)
	b, id := open(), identity.Generate().ID()
	for _, c := range []struct {
		p    peers.Peer
		want error
	}{
		{peers.Peer{Name: "HUB", ID: id}, peers.ErrExists},
		{peers.Peer{Name: "other", ID: hub.ID()}, peers.ErrExists},
		{peers.Peer{Name: "me", ID: self}, peers.ErrInvalid},
		{peers.Peer{Name: "nobody"}, peers.ErrInvalid},
		{peers.Peer{Name: "", ID: id}, peers.ErrInvalid},
		{peers.Peer{Name: "..", ID: id}, peers.ErrInvalid},
		{peers.Peer{Name: "a/b", ID: id}, peers.ErrInvalid},
		{peers.Peer{Name: "a\n", ID: id}, peers.ErrInvalid},
		{peers.Peer{Name: "a", ID: id, Address: "host"}, peers.ErrInvalid},
		{peers.Peer{Name: "a", ID: id, Address: "host:70000"}, peers.ErrInvalid},
		{peers.Peer{Name: "Zürich-7.cam", ID: id, Address: "[::1]:7447"}, nil},
	} {
		if err := b.Add(c.p); !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v, want %v", c.p, err, c.want)
		}
	}
	if n := len(open().List()); n != 2 {
		t.Errorf("the store has %d peers, want 2", n)
	}
}

func TestPointsAddUpAcrossRestarts(t *testing.T) {
	open, _, hub := newStore(t)
	for i, gross := range []float64{0, 50, 0, 0} {
		_, err := open().Trusted(hub.ID())
		must(t, err)
		_, err = open().Judge(hub.ID(), peers.Case{Evidence: trust.Evidence{Error: gross}}, func(*db.Tx, trust.Verdict) {})
		if err != nil {
			t.Fatal(i, err)
		}
	}
	if _, err := open().Trusted(hub.ID()); !errors.Is(err, peers.ErrEvicted) {
		t.Fatalf("after six points: %v", err)
	}
	must(t, open().Reinstate(hub.ID()))
	if p, err := open().Trusted(hub.ID()); err != nil || p.Points != 0 {
		t.Errorf("after reinstating: %d points, %v", p.Points, err)
	}
}

func TestOnlyAFreshKeyMayGoBack(t *testing.T) {
	open, _, hub := newStore(t)
	for _, c := range []struct {
		owner         *identity.Key
		counter, want uint64
		fresh         bool
	}{
		{hub, 5, 5, false},
		{hub, 4, 5, false},
		{identity.Generate(), 9, 5, true},
		{hub, 6, 6, false},
		{hub, 2, 2, true},
	} {
		key, err := seal.NewPrivateKey(c.owner, c.counter, seal.NewSecret())
		must(t, err)
		err = open().LearnKey(hub.ID(), key.Public().Bytes(), c.fresh)
		if got := open().Key(hub.ID()).Counter(); got != c.want || (err == nil) != (c.owner == hub) {
			t.Errorf("after key %d: the store has %d, want %d (%v)", c.counter, got, c.want, err)
		}
	}
}
