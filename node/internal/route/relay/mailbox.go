package relay

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/fleet/broker"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// maxClosed is how many ended attempts are remembered, so that their late parcels are dropped.
const maxClosed = 512

type attemptID struct {
	peer   identity.ID
	number uint64
}

// An attempt is a file of a peer's that has been opened and not yet answered.
type attempt struct {
	first  uint64    // the place of its opening in the mailbox; 0 once it may be discarded
	next   uint64    // the index of the parcel that must come next
	readAt time.Time // when the last one was read

	transfer  *peerv1.TransferID
	more      bool      // its last parcel has not come
	abandoned bool      // by its sender
	storedAt  time.Time // when the broker took the latest one, by our monotonic clock
}

// stalled reports whether the sender has stopped in mid-file, as far as has been read.
func (a *attempt) stalled(limit time.Duration) bool {
	return a.abandoned || a.more && time.Since(a.storedAt) >= limit
}

// A mailbox reads this member's envelopes, and knows which may be discarded. An
// envelope stays with the broker for as long as a restart would need it: a file's
// until its answer is posted, and an answer until the queue has acted on it.
type mailbox struct {
	r     *Relay
	cache *cache
	ended wake.Signal // an attempt has ended, so there is room for another
	moved wake.Signal // more may be discardable
	empty atomic.Bool // it is being followed, and all of it has been read

	// These belong to the one goroutine that collects.
	conn            *broker.Conn
	caughtUp        func()
	cursor          broker.Cursor
	replayed        bool                   // the cache has been read
	missingVersions map[identity.ID]uint64 // for each peer, a version of the roster that it claimed and that never came

	mu        sync.Mutex
	read      uint64 // the place of the last envelope taken
	discarded uint64 // and of the last one discarded
	// validOn is the connection on which those places have been found to hold. Before that
	// the broker may have been put back, and have unread envelopes under the same numbers.
	validOn     *broker.Conn
	answersOnly bool // files are being left unread
	open        map[attemptID]*attempt
	closed      []attemptID            // the latest, oldest first
	answers     map[identity.ID]uint64 // the place of each peer's oldest answer that may be in use
}

func newMailbox(r *Relay) *mailbox {
	return &mailbox{
		cache: &cache{fs: r.opt.FS, dir: r.opt.CacheDir},
		r:     r, ended: wake.New(), moved: wake.New(),
		missingVersions: map[identity.ID]uint64{}, open: map[attemptID]*attempt{}, answers: map[identity.ID]uint64{},
	}
}

// Collect passes on this member's envelopes until something fails. Calls must not overlap.
// It calls succeeded whenever it has read them all.
func (r *Relay) Collect(ctx context.Context, c *broker.Conn, succeeded func()) error {
	b := r.mailbox
	b.conn, b.caughtUp = c, succeeded
	defer b.empty.Store(false)
	// A check-in pays for a few envelopes, and the settings that would end it may lie behind files.
	// Those would only be refused, so they stay until the allowance has room, which ends the connection.
	source, spent := broker.Mailbox(r.opt.Self).GlancedAtBy(r.opt.Self), r.opt.Room() == 0
	if spent {
		source = source.Only(broker.Answers)
		b.cache.stop()
	} else {
		source.Room = r.opt.Room // What has been asked for is paid for, even if the connection is closed.
	}
	b.mu.Lock()
	if spent != b.answersOnly {
		b.answersOnly, b.validOn, b.cursor, b.replayed = spent, nil, broker.Cursor{}, true
	}
	b.mu.Unlock()
	if !b.replayed {
		if err := b.cache.replay(&b.cursor, func(e broker.Entry) error { return b.takeEntry(ctx, e) }); err != nil {
			return err
		}
		b.replayed = true
	}
	err := c.Follow(ctx, source, &b.cursor, b)
	if errors.Is(err, broker.ErrUnwanted) {
		return r.Collect(ctx, c, succeeded)
	}
	return err
}

// Collected reports whether the broker is there, and all envelopes have been read.
func (r *Relay) Collected() bool { return r.mailbox.empty.Load() }

// Idle reports whether all that has been read is answered and discarded, but
// for files whose senders have stalled.
func (r *Relay) Idle() bool {
	b := r.mailbox
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, a := range b.open {
		if limit := r.opt.Config.ProgressTimeout; time.Since(a.readAt) < limit && !a.stalled(limit) {
			return false
		}
	}
	return len(b.open) > 0 || b.discarded >= b.read
}

// Reset implements broker.Reader.
func (b *mailbox) Reset() {
	b.cache.discard(math.MaxUint64)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.read, b.discarded = 0, 0
	clear(b.answers)
	for _, a := range b.open {
		a.first = min(a.first, 1)
	}
}

// CaughtUp implements broker.Reader.
func (b *mailbox) CaughtUp() error {
	b.mu.Lock()
	b.validOn = b.conn
	b.mu.Unlock()
	b.cache.stop()
	b.empty.Store(true)
	b.moved.Raise()
	b.caughtUp()
	return nil
}

// Take implements broker.Reader.
func (b *mailbox) Take(ctx context.Context, e broker.Entry) error {
	b.empty.Store(false)
	b.cache.add(b.cursor.Created, e)
	b.mu.Lock()
	b.validOn = b.conn
	b.mu.Unlock()
	return b.takeEntry(ctx, e)
}

func (b *mailbox) takeEntry(ctx context.Context, e broker.Entry) error {
	if from, envelope := b.unseal(e); envelope != nil {
		b.r.opt.Peers.Meter(from).In.Add(int64(cost(envelope.GetMessage())))
		if err := b.take(ctx, from, envelope, e); err != nil {
			return err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.read == 0 {
		b.discarded = e.Seq - 1 // nothing comes before the first
	}
	b.read = e.Seq
	b.moved.Raise()
	return nil
}

func (b *mailbox) unseal(e broker.Entry) (identity.ID, *fleetv1.Envelope) {
	opt := &b.r.opt
	writer, _, _ := strings.Cut(e.Key, ".")
	from, err := identity.ParseID(writer)
	if err != nil || len(e.Value) == 0 {
		return from, nil
	}
	envelope := new(fleetv1.Envelope)
	plain, err := opt.Secret.Unwrap(envelopeLabel(from, opt.Self), e.Value)
	if err == nil {
		err = proto.Unmarshal(plain, envelope)
	}
	if err != nil {
		opt.Log.Warn("refused a relayed envelope", "peer", from.Short(), "err", err)
		return from, nil
	}
	return from, envelope
}

func (b *mailbox) take(ctx context.Context, from identity.ID, envelope *fleetv1.Envelope, e broker.Entry) error {
	if err := b.awaitRoster(ctx, from, envelope.GetRoster(), e); err != nil {
		return err
	}
	if bulletin := envelope.GetMessage().GetBulletin(); bulletin != nil { // whose writer need not be a peer
		b.r.opt.Bulletin(from, bulletin, e.Time)
		return nil
	}
	if _, err := b.r.opt.Peers.Trusted(from); err != nil {
		b.endAll(from)
		return nil
	}
	b.r.mu.Lock()
	l := b.r.linkLocked(from)
	release := l.holdLocked()
	b.r.mu.Unlock()
	defer release()

	m := envelope.GetMessage()
	switch {
	case m.GetParcel() != nil:
		return b.takeParcel(ctx, l, envelope, e)
	case m.GetAbort() != nil && m.GetAbort().GetTransfer() == nil:
		b.abandon(attemptID{from, m.GetAbort().GetAttempt()})
	case m.GetReply() != nil, m.GetAbort() != nil:
		defer b.retainAnswer(from, e.Seq) // after delivery, when the queue counts it as being audited
	}
	return l.deliver(m)
}

// awaitRoster lets our roster catch up with the writer's, by which it may be
// new, or newly allowed to send. The wait counts from when the envelope was
// stored, or a node that sleeps would never see its end.
func (b *mailbox) awaitRoster(ctx context.Context, from identity.ID, version uint64, e broker.Entry) error {
	var timeout <-chan time.Time
	for {
		members, changed := b.r.opt.Roster()
		if members.Version() >= version || members.Version() < b.missingVersions[from] {
			return nil
		}
		if timeout == nil {
			timeout = time.After(b.r.opt.Config.ProgressTimeout - b.conn.Age(ctx, e))
		}
		select {
		case <-changed:
		case <-timeout:
			b.missingVersions[from] = version
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (b *mailbox) takeParcel(ctx context.Context, l *link, envelope *fleetv1.Envelope, e broker.Entry) error {
	m, index := envelope.GetMessage(), envelope.GetIndex()
	id := attemptID{l.peer, m.GetParcel().GetAttempt()}
	if index == 0 {
		if err := b.awaitRoom(ctx, l.peer); err != nil {
			return err
		}
	}
	var age time.Duration
	if m.GetParcel().GetMore() { // Only then does it matter, and it may cost a request.
		age = b.conn.Age(ctx, e)
	}
	b.mu.Lock()
	a := b.open[id]
	if a == nil && index == 0 && !slices.Contains(b.closed, id) {
		a = &attempt{first: e.Seq, transfer: envelope.GetTransfer()}
		b.takeOverLocked(l.peer, a)
		b.open[id] = a
	}
	repeat := a == nil && slices.Contains(b.closed, id) || a != nil && index < a.next
	inTurn := a != nil && index == a.next
	if inTurn {
		a.next++
		a.readAt, a.more = time.Now(), m.GetParcel().GetMore()
		a.storedAt = a.readAt.Add(-age)
	}
	b.mu.Unlock()
	switch {
	case repeat:
		return nil
	case inTurn:
		return l.deliver(m)
	}
	// A parcel is missing, or the opening went before a restart. Both ends give the attempt up.
	abort := func(t *peerv1.TransferID) *peerv1.Message {
		return &peerv1.Message{Body: &peerv1.Message_Abort{Abort: &peerv1.Abort{Attempt: id.number, Transfer: t}}}
	}
	if err := l.deliver(abort(nil)); err != nil {
		return err
	}
	_ = l.Send(ctx, abort(envelope.GetTransfer())) // if it is lost, the sender tries again later
	return nil
}

// awaitRoom keeps a long backlog from opening more attempts than delivery takes.
// It does not wait for ever, since those that are open may need later envelopes.
func (b *mailbox) awaitRoom(ctx context.Context, peer identity.ID) error {
	for {
		b.mu.Lock()
		n := 0
		for id, a := range b.open {
			if id.peer == peer && !a.abandoned {
				n++
			}
		}
		b.mu.Unlock()
		if n < delivery.MaxInFlight {
			return nil
		}
		select {
		case <-b.ended:
		case <-time.After(b.r.opt.Config.ProgressTimeout):
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// takeOverLocked ends the unfinished attempts that a may go on from. Their
// envelopes stay as long as its own, since a power cut can lose their frames.
func (b *mailbox) takeOverLocked(peer identity.ID, a *attempt) {
	for id, earlier := range b.open {
		if id.peer == peer && earlier.more && proto.Equal(earlier.transfer, a.transfer) {
			a.first = cmp.Or(earlier.first, a.first)
			b.endLocked(id)
		}
	}
}

// abandon is told that a sender has given an attempt up. An unfinished one stays, for the next to go on from.
func (b *mailbox) abandon(id attemptID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if a := b.open[id]; a != nil && a.more {
		a.abandoned = true
		b.ended.Raise()
	} else {
		b.endLocked(id)
	}
}

// end lets an attempt's envelopes go, and drops any more that come.
func (b *mailbox) end(id attemptID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.endLocked(id)
}

func (b *mailbox) endLocked(id attemptID) {
	delete(b.open, id)
	b.closed = append(b.closed[max(0, len(b.closed)-maxClosed+1):], id)
	b.ended.Raise()
	b.moved.Raise()
}

func (b *mailbox) endAll(peer identity.ID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.open, func(id attemptID, _ *attempt) bool { return id.peer == peer })
}

func (b *mailbox) retainAnswer(peer identity.ID, place uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.answers[peer] == 0 {
		b.answers[peer] = place
	}
}
