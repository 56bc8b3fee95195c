package target

import (
	"slices"
	"testing"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/fleet/roster"
	"github.com/edged/edged/node/internal/peers"
)

func TestAMemberKeepsItsFilesUntilTheRosterSaysWhyItIsNoPeer(t *testing.T) {
	owner, camera, hub := identity.FromSeed([32]byte{1}), identity.ID{1}, identity.ID{2}
	members := new(roster.Roster)
	change := func(rec roster.Record) {
		rec, err := members.Sign(owner, rec)
		if err != nil {
			t.Fatal(err)
		}
		members, _ = members.With(slices.Values([]roster.Record{rec}))
	}
	expect := func(when string, p peers.Peer, want bool) {
		if got := hasLeft("hubs", members, camera, hub, p); got != want {
			t.Errorf("%s, its files move: %t", when, got)
		}
	}
	change(roster.Record{Member: &roster.Member{ID: camera, Name: "camera", Groups: []string{"cameras"}}})
	change(roster.Record{Member: &roster.Member{ID: hub, Name: "hub", Groups: []string{"hubs"}}})
	change(roster.Record{Policy: &roster.Policy{Rules: []roster.Rule{{From: "cameras", To: "hubs"}}}})
	expect("as a peer", peers.Peer{ID: hub}, false)
	expect("as it is being removed", peers.Peer{}, false)
	change(roster.Record{Policy: new(roster.Policy)})
	expect("once no rule allows it", peers.Peer{}, true)
	change(roster.Record{Member: &roster.Member{ID: hub, Name: "hub"}})
	expect("outside the group", peers.Peer{ID: hub}, true)
	expect("if it is also evicted", peers.Peer{ID: hub, Evicted: true}, false)
}
