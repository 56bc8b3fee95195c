package outbox

// codeAhead codes the first file of a run while its first link is being made, since a camera
// that sleeps would stay awake for the one and then for the other. It stops at one file:
// the peer may be away for days, and a hub may have files for thousands that are.
func (s *sender) codeAhead(at conditions) {
	if s.usable() || s.outbox.begun.Load() {
		return
	}
	at.route = true
	i, then, _ := next(s.candidates, at)
	if i < 0 || then != writing || at.forbidden {
		return
	}
	slot := s.slots[i]
	t := &task{sender: s, entry: slot.entry}
	if slot.outgoing == nil && slot.entry.payload() == theOriginal && !s.outbox.begun.Swap(true) && t.open(s.outbox.ctx) == nil { // else its attempt meets the error
		slot.outgoing = t.outgoing
		slot.outgoing.CodeAhead(s.coding(slot.entry))
	}
}
