package outbox

import (
	"context"
	"errors"
	"time"

	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/backoff"
)

const (
	// quietFailures is how many attempts may fail before a job is called Waiting.
	quietFailures = 3
	// maxFailures is how many attempts may fail in a row before the peer is only probed.
	maxFailures = 16
	// modelRetry is when a peer that lacked a model is offered it again.
	modelRetry = time.Hour
)

// finish takes a job back from its task.
func (s *sender) finish(t *task) {
	slot := t.slot
	s.busy--
	slot.stage, slot.outgoing = idle, t.outgoing
	if t.lacksModel {
		s.lacks, s.lacksUntil = t.attempt.Coding.Model, time.Now().Add(modelRetry)
	}
	s.noteOutcome(t)
	wait, isWait := errors.AsType[*memberWaitError](t.err)
	switch {
	case t.err == nil:
		slot.failures, slot.notBefore = 0, time.Time{}
		if e := t.job.entry(); e.Phase != relayed || e.Refusals == 0 { // else only the relay has taken it again
			s.failures = 0
		}
		t.job.note(func(a *attempts) { a.sending, a.trouble, a.stuck = false, "", false })
	case errors.Is(t.err, delivery.ErrStale), t.interrupted && errors.Is(t.err, context.Canceled):
		t.job.note(func(a *attempts) { a.sending = false })
	case isWait:
		s.awaitMember(slot, wait)
		t.job.note(func(a *attempts) { a.sending, a.trouble, a.stuck = false, wait.Error(), true })
	default:
		s.backOff(t)
		stuck := slot.failures > quietFailures && !errors.Is(t.err, errFalseReceipt) // those end in eviction soon
		t.job.note(func(a *attempts) { a.sending, a.trouble, a.stuck = false, t.err.Error(), stuck })
	}
	if t.reply != nil {
		s.auditing.Add(-1)
	}
	s.place(slot)
}

// backOff notes for next how long a job, and perhaps its peer, should be left alone after a failure.
func (s *sender) backOff(t *task) {
	slot, cfg := t.slot, s.outbox.opt.Config
	s.outbox.opt.Log.Debug("an attempt failed", "peer", s.name(), "name", string(t.entry.Name), "err", t.err)
	cut := t.session != nil && t.session.Ended()
	if !cut {
		if s.failures++; s.failures > maxFailures {
			s.lastError, s.foundAnew = t.err, true
			s.probeAt[slot.size()] = s.nextProbe()
		}
	}
	if t.furthest > slot.furthest || t.attempt.Held > slot.held {
		slot.failures = 0 // a link that keeps breaking still gets there
	}
	slot.furthest, slot.held = t.furthest, max(slot.held, t.attempt.Held)
	// A relayed job leaves the window, so its entry has to keep the count.
	slot.failures = max(slot.failures+1, t.job.entry().Refusals+int(t.job.entry().Resends))
	slot.notBefore = time.Now().Add(backoff.Delay(slot.failures, cfg.RetryMin, cfg.RetryMax))
	if cut && slot.failures <= quietFailures {
		slot.notBefore = time.Time{} // redialling has a back-off of its own, and this keeps the jobs in order
	}
}

func (s *sender) nextProbe() time.Time {
	return time.Now().Add(backoff.Delay(s.failures-maxFailures, s.outbox.opt.Config.RetryMin, s.outbox.opt.Config.RetryMax))
}
