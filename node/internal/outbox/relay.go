package outbox

import (
	"context"
	"time"

	"github.com/edged/edged/node/internal/backoff"
)

// A relay may lose files. One that has neither the file in the peer's mailbox nor
// the receipt in ours has lost it. A sender looks for that when an answer is overdue,
// by its running time or, since a camera may never run for long, by its starts.

const (
	// overdueAfter is in multiples of retry_max, which makes an hour by default.
	overdueAfter = 30
	// overdueStarts leaves out the next start, which collects the receipts anyway.
	overdueStarts = 2
	// maxDoublings bounds how much longer both get when files are lost again and again.
	maxDoublings = 6
	// maxSuspects is more than a mailbox holds from one sender by default.
	maxSuspects = 4096
	// collectPoll is the time between two looks at whether our mailbox has been read.
	collectPoll = 50 * time.Millisecond
)

// A relayCheck is where a sender stands with that.
type relayCheck struct {
	at      time.Time // when it will be due, if any file is relayed
	due     bool
	running chan bool // not nil while it runs; says whether files were lost
	losses  int       // checks in a row that found some
}

// resumeRelay takes up the files that earlier runs have relayed.
func (s *sender) resumeRelay() {
	if oldest, _ := s.readLane(relayedLane, 1); len(oldest) > 0 { // a damaged database reports itself
		e := oldest[0].entry()
		// A check first reads the answers, and the peer's first tells how the next file may be coded.
		s.awaitRelay(!s.outbox.opt.Peers.Heard(s.peer) || s.outbox.opt.DB.Run() >= e.RelayedIn+overdueStarts<<min(e.Resends, maxDoublings))
	}
}

// awaitRelay makes sure that a check will come, or that one comes now.
func (s *sender) awaitRelay(now bool) {
	if s.relay.due = s.relay.due || now; s.relay.at.IsZero() {
		first := overdueAfter * s.outbox.opt.Config.RetryMax
		s.relay.at = time.Now().Add(backoff.Delay(s.relay.losses+1, first, first<<maxDoublings))
	}
}

// followRelay starts a check that is due. No file is relayed while it runs, or
// the mailbox of a busy peer would never be seen empty.
func (s *sender) followRelay(now time.Time) {
	c := &s.relay
	if !c.at.IsZero() && !now.Before(c.at) {
		c.at, c.due = time.Time{}, true
	}
	if !c.due || c.running != nil {
		return
	}
	if oldest, _ := s.readLane(relayedLane, 1); len(oldest) == 0 {
		c.due, c.losses = false, 0
		return
	}
	s.awaitRelay(false)
	switch {
	case s.answers(): // the peer itself is being asked
		c.due = false
	case s.usable():
		c.due, c.running = false, make(chan bool, 1)
		running := c.running
		s.outbox.wg.Go(func() { running <- s.resendLost() })
	}
}

func (s *sender) relayChecked(resent bool) {
	if s.relay.running = nil; resent {
		s.relay.losses++
		s.relay.at = time.Time{}
	}
}

// resendLost queues again what the relay has lost, and reports whether it had.
func (s *sender) resendLost() bool {
	cfg := s.outbox.opt.Config
	ctx, cancel := context.WithTimeout(s.outbox.ctx, cfg.ProgressTimeout+2*cfg.RetryMin)
	defer cancel()
	if !s.awaitAnswers(ctx, 0) {
		return false
	}
	suspects, _ := s.readLane(relayedLane, maxSuspects) // after an error, the next check does it
	losses := map[*Job]event{}
	for _, j := range suspects {
		e := j.entry()
		losses[j] = e.result(relayLost{e.Relayed})
	}
	if len(suspects) == 0 {
		return false
	}
	if s.outbox.opt.Relay.Holds(ctx, s.peer) {
		s.outbox.opt.Log.Debug("the relay still holds files", "peer", s.name())
		return false
	}
	// A peer posts its receipt before it deletes the file, so one may still be on its way here.
	if !s.awaitAnswers(ctx, 2*cfg.RetryMin) {
		return false
	}
	return applyAll(suspects, func(j *Job) event { return losses[j] }) == nil
}

// awaitAnswers waits for a time, and then until all that is in our mailbox has been acted on.
func (s *sender) awaitAnswers(ctx context.Context, pause time.Duration) bool {
	for ; ; pause = collectPoll {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return false
		}
		if s.outbox.opt.Relay.Collected() && s.auditing.Load() == 0 {
			return true
		}
	}
}
