package queue

import (
	"context"
	"slices"
	"sync"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
)

// subscribers are all open subscriptions. mu guards what is in them too.
type subscribers struct {
	mu   sync.Mutex
	list []*Subscription
}

// A Subscription follows all transfers. It never holds the queue up and never
// misses how one ended: a slow reader gets only the latest status of each.
type Subscription struct {
	q       *Queue
	news    wake.Signal
	pending []Status
	index   map[string]int // into pending, by ID
	// delayed has the peers whose jobs after an ID all have news. They are read
	// from the disk as the subscriber gets to them.
	delayed map[identity.ID]string
}

// Subscribe starts following changes. The caller closes the result.
func (q *Queue) Subscribe() *Subscription {
	s := &Subscription{q: q, news: wake.New(), index: map[string]int{}, delayed: map[identity.ID]string{}}
	q.subscribers.mu.Lock()
	defer q.subscribers.mu.Unlock()
	q.subscribers.list = append(q.subscribers.list, s)
	return s
}

// Next waits for changes, and returns some.
func (s *Subscription) Next(ctx context.Context) ([]Status, error) {
	for {
		if changes := s.take(); len(changes) > 0 {
			return changes, nil
		}
		changes, more, err := s.takeDelayed()
		if err != nil || len(changes) > 0 {
			return changes, err
		}
		if more {
			continue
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

func (s *Subscription) take() []Status {
	s.q.subscribers.mu.Lock()
	defer s.q.subscribers.mu.Unlock()
	changes := s.pending
	s.pending = nil
	clear(s.index)
	return changes
}

// takeDelayed reads a page of the jobs of one delayed peer.
func (s *Subscription) takeDelayed() (changes []Status, more bool, err error) {
	var peer identity.ID
	var after string
	s.q.subscribers.mu.Lock()
	for peer, after = range s.delayed {
		more = true
		delete(s.delayed, peer)
		break
	}
	s.q.subscribers.mu.Unlock()
	if !more {
		return nil, false, nil
	}
	page, err := s.q.page(after)
	for _, r := range page {
		if status, ok := s.q.statusOf(r); ok && r.Peer == peer && status.State == Waiting {
			changes = append(changes, status)
		}
	}
	if len(page) == pageSize {
		s.q.subscribers.mu.Lock()
		defer s.q.subscribers.mu.Unlock()
		s.delayLocked(peer, page[pageSize-1].ID)
	}
	return changes, true, err
}

func (s *Subscription) delayLocked(peer identity.ID, after string) {
	if earlier, ok := s.delayed[peer]; !ok || after < earlier {
		s.delayed[peer] = after
	}
	s.news.Raise()
}

// Close ends the subscription.
func (s *Subscription) Close() {
	all := &s.q.subscribers
	all.mu.Lock()
	defer all.mu.Unlock()
	all.list = slices.DeleteFunc(all.list, func(other *Subscription) bool { return other == s })
}

func (all *subscribers) publish(status Status) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, s := range all.list {
		if i, ok := s.index[status.ID]; ok {
			s.pending[i] = status
			continue
		}
		s.index[status.ID] = len(s.pending)
		s.pending = append(s.pending, status)
		s.news.Raise()
	}
}

// publishDelay says that a peer's jobs after an ID have begun to wait.
func (all *subscribers) publishDelay(peer identity.ID, after string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, s := range all.list {
		s.delayLocked(peer, after)
	}
}
