package delivery

import (
	"context"
	"errors"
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
	*Opener // nil until the header is verified
	s       *Session
	number  uint64
	opening *peerv1.Opening

	parcels chan [][]byte // sent on and closed by the session's reader
	parts   [][]byte      // the rest of the parcel at hand
	deaf    chan struct{} // closed when no more parcels are wanted
	done    chan struct{} // closed when the claim is given up

	ctx    context.Context // outlives the link, so that a whole file is not dropped
	cancel context.CancelCauseFunc

	whole  atomic.Bool // the trailer has come
	cost   atomic.Int64
	frames storedFrames
}

// takeParcel passes a parcel to its attempt, which an opening begins.
func (s *Session) takeParcel(p *peerv1.Parcel, cost int) {
	s.mu.Lock()
	in := s.receiving[p.GetAttempt()]
	s.mu.Unlock()
	if in == nil && p.GetOpening() != nil {
		in = s.begin(p)
	}
	if in == nil {
		return // the tail of an attempt that has had its answer
	}
	in.cost.Add(int64(cost))
	select {
	case in.parcels <- p.GetParts():
	case <-in.deaf:
	}
}

func (s *Session) begin(p *peerv1.Parcel) *incoming {
	x := s.x
	if !x.countAttempt(s.peer, 1) {
		s.post(giveUp(p.GetAttempt(), p.GetOpening(), nil))
		return nil
	}
	in := &incoming{
		s: s, number: p.GetAttempt(), opening: p.GetOpening(),
		parcels: make(chan [][]byte, 1), deaf: make(chan struct{}), done: make(chan struct{}),
	}
	in.ctx, in.cancel = context.WithCancelCause(x.ctx)
	s.mu.Lock()
	s.receiving[in.number] = in
	s.mu.Unlock()
	release := s.link.Hold()
	x.wg.Go(func() {
		defer release()
		defer x.countAttempt(s.peer, -1)
		last := in.run()
		in.cancel(nil)
		in.stopListening()
		if last != nil {
			_ = s.link.Send(s.ctx, last) // if it is lost, the sender asks again
		}
	})
	return in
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
	select {
	case <-in.deaf:
	default:
		close(in.deaf)
	}
}

// run returns the message that ends the attempt, if there is anything to say.
func (in *incoming) run() *peerv1.Message {
	x := in.s.x
	if err := in.openHeader(); err != nil {
		x.opt.Log.Debug("cannot open a header", "peer", in.s.peer.Short(), "err", err)
		return giveUp(in.number, in.opening, x.opt.DB.SealKey().Public().Bytes())
	}
	answer, err := in.receive()
	if err == nil {
		return in.reply(answer)
	}
	switch {
	case errors.Is(err, errCutOff), x.ctx.Err() != nil:
		return nil
	case errors.Is(err, errSuperseded):
		return giveUp(in.number, in.opening, nil)
	}
	x.opt.Log.Warn("refused a file", "peer", in.s.peer.Short(), "name", string(in.Header.GetName()), "err", err)
	r := refusalFor(err)
	return in.reply(&peerv1.Answer{Body: &peerv1.Answer_Refusal{Refusal: &peerv1.Refusal{Reason: r.Reason, Detail: r.Detail}}})
}

// giveUp makes a receiver's Abort.
func giveUp(attempt uint64, o *peerv1.Opening, key []byte) *peerv1.Message {
	return abortMessage(&peerv1.Abort{Attempt: attempt, Transfer: transferID(o.GetTransfer()).proto(), Key: key})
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
	if in.s.Relayed() {
		a.Abilities = abilities
	}
	return SealAnswer(in.ReplyKey, in.Scope.Transfer, in.number, a)
}

func (in *incoming) openHeader() error {
	keys := in.s.x.opt.DB
	key := keys.SealKeyFor(in.opening.GetKeyCounter())
	if key == nil {
		return errors.New("it is sealed to a key that this node no longer has")
	}
	sealed, err := in.nextSealed(nil)
	if err != nil {
		return err
	}
	if in.Opener, err = Open(key, in.s.peer, in.opening, sealed); err != nil {
		return err
	}
	if current := keys.SealKey().Public().Counter(); current != key.Public().Counter() && in.s.keyTold.Swap(current) != current {
		in.s.postKey()
	}
	return nil
}

// nextSealed waits for the next part, for at most as long as timeout says.
func (in *incoming) nextSealed(timeout <-chan time.Time) ([]byte, error) {
	for len(in.parts) == 0 {
		var ok bool
		select {
		case in.parts, ok = <-in.parcels:
			if !ok {
				return nil, errCutOff
			}
		case <-timeout:
			return nil, errors.New("its frames stopped coming")
		case <-in.ctx.Done():
			return nil, context.Cause(in.ctx)
		}
	}
	sealed := in.parts[0]
	in.parts = in.parts[1:]
	return sealed, nil
}

func (in *incoming) nextPart(timeout <-chan time.Time) (*peerv1.Part, error) {
	sealed, err := in.nextSealed(timeout)
	if err != nil {
		return nil, err
	}
	return in.Next(sealed)
}
