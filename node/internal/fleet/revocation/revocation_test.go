// Package revocation_test runs a fleet of simulated nodes with a real NATS server.
// It is a package of its own so that no other test of sim links the server.
package revocation_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/edged/edged/internal/fleettest"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/fleet/roster"
	"github.com/edged/edged/sim"
	"github.com/edged/edged/sim/wire"
)

func TestMain(m *testing.M) {
	fleettest.Main()
	m.Run()
}

// A site is cameras that are each connected to one hub, and an owner.
type site struct {
	t       testing.TB
	owner   *fleet.Fleet
	hub     *sim.Node
	cameras []*sim.Node
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) await(what string, holds func() bool) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Minute)
	defer cancel()
	if sim.Await(ctx, holds) != nil {
		s.t.Fatalf("gave up waiting until %s", what)
	}
}

func (s *site) awaitAll(what string, holds func(*sim.Node) bool) {
	s.t.Helper()
	for _, n := range s.cameras {
		s.await(n.Name+" "+what, func() bool { return holds(n) })
	}
}

func newSite(t testing.TB, cameras int) *site {
	s := &site{t: t}
	w, err := sim.NewNetwork(wire.Options{})
	s.must(err)
	t.Cleanup(func() { s.must(w.Close()) })
	w.Outside = fleettest.Addresses(1)
	w.Config.ProgressTimeout, w.Config.RetryMax = time.Minute, 2*time.Minute // as in a daemon
	w.Config.Heartbeat, w.Config.QuietAfter = time.Hour, 10*time.Minute
	add := func(name string) *sim.Node {
		n, err := w.Add(name)
		s.must(err)
		return n
	}
	s.owner = add("owner").Daemon().Fleet()
	_, err = s.owner.Init("owner", w.Outside, fleet.Settings{})
	s.must(err)
	files, err := s.owner.ServerFiles()
	s.must(err)
	fleettest.Start(t, files, 1)

	var nodes []*sim.Node
	enrol := func(name string, settings fleet.Settings) {
		n := add(name)
		token, err := s.owner.Invite(name, settings)
		s.must(err)
		s.await(name+" has joined", func() bool { return n.Daemon().Fleet().Join(t.Context(), token) == nil })
		s.must(n.Stop()) // or each would follow every later enrolment, which only takes time
		nodes = append(nodes, n)
	}
	enrol("hub", fleet.Settings{Groups: []string{"hubs"}, Address: new("hub:7447")})
	for i := range cameras {
		enrol(fmt.Sprint("camera-", i), fleet.Settings{Groups: []string{"cameras"}})
	}
	_, err = s.owner.Allow(t.Context(), roster.Rule{From: "cameras", To: "hubs"})
	s.must(err)
	s.hub, s.cameras = nodes[0], nodes[1:]
	s.must(s.hub.Start())
	s.await("the hub knows the cameras", func() bool { return len(s.hub.Daemon().Peers().List()) == cameras })
	for _, n := range s.cameras {
		s.must(n.Start())
	}
	s.awaitAll("is connected to the hub", func(n *sim.Node) bool { return n.Daemon().Link(s.hub.ID).Connected })
	return s
}

// revoke returns when every camera has evicted the hub and hung up on it.
func (s *site) revoke() {
	_, err := s.owner.Revoke(s.t.Context(), "hub")
	s.must(err)
	s.awaitAll("has evicted the hub", func(n *sim.Node) bool {
		return n.Peer(s.hub).Evicted && !n.Daemon().Link(s.hub.ID).Connected
	})
}

func (s *site) reinstate() {
	_, err := s.owner.Reinstate(s.t.Context(), "hub")
	s.must(err)
	s.awaitAll("has reinstated the hub", func(n *sim.Node) bool { return !n.Peer(s.hub).Evicted })
}

// traffic returns each camera's bytes to and from the broker.
func (s *site) traffic() (bytes []int64) {
	for _, n := range s.cameras {
		status, err := n.Daemon().Fleet().Status()
		s.must(err)
		bytes = append(bytes, status.BytesIn+status.BytesOut)
	}
	return bytes
}

func TestRevocationReachesEveryNode(t *testing.T) {
	cameras := 10
	if os.Getenv("EDGED_CORPUS") != "" {
		cameras = 200
	}
	s := newSite(t, cameras)
	start := time.Now()
	s.revoke()
	t.Logf("the revocation reached %d nodes in %v", cameras, time.Since(start))

	// By now the cameras have done all that follows a start, so the bytes are those of one change.
	before := s.traffic()
	// Since it started, the first camera has read the records of all the others, and the last one none.
	t.Logf("catching up cost a node %d bytes for each record", (before[0]-before[cameras-1])/int64(cameras-1))
	s.reinstate()
	cost := s.traffic()
	for i := range cost {
		cost[i] -= before[i]
	}
	slices.Sort(cost)
	median := cost[len(cost)/2]
	t.Logf("the reinstatement cost a node %d bytes", median)
	if median > 2000 {
		t.Error("that is too much")
	}
}

func BenchmarkRevocationAt200Nodes(b *testing.B) {
	s := newSite(b, 200)
	for b.Loop() {
		s.revoke()
		b.StopTimer()
		s.reinstate()
		b.StartTimer()
	}
}
