package delivery

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/seal"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

var (
	errSilent     = errors.New("the peer did not answer in time")
	errOutOfTurn  = errors.New("the peer answered out of turn")
	errOtherStart = errors.New("the frames that the peer holds are of another coding")
)

// outgoing is the sender's side of one attempt. One goroutine runs it, as the
// HPKE context requires.
type outgoing struct {
	*Attempt
	s       *Session
	number  uint64
	answers chan *Late

	context *seal.Sender
	binding binding
	parcel  *peerv1.Parcel // being filled
	filled  int
	coded   int64

	receipt *peerv1.Signed // once it has come, nothing more is sent
}

// Send makes one attempt at a transfer, and audits the receipt.
func (s *Session) Send(ctx context.Context, a *Attempt) (*Outcome, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.ctx, func() { cancel(context.Cause(s.ctx)) })()
	defer s.link.Hold()()

	o := &outgoing{Attempt: a, s: s, number: rand.Uint64() | 1}
	if !s.Relayed() {
		o.answers = make(chan *Late, 2) // what is held, then the receipt
		s.mu.Lock()
		s.waiting[o.number] = o.answers
		s.mu.Unlock()
		defer func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.waiting, o.number)
		}()
	}
	want, err := o.run(ctx)
	if err != nil {
		if o.parcel != nil && o.parcel.Opening == nil {
			s.post(abortMessage(&peerv1.Abort{Attempt: o.number}))
		}
		return nil, err
	}
	if o.receipt == nil {
		return &Outcome{Relayed: o.number}, nil
	}
	return s.x.audit(ctx, a, o.receipt, want)
}

// run ends with the receipt in o, unless the link is a relay. It returns what
// the receipt should say, if it had to work that out on the way.
func (o *outgoing) run(ctx context.Context) (*expectation, error) {
	key, err := o.s.peerKey(ctx)
	if err != nil {
		return nil, err
	}
	var held *peerv1.Held
	if o.Repeat && !o.s.Relayed() {
		if held, err = o.ask(ctx, key); held == nil {
			return nil, err
		}
	}
	release, err := o.s.takeLane(ctx, o.File.Size())
	if err != nil {
		return nil, err
	}
	defer release()
	if held == nil {
		if err := o.open(key, false); err != nil {
			return nil, err
		}
	}
	want, err := o.sendFrames(ctx, held)
	if errors.Is(err, errOtherStart) {
		want, err = o.sendFrames(ctx, &peerv1.Held{})
	}
	if err != nil || o.receipt != nil {
		return want, err
	}
	trailer := sign(o.s.x.key, trailerLabel, o.binding, want.trailer)
	if err := o.add(&peerv1.Part{Body: &peerv1.Part_Trailer{Trailer: trailer}}); err != nil {
		return nil, err
	}
	if err := o.flush(ctx); err != nil || o.s.Relayed() {
		return nil, err
	}
	release()
	if held, err = o.await(ctx); held != nil {
		err = errOutOfTurn
	}
	return want, err
}

// open begins the first parcel, with the header.
func (o *outgoing) open(key *seal.PublicKey, ask bool) error {
	me := o.s.x.key
	encapsulation, context, err := seal.NewSender(key, me.ID(), o.ID.bytes())
	if err != nil {
		return err
	}
	o.context = context
	o.parcel = &peerv1.Parcel{Attempt: o.number, Opening: &peerv1.Opening{
		Transfer: o.ID.proto(), KeyCounter: key.Counter(), Encapsulation: encapsulation,
	}}
	identity, replyKey := me.Public(), o.replyKey().Reveal()
	header := &peerv1.Header{
		Identity: identity[:], ReplyKey: replyKey[:],
		Name: []byte(o.Name), Size: uint64(o.File.Size()), AboveFloor: o.ID.Counter - o.Floor,
		Ask: ask, Coding: o.Coding.proto(), Lossy: o.Fidelity != codec.Exact,
	}
	if !o.ModTime.IsZero() {
		header.Modified = new(o.ModTime.UnixNano())
	}
	o.binding = o.s.x.scope(&o.Transfer).bind(encapsulation)
	signed := sign(me, headerLabel, o.binding, header)
	o.binding = o.binding.with(signed.GetBody())
	return o.add(&peerv1.Part{Body: &peerv1.Part_Header{Header: signed}})
}

// ask returns what the peer holds, or nil if it answers with the receipt.
func (o *outgoing) ask(ctx context.Context, key *seal.PublicKey) (*peerv1.Held, error) {
	if err := o.open(key, true); err != nil {
		return nil, err
	}
	if err := o.flush(ctx); err != nil {
		return nil, err
	}
	return o.await(ctx)
}

// sendFrames codes the file and sends the frames beyond those held. held is
// nil if the header did not ask.
func (o *outgoing) sendFrames(ctx context.Context, held *peerv1.Held) (*expectation, error) {
	start := func(resume bool) error {
		return o.add(&peerv1.Part{Body: &peerv1.Part_Start{Start: &peerv1.Start{Resume: resume}}})
	}
	skip, skipped := held.GetFrames(), sha256.New()
	if held != nil && skip == 0 {
		if err := start(false); err != nil {
			return nil, err
		}
	}
	o.coded = 0
	want, err := o.s.x.encode(ctx, o.Attempt, o.Coding, func(f codec.Frame) error {
		o.coded += int64(len(f.Data))
		if skip == 0 {
			return o.sendFrame(ctx, f)
		}
		skipped.Write(frameHeader(f))
		skipped.Write(f.Data)
		if skip--; skip > 0 {
			return nil
		}
		if !bytes.Equal(skipped.Sum(nil), held.GetDigest()) {
			return errOtherStart
		}
		return start(true)
	})
	if err == nil && skip > 0 {
		return nil, errOtherStart
	}
	return want, err
}

func (o *outgoing) sendFrame(ctx context.Context, f codec.Frame) error {
	select {
	case l := <-o.answers:
		if held, err := o.take(l); held != nil {
			return errOutOfTurn
		} else if err != nil {
			return err
		}
	default:
	}
	if o.receipt != nil {
		return nil // the coding must still run to its end, for the audit
	}
	if f.Kind == codec.KindLatent {
		o.context.Scramble(f.Data)
	}
	if err := o.add(&peerv1.Part{Body: &peerv1.Part_Frame{Frame: &peerv1.Frame{Kind: uint32(f.Kind), Data: f.Data}}}); err != nil {
		return err
	}
	if o.filled < parcelFill || o.filled < bulkFill && f.Kind == codec.KindBytes && !o.Repeat && !o.s.Relayed() {
		return nil
	}
	return o.flush(ctx)
}

func (o *outgoing) add(part *peerv1.Part) error {
	sealed, err := o.context.Seal(marshal(part))
	if err != nil {
		return err
	}
	o.parcel.Parts = append(o.parcel.Parts, sealed)
	o.filled += len(sealed)
	return nil
}

func (o *outgoing) flush(ctx context.Context) error {
	m := &peerv1.Message{Body: &peerv1.Message_Parcel{Parcel: o.parcel}}
	o.parcel, o.filled = &peerv1.Parcel{Attempt: o.number}, 0
	if err := o.s.link.Send(ctx, m); err != nil {
		return err
	}
	o.Progress(o.s.link.Cost(m), o.coded)
	return nil
}

// await waits for an answer. The link notices its own death; this limit is for
// a peer that is alive but silent, and leaves a slow one time to rebuild the
// file. Erring short costs little, since the next attempt asks first.
func (o *outgoing) await(ctx context.Context) (*peerv1.Held, error) {
	const slowestRebuild = 256 << 10 // bytes a second
	timeout := time.NewTimer(4*o.s.x.opt.Config.ProgressTimeout + time.Duration(o.File.Size()/slowestRebuild)*time.Second)
	defer timeout.Stop()
	select {
	case l := <-o.answers:
		return o.take(l)
	case <-timeout.C:
		return nil, errSilent
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// take returns what the peer holds, or keeps its receipt.
func (o *outgoing) take(l *Late) (*peerv1.Held, error) {
	o.Progress(l.Cost, o.coded)
	a, err := l.open(&o.Transfer)
	if err != nil {
		return nil, err
	}
	if a.GetReceipt() == nil && a.GetHeld() == nil {
		return nil, errOutOfTurn
	}
	o.receipt = a.GetReceipt()
	return a.GetHeld(), nil
}
