package queue

import (
	"context"
	"errors"
	"time"

	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/backoff"
)

func (s *sender) nextProbe() time.Time {
	return time.Now().Add(backoff.Delay(s.failures-maxFailures, s.q.opt.Config.RetryMin, s.q.opt.Config.RetryMax))
}

// finish takes a job back from its task, and decides what follows.
func (s *sender) finish(t *task) {
	slot := t.slot
	s.busy--
	wasParked, wasLane := slot.parked, slot.row.lane()
	slot.stage, slot.outgoing = idle, t.outgoing
	slot.setRow(&t.row)
	if max(wasLane, t.row.lane()) >= failedLane {
		s.review.Raise()
	}
	if t.gone || t.row.lane() >= relayedLane {
		s.wakeManifests(t.row.ID)
	}
	switch {
	case t.command != nil:
		s.commandDone(t)
	case errors.Is(t.err, delivery.ErrStale):
		slot.parked = wasParked
	case len(slot.commands) > 0 && errors.Is(t.err, context.Canceled):
	default:
		s.judgeAttempt(t)
	}
	if t.reply != nil {
		s.auditing.Add(-1)
	}
	if t.gone || t.row.State.Failure != "" {
		s.auditing.Add(-int64(len(slot.replies)))
		slot.replies, slot.hasReply = nil, false
	}
	switch {
	case t.gone:
		for _, c := range slot.commands {
			c.done <- notFound(t.row.ID)
		}
		s.remove(slot)
	case len(slot.commands) > 0:
		s.start(slot, changing, nil)
	case slot.hasReply:
	case slot.parked:
		s.remove(slot)
	case slot.ready():
		s.trim(slot)
	default:
		s.bound(slot, time.Now().Add(s.q.opt.Config.RetryMax))
	}
}

// judgeAttempt schedules what follows an attempt or an audit.
func (s *sender) judgeAttempt(t *task) {
	slot, cfg := t.slot, s.q.opt.Config
	if wait, ok := errors.AsType[*memberWaitError](t.err); ok {
		s.awaitMember(t, wait)
		return
	}
	if t.lacksModel {
		s.lacks, s.lacksUntil = t.attempt.Coding.Model, time.Now().Add(modelRetry)
	}
	cut := t.session != nil && t.session.Ended()
	if t.err == nil {
		s.failures = 0
	} else if t.session != nil && !cut {
		if s.failures++; s.failures > maxFailures {
			s.lastError, s.foundAnew = t.err, true
			s.probeAt[slot.size()] = s.nextProbe()
		}
	}
	switch {
	case t.gone:
	case t.row.State.Failure != "":
		s.q.opt.Log.Error("gave up a transfer", "peer", t.job.Status().PeerName, "name", string(t.row.Name), "err", t.err)
		if t.job.report(Failed, t.err); t.row.State.Lost {
			s.q.lost.Raise()
		}
	case t.row.State.Offered:
		t.job.report(Offered, nil)
		s.q.wg.Go(s.dropOldOffers)
	case t.err == nil:
		t.job.report(Relayed, errRelayed)
		if s.awaitRelay(t.row.Order); t.stillRelayed && s.session != nil && s.session.Relayed() {
			s.cursors[relayedLane].more = false // and so are the others
		}
	default:
		s.q.opt.Log.Debug("an attempt failed", "peer", t.job.Status().PeerName, "name", string(t.row.Name), "err", t.err)
		further := t.furthest > slot.furthest || t.attempt.Held > slot.held
		slot.held = max(slot.held, t.attempt.Held)
		if slot.furthest, slot.parked = t.furthest, false; further {
			slot.failures = 0 // a link that keeps breaking still gets there
		}
		slot.failures++
		if slot.notBefore = time.Now().Add(backoff.Delay(slot.failures, cfg.RetryMin, cfg.RetryMax)); cut && slot.failures <= quietFailures {
			// Redialling has a back-off of its own, and this keeps the jobs in order.
			slot.notBefore = time.Time{}
		}
		state := Queued
		if slot.failures > quietFailures && !errors.Is(t.err, errFalseReceipt) { // those end in eviction soon
			state = Waiting
		}
		t.job.report(state, t.err)
	}
}
