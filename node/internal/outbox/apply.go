package outbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"

	"golang.org/x/sync/errgroup"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/trust"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/db"
)

// A transition is one step of one entry, while its effects are carried out.
type transition struct {
	job           *Job
	before, after entry
	effects
	from, to *sender // of the two entries' peers

	receipt receipt // if the event was one
	earlier *deliveryRecord
}

// apply is the only way in which an entry changes. It returns once the change is
// stored. After an error the job is as it was, though the disk may have the change for a while.
func (j *Job) apply(ev event) (err error) {
	o := j.outbox
	if err := o.enter(); err != nil {
		return err
	}
	defer o.wg.Done()
	j.changing.Lock()
	defer j.changing.Unlock()

	t := &transition{job: j, before: j.entry()}
	if t.before.hasLeft() {
		return notFound(j.id)
	}
	t.after, t.effects = step(t.before, ev)
	if r, ok := ev.(result); ok {
		t.receipt, _ = r.event.(receipt)
		if found, ok := r.event.(inHistory); ok {
			t.earlier = found.record
		}
	}
	if t.from, err = o.sender(t.before.Peer); err != nil {
		return err
	}
	if t.to, err = o.sender(t.after.Peer); err != nil {
		return err
	}
	if t.has(judge|newTransfer) || !reflect.DeepEqual(t.before.state, t.after.state) {
		err = t.carryOut()
	} else if t.effects == 0 {
		return nil
	}
	if err != nil && !j.undoing {
		if _, j.undoing = j.differsOnDisk(); j.undoing {
			o.wg.Go(func() { o.retry(j.undo) })
		}
	}
	if t.has(tryNow) {
		j.note(func(a *attempts) { a.trouble, a.stuck, a.exempt = "", false, t.to.delay.Load() })
	}
	t.from.tell(j, t.effects)
	if t.to != t.from {
		t.to.tell(j, 0)
	}
	return err
}

// differsOnDisk returns the job's entry, and whether a commit has changed that on disk in spite of an error.
func (j *Job) differsOnDisk() (e entry, differs bool) {
	j.mu.Lock()
	e = j.stored
	j.mu.Unlock()
	_ = j.outbox.opt.DB.View(func(tx *db.Tx) error { // after an error, the next start reads it anew
		_, same := j.outbox.index.compare(tx, e.ID, mustJSON(e))
		differs = !same && !e.hasLeft()
		return nil
	})
	return e, differs
}

// undo takes such a change back, since the totals and the senders know nothing of it.
func (j *Job) undo() (err error) {
	j.changing.Lock()
	defer j.changing.Unlock()
	if e, differs := j.differsOnDisk(); differs {
		err = j.outbox.commit(func(tx *db.Tx) { j.outbox.putEntry(tx, e) })
		j.outbox.running(e.Peer).tell(j, 0)
	}
	j.undoing = err != nil
	return err
}

// applyAll applies an event to several jobs at once, so that they share their syncs.
func applyAll(jobs []*Job, ev func(*Job) event) error {
	var group errgroup.Group
	group.SetLimit(32)
	for _, j := range jobs {
		group.Go(func() error { return ignoreNotFound(j.apply(ev(j))) })
	}
	return group.Wait()
}

// applyToLanes applies an event to each entry in some of a peer's lanes.
func (s *sender) applyToLanes(ev event, some ...lane) error {
	for _, l := range some {
		for jobs, err := range s.pages(l) {
			if err == nil {
				err = applyAll(jobs, func(*Job) event { return ev })
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *transition) carryOut() error {
	o, before, after := t.job.outbox, t.before, &t.after
	if t.has(newEpoch) {
		t.from.ids.leaveEpoch(before.Transfer)
	}
	if t.has(newTransfer) {
		after.Transfer = t.to.ids.issue()
		defer t.to.ids.release(after.Transfer)
	}
	if t.has(newTransfer) && t.to != t.from {
		after.Order = after.Transfer.Counter // the end of that peer's queue
	}
	if t.has(newFingerprint) {
		after.Fingerprint = randomFingerprint()
	}
	// The peer forgets the receipt of a settled transfer. So the old ID is held
	// until no restart could bring it back.
	settles := before.hasTransfer() && (t.has(newTransfer) || !after.hasTransfer())
	if settles {
		t.from.ids.hold(before.Transfer)
	}
	unneeded, err := t.commit()
	if errors.Is(err, durable.ErrFull) && after.isGivenUp() && !before.Shared && before.hasCopy() {
		// A cancel or a discard is how an operator makes room, so here the copy has to go first.
		if err = o.opt.Spool.Remove(before.At.File); err == nil {
			unneeded, err = t.commit()
		}
	}
	if err != nil {
		return err
	}
	t.announce()
	if t.has(withdrawOffer) {
		o.opt.Withdrew(before.Peer)
	}
	finish := func() (err error) {
		if unneeded {
			err = o.removeFile(before.At.File)
		}
		if err == nil && settles {
			t.from.ids.settled(before.Transfer)
		}
		return err
	}
	if err = finish(); err != nil {
		o.opt.Log.Warn("cannot remove a settled file from the spool yet", "name", string(before.Name), "err", err)
		o.wg.Go(func() { o.retry(finish) })
	}
	if after.isGivenUp() && !before.Shared {
		return err // until the copy has gone, a restart would queue it again
	}
	return nil
}

// commit stores the next entry with all that must be in the same commit. It
// reports whether no entry needs the spool file any longer.
func (t *transition) commit() (unneeded bool, err error) {
	o, before, after := t.job.outbox, t.before, t.after
	unreported, upcoming := t.from.ids.lowestUnreported(before.Transfer), t.from.ids.upcoming()
	overtaken := t.has(withdrawOffer) && t.job.previewUnderWay(before)
	write := func(tx *db.Tx, v trust.Verdict) {
		if t.has(dropCopy) {
			unneeded = o.dropEntry(tx, after)
		} else {
			o.putEntry(tx, after)
		}
		if r := t.receipt.record; t.has(remember) {
			r.ReconstructionError, r.Threshold = v.Error, v.Threshold
			o.remember(tx, r)
			if t.has(judge) { // else the peer had it already
				o.tally(tx, r.Preview, t.receipt.Size)
			}
			noteProgress(tx, before.Peer, r.Mark, unreported, upcoming)
		}
		if t.has(newEpoch) { // or each start would go back to the old one
			tx.PutNumber(epochBucket, numberKey(o.opt.DB.Epoch()), upcoming.Epoch)
		}
		if t.has(rememberDiscard) {
			t.earlier = after.discardRecord()
			o.remember(tx, t.earlier)
		}
		if t.has(withdrawOffer) {
			putWithdrawn(tx, before.Peer, before.ID)
		}
		if overtaken {
			putOvertaken(tx, before)
		}
		if after.Preview && t.to != t.from {
			deleteWithdrawn(tx, after.Peer, after.ID) // it has come back to that peer
		}
	}
	if !t.has(judge) {
		err = o.commit(func(tx *db.Tx) { write(tx, trust.Verdict{}) })
		return unneeded, err
	}
	verdict, err := o.opt.Peers.Judge(before.Peer, t.receipt.Case, write)
	if err == nil {
		t.job.note(func(a *attempts) { a.verdict = verdict })
	}
	return unneeded, err
}

func (o *Outbox) commit(write func(*db.Tx)) error {
	return o.opt.DB.Update(func(tx *db.Tx) error { write(tx); return nil })
}

func (o *Outbox) putEntry(tx *db.Tx, e entry) {
	if o.index.put(tx, e); e.hasCopy() {
		tx.Put(stateBucket, []byte(e.ID), mustJSON(e.state))
	}
}

// dropEntry takes an entry out of the index, and reports whether its spool file can go.
func (o *Outbox) dropEntry(tx *db.Tx, e entry) (unneeded bool) {
	o.index.delete(tx, e.ID)
	// A start queues again what it finds in the spool. That is harmless just before a
	// file's removal, unless the peer has been told that the original is gone.
	if e.Shared || e.hasCopy() && e.Preview && e.isGivenUp() {
		tx.Put(stateBucket, []byte(e.ID), mustJSON(state{Phase: e.Phase}))
	}
	return e.hasCopy() && (!e.Shared || !o.adding.holds(e.At.File) && !tx.HasPrefix(entryBucket, []byte(e.At.File)))
}

// removeFile deletes a spool file that no entry needs, and only then their states.
func (o *Outbox) removeFile(file string) error {
	if err := o.opt.Spool.Remove(file); err != nil {
		return err
	}
	hasStates := false
	_ = o.opt.DB.View(func(tx *db.Tx) error { // after an error, the next run deletes them
		hasStates = tx.HasPrefix(stateBucket, []byte(file))
		return nil
	})
	if hasStates {
		_ = o.commit(func(tx *db.Tx) { // likewise
			for id := range tx.Scan(stateBucket, []byte(file)) {
				tx.Delete(stateBucket, id)
			}
		})
	}
	return nil
}

// announce brings the job, the totals and the log in line with what has been stored.
func (t *transition) announce() {
	j, before, after := t.job, t.before, t.after
	t.to.count(after, +1)
	t.from.count(before, -1)
	switch {
	case after.Phase == discarded:
		j.set(after, t.earlier, false)
	case after.Phase != delivered:
		j.set(after, nil, false)
	case t.has(remember):
		j.set(after, t.receipt.record, false)
	default:
		j.set(after, t.earlier, t.earlier.ID != after.ID)
	}
	j.outbox.feed.publish(j)

	log := j.outbox.opt.Log
	if before.Phase == failed || before.Phase == lost || after.Phase == failed || after.Phase == lost {
		t.from.review.Raise()
		t.to.review.Raise()
	}
	switch {
	case after.Phase == delivered:
		log.Debug("delivered", "peer", t.to.name(), "name", string(after.Name), "bytes", after.Size, "wire_bytes", after.WireBytes)
	case after.Cause != "" && after.Phase != before.Phase && !after.hasLeft():
		log.Error("gave up a transfer", "peer", t.to.name(), "name", string(after.Name), "err", after.Cause)
	}
	if after.Phase == lost {
		j.outbox.lost.Raise()
	}
}

func randomFingerprint() []byte {
	b := make([]byte, delivery.FingerprintSize)
	rand.Read(b)
	return b
}

func notFound(id string) error {
	return fmt.Errorf("%w in the queue: %q; see `edgectl queue`", ErrNotFound, id)
}

// ignoreNotFound is for events that no longer matter once their entry has left.
func ignoreNotFound(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
