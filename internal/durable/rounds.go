package durable

import (
	"sync"
)

// Rounds lets concurrent callers share one sync. The zero value is ready for use.
type Rounds[T any] struct {
	mu    sync.Mutex
	lanes map[string]*lane[T] // those with a round under way
}

type lane[T any] struct {
	running *round[T]
	next    *round[T] // shared by all who came while running was under way
}

type round[T any] struct {
	items []T
	done  chan struct{}
	err   error
}

// Join returns the result of a call of work that began after this call, and was
// given item among those of others with the same key. A lone caller waits for nobody.
func (rs *Rounds[T]) Join(key string, item T, work func([]T) error) error {
	rs.mu.Lock()
	l := rs.lanes[key]
	if l == nil {
		if rs.lanes == nil {
			rs.lanes = map[string]*lane[T]{}
		}
		l = new(lane[T])
		rs.lanes[key] = l
	}
	if r := l.next; r != nil {
		r.items = append(r.items, item)
		rs.mu.Unlock()
		<-r.done
		return r.err
	}
	r := &round[T]{items: []T{item}, done: make(chan struct{})}
	if earlier := l.running; earlier != nil {
		l.next = r
		rs.mu.Unlock()
		<-earlier.done
		rs.mu.Lock()
		l.next = nil
	}
	l.running = r
	rs.mu.Unlock()

	r.err = work(r.items)

	rs.mu.Lock()
	if l.next == nil {
		delete(rs.lanes, key)
	}
	rs.mu.Unlock()
	close(r.done)
	return r.err
}
