package delivery

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/inbox"
)

var errNoKey = errors.New("the peer has not sent its sealing key yet")

// A Session is a link in use.
type Session struct {
	x      *Exchange
	link   Link
	peer   identity.ID
	traits Traits

	running context.Context // outlives the link
	ctx     context.Context // ends with the link, and holds the cause
	cancel  context.CancelCauseFunc

	posted       chan *peerv1.Message // for those who must not wait for the link
	sent         atomic.Int64         // the cost of our parcels
	told         atomic.Int64         // the number of our bulletins
	unanswered   atomic.Int32         // the peer's attempts
	announcedKey atomic.Uint64        // the last of our keys that we sent unasked

	sendingContext chan struct{}                 // held while an attempt brings the peer a shared context
	sentContext    atomic.Pointer[sharedContext] // the last that one has brought

	mu        sync.Mutex
	taken     *Taken                   // if set, it is told how the peer's attempt has ended
	waiting   map[uint64]chan *Reply   // our attempts
	receiving map[uint64]*incoming     // the peer's attempts
	latest    map[TransferID]*incoming // over a relay, of those that are still storing frames
	unsent    int64                    // of the link's, what attempts have taken off their cost
	keyWanted chan struct{}            // closed by the next key; nil if none was asked for
}

func newSession(ctx context.Context, x *Exchange, l Link) *Session {
	s := &Session{
		x: x, link: l, peer: l.Peer(), traits: l.Traits(), running: ctx,
		posted:         make(chan *peerv1.Message, 2*MaxInFlight),
		sendingContext: make(chan struct{}, 1),
		waiting:        map[uint64]chan *Reply{},
		receiving:      map[uint64]*incoming{},
		latest:         map[TransferID]*incoming{},
	}
	if s.traits.Stream == nil {
		s.traits.Stream = noStream{}
	}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	return s
}

// Peer returns the node at the other end.
func (s *Session) Peer() identity.ID { return s.peer }

// AnswersAtOnce reports whether the session's link has that trait.
func (s *Session) AnswersAtOnce() bool { return s.traits.AnswersAtOnce }

// Ended reports whether the session's link has ended.
func (s *Session) Ended() bool { return s.ctx.Err() != nil }

// Done is closed when the session's link has ended.
func (s *Session) Done() <-chan struct{} { return s.ctx.Done() }

// Cloned reports whether the peer's ID may be in use by two nodes at once.
func (s *Session) Cloned() bool { return s.traits.Stream.Cloned() }

// Spent reports whether the peer has said that its allowance has no room for files.
func (s *Session) Spent() bool { return s.traits.Introduction.GetSpent() }

// Received returns how many files the peer had from us when the session began, if it said.
func (s *Session) Received() (m inbox.Mark, ok bool) {
	received := s.traits.Introduction.GetReceived()
	return mark(received), received != nil
}

// Lineage returns what the peer said of that when the session began. It is zero if it said nothing.
func (s *Session) Lineage() inbox.Lineage { return lineage(s.traits.Introduction.GetLineage()) }

// Tell sends a bulletin. Nothing acknowledges it.
func (s *Session) Tell(ctx context.Context, b *peerv1.Bulletin) error {
	defer s.told.Add(1)
	return s.Signal(ctx, b)
}

// Signal is Tell for a bulletin that only concerns the link itself. Progress leaves it out.
func (s *Session) Signal(ctx context.Context, b *peerv1.Bulletin) error {
	return s.link.Send(ctx, &peerv1.Message{Body: &peerv1.Message_Bulletin{Bulletin: b}})
}

// Progress returns a number that rises whenever the link has taken a parcel or a bulletin of ours.
func (s *Session) Progress() int64 { return s.sent.Load() + s.told.Load() }

// Receiving reports whether an attempt of the peer's has yet to get its answer.
func (s *Session) Receiving() bool { return s.unanswered.Load() > 0 }

// read hands out messages until the link ends. It never waits for the link or
// for the codec's memory, which is what keeps two nodes from deadlocking.
func (s *Session) read() error {
	for {
		m, err := s.link.Receive()
		if err != nil {
			return err
		}
		if _, err := s.x.opt.Peers.Trusted(s.peer); err != nil {
			continue // a relay outlives an eviction
		}
		switch body := m.GetBody().(type) {
		case *peerv1.Message_Parcel:
			s.takeParcel(body.Parcel, s.link.Cost(m))
		case *peerv1.Message_Reply:
			s.takeReply(&Reply{
				Peer: s.peer, Transfer: transferID(body.Reply.GetTransfer()), Cost: s.link.Cost(m),
				attempt: body.Reply.GetAttempt(), sealed: body.Reply,
			})
		case *peerv1.Message_Abort:
			s.takeAbort(body.Abort, s.link.Cost(m))
		case *peerv1.Message_KeyRequest:
			s.postKey()
		case *peerv1.Message_Key:
			s.takeKey(body.Key)
		case *peerv1.Message_Bulletin:
			s.x.opt.On.Bulletin(s.peer, body.Bulletin)
		}
	}
}

// end follows read. Attempts being received first use up what has arrived.
func (s *Session) end(cause error) {
	s.cancel(cause)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, in := range s.receiving {
		close(in.parcels)
	}
}

// expectReplies sends an attempt's replies to a channel, until stop is called.
func (s *Session) expectReplies(attempt uint64, replies chan *Reply) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting[attempt] = replies
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.waiting, attempt)
	}
}

func (s *Session) takeReply(r *Reply) {
	r.hasAbilities = !s.AnswersAtOnce()
	s.mu.Lock()
	replies := s.waiting[r.attempt]
	s.mu.Unlock()
	select {
	case replies <- r:
	default:
		s.x.opt.On.Reply(r)
	}
}

// takeUnsent returns up to most of the bytes that an ended link took and never wrote.
func (s *Session) takeUnsent(most int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := max(0, min(most, s.traits.Stream.Unsent()-s.unsent))
	s.unsent += n
	return n
}

func (s *Session) takeAbort(a *peerv1.Abort, cost int) {
	if a.GetTransfer() == nil {
		s.mu.Lock()
		in := s.receiving[a.GetAttempt()]
		delete(s.receiving, a.GetAttempt())
		s.mu.Unlock()
		if in != nil {
			close(in.parcels)
		}
		return
	}
	if a.GetKey() != nil {
		s.takeKey(a.GetKey())
	}
	s.sentContext.Store(nil) // the attempt may have been the one that brought the context
	if a.GetContext() != 0 {
		s.x.chains.drop(s.peer, seal.ContextID(a.GetContext()))
	} else if a.GetKey() != nil && s.traits.KeepsOrder {
		s.x.noteOutdated(s.peer, true) // it does not know that the attempt had a shared context
	}
	s.takeReply(&Reply{Peer: s.peer, Transfer: transferID(a.GetTransfer()), Cost: cost, attempt: a.GetAttempt()})
}

// post sends m without waiting. If the link is that far behind, m is dropped
// and the other end times out.
func (s *Session) post(m *peerv1.Message) {
	select {
	case s.posted <- m:
	default:
	}
}

func (s *Session) sendPosted() {
	for {
		select {
		case m := <-s.posted:
			_ = s.link.Send(s.ctx, m) // the reader will hear of a broken link
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *Session) postKey() {
	s.post(s.x.KeyMessage())
}

func (s *Session) takeKey(signed []byte) {
	if err := s.x.opt.Peers.LearnKey(s.peer, signed, s.AnswersAtOnce()); err != nil {
		s.x.opt.Log.Warn("cannot keep a peer's sealing key", "peer", s.peer.Short(), "err", err)
	}
	s.endKeyWait()
}

func (s *Session) endKeyWait() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.keyWanted != nil {
		close(s.keyWanted)
		s.keyWanted = nil
	}
}

// peerKey returns the key to seal to, and asks for it if none is known.
func (s *Session) peerKey(ctx context.Context) (*seal.PublicKey, error) {
	s.mu.Lock()
	if key := s.x.opt.Peers.Key(s.peer); key != nil {
		s.mu.Unlock()
		return key, nil
	}
	if s.keyWanted == nil {
		s.keyWanted = make(chan struct{})
		s.post(&peerv1.Message{Body: &peerv1.Message_KeyRequest{KeyRequest: &peerv1.KeyRequest{}}})
	}
	came := s.keyWanted
	s.mu.Unlock()

	select {
	case <-came:
	case <-time.After(s.x.opt.Config.ProgressTimeout):
		s.endKeyWait() // so that the next attempt asks again
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if key := s.x.opt.Peers.Key(s.peer); key != nil {
		return key, nil
	}
	return nil, errNoKey
}
