package queue

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/node/peers"
	"github.com/edged/edged/node/trust"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

const (
	// quietFailures is how many attempts may fail before a job is called Waiting.
	quietFailures = 3
	// A peer that lacked a model is offered it again after this long.
	modelRetry = time.Hour
)

var (
	errFalseReceipt = errors.New("the peer signed a false receipt")
	errRelayed      = errors.New("the relay has it; the peer's receipt has yet to come")
)

// prepare needs q.mu.
func (q *Queue) prepare(j *Job) *delivery.Attempt {
	l := j.line
	p, _ := q.opt.Peers.Get(l.peer)
	a := &delivery.Attempt{
		Transfer: j.transfer(),
		Coding:   delivery.Coding{Model: p.Model, AsBytes: j.saved.AsBytes, Raw: p.Raw},
		Floor:    l.floor(j.saved.Transfer),
		Repeat:   j.tried || l.strikes > maxStrikes, // asking is the cheapest way to be refused
		Progress: func(cost int, coded int64) { q.progress(j, cost, coded) },
	}
	if p.Model == l.lacks && time.Since(l.lacksSince) < modelRetry {
		a.Coding.Model = codec.ModelID{}
	}
	j.tried = true
	return a
}

func (q *Queue) progress(j *Job, cost int, coded int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	j.status.WireBytes += int64(cost)
	j.status.Progress = min(0.99, float64(coded)/float64(j.status.Size+1))
	if coded > j.furthest {
		j.furthest, j.failures = coded, 0 // a link that keeps breaking still gets there
	}
	q.publish(j)
}

// attempt sends a busy job over s, or concludes it from a late answer, and
// stores what came of it. It returns nil if the file was delivered or relayed.
func (q *Queue) attempt(ctx context.Context, j *Job, a *delivery.Attempt, s *delivery.Session, late *delivery.Late) error {
	if s != nil && s.Relayed() && j.saved.Relayed != 0 && q.opt.Relay.Holds(ctx, a.Peer) {
		return nil // the peer has yet to collect it, and a second copy would not help
	}
	file, err := q.spool.Read(j.entry.spooled)
	if errors.Is(err, fs.ErrNotExist) {
		return q.fail(j, delivery.ErrOwnCopy)
	} else if err != nil {
		return err
	}
	a.File = file.SectionReader
	var out *delivery.Outcome
	if s != nil {
		out, err = s.Send(ctx, a)
	} else {
		out, err = q.opt.Exchange.Conclude(ctx, a, late)
	}
	file.Close()
	switch {
	case err != nil:
		return q.learn(j, a, err)
	case out.Relayed != 0:
		next := j.saved
		next.Relayed = out.Relayed
		return q.save(j, next)
	}
	return q.judge(j, out)
}

// learn changes what the next attempt will do, as cause calls for, and returns it.
func (q *Queue) learn(j *Job, a *delivery.Attempt, cause error) error {
	var reason peerv1.Reason
	if r, ok := errors.AsType[*delivery.RefusalError](cause); ok {
		reason = r.Reason
	}
	next := j.saved
	next.Relayed = 0
	switch {
	case reason == peerv1.Reason_REASON_NOT_ACCEPTED, reason == peerv1.Reason_REASON_TOO_LARGE, errors.Is(cause, delivery.ErrOwnCopy):
		return q.fail(j, cause)
	case reason == peerv1.Reason_REASON_SETTLED, errors.Is(cause, delivery.ErrOtherTransfer):
		q.mu.Lock()
		j.line.leaveEpoch(a.ID)
		q.mu.Unlock()
		return errors.Join(cause, q.renew(j, next, q.saveState))
	case reason == peerv1.Reason_REASON_UNDECODABLE, errors.Is(cause, delivery.ErrCoding):
		next.AsBytes = true
	case reason == peerv1.Reason_REASON_UNKNOWN_MODEL && a.Coding.Model == codec.ModelID{}:
		next.AsBytes = true // its version embeds another model than ours
	case reason == peerv1.Reason_REASON_UNKNOWN_MODEL:
		q.mu.Lock()
		j.line.lacks, j.line.lacksSince = a.Coding.Model, time.Now()
		q.mu.Unlock()
	}
	if next == j.saved {
		return cause
	}
	return errors.Join(cause, q.save(j, next))
}

// fail gives a job up. The file stays in the spool until the operator decides.
func (q *Queue) fail(j *Job, cause error) error {
	next := j.saved
	next.Failure, next.Relayed = cause.Error(), 0
	if err := q.save(j, next); err != nil {
		return errors.Join(cause, err)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	j.line.settle(next.Transfer)
	return cause
}

// judge has the peer store give its verdict on a receipt, and acts on it.
func (q *Queue) judge(j *Job, out *delivery.Outcome) error {
	s := j.Status()
	c := peers.Case{Name: s.Name, Size: s.Size, WireBytes: s.WireBytes, Fidelity: out.Fidelity, Evidence: out.Evidence}
	if out.Evidence.Proven {
		return q.deliver(j, c, out)
	}
	var v trust.Verdict
	next := j.saved
	next.Relayed = 0
	err := q.renew(j, next, func(j *Job, next jobState) (err error) {
		v, err = q.opt.Peers.Judge(s.Peer, c, func(tx *db.Tx, _ trust.Verdict) { putState(tx, s.ID, next) })
		return err
	})
	if err != nil {
		return err
	}
	q.opt.Log.Warn("false receipt", "peer", s.PeerName, "name", s.Name, "error", v.Error, "threshold", v.Threshold, "points", v.Points)
	q.mu.Lock()
	defer q.mu.Unlock()
	j.status.Error, j.status.Threshold = v.Error, v.Threshold
	return fmt.Errorf("%w (error %.2f, threshold %.2f)", errFalseReceipt, v.Error, v.Threshold)
}

// reschedule decides what follows an attempt that ended with err. It needs q.mu.
func (q *Queue) reschedule(j *Job, err error) {
	cfg := q.opt.Config
	switch {
	case q.jobs[j.status.ID] == nil || q.ctx.Err() != nil:
		return
	case j.saved.Failure != "":
		q.opt.Log.Error("gave up a transfer", "peer", j.status.PeerName, "name", j.status.Name, "err", err)
		q.report(j, Failed, err)
		return
	case err == nil:
		q.awaitRelay(j)
	default:
		j.failures++
		state := Queued
		stuck := j.failures > quietFailures || j.line.strikes > maxStrikes
		if stuck && !errors.Is(err, errFalseReceipt) { // those end in eviction soon
			state = Waiting
		}
		q.opt.Log.Debug("an attempt failed", "peer", j.status.PeerName, "name", j.status.Name, "err", err)
		q.report(j, state, err)
		q.sleep(j, backoff.Delay(j.failures, cfg.RetryMin, cfg.RetryMax))
	}
	if j.hasAnswer() {
		j.line.push(j, answered)
	}
}

// awaitRelay gives a relayed file a long time, since the peer may be off for
// days and sending again costs the whole file. It needs q.mu.
func (q *Queue) awaitRelay(j *Job) {
	j.failures++
	q.report(j, Relayed, errRelayed)
	first := 30 * q.opt.Config.RetryMax
	q.sleep(j, backoff.Delay(j.failures, first, 64*first))
}
