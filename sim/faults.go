package sim

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/edged/edged/sim/wire"
)

// strike starts the plan's faults, and the work of impostors and tamperers.
func (r *run) strike(ctx context.Context, group *errgroup.Group) {
	w := r.network
	each := func(faults []fault, do func(fault) error) {
		group.Go(func() error {
			for _, f := range faults {
				if err := r.sleepUntil(ctx, f.at); err != nil {
					return err
				}
				if err := do(f); err != nil {
					return err
				}
			}
			return nil
		})
	}
	each(r.cuts, func(f fault) error {
		r.note(cut, f)
		w.Cut(r.names[f.nodes[0]])
		return nil
	})
	each(r.partitions, func(f fault) error {
		defer r.note(partition, f)()
		defer w.Partition(r.hosts(f)...)()
		return wire.Sleep(ctx, f.lasts)
	})
	each(r.restarts, func(f fault) error {
		defer r.note(restart, f)()
		n := r.nodes[f.nodes[0]]
		if err := n.Stop(); err != nil {
			return err
		}
		err := wire.Sleep(ctx, f.lasts)
		return errors.Join(err, n.Start()) // in any case, for the count
	})

	third := r.scenario.Duration / 3
	for _, i := range r.tampered {
		each([]fault{{at: third}, {at: 2 * third}}, func(fault) error {
			w.Garble(r.names[i])
			return nil
		})
	}
	for _, i := range r.impostors {
		each([]fault{{at: third, lasts: third / 2}}, func(f fault) error { return r.impersonate(ctx, i, f) })
	}
}

func (r *run) hosts(f fault) (names []string) {
	for _, i := range slices.Sorted(slices.Values(f.nodes)) {
		names = append(names, r.names[i])
	}
	return names
}

// note lists a fault that begins now. If it lasts, call over at its end.
func (r *run) note(kind string, f fault) (over func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i, began := len(r.faults), time.Now()
	r.faults = append(r.faults, Fault{Kind: kind, Nodes: r.hosts(f), Seconds: began.Sub(r.start).Seconds()})
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.faults[i].Lasted = time.Since(began).Seconds()
	}
}

// impersonate has an impostor offer a file to each of its victim's peers, and
// take the victim's calls.
func (r *run) impersonate(ctx context.Context, i impostor, f fault) error {
	for _, to := range r.peers[i.of] {
		if err := i.Send(ctx, r.nodes[to], r.parcel("from-an-impostor", shipment{})); err != nil {
			return err
		}
	}
	defer r.network.Divert(r.names[i.of], i.Name)()
	r.network.Cut(r.names[i.of])
	return wire.Sleep(ctx, f.lasts)
}
