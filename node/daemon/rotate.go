package daemon

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/edged/edged/node/internal/backoff"
)

// KeyCounter returns the number of the current sealing key.
func (n *Node) KeyCounter() uint64 { return n.db.SealKey().Public().Counter() }

// RotateKey makes a new sealing key, and returns its number. Files sealed to
// the key before it still open, and their senders are given the new one.
func (n *Node) RotateKey() (uint64, error) {
	key, err := n.db.Rotate()
	if err != nil {
		return 0, err
	}
	n.fleet.Announce()
	return key.Public().Counter(), nil
}

// newKeyRecovery returns what replaces the sealing key by one that is later than a forgotten one.
// Nothing proves that there was such a key, so a peer gets that done only now and then.
func (n *Node) newKeyRecovery() func(forgotten uint64) {
	seldom := &rate.Sometimes{Interval: time.Hour}
	return func(forgotten uint64) {
		due := false
		if seldom.Do(func() { due = true }); !due {
			return
		}
		if _, err := n.db.RotatePast(forgotten); err != nil {
			n.opt.Log.Warn("cannot replace the sealing key", "err", err)
			return
		}
		n.opt.Log.Info("replaced the sealing key, since a peer holds one that this node has forgotten")
		n.fleet.Announce()
	}
}

// rotateByUse replaces a sealing key that has had its share of files. It waits
// while the relay may hold files, which could be sealed to the key that it retires.
func (n *Node) rotateByUse(ctx context.Context) error {
	looks := backoff.Backoff{First: time.Second, Limit: time.Minute} // soon at first, for a node that sleeps
	for {
		select {
		case <-looks.Next():
		case <-ctx.Done():
			return nil
		}
		if !n.exchange.RotationDue() || !n.fleet.Collected() {
			continue
		}
		if counter, err := n.RotateKey(); err != nil {
			n.opt.Log.Warn("cannot replace the sealing key", "err", err)
		} else {
			n.opt.Log.Info("replaced the sealing key", "number", counter)
		}
	}
}
