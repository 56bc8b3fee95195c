package model

import (
	"fmt"
	"maps"
	"slices"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var (
	arrivedByRelay = newEffect("files arrived between two nodes that cannot dial each other")
	arrivedAtEach  = newEffect("files arrived for @GROUP")
	arrivedAtAny   = newEffect("files arrived for any@GROUP")
	arrivedLossy   = newEffect("files arrived at a lossy fidelity")
	arrivedAsleep  = newEffect("files arrived from a camera that sleeps")
)

// checkFiles requires that each file has arrived once, or that a mishap accounts for it.
func (w *world) checkFiles() {
	copies, failed := map[*transfer]int{}, map[*machine][]*adminv1.Transfer{}
	for _, m := range w.machines {
		maps.Copy(copies, m.copies())
		failed[m] = m.queue() // nothing else is left in it
	}
	w.promiseForwarding(copies)
	isNamed := func(t *transfer) bool { return slices.ContainsFunc(failed[t.from], t.is) }
	outcome := func(t *transfer) (string, bool) {
		return t.outcome(copies[t], slices.ContainsFunc(t.inPlaceOf(), isNamed))
	}
	accountsForFile := func(t *transfer) bool {
		_, allowed := outcome(t)
		return allowed && (t.promised || copies[t] > 0 || t.atPredecessor || t.everDestroyed || t.discarded)
	}
	for _, t := range w.transfers {
		if i := slices.IndexFunc(failed[t.from], t.is); i >= 0 && !slices.ContainsFunc(t.inPlaceOf(), (*transfer).mayFail) {
			w.Errorf("%v is named as failed, though no mishap took it: %s", t, failed[t.from][i].Error)
		}
		if copies[t] == 0 && !t.isOwed() && (!t.promised || slices.ContainsFunc(t.transfers, accountsForFile)) {
			continue
		}
		what, allowed := outcome(t)
		if w.done.add("files: " + what); !allowed {
			w.Errorf("%v %s", t, what)
		}
		if copies[t] > 0 {
			w.noteEffects(t)
		}
	}
}

// mayFail reports whether the sender may list the file as failed.
func (t *transfer) mayFail() bool {
	return t.everDestroyed || t.spoiled || t.cancelCutShort || t.senderForgot || t.receiptsLost > 0 || t.lacksMember()
}

// outcome says what has become of a file, and whether the model allows that.
func (t *transfer) outcome(copies int, named bool) (outcome string, allowed bool) {
	switch {
	case copies > 0 && t.preview && !t.fetched && !t.sendChanged:
		return "arrived, though nobody asked for its original", false
	case copies == 1:
		return "arrived once", true
	case copies > 1+t.spareCopies():
		return fmt.Sprintf("arrived %d times", copies), false
	case copies > 1 && t.proofsLost > 0:
		return "arrived again, after the receiver lost its records", true
	case copies > 1:
		return "arrived again, for a new batch, at a better fidelity or from a hub that got it again", true
	case t.atPredecessor:
		return "arrived at a hub that was later replaced", true
	case t.discarded:
		return "discarded", true
	case t.mayBeDropped():
		return "dropped under offer_retention", true
	case !t.promised:
		return "refused, cancelled, overwritten, or queued after the copy that was put back", true
	case t.lacksMember() && named:
		return "a manifest, named as failed since a file of its batch was lost or cancelled", true
	case !t.destroyed:
		return "is lost", false
	case t.senderForgot:
		return "destroyed, and the sender lost its records too", true
	case t.unnoticed:
		return "destroyed by going back to before a restore", true
	case t.hasSource():
		return "is not sent again", false
	case !named:
		return "is lost, and its sender does not say so", false
	}
	return "destroyed, and named as lost", true
}

// noteEffects counts the features that a file has arrived by.
func (w *world) noteEffects(t *transfer) {
	for e, seen := range map[*effect]bool{
		arrivedByRelay:   !t.from.reachable && !t.to.reachable && len(w.drives) == 0,
		arrivedAtEach:    t.names[0] == eachHub,
		arrivedAtAny:     t.names[0] == anyHub,
		arrivedLossy:     t.cameLossy,
		arrivedAsleep:    t.from.sleeps(),
		arrivedAtRenamed: t.last && t.to.renames > 0,
		arrivedAtHeir:    t.forPredecessor,
		originalFetched:  t.fetched && len(w.drives) == 0,
		largeFileArrived: t.large,
		pictureArrived:   t.manyPixels,
		snapshotArrived:  t.snapshot,
		forwarded:        t.previous != nil,
	} {
		if seen {
			w.done.saw(e)
		}
	}
}
