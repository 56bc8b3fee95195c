package delivery

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

const (
	challengeSize = 32
	exportVersion = 1
)

// A measure is what either end finds in its copy of a file, under a challenge.
type measure struct {
	digest, proof []byte
	samples       codec.Samples
}

func measureFile(r *codec.Result, file *io.SectionReader, challenge []byte) (m measure, err error) {
	digest, proof := sha256.New(), hmac.New(sha256.New, challenge)
	if err := r.Content(io.MultiWriter(digest, proof), file); err != nil {
		return m, err
	}
	m.digest, m.proof = digest.Sum(nil), proof.Sum(nil)
	m.samples, err = r.Sample([challengeSize]byte(challenge), file)
	return m, err
}

// subject says which question a receipt answers. A receipt is evidence only if
// its subject is the sender's, so whatever may differ between two attempts,
// an honest answer to one is never held against the other.
func subject(name []byte, size uint64, t *peerv1.Trailer) []byte {
	sum := sha256.Sum256(slices.Concat(t.GetDigest(), t.GetChallenge(), binary.BigEndian.AppendUint64(nil, size), name))
	return sum[:]
}

// SignReceipt signs r as the receiver of a transfer.
func SignReceipt(key *identity.Key, s Scope, r *peerv1.Receipt) *peerv1.Signed {
	return sign(key, receiptLabel, s.bytes(), r)
}

// measured returns the start of a receipt's body: what both ends work out from their copies of the file.
func measured(r *peerv1.Receipt) []byte {
	return marshal(&peerv1.Receipt{Subject: r.GetSubject(), Proof: r.GetProof(), Samples: r.GetSamples(), Wide: r.GetWide()})
}

// abridge leaves out of a signed receipt what the sender can put back. The
// signature still covers it, so it holds only if both ends measured the same.
func abridge(signed *peerv1.Signed, r *peerv1.Receipt) *peerv1.Signed {
	return &peerv1.Signed{Body: bytes.TrimPrefix(signed.GetBody(), measured(r)), Signature: signed.GetSignature()}
}

// SetSamples stores values in a receipt, in as few bytes as they need.
func SetSamples(r *peerv1.Receipt, values []uint16) {
	r.Wide = slices.ContainsFunc(values, func(v uint16) bool { return v > 0xff })
	r.Samples = nil
	for _, v := range values {
		if r.Wide {
			r.Samples = append(r.Samples, byte(v>>8))
		}
		r.Samples = append(r.Samples, byte(v))
	}
}

// Samples undoes SetSamples.
func Samples(r *peerv1.Receipt) (values []uint16) {
	width := 1
	if r.GetWide() {
		width = 2
	}
	for b := range slices.Chunk(r.GetSamples(), width) {
		var v uint16
		for _, digit := range b {
			v = v<<8 | uint16(digit)
		}
		values = append(values, v)
	}
	return values
}

// Verified is what a receiver has signed for.
type Verified struct {
	Sender, Receiver identity.ID
	Transfer         TransferID
	Name             string
	Size             int64
	// Digest is the file's SHA-256 if it travelled exactly. Otherwise it is
	// that of the samples and metadata that arrived.
	Digest [sha256.Size]byte
	// Batch is set if the file is the manifest of a folder that the receiver had whole.
	Batch *Batch

	challenge, proof []byte
}

// VerifyReceipt checks an exported receipt. It needs no node and no network.
// Anyone can make a key, so the caller must see that Receiver is the peer meant.
func VerifyReceipt(exported []byte) (*Verified, error) {
	e := new(peerv1.ExportedReceipt)
	if err := proto.Unmarshal(exported, e); err != nil || e.GetVersion() == 0 {
		return nil, errors.New("this is not a receipt")
	}
	if e.GetVersion() != exportVersion {
		return nil, fmt.Errorf("the receipt has version %d: upgrade edged to read it", e.GetVersion())
	}
	sender, senderErr := identity.IDFromBytes(e.GetSender())
	key, keyErr := identity.ParsePublicKey(e.GetReceiverIdentity())
	trailer := e.GetTrailer()
	if senderErr != nil || keyErr != nil || len(trailer.GetDigest()) != sha256.Size || len(trailer.GetChallenge()) != challengeSize {
		return nil, errors.New("the receipt is damaged")
	}
	scope := Scope{From: sender, To: key.ID(), Transfer: transferID(e.GetTransfer())}
	r := new(peerv1.Receipt)
	if err := verify(key, receiptLabel, scope.bytes(), e.GetReceipt(), r); err != nil {
		return nil, err
	}
	if !bytes.Equal(r.GetSubject(), subject(e.GetName(), e.GetSize(), trailer)) {
		return nil, errors.New("the receipt was signed for another file")
	}
	batch, err := verifyBatch(e, r)
	if err != nil {
		return nil, err
	}
	return &Verified{
		Sender: sender, Receiver: scope.To, Transfer: scope.Transfer, Batch: batch,
		Name: string(e.GetName()), Size: int64(e.GetSize()), Digest: [sha256.Size]byte(trailer.GetDigest()),
		challenge: trailer.GetChallenge(), proof: r.GetProof(),
	}, nil
}

// Covers checks that the receiver proved to hold exactly these bytes.
func (v *Verified) Covers(file io.Reader) error {
	proof := hmac.New(sha256.New, v.challenge)
	if _, err := io.Copy(proof, file); err != nil {
		return err
	}
	if !hmac.Equal(proof.Sum(nil), v.proof) {
		return errors.New("the receipt is not for these bytes: the file is another, or was sent at a lossy fidelity")
	}
	return nil
}
