package sim

import (
	"context"
	"errors"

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
		w.Cut(r.names[f.nodes[0]])
		return nil
	})
	each(r.partitions, func(f fault) error {
		var hosts []string
		for _, i := range f.nodes {
			hosts = append(hosts, r.names[i])
		}
		defer w.Partition(hosts...)()
		return wire.Sleep(ctx, f.lasts)
	})
	each(r.restarts, func(f fault) error {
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
