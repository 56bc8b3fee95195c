package node

import "errors"

// reportRepair shows what a repair of the database has cost, until it is dismissed.
func (n *Node) reportRepair() {
	if cost := n.db.Repaired(); cost != "" {
		n.health.Set("db", "the database was damaged and has been repaired: "+cost,
			"Check the card and what is named here, then run `edgectl repair dismiss`.")
	} else {
		n.health.Clear("db")
	}
}

// DismissRepair withdraws the report of a repair, and those of copied cards.
func (n *Node) DismissRepair() error {
	defer n.reportRepair()
	return errors.Join(n.db.DismissRepair(), n.fleet.DismissCopies())
}
