package sim

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/edged/edged/internal/trust"
	"github.com/edged/edged/node/daemon"
)

// maxBait is how many files one node sends a cheater before it lets it go.
const maxBait = 100

// hunt has every honest peer of each cheater evict it. Witnesses send it one
// file after another. The others leave it to the notices, and send files only
// if the witnesses turn out to be too few.
func (r *run) hunt(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for cheater := range r.liars {
		var witnesses sync.WaitGroup
		var heard atomic.Bool // all that the witnesses will say, they have said
		for _, i := range r.peers[cheater] {
			if !r.isHonest(i) {
				continue
			}
			done := func() {}
			if r.witness[i] {
				witnesses.Add(1)
				done = witnesses.Done
			}
			group.Go(func() error {
				defer done()
				if !r.witness[i] {
					if err := r.standBy(ctx, i, cheater, &heard); err != nil {
						return err
					}
				}
				return r.bait(ctx, i, cheater)
			})
		}
		group.Go(func() error {
			witnesses.Wait()
			heard.Store(true)
			return nil
		})
	}
	return group.Wait()
}

// standBy waits until node i has evicted a cheater on its witnesses' word, or
// it is clear that it will not.
func (r *run) standBy(ctx context.Context, i, cheater int, heard *atomic.Bool) error {
	return Await(ctx, func() bool {
		if r.nodes[i].Peer(r.nodes[cheater]).Evicted {
			return true
		}
		if !heard.Load() {
			return false
		}
		caught := 0
		for _, w := range r.honest {
			if r.witness[w] && !estranged(r.nodes[i], r.nodes[w]) && firstHand(r.nodes[w].Peer(r.nodes[cheater])) {
				caught++
			}
		}
		return caught < trust.Quorum(r.scenario.witnesses())
	})
}

// bait sends a cheater files until node i has evicted it. They go one at a
// time, so that no receipt is left unjudged.
func (r *run) bait(ctx context.Context, i, cheater int) error {
	from, to := r.nodes[i], r.nodes[cheater]
	for n := 0; n < maxBait && !estranged(from, to); n++ {
		if err := r.probe(ctx, i, cheater, i+n); err != nil {
			return err
		}
	}
	if p := from.Peer(to); p.Evicted {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.evictions = append(r.evictions, Eviction{
			Seconds: time.Since(r.start).Seconds(), By: from.Name, Peer: to.Name, FirstHand: firstHand(p), Reason: p.Reason,
		})
	}
	return nil
}

// hearAccusers has each honest node deliver a file to each accuser. An accuser
// begins every link with its notice, so that has then been weighed.
func (r *run) hearAccusers(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, i := range r.honest {
		for _, peer := range r.peers[i] {
			if r.roles[peer] == roleAccuser {
				group.Go(func() error { return r.probe(ctx, i, peer, i) })
			}
		}
	}
	return group.Wait()
}

// probe delivers one more file than the plan has, unless an eviction prevents it.
// turn picks its image and fidelity.
func (r *run) probe(ctx context.Context, from, to, turn int) error {
	name, fidelities := fileName(len(r.files)+int(r.probes.Add(1))), r.scenario.Fidelities
	s := shipment{from: from, to: to, image: turn % len(r.images), fidelity: fidelities[turn%len(fidelities)]}
	r.accept(name, s)
	if err := r.nodes[from].Deliver(ctx, r.nodes[to], r.parcel(name, s)); !errors.Is(err, daemon.ErrEvicted) {
		return err
	}
	return nil
}

func firstHand(p daemon.Peer) bool { return p.Evicted && p.Points >= trust.EvictAt }
