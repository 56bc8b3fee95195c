package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/peers"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/inbox"
	"github.com/edged/edged/storage/spool"
)

var errFalseReceipt = errors.New("the peer signed a false receipt")

// A task is an attempt at an entry's transfer, or the audit of a reply to one. It
// runs in a goroutine of its own, and turns what happens into an event.
type task struct {
	sender *sender
	slot   *slot // for the sender alone to look at
	job    *Job
	entry  entry // as it was when the task began

	session   *delivery.Session
	writing   *writeLimits // of that session
	attempt   delivery.Attempt
	reply     *delivery.Reply
	tooCostly bool

	// These go back to the sender.
	outgoing    *delivery.Outgoing
	furthest    int64
	lacksModel  bool
	signed      bool // the peer's receipt has passed
	interrupted bool
	err         error
}

// report applies an event of the task's transfer, unless the entry has left meanwhile.
func (t *task) report(ev event) error { return ignoreNotFound(t.job.apply(t.entry.result(ev))) }

// isOvertaken reports whether the entry no longer has the task's transfer.
func (t *task) isOvertaken() bool {
	e := t.job.entry()
	return !e.hasTransfer() || e.Peer != t.entry.Peer || e.Transfer != t.entry.Transfer
}

// send makes an attempt. It returns nil if the entry has come a step further.
func (t *task) send(ctx context.Context) error {
	s, a, e := t.sender, &t.attempt, t.entry
	defer a.Joined()
	if t.isOvertaken() {
		return delivery.ErrStale
	}
	t.job.note(func(a *attempts) { a.sending, a.count = true, a.count+1 })
	if e.Precheck == skipIfPeerIntact && s.intact.Load() == t.session {
		if earlier := s.outbox.lastDelivery(e); earlier.meets(e.Quality) {
			return t.report(inHistory{earlier})
		}
		return t.report(peerLacksIt{})
	}
	if t.tooCostly {
		return t.report(tooCostly{})
	}
	// After one miss the source starts afresh, which serves all that were in flight.
	a.Lane, a.Alone, a.AskOnly = int(e.queuedLane()), e.Misses > 1, e.payload() == aQuestion
	if err := errors.Join(t.open(ctx), s.ids.describe(e.Transfer, a)); err != nil {
		return t.fail(err)
	}
	if err := t.checkMembers(!t.session.AnswersAtOnce()); err != nil {
		return t.fail(err)
	}
	a.Turn = t.awaitTurn
	a.Written = func() { post(s.outbox.ctx, s.written, t.slot) }
	a.Progress = func(cost int, coded int64) {
		t.furthest = max(t.furthest, coded)
		t.job.note(func(a *attempts) {
			a.wireBytes += int64(cost)
			a.progress = min(0.99, float64(coded)/float64(e.Size+1))
		})
	}
	out, err := t.outgoing.Send(ctx, t.session, a)
	if err == nil && !out.Earlier && !a.AskOnly {
		// A restart forgets what a file has cost so far, but its frames cannot have come for less than their size.
		t.job.note(func(a *attempts) { a.wireBytes = max(a.wireBytes, t.furthest) })
		s.ids.reported(e.Transfer.Epoch, a)
	}
	return t.conclude(out, err)
}

// audit concludes the transfer from a reply that came without an attempt.
func (t *task) audit(ctx context.Context) error {
	if t.isOvertaken() || t.sender.outbox.maySend(t.sender.peer) != nil {
		return delivery.ErrStale // the peer is asked again if it is reinstated
	}
	if err := t.open(ctx); err != nil {
		return t.fail(err)
	}
	out, err := t.outgoing.Conclude(ctx, t.reply, t.entry.Relayed, t.entry.Exported)
	if errors.Is(err, delivery.ErrStale) || err != nil && ctx.Err() != nil {
		return delivery.ErrStale
	}
	t.job.note(func(a *attempts) { a.wireBytes += int64(t.reply.Cost) })
	return t.conclude(out, err)
}

// open reads the entry's file, unless an earlier attempt left it open.
func (t *task) open(ctx context.Context) error {
	if t.outgoing != nil {
		return nil
	}
	opt := t.sender.outbox.opt
	file, encoded, err := opt.Spool.Read(t.entry.At)
	if spool.IsDamage(err) {
		return delivery.ErrOwnCopy
	} else if err != nil {
		return err
	}
	rec, err := parseRecord(encoded)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	if t.entry.payload() == thePreview {
		t.outgoing, err = opt.Exchange.NewPreview(ctx, rec.transfer(t.entry), file)
		return err
	}
	t.outgoing = opt.Exchange.NewOutgoing(rec.transfer(t.entry), file)
	return nil
}

// release closes the file, unless its frames are worth keeping for another attempt.
func (t *task) release() {
	if t.isOvertaken() || t.job.entry().Phase != queued || !t.entry.large() {
		t.close()
	}
}

func (t *task) close() {
	if t.outgoing != nil {
		t.outgoing.Close()
		t.outgoing = nil
	}
}

func (t *task) conclude(out *delivery.Outcome, err error) error {
	switch {
	case errors.Is(err, delivery.ErrNotHeld):
		return t.report(peerLacksIt{})
	case errors.Is(err, delivery.ErrOnlyPreview):
		return t.report(peerLacksIt{hasPreview: true})
	case err != nil:
		return t.fail(err)
	case out.Relayed != 0:
		return t.report(relayTook{out.Relayed, t.sender.outbox.opt.DB.Run()})
	}
	// A relay or a drive may bring an answer from before this node lost its records, and so from any of the peer's pasts.
	mayBeOld := t.reply != nil && t.entry.Transfer.Epoch != t.sender.ids.upcoming().Epoch
	if out.Evidence.Proven && !out.Earlier && !mayBeOld {
		if err := t.sender.compareReceipt(t.entry.Transfer, out.Mark, out.Lineage); err != nil {
			return err
		}
	}
	if err := t.sender.compareLineage(out.Lineage, out.Lineage.Last.Run); err != nil {
		return err
	}
	r := t.receipt(out)
	t.close() // so that the spool file's room is free as soon as it is removed
	if err := t.report(r); err != nil {
		return fmt.Errorf("storing the receipt: %w", err)
	}
	if !out.Evidence.Proven {
		s := t.job.Status()
		t.sender.outbox.opt.Log.Warn("false receipt", "peer", s.PeerName, "name", s.Name, "error", s.ReconstructionError, "threshold", s.Threshold)
		return fmt.Errorf("%w (error %.2f, threshold %.2f)", errFalseReceipt, s.ReconstructionError, s.Threshold)
	}
	t.signed = true
	if t.entry.ShortOfMemory || out.Format != codec.RouteBytes && !r.record.Preview {
		t.sender.outbox.opt.Exchange.NotePeerMemory(t.sender.name(), t.entry.ShortOfMemory)
	}
	if r.record.Preview {
		t.sender.dropOldOffers()
	}
	return nil
}

// receipt returns the event for an audited receipt.
func (t *task) receipt(out *delivery.Outcome) receipt {
	o, e, s := t.sender.outbox, t.entry, t.job.Status()
	s.State, s.Err, s.Progress, s.Time = Delivered, "", 1, o.opt.Now()
	s.Format, s.Reason, s.Fidelity, s.StoredAs, s.Skipped = out.Format, out.Reason, out.Fidelity, out.StoredAs, out.Earlier
	if e.AsBytes && s.Format == codec.RouteBytes {
		s.Reason = cmp.Or(e.Refused, "an attempt to send it as an image failed")
	}
	if s.Batch == inbox.Manifest && !out.Batch {
		s.Batch, s.Warning = 0, "the peer did not confirm the batch, and took its list as a plain file; upgrade it"
	}
	if out.Earlier && len(s.Tags) > 0 { // the peer keeps those that the file first came with
		s.Tags = cmp.Or(o.lastDelivery(e), new(deliveryRecord)).Tags
	}
	d := &deliveryRecord{Status: s, MaxError: e.MaxError, Fingerprint: e.Fingerprint, Modified: e.Modified, Stamp: e.Stamp, Group: e.Via, Offered: e.Preview, Mark: out.Mark, receipt: out.Receipt}
	if e.payload() == thePreview { // its mark shows when a peer behind a relay was put back
		d = &deliveryRecord{Status: Status{ID: e.ID, Peer: e.Peer, Time: s.Time}, Preview: true, Mark: out.Mark}
	}
	if out.Lineage.Last.Run == out.Mark.Run {
		d.RunBefore = out.Lineage.Previous.Run
	}
	c := peers.Case{Name: t.outgoing.Name, Size: t.outgoing.Size(), WireBytes: s.WireBytes, Fidelity: out.Fidelity, Evidence: out.Evidence}
	return receipt{c, out.Fetched, out.Earlier, d}
}

// fail reports the event that an error stands for, if there is one, and returns the error.
func (t *task) fail(cause error) error {
	var ev event
	refused, isRefusal := errors.AsType[*delivery.RefusalError](cause)
	if isRefusal && refused.Reason == peerv1.Reason_REASON_INCOMPLETE {
		// That does not count while a member is still on its way, as one that a relay has lost.
		if wait, ok := errors.AsType[*memberWaitError](t.checkMembers(false)); ok {
			return errors.Join(wait, t.report(refusal{}))
		}
	}
	lacksModel := isRefusal && refused.Reason == peerv1.Reason_REASON_UNKNOWN_MODEL
	switch {
	case errors.Is(cause, delivery.ErrOwnCopy):
		// A delivery's commit may have been made in spite of its error, and the copy removed since.
		if d := t.sender.outbox.lastDelivery(t.entry); d != nil && d.ID == t.entry.ID {
			return t.report(inHistory{d})
		}
		ev = copyDamaged{}
	case errors.Is(cause, delivery.ErrOtherTransfer):
		ev = wrongTransfer{}
	case errors.Is(cause, delivery.ErrOtherFile):
		ev = wrongFile{}
	case errors.Is(cause, errMemberFailed):
		ev = memberFailed{cause.Error()}
	case errors.Is(cause, delivery.ErrCoding), lacksModel && t.attempt.Coding.Model == codec.ModelID{}: // its version embeds another one
		ev = codingFailed{}
	case isRefusal:
		ev, t.lacksModel = refusal{refused.Reason, cause.Error(), refused.ShortOfMemory}, lacksModel
	case t.reply != nil: // it was the answer, so no other will come
		ev = relayLost{t.entry.Relayed}
	default:
		return cause
	}
	if r, _ := ev.(refusal); (r.reason == peerv1.Reason_REASON_SETTLED || ev == wrongTransfer{}) && t.entry.Transfer.Epoch == t.sender.ids.upcoming().Epoch {
		if err := t.sender.outbox.doubtOffers(); err != nil {
			return errors.Join(cause, err)
		}
	}
	return errors.Join(cause, t.report(ev))
}
