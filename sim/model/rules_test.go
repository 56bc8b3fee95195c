package model

import "slices"

// This file says what each mishap lets the nodes lose.

// spoolDamaged lets the machine lose any file of its own that has not arrived.
func (m *machine) spoolDamaged() {
	isQueued := func(*transfer) bool { return true }
	if !m.down() {
		queue := m.queue()
		isQueued = func(t *transfer) bool { return m.troubled() || slices.ContainsFunc(queue, t.is) }
	}
	for _, other := range m.others(m) {
		for t, n := range other.copies() {
			if t.from != m {
				continue
			}
			// One that is in the inbox but not yet synced there may need its sender still.
			if t.spoiled = true; (t.folder == nil || !t.folder.delete) && (n == 0 || isQueued(t)) {
				t.destroy()
			}
		}
	}
}

// forgetHistory lets the machine lose the records that have no second copy.
func (m *machine) forgetHistory() {
	arrived := m.arrived()
	m.cancelled, m.passed, m.bill.known, m.settingsLost = nil, nil, false, m.onlyCopy
	for _, t := range m.transfers {
		t.senderForgot, t.receiverForgot = t.senderForgot || t.from == m, t.receiverForgot || t.to == m
		if arrived[t] {
			t.proofsLost++
		}
	}
}

// forgetVital lets it lose the rest too.
func (m *machine) forgetVital() {
	for t, arrived := range m.arrived() {
		if arrived {
			t.receiptsLost++
		}
	}
	for _, f := range m.folders {
		f.watched = false
	}
	if m.key, m.record, m.known = 0, 0, nil; m.copy != nil {
		m.copy.forked = true
	}
}

// A state is what a copy of a machine holds of a transfer.
type state struct {
	promised bool
	taken    int
}

func (m *machine) states() map[*transfer]state {
	states := map[*transfer]state{}
	for _, t := range m.transfers {
		states[t] = state{t.promised, t.taken}
	}
	return states
}

// goBack is told that the machine is about to be put back. Whoever takes from its inbox goes back with it.
func (m *machine) goBack(to *snapshot) {
	then, copies := to.states, m.copies()
	for t, arrived := range m.arrived() {
		t.unnoticed = t.unnoticed || to.forked && arrived
		if t.taken, t.receiverForgot = then[t].taken, true; arrived {
			t.destroy()
			t.formerCopies += max(1, copies[t])
		}
	}
	for _, t := range m.transfers {
		t.putBack = t.putBack || t.from == m || t.to == m
		if t.from == m {
			t.senderForgot, t.promised = true, t.promised && (t.folder != nil || then[t].promised)
			t.destroyed = t.everDestroyed // it may have been sent again only after the copy
		}
	}
	for _, f := range m.folders {
		f.watched = false
	}
	m.bill.known, m.settingsLost = false, m.onlyCopy
}

// retire is told that a hub is about to be removed. What it has signed for has
// arrived, what it has yet to send goes with it, and the rest is owed to its replacement.
func (m *machine) retire() {
	copies := m.copies()
	for t, arrived := range m.arrived() {
		signed := arrived || t.formerCopies > 0 // before it was put back
		t.atPredecessor, t.forPredecessor = t.atPredecessor || signed, !signed
		t.formerCopies, t.taken = t.formerCopies+copies[t], 0
	}
	for _, t := range m.transfers {
		if t.from == m && t.previous == nil {
			t.promised, t.abandoned = false, true
			m.expectForwarding(t)
		}
	}
	m.deletions.unsynced = nil
}
