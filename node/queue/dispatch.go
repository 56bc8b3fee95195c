package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/backoff"
)

const (
	maxLarge   = 8 // of the attempts in flight to a peer
	maxAudits  = 4 // of late answers at once; each codes its file again
	maxAnswers = 8 // kept for a busy job
	maxStrikes = 16
)

// Linked tells the queue that a session has begun.
func (q *Queue) Linked(s *delivery.Session) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.line(s.Peer())
	if !s.Relayed() {
		l.asked, l.unreachable, l.strikes, l.lacks = false, false, 0, codec.ModelID{}
		q.wake(l)
	}
	q.dispatch(l)
}

// wake ends the wait of the jobs that lacked nothing but a direct link.
func (q *Queue) wake(l *line) {
	var jobs []*Job
	for _, j := range l.transfers {
		if j != nil && (j.list != nil && j.status.State == Waiting || j.timer != nil && j.status.State == Relayed) {
			jobs = append(jobs, j)
		}
	}
	slices.SortFunc(jobs, func(a, b *Job) int { return cmp.Compare(a.order, b.order) })
	for _, j := range jobs {
		q.report(j, Queued, nil)
		if j.list == nil {
			l.push(j, fresh)
		}
	}
}

// Unreachable tells the queue that no direct link to a peer could be made.
func (q *Queue) Unreachable(peer identity.ID, cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := q.opt.Exchange.Session(peer)
	if s != nil && !s.Relayed() {
		return // it has dialled us meanwhile
	}
	l := q.line(peer)
	l.unreachable = true
	if s == nil && (l.listed(due) || l.listed(fresh)) && !q.opt.Relay.Want(peer) {
		q.block(l, cause)
	}
	q.dispatch(l)
}

// PeerChanged tells the queue that the peer store has news of a peer.
func (q *Queue) PeerChanged(peer identity.ID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.line(peer)
	l.asked = false
	if p, err := q.opt.Peers.Get(peer); err == nil {
		for _, j := range l.transfers {
			if j != nil {
				j.status.PeerName = p.Name
			}
		}
	}
	q.dispatch(l)
}

func (q *Queue) maySend(peer identity.ID) error {
	p, err := q.opt.Peers.Trusted(peer)
	if err == nil && !p.Direction.Sends() {
		return fmt.Errorf("%w: this node is set only to receive from %s", ErrInvalid, p.Name)
	}
	return err
}

// block reports the jobs in l's lists as Waiting. It needs q.mu.
func (q *Queue) block(l *line, cause error) {
	for which := range l.lists {
		for class := range l.lists[which] {
			for e := l.lists[which][class].Back(); e != nil; e = e.Prev() {
				j := e.Value.(*Job)
				if j.status.State == Waiting && j.status.Err == cause.Error() {
					break // and so were those ahead of it told
				}
				q.report(j, Waiting, cause)
			}
		}
	}
}

// dispatch starts whatever can start on a line. It needs q.mu.
func (q *Queue) dispatch(l *line) {
	if q.ctx.Err() != nil {
		return
	}
	if err := q.maySend(l.peer); err != nil {
		q.block(l, err)
		return
	}
	for class := range l.lists[answered] {
		for waiting := &l.lists[answered][class]; waiting.Len() > 0 && l.auditing < maxAudits; {
			q.start(waiting.Front().Value.(*Job), nil, &l.auditing)
		}
	}
	if !l.listed(due) && !l.listed(fresh) {
		return
	}
	s := q.opt.Exchange.Session(l.peer)
	if (s == nil || s.Relayed()) && !l.asked {
		l.asked = true
		q.opt.Want(l.peer)
	}
	if s == nil && l.unreachable {
		q.opt.Relay.Want(l.peer)
	}
	if s == nil || s.Relayed() && !l.unreachable {
		return
	}
	for which := due; which <= fresh; which++ {
		if which == due && l.strikes > maxStrikes {
			q.scheduleProbe(l)
			continue
		}
		for class, limit := range [2]int{delivery.MaxInFlight - maxLarge, maxLarge} {
			for waiting := &l.lists[which][class]; waiting.Len() > 0 && l.running[class] < limit; {
				q.start(waiting.Front().Value.(*Job), s, &l.running[class])
			}
		}
	}
}

// strike counts a failed attempt against the peer. With one too many, the jobs
// that were to be tried again soon now wait for a probe. It needs q.mu.
func (q *Queue) strike(l *line, cause error) {
	if l.strikes++; l.strikes != maxStrikes+1 {
		return
	}
	for _, j := range l.transfers {
		if j != nil && j.status.State == Queued && j.list != &l.lists[fresh][sizeClass(j)] {
			q.report(j, Waiting, cause)
		}
	}
}

// scheduleProbe lets one job of each size through after a back-off, so that a
// full peer costs the same few bytes however long its queue is.
func (q *Queue) scheduleProbe(l *line) {
	if l.probe != nil || !l.listed(due) {
		return
	}
	l.probe = time.AfterFunc(backoff.Delay(l.strikes-maxStrikes, q.opt.Config.RetryMin, q.opt.Config.RetryMax), func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		l.probe = nil
		for class := range l.lists[due] {
			if first := l.lists[due][class].Front(); first != nil {
				l.push(first.Value.(*Job), fresh)
			}
		}
		q.dispatch(l)
	})
}

// start makes an attempt over s, or with no s audits a late answer. running
// counts it meanwhile. It needs q.mu.
func (q *Queue) start(j *Job, s *delivery.Session, running *int) {
	j.unschedule()
	ctx, cancel := context.WithCancel(q.ctx)
	j.busy, j.interrupt = make(chan struct{}), cancel
	*running++
	a := q.prepare(j)
	var late *delivery.Late
	if s == nil {
		late, j.answers = j.answers[0], j.answers[1:]
		j.status.WireBytes += int64(late.Cost)
	} else {
		j.status.Attempts++
	}
	q.report(j, Sending, nil)
	q.wg.Go(func() {
		defer cancel()
		err := q.attempt(ctx, j, a, s, late)
		q.mu.Lock()
		defer q.mu.Unlock()
		*running--
		j.idle()
		if err == nil {
			j.line.strikes = 0
		} else if s != nil && !s.Ended() {
			q.strike(j.line, err)
		}
		q.reschedule(j, err)
		q.dispatch(j.line)
	})
}

// sleep puts a job in the due list after a delay. It needs q.mu.
func (q *Queue) sleep(j *Job, delay time.Duration) {
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		if j.timer == timer {
			j.line.push(j, due)
			q.dispatch(j.line)
		}
	})
	j.timer = timer
}
