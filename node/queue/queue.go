// Package queue sees each accepted file through to its receipt. It decides what
// to send when, backs off after failures, and settles transfers in an order that
// a crash cannot turn into a lost file or a second copy.
package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/peers"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/spool"
)

// Errors that callers may want to tell apart.
var (
	ErrClosed   = errors.New("the node is shutting down")
	ErrNotFound = errors.New("no such transfer")
	ErrTooLarge = errors.New("the file is too large")
	ErrInvalid  = errors.New("the file cannot be sent")
)

// Options are what a Queue is made from. All must be set.
type Options struct {
	DB       *db.DB
	Peers    *peers.Store
	Exchange *delivery.Exchange
	Config   config.Config
	Now      func() time.Time // dates statuses, and decides nothing
	Log      *slog.Logger

	// Want asks for a direct link to a peer. It must not wait. The answer is a
	// call of Linked or of Unreachable.
	Want func(identity.ID)
	// Relay is turned to when there is no direct link.
	Relay Relay
}

// A Relay holds files for peers that cannot be reached.
type Relay interface {
	// Want asks for a relayed link. It must not wait, and reports whether a call of Linked follows at once.
	Want(peer identity.ID) bool
	// Holds reports whether files of ours may still be waiting there for a peer.
	Holds(ctx context.Context, peer identity.ID) bool
}

// A Queue is the outgoing files of one node. It is safe for concurrent use.
type Queue struct {
	opt   Options
	spool *spool.Spool

	ctx  context.Context
	stop context.CancelFunc
	wg   sync.WaitGroup

	// mu guards what follows, and all jobs, entries and lines. It is never held
	// while the disk or the network works.
	mu          sync.Mutex
	jobs        map[string]*Job
	files       map[string]*spoolFile
	lines       map[identity.ID]*line
	subscribers map[*Subscription]struct{}
	order       uint64 // of the last job made
}

// Open reads the spool. Nothing is sent until Start.
func Open(opt Options) (*Queue, error) {
	s, entries, err := spool.Open(opt.DB, opt.Log)
	if err != nil {
		return nil, err
	}
	q := &Queue{
		opt: opt, spool: s,
		jobs:        map[string]*Job{},
		files:       map[string]*spoolFile{},
		lines:       map[identity.ID]*line{},
		subscribers: map[*Subscription]struct{}{},
	}
	q.ctx, q.stop = context.WithCancel(context.Background())
	if err := q.load(entries); err != nil {
		q.Close()
		return nil, fmt.Errorf("reading the queue: %w", err)
	}
	return q, nil
}

// Start sends what an earlier run left.
func (q *Queue) Start() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, l := range q.lines {
		q.dispatch(l)
	}
}

// Close stops all attempts and waits for them. What is unsettled stays in the spool.
func (q *Queue) Close() {
	q.mu.Lock()
	q.stop()
	for _, j := range q.jobs {
		j.unschedule()
	}
	for _, l := range q.lines {
		l.stopProbing()
	}
	q.mu.Unlock()
	q.wg.Wait()
}

// List returns the transfers in the queue, oldest first. Those that failed stay
// there until they are retried or cancelled.
func (q *Queue) List() []Status {
	q.mu.Lock()
	defer q.mu.Unlock()
	jobs := slices.SortedFunc(maps.Values(q.jobs), func(a, b *Job) int { return cmp.Compare(a.order, b.order) })
	list := make([]Status, len(jobs))
	for i, j := range jobs {
		list[i] = j.status
	}
	return list
}

// Retry tries a transfer again now, whether it is waiting or has failed.
func (q *Queue) Retry(id string) error {
	j, err := q.seize(id, false)
	if j == nil {
		return err
	}
	if j.saved.Failure != "" {
		next := j.saved
		next.Failure = ""
		err = q.renew(j, next, q.saveState)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	j.failures, j.line.strikes = 0, 0
	if err == nil {
		q.report(j, Queued, nil)
	}
	q.release(j)
	q.opt.Want(j.line.peer)
	return err
}

// Cancel takes a transfer out of the queue. The peer may have the file already.
func (q *Queue) Cancel(id string) error {
	j, err := q.seize(id, true)
	if err != nil {
		return err
	}
	if err := q.withdraw(j); err != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.release(j)
		return fmt.Errorf("cancelling the transfer: %w", err)
	}
	return nil
}

// seize takes a job out of the schedule, for the caller alone to work on until
// release. If another is working on it, seize interrupts that, or returns nil.
func (q *Queue) seize(id string, interrupt bool) (*Job, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for {
		j := q.jobs[id]
		switch {
		case q.ctx.Err() != nil:
			return nil, ErrClosed
		case j == nil:
			return nil, fmt.Errorf("%w in the queue: %q; see `edgectl queue`", ErrNotFound, id)
		case j.busy == nil:
			j.unschedule()
			j.busy, j.interrupt = make(chan struct{}), func() {}
			return j, nil
		case !interrupt:
			return nil, nil
		}
		busy := j.busy
		j.interrupt()
		q.mu.Unlock()
		<-busy
		q.mu.Lock()
	}
}

// release gives back a seized job, to be tried at once unless it has failed.
// It needs q.mu.
func (q *Queue) release(j *Job) {
	j.idle()
	if j.saved.Failure == "" {
		j.line.push(j, fresh)
		q.dispatch(j.line)
	}
}
