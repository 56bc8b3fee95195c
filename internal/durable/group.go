package durable

import (
	"runtime"
	"sync"
)

// A GroupCommit lets concurrent callers share one sync. The zero value is ready for use.
type GroupCommit[T any] struct {
	mu     sync.Mutex
	queues map[string]*queue[T] // those with a batch under way
}

type queue[T any] struct {
	running *batch[T]
	next    *batch[T] // shared by all who came while running was under way
}

type batch[T any] struct {
	items []T
	done  chan struct{}
	err   error
}

// Join returns the result of a call of work that began after this call, and was
// given item among those of others with the same key. A lone caller waits for nobody.
func (g *GroupCommit[T]) Join(key string, item T, work func([]T) error) error {
	g.mu.Lock()
	l := g.queues[key]
	if l == nil {
		if g.queues == nil {
			g.queues = map[string]*queue[T]{}
		}
		l = new(queue[T])
		g.queues[key] = l
	}
	if r := l.next; r != nil {
		r.items = append(r.items, item)
		g.mu.Unlock()
		<-r.done
		return r.err
	}
	r := &batch[T]{items: []T{item}, done: make(chan struct{})}
	earlier := l.running
	l.next = r
	g.mu.Unlock()
	if earlier != nil {
		<-earlier.done
	}
	runtime.Gosched() // let those who are about to call join, as the last batch's callers often are
	g.mu.Lock()
	l.next = nil
	l.running = r
	g.mu.Unlock()

	r.err = work(r.items)

	g.mu.Lock()
	if l.next == nil {
		delete(g.queues, key)
	}
	g.mu.Unlock()
	close(r.done)
	return r.err
}
