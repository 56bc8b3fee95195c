package queue

import (
	"context"
	"errors"
	"maps"
	"sync"
	"weak"
)

var errRelayed = errors.New("the relay has it; the peer's receipt has yet to come")

// A Job follows the transfer of one file to one peer. It takes memory only
// while someone holds it.
type Job struct {
	q      *Queue
	sender *sender // nil if the job never entered the queue

	mu     sync.Mutex
	status Status
	final  chan struct{} // closed while the state is final
	exempt *delay        // one that was found before the job came, and may be over
	gone   bool          // it has left the queue
}

// Status returns how things stand.
func (j *Job) Status() Status {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.statusLocked()
}

func (j *Job) statusLocked() Status {
	s := j.status
	if s.State == Queued || s.State == Waiting {
		if d := j.sender.delay.Load(); d != nil && d != j.exempt {
			s.State, s.Err = Waiting, d.cause
		}
	}
	if s.State == Offered {
		s.Err = j.q.offeredCause(s.Peer)
	}
	if p, err := j.q.opt.Peers.Get(s.Peer); err == nil {
		s.PeerName = p.Name
	}
	return s
}

// Done returns a channel that is closed once the state is final.
func (j *Job) Done() <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.final
}

// Wait returns when the file is delivered or has failed.
func (j *Job) Wait(ctx context.Context) (Status, error) {
	for {
		if s := j.Status(); s.State.Final() {
			return s, nil
		}
		select {
		case <-j.Done():
		case <-ctx.Done():
			return j.Status(), ctx.Err()
		case <-j.q.ctx.Done():
			return j.Status(), ErrClosed
		}
	}
}

// update changes the status, and publishes it.
func (j *Job) update(change func(*Status)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	was := j.status.State.Final()
	change(&j.status)
	switch now := j.status.State.Final(); {
	case now && !was:
		close(j.final)
	case was && !now:
		j.final = make(chan struct{})
	}
	j.q.subscribers.publish(j.statusLocked())
}

// report sets the state and its cause.
func (j *Job) report(state State, cause error) {
	j.update(func(s *Status) {
		if s.State, s.Err = state, ""; cause != nil {
			s.Err = cause.Error()
		}
	})
}

// refresh shows the job as queued until the peer is next found to be away.
func (j *Job) refresh() {
	j.update(func(s *Status) { s.State, s.Err, s.Progress, j.exempt = Queued, "", 0, j.sender.delay.Load() })
}

// end gives the job its last status.
func (j *Job) end(last Status) {
	j.update(func(s *Status) { *s, j.gone = last, true })
}

func (j *Job) isGone() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.gone
}

func (q *Queue) newJob(s *sender, status Status) *Job {
	j := &Job{q: q, sender: s, status: status, final: make(chan struct{})}
	if status.State.Final() {
		close(j.final)
	}
	return j
}

// handles finds the Job of a transfer, so that there is never more than one.
// Its lock is held from reading a row until its Job is known, or the transfer
// could end in between and leave a Job that never does.
type handles struct {
	mu     sync.Mutex
	jobs   map[string]weak.Pointer[Job]
	purged int // how many were left by the last purge
}

func (h *handles) findLocked(id string) *Job { return h.jobs[id].Value() }

// jobLocked returns the Job for a row, and needs q.handles.mu.
func (q *Queue) jobLocked(s *sender, r *row) *Job {
	h := &q.handles
	if j := h.findLocked(r.ID); j != nil {
		return j
	}
	if len(h.jobs) > 2*h.purged+1024 {
		maps.DeleteFunc(h.jobs, func(_ string, p weak.Pointer[Job]) bool { return p.Value() == nil })
		h.purged = len(h.jobs)
	}
	j := q.newJob(s, r.status())
	h.jobs[r.ID] = weak.Make(j)
	return j
}
