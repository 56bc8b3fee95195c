package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/sim/cheat"
	"github.com/edged/edged/sim/pages"
	"github.com/edged/edged/sim/wire"
)

// patience is how long a run may get nowhere before it is counted as it stands.
const patience = 2 * time.Minute

var errStuck = errors.New("nothing moves")

// A run is a plan being played.
type run struct {
	*plan
	scenario Scenario
	images   [][]byte
	network  *Network
	start    time.Time
	stuck    bool // it was stopped for that

	nodes      []*Node
	liars      map[int]*cheat.Liar
	tamperers  []*cheat.Tamperer
	impostors  []impostor
	eavesdrops *eavesdropper
	probes     atomic.Int64 // files for cheaters and accusers

	mu        sync.Mutex
	accepted  map[string]shipment // by the file's name
	evictions []Eviction
	faults    []Fault
}

type impostor struct {
	*Node
	*cheat.Impostor
	of int
}

// Run plays a scenario. What the nodes did wrong is in the result's Failures;
// an error means that there was no run to judge. log, if not nil, gets all nodes' logs.
func Run(ctx context.Context, s Scenario, log *slog.Logger) (result *Result, err error) {
	r, err := newRun(s)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.network.Close()) }()
	r.network.Log = cmp.Or(log, r.network.Log)
	if err := r.build(ctx); err != nil {
		return nil, err
	}
	err = r.play(ctx)
	if r.stuck = errors.Is(err, errStuck); err != nil && !r.stuck {
		return nil, err
	}
	return r.count(ctx)
}

func newRun(s Scenario) (r *run, err error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	r = &run{scenario: s, liars: map[int]*cheat.Liar{}, eavesdrops: new(eavesdropper), accepted: map[string]shipment{}}
	if r.images, err = s.images(); err != nil {
		return nil, err
	}
	r.plan = newPlan(s, r.images)
	if r.network, err = NewNetwork(s.Links); err != nil {
		return nil, err
	}
	r.network.Config.HistoryLimit = 2 * MaxFiles // the count needs all of it
	return r, nil
}

// build starts and pairs the nodes. The wires wait meanwhile, or half of the
// first calls would be refused.
func (r *run) build(ctx context.Context) (err error) {
	defer r.network.Pause()()
	r.nodes = make([]*Node, len(r.names))
	for k := range r.nodes {
		i := (r.victim + k) % len(r.nodes) // the victim first, since accusers need its ID
		if r.nodes[i], err = r.network.Add(r.names[i], r.wrappers(i)...); err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		r.nodes[i].BehindNAT = r.scenario.Topology == Hub && i > 0
	}
	var group errgroup.Group
	group.SetLimit(16)
	introduce := func(n *Node, as int) {
		group.Go(func() error {
			for _, other := range r.peers[as] {
				if err := errors.Join(ctx.Err(), n.Know(r.nodes[other], r.witness[other])); err != nil {
					return err
				}
			}
			return nil
		})
	}
	for i, n := range r.nodes {
		introduce(n, i)
	}
	for k, of := range r.impersonated {
		i := impostor{Impostor: new(cheat.Impostor), of: of}
		if i.Node, err = r.network.Add(fmt.Sprint("impostor", k), i.Impostor); err != nil {
			break
		}
		r.impostors = append(r.impostors, i)
		introduce(i.Node, of)
	}
	return errors.Join(err, group.Wait())
}

func (r *run) wrappers(i int) []cheat.Wrapper {
	list, seed := []cheat.Wrapper{r.eavesdrops}, r.scenario.Seed*MaxNodes+uint64(i)
	switch {
	case r.isCheater(i):
		r.liars[i] = cheat.NewLiar(cheat.Lies[r.roles[i]], seed)
		list = append(list, r.liars[i])
	case r.roles[i] == roleAccuser:
		list = append(list, cheat.Accuser{Victim: r.nodes[r.victim].ID})
	case slices.Contains(r.tampered, i): // several would undo each other's work
		t := cheat.NewTamperer(seed)
		r.tamperers, list = append(r.tamperers, t), append(list, t)
	}
	return list
}

// play returns when the faults are over, each cheater is evicted and all queues are empty.
func (r *run) play(ctx context.Context) error {
	r.start = time.Now()
	ctx, cancel := context.WithCancelCause(ctx)
	var watchdog sync.WaitGroup
	defer watchdog.Wait()
	defer cancel(nil)
	watchdog.Go(func() { cancel(r.watch(ctx)) })

	group, playing := errgroup.WithContext(ctx)
	group.Go(func() error { return r.hunt(playing) })
	group.Go(func() error { return r.hearAccusers(playing) })
	r.strike(playing, group)
	bySender := map[int][]int{}
	for i, s := range r.files {
		bySender[s.from] = append(bySender[s.from], i)
	}
	for _, files := range bySender {
		group.Go(func() error { return r.sendAll(playing, files) })
	}
	if err := group.Wait(); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	for _, i := range r.honest {
		for len(r.pending(i)) > 0 {
			if err := wire.Sleep(ctx, 5*pollInterval); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) sleepUntil(ctx context.Context, at time.Duration) error {
	return wire.Sleep(ctx, at-time.Since(r.start))
}

func (r *run) sendAll(ctx context.Context, files []int) error {
	for _, i := range files {
		s := r.files[i]
		if err := r.sleepUntil(ctx, s.at); err != nil {
			return err
		}
		name := fileName(i)
		err := r.nodes[s.from].Send(ctx, r.nodes[s.to], r.parcel(name, s))
		if err == nil {
			r.accept(name, s)
		} else if !errors.Is(err, daemon.ErrEvicted) { // which the count will show
			return fmt.Errorf("%s did not accept a file: %w", r.names[s.from], err)
		}
	}
	return nil
}

func (r *run) parcel(name string, s shipment) Parcel {
	return Parcel{pages.File{Name: name, Data: r.images[s.image]}, codec.Quality{Fidelity: s.fidelity, MaxError: r.scenario.MaxError}}
}

func (r *run) accept(name string, s shipment) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.accepted[name] = s
}

// pending lists the transfers that a node may yet finish.
func (r *run) pending(i int) []daemon.Transfer {
	return slices.DeleteFunc(r.nodes[i].Daemon().Outbox().List(), func(s daemon.Transfer) bool {
		return s.State.Final() || estranged(r.nodes[i], r.nodes[slices.Index(r.names, s.PeerName)])
	})
}

// watch returns errStuck when for a long time no file has got further than before.
func (r *run) watch(ctx context.Context) error {
	furthest := map[string]float64{} // by name
	for err := r.sleepUntil(ctx, r.scenario.Duration); err == nil; err = wire.Sleep(ctx, patience) {
		moved, before := len(furthest) == 0, furthest
		furthest = map[string]float64{"": 0}
		for _, i := range r.honest {
			for _, s := range r.pending(i) {
				was, seen := before[s.Name]
				furthest[s.Name], moved = max(was, s.Progress), moved || !seen || s.Progress > was
			}
		}
		if !moved && len(furthest) == len(before) {
			return errStuck
		}
	}
	return nil
}
