package outbox

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/storage/db"
)

// feedSize is how many changes are kept in memory for subscribers.
const feedSize = 2048

// ErrBehind says that a subscriber has missed how a transfer ended.
var ErrBehind = errors.New("the reader fell too far behind the transfers; see `edgectl queue` for those that are left")

// A change is a job, or else says that a peer's entries after an ID have begun to wait.
type change struct {
	job   *Job
	peer  identity.ID // zero for all
	after string
}

// The feed is a ring of the latest changes. Places count from 1.
type feed struct {
	mu      sync.Mutex
	ring    []change // nil while nobody subscribes
	last    uint64   // the place of the latest
	read    uint64   // and of the latest that anyone has read
	readers []*Subscription
	grown   wake.Broadcast
}

// A Subscription follows all transfers by a cursor. It never holds the queue up,
// and takes no more memory when it is slow: it then gets only the latest status of
// each transfer, and reads from the disk what has left the feed.
type Subscription struct {
	outbox *Outbox

	// feed.mu guards these.
	cursor uint64   // the place of the last change taken
	scans  []change // entries that are still to be read from the disk
	replay uint64   // the number of the first delivery that has to be, or 0
	missed bool     // an ending that the disk has no record of
}

// Subscribe starts following changes. The caller closes the result.
func (o *Outbox) Subscribe() *Subscription {
	f := &o.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ring == nil {
		f.ring = make([]change, feedSize)
	}
	s := &Subscription{outbox: o, cursor: f.last}
	f.read, f.readers = f.last, append(f.readers, s)
	return s
}

// Close ends the subscription.
func (s *Subscription) Close() {
	f := &s.outbox.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.readers = slices.DeleteFunc(f.readers, func(other *Subscription) bool { return other == s }); len(f.readers) == 0 {
		f.ring = nil
	}
}

// publish says that a job has a new status.
func (f *feed) publish(j *Job) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if unread := j.published > f.read && j.published+feedSize > f.last; f.ring != nil && !unread {
		f.appendLocked(change{job: j})
		j.published = f.last
	}
}

// publishDelay says that a peer's entries after an ID have begun to wait.
func (f *feed) publishDelay(peer identity.ID, after string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ring != nil {
		f.appendLocked(change{peer: peer, after: after})
	}
}

func (f *feed) appendLocked(c change) {
	f.last++
	oldest := &f.ring[f.last%feedSize]
	for _, s := range f.readers {
		if s.cursor+feedSize < f.last {
			s.cursor++
			s.passOverLocked(*oldest)
		}
	}
	*oldest = c
	f.grown.Raise()
}

// passOverLocked notes where to find a change that leaves the ring unread.
func (s *Subscription) passOverLocked(c change) {
	if c.job == nil {
		s.scanLocked(c)
		return
	}
	if c.job.published > s.cursor {
		return // it stands in the ring a second time
	}
	c.job.mu.Lock()
	defer c.job.mu.Unlock()
	switch {
	case !c.job.stored.hasLeft():
		s.scanLocked(change{})
	case c.job.receipt == nil || c.job.skipped:
		s.missed = true
	case s.replay == 0 || c.job.receipt.number < s.replay:
		s.replay = c.job.receipt.number
	}
}

// scanLocked keeps one scan for each peer.
func (s *Subscription) scanLocked(c change) {
	if i := slices.IndexFunc(s.scans, func(other change) bool { return other.peer == c.peer }); i >= 0 {
		s.scans[i].after = min(s.scans[i].after, c.after)
	} else {
		s.scans = append(s.scans, c)
	}
}

// Next waits for changes, and returns some. It never misses how a transfer ended without returning ErrBehind.
func (s *Subscription) Next(ctx context.Context) ([]Status, error) {
	for {
		grown := s.outbox.feed.grown.Next()
		changes, more, err := s.take()
		switch {
		case err != nil || len(changes) > 0:
			return changes, err
		case more:
			continue
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.outbox.ctx.Done():
			return nil, ErrClosed
		}
	}
}

// take returns a page of what is oldest, and reports whether there may be more.
func (s *Subscription) take() (changes []Status, more bool, err error) {
	f := &s.outbox.feed
	f.mu.Lock()
	if replay := s.replay; s.missed || replay != 0 {
		missed := s.missed
		s.replay, s.missed = 0, false
		f.mu.Unlock()
		if missed {
			return nil, false, ErrBehind
		}
		return s.replayHistory(replay)
	}
	var jobs []*Job
	for ; s.cursor < f.last; s.cursor++ {
		if c := f.ring[(s.cursor+1)%feedSize]; c.job == nil {
			s.scanLocked(c)
		} else if c.job.published == s.cursor+1 {
			jobs = append(jobs, c.job)
		}
	}
	f.read = f.last
	if len(jobs) > 0 || len(s.scans) == 0 {
		f.mu.Unlock()
		return statuses(jobs), false, nil
	}
	scan := s.scans[0]
	s.scans = s.scans[1:]
	f.mu.Unlock()
	return s.readEntries(scan)
}

func (s *Subscription) replayHistory(from uint64) (changes []Status, more bool, err error) {
	page, err := s.outbox.historyFrom(from)
	if err != nil {
		return nil, false, err
	}
	if len(page) == 0 || page[0].number != from { // history_limit has dropped it
		return nil, false, ErrBehind
	}
	for _, d := range page {
		if !d.Preview {
			changes = append(changes, d.status())
		}
	}
	if len(page) == db.PageSize { // the next page starts with the last of this, which shows that none was dropped
		s.outbox.feed.mu.Lock()
		defer s.outbox.feed.mu.Unlock()
		if next := page[len(page)-1].number; s.replay == 0 || next < s.replay {
			s.replay = next
		}
	}
	return changes, true, nil
}

func (s *Subscription) readEntries(scan change) (changes []Status, more bool, err error) {
	page, err := s.outbox.page(scan.after)
	for _, status := range statuses(page) {
		if scan.peer.IsZero() || status.Peer == scan.peer && status.State == Waiting {
			changes = append(changes, status)
		}
	}
	if len(page) > 0 {
		s.outbox.feed.mu.Lock()
		defer s.outbox.feed.mu.Unlock()
		s.scanLocked(change{peer: scan.peer, after: page[len(page)-1].id})
	}
	return changes, true, err
}

func statuses(jobs []*Job) (list []Status) {
	for _, j := range jobs {
		list = append(list, j.Status())
	}
	return list
}
