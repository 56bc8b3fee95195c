package delivery

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/inbox"
)

var errCutOff = errors.New("the attempt was cut off")

// incoming is the receiver's side of one attempt.
type incoming struct {
	*Opener
	s       *Session
	number  uint64
	opening *peerv1.Opening

	parcels      chan [][]byte  // sent on and closed by the session's reader
	sealed       [][]byte       // the rest of the parcel at hand
	parts        []*peerv1.Part // what has been opened of it and not yet used
	notListening chan struct{}  // closed when no more parcels are wanted
	done         chan struct{}  // closed when the claim is given up

	earlierStored <-chan struct{} // if not nil, the notListening of the attempt that this one follows

	ctx    context.Context // outlives the link, so that a whole file is not dropped
	cancel context.CancelCauseFunc

	whole  atomic.Bool // the trailer has come
	cost   atomic.Int64
	frames storedFrames

	repeated bool     // the file had come before
	members  []uint64 // the arrivals that it lists, if it is a manifest
	declined bool     // it will keep no reference for the source
}

// takeParcel passes a parcel to its attempt, which an opening begins.
func (s *Session) takeParcel(p *peerv1.Parcel, cost int) {
	s.mu.Lock()
	in := s.receiving[p.GetAttempt()]
	s.mu.Unlock()
	if in == nil {
		if p.GetOpening() != nil { // or else it is the tail of an attempt that has had its answer
			s.begin(p, cost)
		}
		return
	}
	in.cost.Add(int64(cost))
	select {
	case in.parcels <- p.GetParts():
	case <-in.notListening:
	}
}

// begin opens the header before the session reads on, since it may bring the next attempt's context.
func (s *Session) begin(p *peerv1.Parcel, cost int) {
	x := s.x
	if len(p.GetParts()) == 0 || !x.countAttempt(s.peer, 1) {
		s.post(abortMessage(receiverAbort(p.GetAttempt(), p.GetOpening())))
		return
	}
	opener, parts, err := x.contexts.Open(s.peer, p.GetOpening(), p.GetParts()[0])
	current := x.opt.DB.SealKey().Public()
	if err != nil {
		x.countAttempt(s.peer, -1)
		x.opt.Log.Debug("cannot open a header", "peer", s.peer.Short(), "err", err)
		abort := receiverAbort(p.GetAttempt(), p.GetOpening())
		abort.Context = uint64(contextID(p.GetOpening()))
		if !errors.Is(err, errUnknownContext) {
			if counter := p.GetOpening().GetKeyCounter(); counter >= current.Counter() && !s.AnswersAtOnce() {
				x.opt.On.KeyForgotten(counter)
			}
			abort.Key = x.opt.DB.SealKey().Public().Bytes()
		}
		s.post(abortMessage(abort))
		return
	}
	if n := current.Counter(); n != p.GetOpening().GetKeyCounter() && s.announcedKey.Swap(n) != n {
		s.postKey()
	}
	in := &incoming{
		Opener: opener, s: s, number: p.GetAttempt(), opening: p.GetOpening(), sealed: p.GetParts()[1:], parts: parts,
		parcels: make(chan [][]byte, 1), notListening: make(chan struct{}), done: make(chan struct{}),
	}
	in.cost.Store(int64(cost))
	in.ctx, in.cancel = context.WithCancelCause(s.running)
	s.mu.Lock()
	if !s.AnswersAtOnce() {
		in.followLocked()
	}
	s.receiving[in.number] = in
	s.mu.Unlock()
	in.enterSeries()
	release := s.link.Hold()
	s.unanswered.Add(1)
	x.work.Go(func() {
		defer s.unanswered.Add(-1)
		defer release()
		defer x.countAttempt(s.peer, -1)
		last := in.run()
		in.cancel(nil)
		in.leaveSeries()
		in.stopListening()
		if last != nil {
			_ = s.link.Send(s.ctx, last) // if it is lost, the sender asks again
		}
	})
}

// countAttempt changes the number of a peer's open attempts, unless that would
// exceed the limit.
func (x *Exchange) countAttempt(peer identity.ID, change int) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.open[peer]+change > 2*MaxInFlight {
		return false
	}
	x.open[peer] += change
	return true
}

// stopListening lets the reader drop whatever else comes for this attempt.
func (in *incoming) stopListening() {
	in.s.mu.Lock()
	defer in.s.mu.Unlock()
	if in.s.receiving[in.number] == in {
		delete(in.s.receiving, in.number)
	}
	if in.s.latest[in.Scope.Transfer] == in {
		delete(in.s.latest, in.Scope.Transfer)
	}
	select {
	case <-in.notListening:
	default:
		close(in.notListening)
	}
}

// run returns the message that ends the attempt, if there is anything to say.
func (in *incoming) run() *peerv1.Message {
	x := in.s.x
	answer, err := in.receive()
	if full := errors.Is(err, durable.ErrFull); full || err == nil {
		x.opt.On.Room(in.s.peer, !full)
	}
	in.noteCarried(err)
	if err == nil {
		return in.reply(answer)
	}
	switch {
	case errors.Is(err, errCutOff), in.s.running.Err() != nil:
		return nil
	case errors.Is(err, errSuperseded):
		return abortMessage(receiverAbort(in.number, in.opening))
	}
	level := slog.LevelWarn
	if lacksReference(err) {
		level = slog.LevelDebug // it costs only bytes
	}
	x.opt.Log.Log(in.ctx, level, "refused a file", "peer", in.s.peer.Short(), "name", string(in.Header.GetName()), "err", err)
	r := refusalFor(err)
	return in.reply(&peerv1.Answer{Body: &peerv1.Answer_Refusal{Refusal: &peerv1.Refusal{Reason: r.Reason, Detail: r.Detail, ShortOfMemory: r.ShortOfMemory}}})
}

// receiverAbort makes a receiver's Abort.
func receiverAbort(attempt uint64, o *peerv1.Opening) *peerv1.Abort {
	return &peerv1.Abort{Attempt: attempt, Transfer: transferID(o.GetTransfer()).proto()}
}

// refusalFor tells the sender what it needs, and nothing of this machine.
func refusalFor(err error) *RefusalError {
	if r, ok := errors.AsType[*RefusalError](err); ok {
		return r
	}
	switch {
	case errors.Is(err, durable.ErrFull):
		return refuse(peerv1.Reason_REASON_FULL, "its disk, or its quota for this node, is full")
	case errors.Is(err, inbox.ErrSettled):
		return refuse(peerv1.Reason_REASON_SETTLED, "this transfer was settled before")
	}
	return refuse(peerv1.Reason_REASON_UNSPECIFIED, "it could not take the file; its log says why")
}

func (in *incoming) reply(a *peerv1.Answer) *peerv1.Message {
	if !in.s.AnswersAtOnce() {
		a.Abilities = in.s.x.abilities(in.s.peer)
	}
	a.Context = uint64(in.storedContext)
	return SealAnswer(in.ReplyKey, in.Scope.Transfer, in.number, a)
}

// nextPart waits for the next part, for at most as long as timeout says.
func (in *incoming) nextPart(timeout <-chan time.Time) (_ *peerv1.Part, err error) {
	for len(in.parts) == 0 && len(in.sealed) == 0 {
		var ok bool
		select {
		case in.sealed, ok = <-in.parcels:
			if !ok {
				return nil, errCutOff
			}
		case <-timeout:
			return nil, errors.New("its frames stopped coming")
		case <-in.ctx.Done():
			return nil, context.Cause(in.ctx)
		}
	}
	if len(in.parts) == 0 {
		if in.parts, err = in.Next(in.sealed[0]); err != nil {
			return nil, err
		}
		in.sealed = in.sealed[1:]
	}
	part := in.parts[0]
	in.parts[0], in.parts = nil, in.parts[1:]
	return part, nil
}
