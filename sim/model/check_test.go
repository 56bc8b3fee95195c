package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var (
	arrivedByRelay = newEffect("files arrived between two nodes that cannot dial each other", fleet)
	arrivedAtEach  = newEffect("files arrived for @GROUP", groups)
	arrivedAtAny   = newEffect("files arrived for any@GROUP", groups)
	arrivedLossy   = newEffect("files arrived at a lossy fidelity", lossy)
	arrivedAsleep  = newEffect("files arrived from a camera that sleeps", sleeper)
)

// finish ends all mishaps, lets the nodes settle, and compares their files with the model.
func (w *world) finish() {
	w.reseed(2 + episodeLength)
	w.tell("all is well from here on")
	w.calm()
	if w.has[fleet] {
		w.mendRoster()
	}
	for _, m := range w.machines {
		m.halt()
		m.bootSafely()
	}
	w.settle()
	// A sender learns what a peer has lost when they next talk.
	for _, m := range w.machines {
		if f := m.newFile(byName(w.others(m)...)); !m.submit(f) {
			w.Fatalf("%s refuses %v", m.name, f.transfers)
		}
	}
	w.settle()
	for _, m := range w.machines {
		m.checkOffers()
	}
	if w.fetching = true; w.has[previews] || w.has["restart a hub that holds offers"] {
		w.settle()
	}
	for _, m := range w.machines {
		m.cutPower()
	}
	for _, m := range w.machines {
		m.bootSafely()
	}
	w.settle()
	w.checkFiles()
	for _, m := range w.machines {
		m.checkArrivals()
		m.checkPreviews()
		m.checkConsumers()
		for _, other := range w.others(m) {
			if p := m.peer(other.id); p == nil || p.State == admin.Evicted || p.Points > 0 {
				w.Errorf("%s knows its honest peer %s as %v", m.name, other.name, p)
			}
		}
		if slices.ContainsFunc(m.folders, func(f *folder) bool { return f.managed }) {
			w.done.saw(settingsApplied)
		}
	}
}

// settle waits until no node has had anything to do for a while. A camera that sleeps goes on sleeping.
func (w *world) settle() {
	for start, quiet := time.Now(), 0; quiet < 3; quiet++ {
		if camera := w.camera(); camera.sleeps() {
			camera.cutPower()
			time.Sleep(4 * time.Second)
			camera.bootSafely()
			woke := time.Now()
			if camera.flush(wakeLength); !w.has[briefWakes] {
				time.Sleep(wakeLength - time.Since(woke))
			}
		} else {
			time.Sleep(4*time.Second + time.Since(start)/20)
		}
		w.checkStep()
		w.camera().renewAllowance()
		for _, m := range w.machines {
			if work := m.unfinished(); work != "" && time.Since(start) > 20*time.Minute {
				w.Fatalf("%s is stuck: %s", m.name, work)
			} else if work != "" {
				quiet = -1
			}
		}
	}
}

// unfinished describes something that the node has yet to do, if there is any.
func (m *machine) unfinished() (work string) {
	if m.has[fleet] && !m.hasRoster() {
		work = fmt.Sprint("it lacks the latest roster: ", m.fleetStatus())
	}
	queue := m.queue()
	if m.repeatRefusedBatches(queue) {
		work = "it has sent a batch again"
	}
	for _, s := range queue {
		if s.Status != admin.Failed && (m.fetching || s.Status != admin.Offered) {
			work = cmp.Or(work, fmt.Sprintf("%s for %s is %s: %s", s.Name, s.Peer, s.Status, s.Error))
		}
	}
	return cmp.Or(work, m.unfinishedFetch(), m.unfinishedWatch())
}

// checkFiles requires that each file has arrived once, or that a mishap accounts for it.
func (w *world) checkFiles() {
	copies, failed := map[*transfer]int{}, map[*machine][]*adminv1.Transfer{}
	for _, m := range w.machines {
		maps.Copy(copies, m.copies())
		failed[m] = m.queue() // nothing else is left in it
	}
	w.promiseForwarding(copies)
	for _, t := range w.transfers {
		i := slices.IndexFunc(failed[t.from], t.is)
		if i >= 0 && !t.mayFail() {
			w.Errorf("%v is named as failed, though no mishap took it: %s", t, failed[t.from][i].Error)
		}
		outcome, allowed := t.outcome(copies[t], i >= 0)
		if copies[t] == 0 && !t.isOwed() {
			if !t.promised || slices.ContainsFunc(t.transfers, func(other *transfer) bool {
				_, allowed := other.outcome(copies[other], slices.ContainsFunc(failed[t.from], other.is))
				return allowed && (other.promised || copies[other] > 0 || other.atPredecessor || other.everDestroyed)
			}) {
				continue // it is for a group, and another member accounts for it
			}
		}
		if w.done.add("files: " + outcome); !allowed {
			w.Errorf("%v %s", t, outcome)
		}
		if copies[t] > 0 {
			w.noteEffects(t)
		}
	}
}

// mayFail reports whether the sender may list the file as failed.
func (t *transfer) mayFail() bool {
	return t.everDestroyed || t.spoiled || t.senderForgot || t.everCancelled && !t.to.has[killedCancels] || t.receiptsLost > 0 || t.lacksMember()
}

// outcome says what has become of a file, and whether the model allows that.
func (t *transfer) outcome(copies int, named bool) (outcome string, allowed bool) {
	switch {
	case copies > 0 && t.preview && !t.fetched:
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
		return "destroyed by going back, and the receiver then changed again", true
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
		arrivedAtHeir:    t.forPredecessor,
		originalFetched:  t.preview && len(w.drives) == 0,
		largeFileArrived: t.large,
		snapshotArrived:  t.snapshot,
		forwarded:        t.previous != nil,
	} {
		if seen {
			w.done.saw(e)
		}
	}
}
