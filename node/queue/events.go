package queue

import (
	"context"

	"github.com/edged/edged/internal/wake"
)

// A Subscription follows all transfers. It never holds the queue up and never
// misses how one ended: a slow reader gets only the latest status of each.
type Subscription struct {
	q       *Queue
	news    wake.Signal
	pending []Status
	index   map[*Job]int // into pending
}

// Subscribe starts following changes. The caller closes the result.
func (q *Queue) Subscribe() *Subscription {
	s := &Subscription{q: q, news: wake.New(), index: map[*Job]int{}}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.subscribers[s] = struct{}{}
	return s
}

// Next waits for changes, and returns all since the last call.
func (s *Subscription) Next(ctx context.Context) ([]Status, error) {
	for {
		s.q.mu.Lock()
		changes := s.pending
		s.pending = nil
		clear(s.index)
		s.q.mu.Unlock()
		if len(changes) > 0 {
			return changes, nil
		}
		select {
		case <-s.news:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.q.ctx.Done():
			return nil, ErrClosed
		}
	}
}

// Close ends the subscription.
func (s *Subscription) Close() {
	s.q.mu.Lock()
	defer s.q.mu.Unlock()
	delete(s.q.subscribers, s)
}

// report sets a job's state and its cause, and publishes them. It needs q.mu.
func (q *Queue) report(j *Job, state State, cause error) {
	switch was := j.status.State.Final(); {
	case state.Final() && !was:
		close(j.final)
	case was && !state.Final():
		j.final = make(chan struct{})
	}
	j.status.State, j.status.Err = state, ""
	if cause != nil {
		j.status.Err = cause.Error()
	}
	q.publish(j)
}

// publish needs q.mu.
func (q *Queue) publish(j *Job) {
	for s := range q.subscribers {
		if i, ok := s.index[j]; ok {
			s.pending[i] = j.status
			continue
		}
		s.index[j] = len(s.pending)
		s.pending = append(s.pending, j.status)
		s.news.Raise()
	}
}
