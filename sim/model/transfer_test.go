package model

import (
	"fmt"
	"slices"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// A transfer is what the model knows of one file's way to one receiver.
type transfer struct {
	*file
	to             *machine
	previous, next *transfer // the other leg, if a hub forwards it

	// What the operator has done.
	promised       bool // send has accepted it, or it lies in a watched folder
	listed         bool // send has named this receiver
	everCancelled  bool
	cancelCutShort bool // on a full disk, where the copy goes before the entry
	wasOffered     bool // its sender has had the preview's receipt
	repeated       bool // send was given it again
	resent         int  // how often another copy was asked for
	fetched        bool // it was sent as a preview, and its original has been asked for
	discarded      bool // likewise, and this very receiver has turned it down
	exported       bool // likewise, and its original was written to a drive
	sentWhole      bool // it is a manifest, and its folder was sent with --again
	touched        bool // its source may have had a chmod
	abandoned      bool // its sender was removed from the fleet

	entry       string // the ID that send last gave it
	cancelledAs string // the ID of a watch's entry, if its cancel must last

	// What has become of its copies.
	cameExactly, cameLossy bool
	taken                  int // how many have left the inbox
	takenByHand            bool
	deletedUnclaimed       bool          // while no consumer of batches was known
	knownAtDeletions       [][]*consumer // those that its receiver knew, each time that it deleted the file
	deletedUnwatched       bool          // while the forwarding watch was not known
	formerCopies           int           // in an inbox that has since been put back or replaced
	atPredecessor          bool          // it had reached a hub that has since been replaced
	forPredecessor         bool          // it was on its way to one

	// What mishaps have done.
	destroyed      bool // one may have taken the sender's copy, or took the receiver's
	everDestroyed  bool // though it may have been sent again since
	spoiled        bool // its sender's spool was damaged
	unnoticed      bool // the receiver went back to before a restore, so that its count of files need not have fallen
	senderForgot   bool // the sender has lost records since
	putBack        bool // either of them, since the last fetch
	receiverForgot bool // and the receiver
	proofsLost     int  // how often the receiver has lost its history after the file came
	receiptsLost   int  // and how often its receipts too
}

func (t *transfer) String() string {
	return fmt.Sprintf("#%d %s %s→%s", t.number, t.name, t.from.name, t.to.name)
}

func (f *file) transferTo(m *machine) *transfer {
	if i := slices.IndexFunc(f.transfers, func(t *transfer) bool { return t.to == m }); i >= 0 {
		return f.transfers[i]
	}
	return nil
}

func (t *transfer) first() *transfer {
	if t.previous != nil {
		return t.previous
	}
	return t
}

// is reports whether an entry of the sender's queue or history is for t.
func (t *transfer) is(s *adminv1.Transfer) bool {
	lossyCopy := t.previous != nil && t.previous.cameLossy && t.from.fileNamed(s.Name) == t.previous.file
	return t.to.isCalled(s.Peer) && (s.Sha256 == t.sha256 || lossyCopy)
}

// accept follows send's word that it has the file.
func (t *transfer) accept(s *adminv1.Transfer) {
	// The receipt for an entry that is still queued may be waiting at the broker or on a drive.
	awaitsReceipt := s.Id == t.entry && s.Status != admin.Delivered && (t.from.has[fleet] || len(t.from.drives) > 0)
	t.promised, t.listed, t.entry = true, true, s.Id
	// It is a new promise for a file that the receiver has lost, if the sender can tell that.
	t.destroyed = t.destroyed && (t.spoiled || t.senderForgot || t.unnoticed || awaitsReceipt)
}

func (t *transfer) cancel() {
	for _, each := range t.inPlaceOf() {
		each.promised, each.everCancelled = false, true
	}
}

// inPlaceOf returns the transfers that an entry for t may stand for, since files move between the members of a group.
func (t *transfer) inPlaceOf() []*transfer {
	if t.isGroup() {
		return t.transfers
	}
	return []*transfer{t}
}

func (f *file) overwrite() {
	f.sourceGone = true
	for _, t := range f.transfers {
		t.promised = false
	}
}

func (t *transfer) destroy() { t.destroyed, t.everDestroyed = true, true }

// isOwed reports whether this very receiver must get the file. Of a file for a group, one member always must.
func (t *transfer) isOwed() bool {
	switch t.names[0] {
	case anyHub:
		return false
	case eachHub:
		return !t.to.everLeft && (t.listed || !t.to.everRevoked)
	}
	return true
}

// spareCopies is how often the file may arrive again.
func (t *transfer) spareCopies() int {
	spare := t.resent
	// Its watch was given a better fidelity. Two copies that are the same become one, unless the first has been taken
	// or lies under its sender's old name.
	if t.cameExactly && (t.cameLossy || t.folder != nil && t.folder.everLossy && (t.taken > 0 || t.from.renames > 0)) {
		spare++
	}
	if t.senderForgot || t.repeated || t.folder != nil {
		return spare + t.proofsLost
	}
	return spare + t.receiptsLost
}
