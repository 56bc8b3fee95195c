package model

var forwarded = newEffect("files arrived by way of a hub's inbox")

// forwardingWatch has the first hub pass all that it gets on to the second.
func (m *machine) forwardingWatch() *folder {
	return &folder{kind: inboxFolder, path: m.path("data", "inbox"), target: byName(m.hubs()[1])}
}

// expectForwarding adds the second leg of a transfer to the first hub. It is promised once the first leg has arrived.
// A file of the second hub's never goes back there, but may go to its replacement.
func (w *world) expectForwarding(first *transfer) {
	if !w.has[forwarding] || first.to != w.hubs()[0] || first.next != nil || first.from != w.camera() && !first.abandoned {
		return
	}
	f := &file{
		number: first.number, name: "forwarded", data: first.data, sha256: first.sha256,
		from: first.to, folder: first.to.forwardingWatch(), target: byName(w.hubs()[1]),
	}
	first.next = &transfer{file: f, to: w.hubs()[1], previous: first}
	f.transfers = []*transfer{first.next}
	w.transfers = append(w.transfers, first.next)
}

// promiseForwarding follows the count of what has arrived.
func (w *world) promiseForwarding(copies map[*transfer]int) {
	for _, t := range w.transfers {
		if first := t.previous; first != nil {
			t.promised = copies[first] > 0 && !first.takenByHand && !first.deletedUnwatched && !first.abandoned
			t.resent = max(0, copies[first]+first.formerCopies-1)
		}
	}
}
