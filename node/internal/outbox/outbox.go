// Package outbox sees each accepted file through to its receipt. It has an entry
// for each file and destination, and three functions without I/O decide all:
// admit whether a file needs an entry, step what an event makes of one, and next
// which goes when. The rest stores entries, and carries out what those decide.
package outbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/spool"
)

// Errors that callers may want to tell apart.
var (
	ErrClosed   = errors.New("the node is shutting down")
	ErrNotFound = errors.New("no such transfer")
	ErrTooLarge = errors.New("the file is too large")
	ErrLost     = errors.New("the file is lost")
	ErrInvalid  = errors.New("the file cannot be sent")
)

var errNotLoaded = fmt.Errorf("%w: the queue cannot start until the disk has room", durable.ErrFull)

// Options are what an Outbox is made from. All must be set.
type Options struct {
	DB        *db.DB
	Spool     *spool.Spool
	Peers     *peers.Store
	Exchange  *delivery.Exchange
	Health    *health.Tracker
	Allowance *allowance.Account
	Config    config.Config
	Now       func() time.Time // dates statuses, and decides nothing
	Log       *slog.Logger

	// Want asks for a direct link to a peer. It must not wait. The answer is a
	// call of Linked or of Unreachable.
	Want func(identity.ID)
	// Relay is turned to when there is no direct link.
	Relay Relay
	// Explain may give a better reason than err why nothing can be sent to a node.
	Explain func(peer identity.ID, err error) error
	// Withdrew is called when TakeWithdrawn has more for a peer.
	Withdrew func(identity.ID)
	// Retention returns the offer_retention of the watch that deletes the files of a folder, or 0.
	Retention func(folder string) int64
}

// A Relay holds files for peers that cannot be reached.
type Relay interface {
	// Want asks for a relayed link. It must not wait, and reports whether a call of Linked follows at once.
	Want(peer identity.ID) bool
	// Holds reports whether files of ours may still be waiting there for a peer.
	Holds(ctx context.Context, peer identity.ID) bool
	// Collected reports whether all that was waiting there for us has been read.
	Collected() bool
}

// An Outbox is the outgoing files of one node. It is safe for concurrent use.
type Outbox struct {
	opt   Options
	index index
	epoch uint64 // in which each peer's transfer IDs begin

	ctx     context.Context
	wg      sync.WaitGroup
	started chan struct{}

	jobs   jobs
	feed   feed
	adding adding
	lost   wake.Broadcast
	scenes scenes

	retention atomic.Int64 // of nodePool

	begun atomic.Bool // this run has had a link, or has coded a file ahead of one

	mu      sync.Mutex
	senders map[identity.ID]*sender // nil until the spool has been read
}

// Open reads the spool. Nothing is sent until Run, and all ends with ctx.
func Open(ctx context.Context, opt Options) (*Outbox, error) {
	o := &Outbox{ctx: ctx, opt: opt, index: index{opt.DB.StoreKey()}, started: make(chan struct{})}
	o.retention.Store(opt.Config.OfferRetention)
	o.jobs.byID = map[string]weak.Pointer[Job]{}
	o.adding.lines, o.adding.files = map[line]chan struct{}{}, map[string]int{}
	var err error
	if o.epoch, err = readEpoch(opt.DB); err == nil {
		err = o.open()
	}
	switch {
	case errors.Is(err, durable.ErrFull):
		opt.Log.Warn("the queue waits for room on the disk", "err", err)
	case err != nil:
		return nil, fmt.Errorf("reading the queue: %w", err)
	}
	return o, nil
}

func (o *Outbox) open() error {
	totals, err := o.load()
	if err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.senders = map[identity.ID]*sender{}
	for peer, t := range totals {
		o.startSenderLocked(peer, t)
	}
	return nil
}

// retry calls try after ever longer pauses, until it succeeds or the queue closes.
func (o *Outbox) retry(try func() error) {
	pause := backoff.Backoff{First: o.opt.Config.RetryMin, Limit: o.opt.Config.RetryMax}
	for {
		select {
		case <-pause.Next():
			if try() == nil {
				return
			}
		case <-o.ctx.Done():
			return
		}
	}
}

// Run sends until ctx ends, and then waits for the attempts to stop. What is unsettled stays in the spool.
func (o *Outbox) Run(ctx context.Context) error {
	close(o.started)
	if errors.Is(o.usable(), errNotLoaded) {
		o.retry(o.open)
	}
	<-ctx.Done()
	_ = o.usable() // whoever held the lock has entered by now, and nobody else will
	o.wg.Wait()
	return nil
}

// enter makes Run wait until o.wg.Done is called.
func (o *Outbox) enter() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.usableLocked(); err != nil {
		return err
	}
	o.wg.Add(1)
	return nil
}

func (o *Outbox) usable() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.usableLocked()
}

func (o *Outbox) usableLocked() error {
	switch {
	case o.ctx.Err() != nil:
		return ErrClosed
	case o.senders == nil:
		return errNotLoaded
	}
	return nil
}

// sender returns a peer's sender, which it starts if need be.
func (o *Outbox) sender(peer identity.ID) (*sender, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if s := o.senders[peer]; s != nil {
		return s, nil
	}
	if err := o.usableLocked(); err != nil {
		return nil, err
	}
	return o.startSenderLocked(peer, Totals{}), nil
}

// running returns a peer's sender, or nil.
func (o *Outbox) running(peer identity.ID) *sender {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.senders[peer]
}

func (o *Outbox) allSenders() []*sender {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Values(o.senders))
}

func (o *Outbox) startSenderLocked(peer identity.ID, t Totals) *sender {
	s := newSender(o, peer, t)
	o.senders[peer] = s
	o.wg.Go(s.run)
	return s
}

// Linked tells the queue that a session has begun.
func (o *Outbox) Linked(session *delivery.Session) {
	o.begun.Store(true)
	if s, err := o.sender(session.Peer()); err == nil {
		s.changed.Raise()
	}
}

// Unreachable tells the queue that no direct link to a peer could be made.
func (o *Outbox) Unreachable(peer identity.ID, cause error) {
	if s := o.running(peer); s != nil {
		post(o.ctx, s.unreached, cause)
	}
}

// PeerChanged tells the queue that the peer store has news of a peer.
func (o *Outbox) PeerChanged(peer identity.ID) {
	if s := o.running(peer); s != nil {
		s.peerChanged.Raise()
	}
}

// TakeReply takes a reply that no attempt was waiting for.
func (o *Outbox) TakeReply(r *delivery.Reply) {
	if s := o.running(r.Peer); s != nil {
		s.auditing.Add(1)
		post(o.ctx, s.replies, r)
	} else {
		o.withdrawAgain(r.Peer, r)
	}
}

// Auditing reports whether any of a peer's replies has yet to be acted on.
func (o *Outbox) Auditing(peer identity.ID) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	s := o.senders[peer]
	return o.usableLocked() != nil || s != nil && s.auditing.Load() > 0
}

func (o *Outbox) maySend(peer identity.ID) error {
	p, err := o.opt.Peers.Trusted(peer)
	if err == nil && !p.Direction.Sends() {
		err = fmt.Errorf("%w: this node is set only to receive from %s", ErrInvalid, p.Name)
	}
	if err != nil {
		return o.opt.Explain(peer, err)
	}
	return nil
}

// post sends v, and reports false if ctx ends first.
func post[T any](ctx context.Context, to chan<- T, v T) bool {
	select {
	case to <- v:
		return true
	case <-ctx.Done():
		return false
	}
}
