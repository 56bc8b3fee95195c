package delivery

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/seal"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

var (
	errSilent    = errors.New("the peer did not answer in time")
	errOutOfTurn = errors.New("the peer answered out of turn")
	errAnswered  = errors.New("the receipt has come")
)

// sending is the sender's side of one attempt. One goroutine runs it.
type sending struct {
	*Outgoing
	*Attempt
	s       *Session
	number  uint64
	replies chan *Reply

	place  *place // nil if the file uses no references
	sealer *sealer
	given  int64 // bytes of frames that the peer holds or has been sent
	cost   int64
	broken bool // the link has failed, which the session may not have noticed yet

	checkpoint *checkpoint // nil unless it can be resumed over a relay

	answer *peerv1.Answer // with the receipt; once it has come, nothing more is sent
}

// Send makes one attempt at the transfer, and audits the receipt.
func (o *Outgoing) Send(ctx context.Context, s *Session, a *Attempt) (out *Outcome, err error) {
	if s.Outdated() {
		return nil, errOutdatedPeer
	}
	linked, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.ctx, func() { cancel(context.Cause(s.ctx)) })()
	defer s.link.Hold()()

	o.standsAlone = !s.traits.KeepsOrder
	t := &sending{Outgoing: o, Attempt: a, s: s, number: rand.Uint64() | 1}
	if s.AnswersAtOnce() {
		t.replies = make(chan *Reply, 2) // what is held, then the receipt
		defer s.expectReplies(t.number, t.replies)()
	}
	defer func() { t.leave(out, err) }()
	want, err := t.run(linked)
	if err != nil && t.sealer != nil {
		s.sentContext.CompareAndSwap(t.sealer.shared, nil) // the context may have been lost with this attempt
	}
	switch {
	case t.answer != nil:
		if want == nil {
			want = t.codeForReference(ctx)
		}
		return o.audit(ctx, t.answer, want)
	case err == nil:
		return &Outcome{Relayed: t.number}, nil
	case s.Ended(), t.broken && s.AnswersAtOnce():
		a.Progress(-int(s.takeUnsent(t.cost)), t.given)
	case t.sealer != nil && t.sealer.opened():
		s.post(abortMessage(&peerv1.Abort{Attempt: t.number}))
	}
	return nil, err
}

// run ends with the receipt in t, unless the link is a relay. It returns what
// the receipt should say, if it had to work that out on the way.
func (t *sending) run(ctx context.Context) (*expectation, error) {
	key, err := t.s.peerKey(ctx)
	if err != nil {
		return nil, err
	}
	if t.AskOnly {
		return nil, t.askOnly(ctx, key)
	}
	t.dropIfOvertaken()
	ask := t.Repeat && t.s.AnswersAtOnce()
	if err := t.begin(key, t.prepare(t.Coding), ask); err != nil {
		return nil, err
	}
	if err := t.join(ctx); err != nil {
		return nil, err
	}
	var held *peerv1.Held
	if ask {
		if held, err = t.exchange(ctx, func() {}); held == nil {
			return nil, err
		}
		t.Held = int64(held.GetBytes())
	}
	if err := t.startCoding(ctx); err != nil {
		return nil, err
	}
	if !t.s.AnswersAtOnce() {
		return nil, t.sendRelayed(ctx)
	}
	want, err := t.sendFrames(ctx, held)
	if errors.Is(err, errPrefixDiffers) {
		want, err = t.sendFrames(ctx, &peerv1.Held{})
	}
	if err != nil {
		return nil, err
	}
	t.endFrames(want)
	if held, err = t.exchange(ctx, t.Written); held != nil {
		err = errOutOfTurn
	}
	return want, err
}

// endFrames adds the trailer to the last parcel.
func (t *sending) endFrames(want *expectation) {
	if t.coded.memory > 0 {
		t.dropFrames() // many small files wait for their receipts, and each is soon coded again
	}
	t.sealer.trailer = want.trailer
}

// askOnly sends the header alone, which a peer that has the file answers with a receipt.
func (t *sending) askOnly(ctx context.Context, key *seal.PublicKey) error {
	t.Joined()
	if err := t.begin(key, t.prepare(Coding{Raw: true}), true); err != nil {
		return err
	}
	if t.s.AnswersAtOnce() {
		held, err := t.exchange(ctx, t.Written)
		if held != nil {
			return notHeld(held)
		}
		return err
	}
	if err := t.flush(ctx); err != nil {
		return err
	}
	// The peer still answers, but then does not wait for frames.
	return t.s.link.Send(ctx, abortMessage(&peerv1.Abort{Attempt: t.number}))
}

// begin starts the first parcel, with the header.
func (t *sending) begin(key *seal.PublicKey, c Coding, ask bool) (err error) {
	replyKey := t.replyKey().Reveal()
	header := &peerv1.Header{
		ReplyKey: replyKey[:],
		Name:     []byte(t.Name), Size: uint64(t.file.Size()), AboveFloor: t.ID.Counter - t.Floor,
		Ask: ask, Coding: c.proto(), Lossy: t.Fidelity != codec.Exact && codec.MayChange(t.file.SectionReader),
		Fingerprint: t.Fingerprint, Again: t.Again, Source: t.coded.source.Source,
		Tags: t.Tags, Batch: peerv1.BatchRole(t.Batch),
	}
	header.Offer = t.offer()
	if !t.ModTime.IsZero() {
		header.Modified = new(t.ModTime.UnixNano())
	}
	for _, r := range t.Settled {
		header.Settled = append(header.Settled, r.From-t.Floor, r.To-r.From)
	}
	t.sealer, err = t.x.newSealer(key, t.x.scope(&t.Transfer), t.number, header, t.standsAlone)
	return err
}

// sendFrames sends the frames beyond those held. held is nil if the header neither asks nor resumes.
func (t *sending) sendFrames(ctx context.Context, held *peerv1.Held) (*expectation, error) {
	prefix := newPrefix(held)
	if held != nil && !prefix.pending() {
		t.sealer.addStart(false)
	}
	t.given = 0
	want, err := t.eachFrame(ctx, func(f codec.Frame) error {
		if prefix.pending() {
			n, err := prefix.skip(f)
			t.give(f.Data[:n])
			if f.Data = f.Data[n:]; err != nil || prefix.pending() {
				return err
			}
			t.sealer.addStart(true)
		}
		return t.sendFrame(ctx, f)
	})
	if err == nil && prefix.pending() {
		return nil, errPrefixDiffers
	}
	return want, err
}

// sendFrame sends parcels as they fill. A cut loses a whole parcel, and a file
// that comes later waits for it, so on a slow link frames are cut into pieces.
func (t *sending) sendFrame(ctx context.Context, f codec.Frame) error {
	for rest := f.Data; len(rest) > 0; {
		size := t.parcelSize(f.Kind)
		if t.sealer.filled >= size {
			if err := t.poll(); err != nil {
				return err
			}
			if err := t.flush(ctx); err != nil {
				return err
			}
			t.noteTaken()
		}
		data := rest
		if size < parcelFill {
			data = rest[:min(size, len(rest))]
		}
		t.give(data)
		if rest = rest[len(data):]; f.Kind == codec.KindLatent {
			data = slices.Clone(data) // a later attempt needs it as it was
		}
		t.sealer.addFrame(codec.Frame{Kind: f.Kind, Data: data})
	}
	return nil
}

// parcelSize returns how many bytes of frames make the next parcel leave.
func (t *sending) parcelSize(kind codec.Kind) int {
	size := t.s.traits.Stream.MessageSize()
	switch {
	case !t.Repeat:
		size = max(size, efficientParcel)
	case t.s.AnswersAtOnce():
		// An earlier attempt failed, perhaps because the link was cut. A parcel arrives after
		// all before it, so wherever the next cut comes, it loses a small share of what did arrive.
		size = int(min(int64(size), max(t.s.sent.Load()/8, minParcel)))
	}
	if kind != codec.KindBytes {
		size = min(size, parcelFill) // the receiver may be showing the picture as it comes
	}
	return size
}

func (t *sending) flush(ctx context.Context) error {
	opened, err := t.openInOrder(ctx)
	if err != nil {
		return err
	}
	const framing = 2 << 10 // with a header and a key exchange
	done, err := t.Turn(ctx, t.sealer.filled+framing)
	if err != nil {
		return err
	}
	defer done()
	cost, err := t.s.sendParcel(ctx, t.sealer)
	if err != nil {
		t.broken = ctx.Err() == nil
		return err
	}
	opened()
	t.spend(cost)
	return nil
}

func (t *sending) spend(cost int) {
	t.cost += int64(cost)
	t.s.sent.Add(int64(cost))
	t.Progress(cost, t.given)
}

// poll returns an error if the peer has answered before the trailer.
func (t *sending) poll() error {
	select {
	case r := <-t.replies:
		held, err := t.take(r)
		switch {
		case held != nil:
			return errOutOfTurn
		case err == nil:
			return errAnswered
		}
		return err
	default:
		return nil
	}
}

// exchange sends the parcel, calls sent, and waits for an answer. The link
// notices its own death; this limit is for a peer that is alive but silent, and
// leaves a slow one time to rebuild the file. Erring short costs little, since
// the next attempt asks first.
func (t *sending) exchange(ctx context.Context, sent func()) (*peerv1.Held, error) {
	if err := t.flush(ctx); err != nil {
		return nil, err
	}
	sent()
	const slowestRebuild = 256 << 10 // bytes a second
	timeout := time.NewTimer(4*t.x.opt.Config.ProgressTimeout + time.Duration(t.file.Size()/slowestRebuild)*time.Second)
	defer timeout.Stop()
	select {
	case r := <-t.replies:
		return t.take(r)
	case <-timeout.C:
		return nil, errSilent
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// take returns what the peer holds, or keeps its receipt.
func (t *sending) take(r *Reply) (*peerv1.Held, error) {
	t.Progress(r.Cost, t.given)
	a, err := t.open(r)
	switch {
	case err != nil:
		return nil, err
	case a.GetReceipt() != nil:
		t.answer = a
	case a.GetHeld() == nil:
		return nil, errOutOfTurn
	}
	return a.GetHeld(), nil
}
