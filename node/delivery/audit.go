package delivery

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/internal/trust"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/inbox"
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

// expect measures a coded file, and closes the result.
func (o *Outgoing) expect(ctx context.Context, c Coding, result *codec.Result, challenge []byte) (*expectation, error) {
	defer result.Close()
	m, err := measureFile(result, o.file.SectionReader, challenge)
	if err != nil {
		return nil, codingError(ctx, err)
	}
	if result.Fidelity == codec.Exact && !bytes.Equal(m.digest, o.SHA256[:]) {
		return nil, ErrOwnCopy
	}
	c.referenced = result.Referenced
	return &expectation{
		measure: m, coding: c, trailer: &peerv1.Trailer{Digest: m.digest, Challenge: challenge},
		outcome: Outcome{Format: result.Route, Reason: result.Reason, Fidelity: result.Fidelity, Referenced: result.Referenced},
	}, nil
}

// expectByCodingAgain codes the file again, only to measure it.
func (o *Outgoing) expectByCodingAgain(ctx context.Context, c Coding, challenge []byte) (*expectation, error) {
	o.dropFrames()
	opt, ended := o.encodeOptions(c)
	defer ended()
	if c.referenced { // The reference is gone by now, and the audit does not depend on it.
		result, err := codec.AsReferenced(ctx, o.file.SectionReader, opt)
		if errors.Is(err, codec.ErrUnknownFormat) { // only a picture can have had a reference
			return nil, ErrOtherTransfer
		} else if err != nil {
			return nil, codingError(ctx, err)
		}
		return o.expect(ctx, c, result, challenge)
	}
	result, err := codec.Encode(ctx, o.file.SectionReader, opt, func(codec.Frame) error { return nil })
	if errors.Is(err, errCrashedTwice) && o.Fidelity == codec.Exact {
		return o.expectByCodingAgain(ctx, Coding{Raw: true}, challenge) // the proof is the same
	} else if err != nil {
		return nil, codingError(ctx, err)
	}
	return o.expect(ctx, c, result, challenge)
}

// Conclude ends the transfer from a reply that came after its attempt, as all
// over a relay do. It needs no link. A receipt counts from any attempt, and a
// refusal only from one that is waiting in a relay or on a drive.
func (o *Outgoing) Conclude(ctx context.Context, r *Reply, waiting ...uint64) (out *Outcome, err error) {
	answer, err := o.open(r)
	defer func() { o.noteReply(answer, out, err) }()
	_, refused := errors.AsType[*RefusalError](err)
	switch {
	case answer.GetReceipt() != nil:
		return o.audit(ctx, answer, nil)
	case r.attempt == 0 || !slices.Contains(waiting, r.attempt):
	case answer.GetHeld() != nil:
		return nil, notHeld(answer.GetHeld())
	case refused || errors.Is(err, errAborted):
		return nil, err
	}
	return nil, ErrStale
}

// audit compares a receipt with what it should say. want may be nil, or be for
// another coding than the receipt answers.
func (o *Outgoing) audit(ctx context.Context, answer *peerv1.Answer, want *expectation) (out *Outcome, err error) {
	key := o.x.opt.Peers.Key(o.Peer)
	if key == nil {
		return nil, errNoKey
	}
	signer, scope, r := key.Owner(), o.x.scope(&o.Transfer), new(peerv1.Receipt)
	signed, want, err := o.unabridged(ctx, answer.GetReceipt(), want)
	if err != nil {
		return nil, err
	}
	if err := verify(signer, receiptLabel, scope.bytes(), signed, r); err != nil {
		return nil, err
	}
	if r.GetEarlierChallenge() != nil {
		want, out, err = o.auditEarlier(ctx, r)
	} else {
		want, out, err = o.auditFresh(ctx, r, want)
	}
	if err != nil || !out.Evidence.Proven {
		return out, err
	}
	out.Mark, out.Lineage = mark(answer.GetMark()), lineage(answer.GetLineage())
	out.Fetched, out.StoredAs = answer.GetFetched(), answer.GetStoredAs()
	if out.StoredAs == "" || len(out.StoredAs) > MaxName {
		out.StoredAs = o.Name
	}
	var manifest []byte
	if out.Batch = o.Batch == inbox.Manifest && r.BatchComplete != nil; out.Batch {
		if manifest, err = io.ReadAll(io.NewSectionReader(o.file, 0, o.file.Size())); err != nil {
			return nil, codingError(ctx, err)
		}
	}
	out.Receipt = marshal(&peerv1.ExportedReceipt{
		Version: exportVersion, Sender: scope.From[:], ReceiverIdentity: signer[:], Transfer: o.ID.proto(),
		Name: []byte(o.Name), Size: uint64(o.file.Size()), Trailer: want.trailer, Receipt: signed, Manifest: manifest,
	})
	return out, nil
}

// unabridged puts back what an honest receiver leaves out of a receipt. If it
// signed anything else the signature fails, and the next attempt gets the whole receipt.
func (o *Outgoing) unabridged(ctx context.Context, signed *peerv1.Signed, want *expectation) (_ *peerv1.Signed, _ *expectation, err error) {
	r := new(peerv1.Receipt)
	if err := proto.Unmarshal(signed.GetBody(), r); err != nil || r.GetSubject() != nil {
		return signed, want, err
	}
	if c := coding(r.GetCoding()); want == nil || want.coding != c {
		if want, err = o.expectByCodingAgain(ctx, c, o.challenge()); err != nil {
			return nil, nil, err
		}
	}
	r.Subject, r.Proof = subject([]byte(o.Name), uint64(o.file.Size()), want.trailer), want.proof
	SetSamples(r, want.samples.Values)
	return &peerv1.Signed{Body: append(measured(r), signed.GetBody()...), Signature: signed.GetSignature()}, want, nil
}

func (o *Outgoing) auditFresh(ctx context.Context, r *peerv1.Receipt, want *expectation) (_ *expectation, _ *Outcome, err error) {
	// Before a proof is called wrong, the file is checked and measured afresh:
	// the fault might be in our own card or memory.
	if c := coding(r.GetCoding()); want == nil || want.coding != c || !hmac.Equal(want.proof, r.GetProof()) {
		if want, err = o.expectByCodingAgain(ctx, c, o.challenge()); err != nil {
			return nil, nil, err
		}
	}
	if !o.answers(r, want) {
		return nil, nil, ErrOtherTransfer
	}
	out, s := want.outcome, want.samples
	out.Evidence = trust.Evidence{
		Proven: hmac.Equal(want.proof, r.GetProof()),
		Error:  trust.Error(Samples(r), s.Original, s.Max),
		Honest: trust.Error(s.Values, s.Original, s.Max),
	}
	if !out.Evidence.Proven {
		err = o.checkOwnCopy()
	}
	return want, &out, err
}

// auditEarlier checks a proof from an earlier transfer. A wrong one is no
// evidence, since this node no longer knows what it asked then.
func (o *Outgoing) auditEarlier(ctx context.Context, r *peerv1.Receipt) (*expectation, *Outcome, error) {
	challenge, c := r.GetEarlierChallenge(), coding(r.GetCoding())
	if len(challenge) != challengeSize || !hmac.Equal(challenge, o.tagged(challenge[:challengeSize/2])) {
		return nil, nil, ErrOtherFile
	}
	c.Raw = c.Raw || o.Fidelity == codec.Exact // which has the same proof however it was coded
	want, err := o.expectByCodingAgain(ctx, c, challenge)
	if err != nil || !o.answers(r, want) || !hmac.Equal(want.proof, r.GetProof()) {
		return nil, nil, cmp.Or(err, ErrOtherFile)
	}
	return want, &Outcome{Fidelity: want.outcome.Fidelity, Evidence: trust.Evidence{Proven: true}, Earlier: true}, nil
}

// answers reports whether a receipt is about this file and this challenge.
func (o *Outgoing) answers(r *peerv1.Receipt, want *expectation) bool {
	return bytes.Equal(r.GetSubject(), subject([]byte(o.Name), uint64(o.file.Size()), want.trailer))
}

func (o *Outgoing) checkOwnCopy() error {
	sum, err := hashFile(o.file.SectionReader)
	if err != nil {
		return fmt.Errorf("reading the queued copy: %w", err)
	}
	if sum != o.SHA256 {
		return ErrOwnCopy
	}
	return nil
}
