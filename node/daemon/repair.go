package daemon

import (
	"errors"

	"github.com/edged/edged/node/internal/health"
)

// reportRepair shows what a repair of the database has cost, until it is dismissed.
func (n *Node) reportRepair() {
	if cost := n.db.Repaired(); cost != "" {
		n.health.Set(health.Repaired, "", cost)
	} else {
		n.health.Clear(health.Database, "")
	}
}

// DismissRepair withdraws the report of a repair, and those of copied cards.
func (n *Node) DismissRepair() error {
	defer n.reportRepair()
	return errors.Join(n.db.DismissRepair(), n.fleet.DismissCopies())
}
