package model

import (
	"fmt"
	"os"
	"strings"

	"github.com/edged/edged/node/queue"
)

// A transfer is what the model knows of one file's way to one receiver.
type transfer struct {
	*file
	to  *machine
	job *queue.Job // the latest that send gave

	promised  bool // send has accepted it, or it lies in a watched folder
	cancelled bool // which may have failed halfway
	repeated  bool // send was given it again
	taken     int  // copies that were taken out of the inbox

	destroyed    bool // a mishap may have taken the sender's copy, or took the receiver's
	spoiled      bool // its sender's spool was damaged
	unnoticed    bool // the receiver went back twice, so that its count of files need not have fallen
	senderForgot bool // the sender has lost records since
	proofsLost   int  // how often the receiver has lost its history after the file came
	receiptsLost int  // and how often its receipts too
}

func (t *transfer) String() string {
	return fmt.Sprintf("#%d %s %s→%s", t.number, t.name, t.from.name, t.to.name)
}

// spareCopies is how often the file may arrive again.
func (t *transfer) spareCopies() int {
	if t.senderForgot || t.repeated || t.folder != nil {
		return t.proofsLost
	}
	return t.receiptsLost
}

// identify returns the transfer that a file in the inbox came by.
func (m *machine) identify(path string) *transfer {
	data, err := os.ReadFile(path)
	m.must(err)
	if f := m.files[string(data)]; f != nil && (strings.HasPrefix(path, m.path("data", "inbox", f.from.name)+"/") || strings.HasPrefix(path, m.path("taken"))) {
		for _, t := range f.transfers {
			if t.to == m {
				return t
			}
		}
	}
	m.Fatalf("%s has %d bytes that nobody sent there", path, len(data))
	return nil
}

// copies counts how often each file has reached the machine's inbox.
func (m *machine) copies() map[*transfer]int {
	copies := map[*transfer]int{}
	for _, t := range m.transfers {
		if t.to == m {
			copies[t] = t.taken
		}
	}
	for _, path := range m.list("data", "inbox") {
		copies[m.identify(path)]++
	}
	return copies
}

// arrived returns the files that have reached the inbox, or are staged and may have a receipt.
func (m *machine) arrived() map[*transfer]bool {
	arrived := map[*transfer]bool{}
	for t, n := range m.copies() {
		arrived[t] = n > 0
	}
	for _, path := range m.list("data", "staging") {
		data, _ := os.ReadFile(path)
		for t := range arrived {
			arrived[t] = arrived[t] || string(t.data) == string(data)
		}
	}
	return arrived
}

// spoolDamaged lets the machine lose any file of its own that has not arrived.
func (m *machine) spoolDamaged() {
	for _, other := range m.others(m) {
		for t, n := range other.copies() {
			t.spoiled = t.spoiled || t.from == m
			// One that is in the inbox but not yet synced there may need its sender still.
			t.destroyed = t.destroyed || t.from == m && (t.folder == nil || !t.folder.Delete) && (n == 0 || m.isQueued(t))
		}
	}
}

// isQueued reports whether t may be in the machine's queue.
func (m *machine) isQueued(t *transfer) bool {
	if m.down() {
		return true
	}
	for _, s := range m.node.Queue().List() {
		if t.is(s) {
			return true
		}
	}
	return false
}

// forgetHistory lets the machine lose the records that have no second copy.
func (m *machine) forgetHistory() {
	arrived := m.arrived()
	m.cancelled = nil
	for _, t := range m.transfers {
		if t.senderForgot = t.senderForgot || t.from == m; arrived[t] {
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
	if m.key, m.record = 0, 0; m.copy != nil {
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

// goBack is told that the machine is about to be put back. Whoever reads its inbox goes back with it.
func (m *machine) goBack(to *snapshot) {
	then := to.states
	for t, arrived := range m.arrived() {
		t.unnoticed = t.unnoticed || arrived && to.forked
		t.destroyed, t.taken = t.destroyed || arrived, then[t].taken
	}
	for _, t := range m.transfers {
		if t.from == m {
			t.senderForgot, t.promised = true, t.promised && (t.folder != nil || then[t].promised)
		}
	}
	for _, f := range m.folders {
		f.watched = false
	}
}
