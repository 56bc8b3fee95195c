package model

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/edged/edged/node/admin"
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
		f := m.newFile(byName(w.others(m)...))
		if f.last = true; !m.submit(f) {
			w.Fatalf("%s refuses %v", m.name, f.transfers)
		}
	}
	w.settle()
	for _, m := range w.machines {
		m.checkOffers()
		m.checkChanged()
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
		m.noteShortage()
		m.checkConsumers()
		m.checkExcluded()
		m.checkCancels()
		for _, other := range w.others(m) {
			if p := m.peer(other.id); p == nil || p.State == admin.Evicted || p.Points > 0 {
				w.Errorf("%s knows its honest peer %s as %v", m.name, other.name, p)
			}
		}
		if slices.ContainsFunc(m.folders, func(f *folder) bool { return f.managed }) {
			w.done.saw(settingsApplied)
		}
	}
	if w.has[billing] {
		w.checkOwnersBill()
	}
}

// patience is how long the nodes may take to settle.
const patience = 45 * time.Minute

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
			if m.metDamage() {
				m.bootSafely()
				quiet = -1
			}
			if work := m.unfinished(); work != "" && time.Since(start) > patience {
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
	if m.fetching {
		m.carryOriginals(queue)
		m.cancelRevivedOffers(queue)
	}
	for _, s := range queue {
		if s.Status != admin.Failed && (m.fetching || s.Status != admin.Offered) {
			work = cmp.Or(work, fmt.Sprintf("%s for %s is %s: %s", s.Name, s.Peer, s.Status, s.Error))
		}
	}
	return cmp.Or(work, m.unfinishedFetch(), m.unfinishedWatch(), m.unansweredCommand())
}
