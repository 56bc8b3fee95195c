package delivery

import (
	"bytes"
	"context"
	"crypto/hmac"
	"errors"
	"fmt"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/node/trust"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// An expectation is what an honest receipt for one coding of a file says.
type expectation struct {
	measure
	coding  Coding
	trailer *peerv1.Trailer
	outcome Outcome // without the evidence and the receipt
}

func (x *Exchange) scope(t *Transfer) Scope {
	return Scope{From: x.key.ID(), To: t.Peer, Transfer: t.ID}
}

// encode codes the file and measures it. It keeps none of the codec's memory.
func (x *Exchange) encode(ctx context.Context, a *Attempt, c Coding, emit func(codec.Frame) error) (*expectation, error) {
	opt := codec.EncodeOptions{Quality: a.Quality, AsBytes: c.AsBytes, Raw: c.Raw, Budget: x.sendBudget}
	if c.Model != (codec.ModelID{}) {
		opt.Model = x.opt.Models.Get(c.Model) // if it is gone, the subject will differ or not matter
	}
	var emitErr error
	result, err := codec.Encode(ctx, a.File, opt, func(f codec.Frame) error {
		emitErr = emit(f)
		return emitErr
	})
	want := &expectation{coding: c}
	if err == nil {
		defer result.Close()
		want.measure, err = measureFile(result, a.File, a.challenge())
	}
	switch {
	case emitErr != nil:
		return nil, emitErr
	case err != nil && ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, seal.ErrOpen):
		return nil, ErrOwnCopy
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrCoding, err)
	case result.Fidelity == codec.Exact && !bytes.Equal(want.digest, a.SHA256[:]):
		return nil, ErrOwnCopy
	}
	want.trailer = &peerv1.Trailer{Digest: want.digest, Challenge: a.challenge()}
	want.outcome = Outcome{Route: result.Route, Reason: result.Reason, Fidelity: result.Fidelity}
	return want, nil
}

// Conclude ends a transfer from an answer that came after its attempt, as all
// answers over a relay do. It needs no link.
func (x *Exchange) Conclude(ctx context.Context, a *Attempt, l *Late) (*Outcome, error) {
	answer, err := l.open(&a.Transfer)
	if err != nil {
		return nil, err
	}
	return x.audit(ctx, a, answer.GetReceipt(), nil)
}

// audit compares a receipt with what it should say. want may be nil, or be for
// another coding than the receipt answers.
func (x *Exchange) audit(ctx context.Context, a *Attempt, signed *peerv1.Signed, want *expectation) (*Outcome, error) {
	key := x.opt.Peers.Key(a.Peer)
	if key == nil {
		return nil, errNoKey
	}
	signer, scope, r := key.Owner(), x.scope(&a.Transfer), new(peerv1.Receipt)
	if err := verify(signer, receiptLabel, scope.bytes(), signed, r); err != nil {
		return nil, err
	}
	// Before a proof is called wrong, the file is checked and measured afresh:
	// the fault might be in our own card or memory.
	if c := coding(r.GetCoding()); want == nil || want.coding != c || !hmac.Equal(want.proof, r.GetProof()) {
		var err error
		if want, err = x.encode(ctx, a, c, func(codec.Frame) error { return nil }); err != nil {
			return nil, err
		}
	}
	name, size := []byte(a.Name), uint64(a.File.Size())
	if !bytes.Equal(r.GetSubject(), subject(name, size, want.trailer)) {
		return nil, ErrOtherTransfer
	}
	out, s := want.outcome, want.samples
	out.Evidence = trust.Evidence{
		Proven: hmac.Equal(want.proof, r.GetProof()),
		Error:  trust.Error(Samples(r), s.Original, s.Max),
		Honest: trust.Error(s.Values, s.Original, s.Max),
	}
	if !out.Evidence.Proven {
		return &out, a.checkOwnCopy()
	}
	out.Receipt = marshal(&peerv1.ExportedReceipt{
		Version: exportVersion, Sender: scope.From[:], ReceiverIdentity: signer[:], Transfer: a.ID.proto(),
		Name: name, Size: size, Trailer: want.trailer, Receipt: signed,
	})
	return &out, nil
}

func (a *Attempt) checkOwnCopy() error {
	sum, err := hashFile(a.File)
	if err != nil {
		return fmt.Errorf("reading the queued copy: %w", err)
	}
	if sum != a.SHA256 {
		return ErrOwnCopy
	}
	return nil
}
