package node

import (
	"context"
	"time"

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
