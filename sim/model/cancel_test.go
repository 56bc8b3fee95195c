package model

import (
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var cancelLasted = newEffect("a watch did not send again a file that was cancelled")

// cancelWatched takes a file of a watch's out of the queue, often just before or after a power cut.
func (m *machine) cancelWatched() {
	if m.chance(0.7) { // so that there is one
		defer m.isolate()()
		m.takePicture()
		time.Sleep(4 * time.Second)
	}
	if m.chance(0.3) {
		m.stop()
	}
	m.boot()
	synctest.Wait()
	for _, s := range slices.Backward(m.queue()) {
		i := slices.IndexFunc(m.transfers, func(t *transfer) bool { return t.from == m && t.folder != nil && t.folder.kind == card && t.is(s) })
		if i < 0 {
			continue
		}
		t := m.transfers[i]
		// A file that has arrived may be on its way to being deleted, and one with a common name may be overwritten.
		mustLast := !t.folder.managed && !strings.HasPrefix(t.name, "latest") && t.otherEntry(m.entries(), s.Id) == nil &&
			!slices.ContainsFunc(t.inPlaceOf(), func(each *transfer) bool { return each.everCancelled || each.discarded || each.to.arrived()[each] })
		if m.cancelEntry(t, s) && mustLast && !m.troubled() {
			t.cancelledAs = s.Id
			m.lasting = append(m.lasting, t)
		}
		if m.chance(0.4) {
			m.cutPower()
			m.boot()
		}
		time.Sleep(3 * time.Second) // for the watch to scan, and the file to settle
		m.checkCancels()
		return
	}
}

func (m *machine) entries() []*adminv1.Transfer { return append(m.queue(), m.history()...) }

// otherEntry returns an entry that takes the file to the same destination under another ID, or nil.
func (t *transfer) otherEntry(entries []*adminv1.Transfer, id string) *adminv1.Transfer {
	for _, s := range entries {
		if s.Id != id && (t.is(s) || t.names[0] == anyHub && s.Sha256 == t.sha256) {
			return s
		}
	}
	return nil
}

// cancelMayLapse reports whether the watch has had a reason to take the file anew.
func (t *transfer) cancelMayLapse() bool {
	otherDestinations := slices.ContainsFunc(t.from.machines, func(m *machine) bool { return m.everRevoked || m.everLeft })
	return otherDestinations || t.touched && t.folder.delete || t.senderForgot || t.spoiled ||
		slices.ContainsFunc(t.inPlaceOf(), func(each *transfer) bool { return each.receiverForgot })
}

// checkCancels requires that a watch has neither queued again nor deleted a file that was cancelled.
func (m *machine) checkCancels() {
	m.lasting = slices.DeleteFunc(m.lasting, (*transfer).cancelMayLapse)
	if len(m.lasting) == 0 || m.down() {
		return
	}
	entries := m.entries()
	for _, t := range m.lasting {
		if s := t.otherEntry(entries, t.cancelledAs); s != nil {
			m.Fatalf("%v was cancelled, and its watch has queued it again: %v", t, s)
		}
		if !t.hasSource() {
			m.Fatalf("%v was cancelled, and its watch has deleted it", t)
		}
		if m.done.saw(cancelLasted); t.folder.delete {
			m.done.add("cancels: a watch that deletes kept the file") // too rare to require of a short run
		}
	}
}

// cancel takes a file of send's out of the queue.
func (m *machine) cancel() {
	if m.chance(0.5) { // so that there is one
		defer m.isolate()()
		m.submit(m.newFile(m.chooseTarget()))
	}
	for _, s := range m.queue() {
		if i := slices.IndexFunc(m.transfers, func(t *transfer) bool { return t.from == m && t.folder == nil && t.is(s) }); i >= 0 {
			m.cancelEntry(m.transfers[i], s)
			return
		}
	}
}

// cancelEntry reports whether the node has said that it is done. It may die on the way.
func (m *machine) cancelEntry(t *transfer, s *adminv1.Transfer) (done bool) {
	if m.chance(0.5) {
		m.doom(4, m.chance(0.5))
	}
	err := errorOf(m.api.CancelTransfer(m.ctx, &adminv1.CancelTransferRequest{Id: s.Id}))
	m.tell("%s cancels %v: %v", m.name, t, err)
	t.cancelCutShort = t.cancelCutShort || err != nil && m.full
	t.cancel()
	if done = err == nil && !m.dead.Load(); done {
		m.cancelled = append(slices.Clip(m.cancelled), s.Id)
	} else if m.dead.Load() && s.Status != admin.Failed {
		m.checkCutCancel(t, s.Id)
	}
	return done
}

// checkCutCancel requires that a death during a cancel leaves the file queued or gone. A later cancel would hide anything else.
func (m *machine) checkCutCancel(t *transfer, id string) {
	m.boot()
	for _, s := range m.queue() {
		if s.Id == id && s.Status == admin.Failed && !slices.ContainsFunc(t.inPlaceOf(), (*transfer).mayFail) && t.batch == nil {
			m.Fatalf("%v is named as failed, after a death during its cancel: %s", t, s.Error)
		}
	}
}
