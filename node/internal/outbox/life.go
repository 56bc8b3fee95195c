package outbox

import (
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/peers"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/inbox"
)

// This file is the whole life of a file at its sender. Each destination has an
// entry, which starts as queued, and only step changes it. Other files name a phase
// only to build an entry: one that they read from the disk, or one that is never stored
// and tells Add's caller that the file needs none or was refused.
//
//	queued ⇄ relayed       a relay takes the transfer, or loses it
//	queued ⇄ offered       the preview arrives; the peer asks for the original, or may have lost the preview
//	queued ⇄ failed, lost  it cannot go; someone asks again
//	any of those → delivered, cancelled or discarded, which leave the queue
//	delivered → lost       the peer was put back from a copy

// A phase is where an entry stands. The names are stored.
type phase string

const (
	queued    phase = "queued"  // it waits for an attempt, or one is under way
	relayed   phase = "relayed" // a relay holds it, and the answer has yet to come
	offered   phase = "offered" // the peer has the preview, or a drive the original
	failed    phase = "failed"  // it waits for a person
	lost      phase = "lost"    // so it does, but the copy or the peer's file is gone
	delivered phase = "delivered"
	cancelled phase = "cancelled"
	discarded phase = "discarded" // nobody wants the original, nor its source
)

// An event is one of the types below.
type event any

// What people, sources and the fleet do to an entry.
type (
	retry       struct{}
	cancel      struct{ forGood bool } // else its source may add the file again
	setPriority struct{ Priority }
	// addAgain is a second request for a file that is in the queue.
	addAgain struct {
		Priority
		preview, deleteSource bool
	}
	// fetch is a peer's request for the original of a preview.
	fetch struct{ peer identity.ID }
	// discard is a peer's word that it does not want that original.
	discard struct{ peer identity.ID }
	// expire is offer_retention's choice of an original to drop from a pool.
	expire struct{ pool pool }
	// export comes before a drive is written.
	export struct{}
	// reassign gives the file to another peer, or to none if all that could take it
	// have it. In a failover, the old peer is only away.
	reassign struct {
		to       identity.ID
		failover bool
	}
	// peerReturned says that the peer may be sent to again, and has dropped its mailbox meanwhile.
	peerReturned struct{}
	// peerPutBack says that the peer has lost what its earlier runs took after a mark.
	peerPutBack struct {
		peer identity.ID
		has  inbox.Mark
	}
	// peerInDoubt says that the peer may have lost any file that its lineage does not include.
	peerInDoubt struct {
		peer identity.ID
		inbox.Lineage
	}
	// peerToldGone says that the peer has taken word that the original is gone, which is no longer true.
	peerToldGone struct{ peer identity.ID }
	// copyMissing says that a start did not find the file in the spool.
	copyMissing struct{}
)

// A result is what came of one transfer. It counts only while the entry still has that transfer.
type result struct {
	peer     identity.ID
	transfer delivery.TransferID
	event
}

// The events of a result.
type (
	relayTook struct{ attempt, run uint64 }
	relayLost struct{ attempt uint64 }
	driveTook struct{ attempt uint64 }
	// receipt is a signed answer that has been audited.
	receipt struct {
		peers.Case
		fetched bool // it is a preview's, and the sender may have forgotten the fetch
		earlier bool // it repeats the proof of an earlier transfer
		record  *deliveryRecord
	}
	// inHistory says that an earlier delivery makes the transfer needless.
	inHistory struct{ record *deliveryRecord }
	// peerLacksIt answers a question.
	peerLacksIt struct{ hasPreview bool }
	refusal     struct {
		reason        peerv1.Reason
		text          string
		shortOfMemory bool
	}
	wrongTransfer struct{} // the peer's receipt is for something else
	wrongFile     struct{} // and so is its earlier proof
	codingFailed  struct{}
	tooCostly     struct{}              // for the allowance, unless somebody asks
	memberFailed  struct{ text string } // of the batch that this file lists
	copyDamaged   struct{}
)

// effects are what has to be done beside storing the next entry.
type effects uint16

const (
	newTransfer     effects = 1 << iota // give it a new transfer ID
	newEpoch                            // from an epoch that the peer has not seen
	newFingerprint                      // and a random fingerprint
	judge                               // count the receipt for or against the peer
	remember                            // add the receipt to the history
	rememberDiscard                     // add to the history that the original is not wanted
	withdrawOffer                       // tell the peer that its preview has no original
	dropCopy                            // let go of the spool entry
	interrupt                           // stop the attempt that is under way
	tryNow                              // end its back-off
	checkRelay                          // ask the relay whether it still has the file
)

func (fx effects) has(some effects) bool { return fx&some != 0 }

// maxIncomplete is how often a peer may lack a file of a batch before its manifest
// fails. Over a relay, the file may have been on its way a second time.
const maxIncomplete = 3

// Why an entry is lost.
const (
	causeMissing = "the queued copy is damaged, or was not in the backup; send the file again unless it has arrived"
	causePutBack = "the peer that had it was put back from a copy or a backup, and may have lost it; send the file again"
)

// Why an entry is discarded.
const (
	causeDiscarded = "the peer has turned it down"
	causeExpired   = "its watch's offer_retention has dropped it"
)

// step returns the entry after an event, and what has to be done. It does no I/O.
// An event that does not apply changes nothing.
func step(e entry, ev event) (entry, effects) {
	if _, putBack := ev.(peerPutBack); e.Phase == delivered && putBack {
		return e.stopped(lost, causePutBack), e.offerEffect()
	}
	if e.hasLeft() {
		return e, 0
	}
	switch ev := ev.(type) {
	case result:
		if e.hasTransfer() && ev.peer == e.Peer && ev.transfer == e.Transfer {
			return e.afterResult(ev.event)
		}
	case retry:
		if e.Phase == relayed {
			return e, tryNow | checkRelay
		}
		return e.retried()
	case cancel:
		e.ForGood = ev.forGood
		return e.withdrawn()
	case setPriority:
		if e.Priority != ev.Priority {
			e.Priority = ev.Priority
			return e, interrupt
		}
	case addAgain:
		return e.addedAgain(ev)
	case fetch:
		if ev.peer == e.Peer && e.Preview {
			e.Coming = false
			return e.fetched()
		}
	case discard:
		if ev.peer == e.Peer && e.Preview && !e.Pushed {
			return e.discarded(causeDiscarded)
		}
	case expire:
		if !e.isDroppable() || ev.pool != e.pool() {
			break
		}
		if e.Keep {
			return e.discarded(causeExpired)
		}
		return e.withdrawn()
	case export:
		// A drive takes the original, which other routes must then not pay for.
		if e.Withheld && e.Phase != failed && e.Phase != lost {
			e.Phase, e.Withheld, e.Precheck, e.Relayed = offered, false, unchecked, 0
			return e, newTransfer | interrupt
		}
	case reassign:
		return e.reassigned(ev)
	case peerReturned:
		if e.Phase == failed || e.Phase == relayed {
			return e.unrelayed().retried()
		}
	case peerPutBack:
		// An offer from 0.2 has no mark, and may be among them.
		if ev.peer == e.Peer && e.Phase == offered && e.Withheld && (e.Mark.Count == 0 || isAfter(e.Mark, ev.has)) {
			e.Phase = queued
			return e, newTransfer
		}
	case peerInDoubt:
		if ev.peer == e.Peer && e.Phase == offered && e.Withheld && (e.Mark.Count == 0 || !ev.Includes(e.Mark)) {
			e.Phase, e.Precheck = queued, needFreshReceipt
			return e, newTransfer
		}
	case peerToldGone:
		// The word may have come after the preview, whether or not that has been answered.
		if ev.peer == e.Peer && e.Withheld && (e.Phase == queued || e.Phase == relayed || e.Phase == offered) {
			e.Phase, e.Relayed = queued, 0
			return e, newTransfer | interrupt
		}
	case copyMissing:
		if e.Phase != lost {
			return e.stopped(lost, causeMissing), e.offerEffect()
		}
	}
	return e, 0
}

func (e entry) afterResult(ev event) (entry, effects) {
	switch ev := ev.(type) {
	case relayTook:
		if e.Phase != offered {
			e.Phase, e.Relayed, e.RelayedIn = relayed, ev.attempt, ev.run
		}
	case relayLost:
		if e.Phase == relayed && e.Relayed == ev.attempt {
			e.Resends++
			return e.unrelayed(), 0
		}
	case driveTook:
		e.Exported = ev.attempt
	case receipt:
		return e.signedFor(ev)
	case inHistory:
		// Whoever will delete the source needs more than an old receipt.
		if e.Precheck == skipIfPeerIntact || ev.record.ID == e.ID {
			e.Phase = delivered
			return e, dropCopy
		}
	case peerLacksIt:
		e.Precheck = unchecked
		if e.Withheld && ev.hasPreview {
			e.Phase, e.Relayed = offered, 0
			if e.Coming {
				return e.fetched()
			}
			return e, 0
		}
		if e.Withheld { // the preview is another file than the one that was asked about
			return e.unrelayed(), newTransfer
		}
		return e.unrelayed(), 0
	case refusal:
		if e.Phase == relayed {
			e.Refusals++
		}
		return e.unrelayed().refused(ev)
	case wrongTransfer:
		return e.unrelayed(), newTransfer | newEpoch
	case wrongFile:
		return e.unrelayed(), newTransfer | newFingerprint
	case tooCostly:
		if e.Coming && e.Phase == queued { // the preview goes anew, and says that nothing follows
			e.Coming, e.Withheld = false, true
			return e, newTransfer | tryNow
		}
	case codingFailed:
		e.AsBytes = true
		return e.unrelayed(), 0
	case memberFailed:
		return e.stopped(failed, ev.text), 0
	case copyDamaged:
		return e.stopped(lost, delivery.ErrOwnCopy.Error()), e.offerEffect()
	}
	return e, 0
}

func (e entry) signedFor(r receipt) (entry, effects) {
	switch {
	case !r.Evidence.Proven:
		// The peer has stored a wrong proof, so the file goes as a new one.
		return e.unrelayed(), judge | newTransfer | newFingerprint
	case e.payload() == thePreview:
		e.Phase, e.Mark, e.Relayed, e.Resends, e.Refusals = offered, r.record.Mark, 0, 0, 0
		e.AsBytes, e.Refused, e.ShortOfMemory, e.Misses = false, "", false, 0 // those were about the preview
		if r.fetched || e.Coming {
			e.Coming = e.Coming && !r.fetched
			e, fx := e.fetched()
			return e, judge | remember | fx
		}
		return e, judge | remember
	case r.earlier:
		e.Phase = delivered
		return e, remember | dropCopy
	}
	e.Phase = delivered
	return e, judge | remember | dropCopy
}

func (e entry) refused(r refusal) (entry, effects) {
	switch r.reason {
	case peerv1.Reason_REASON_NOT_ACCEPTED, peerv1.Reason_REASON_TOO_LARGE:
		return e.stopped(failed, r.text), 0
	case peerv1.Reason_REASON_SETTLED:
		return e, newTransfer | newEpoch
	case peerv1.Reason_REASON_INCOMPLETE:
		if e.Misses++; e.Misses >= maxIncomplete {
			return e.stopped(failed, r.text), 0
		}
	case peerv1.Reason_REASON_UNKNOWN_REFERENCE:
		e.Misses++
	case peerv1.Reason_REASON_UNDECODABLE:
		e.AsBytes, e.Refused, e.ShortOfMemory = true, r.text, r.shortOfMemory
	}
	return e, 0
}

func (e entry) retried() (entry, effects) {
	switch {
	case e.Phase == queued || e.Phase == relayed:
		return e, tryNow
	case e.Phase == offered || !e.hasCopy():
		return e, 0
	}
	e.Phase, e.Cause = queued, ""
	return e, newTransfer | tryNow
}

// addedAgain gives the entry the more demanding of two requests. Whoever adds a
// stuck file again has probably mended the cause, so it is tried at once.
func (e entry) addedAgain(r addAgain) (entry, effects) {
	var raised, released, again effects
	if r.Priority > e.Priority {
		e.Priority, raised = r.Priority, interrupt
	}
	if r.deleteSource {
		e.Keep = e.Preview
		if e.Precheck == skipIfPeerIntact {
			e.Precheck = needFreshReceipt
		}
	}
	if e.Preview && !r.preview {
		e.Pushed, e.Coming = true, false
		e, released = e.fetched()
	}
	e, again = e.retried()
	return e, raised | released | again
}

func (e entry) fetched() (entry, effects) {
	switch {
	case e.Phase == lost, !e.Withheld && e.Phase != offered:
		return e, 0
	case !e.Withheld: // a drive carries it under this transfer ID, and its receipt still counts
		e.Phase = queued
		return e, tryNow
	}
	e.Phase, e.Cause, e.Withheld, e.Relayed = queued, "", false, 0
	return e, newTransfer | interrupt | tryNow
}

func (e entry) reassigned(r reassign) (entry, effects) {
	switch {
	case r.to == e.Peer:
		return e, 0
	case r.failover && e.Preview && !e.Coming && (e.Phase == offered || !e.Withheld || e.Precheck != unchecked && e.Mark.Count > 0):
		return e, 0 // the peer has paid for the preview, and will be back for the original
	case r.to.IsZero():
		return e.withdrawn()
	case e.Phase == lost:
		e.Peer = r.to // for which a watch takes it again
		return e, 0
	}
	e.state = state{
		Phase: queued, Peer: r.to, Priority: e.Priority, Fingerprint: e.Fingerprint,
		Withheld: e.Withheld || e.Phase == offered, Keep: e.Keep, Coming: e.Coming, Pushed: e.Pushed, WireBytes: e.WireBytes,
	}
	return e, newTransfer | interrupt | e.offerEffect()
}

func (e entry) withdrawn() (entry, effects) {
	e.Phase = cancelled
	return e, dropCopy | interrupt | e.offerEffect()
}

func (e entry) discarded(cause string) (entry, effects) {
	return e.stopped(discarded, cause), rememberDiscard | dropCopy | interrupt | withdrawOffer
}

// offerEffect does not ask whether the preview has arrived, since its receipt may have been lost.
func (e entry) offerEffect() effects {
	if e.Preview {
		return withdrawOffer
	}
	return 0
}

// unrelayed is the entry once no relay holds it.
func (e entry) unrelayed() entry {
	if e.Phase == relayed {
		e.Phase, e.Relayed = queued, 0
	}
	return e
}

func (e entry) stopped(p phase, cause string) entry {
	e.Phase, e.Cause, e.Relayed = p, cause, 0
	return e
}
