package daemon

import (
	"github.com/edged/edged/node/internal/control/bill"
	"github.com/edged/edged/node/internal/outbox"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// Bill returns what the members of this node's fleet have delivered and spent.
func (n *Node) Bill() *bill.Book { return n.bill }

// usage returns this node's part of its owner's bill, or nil if the database has failed.
func (n *Node) usage() *peerv1.Usage {
	counted := n.allowance.Total()
	total, before, err := n.outbox.Tally(counted.Month)
	if err != nil {
		return nil
	}
	totals := func(d outbox.Deliveries, counted int64) *peerv1.Totals {
		return &peerv1.Totals{Files: d.Files, FileBytes: d.Bytes, Previews: d.Previews, Counted: counted}
	}
	usage := &peerv1.Usage{Total: totals(total, counted.Bytes), Month: uint32(counted.Month)}
	if counted.Month != 0 {
		usage.Before = totals(before, counted.Before)
	}
	return usage
}
