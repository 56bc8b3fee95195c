package delivery

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"slices"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/trust"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/inbox"
	"github.com/edged/edged/storage/spool"
)

// Errors of an attempt that call for more than another try.
var (
	// ErrOtherTransfer says that the peer has signed for something else under
	// this transfer ID. That is no evidence, but only a new ID can get past it.
	ErrOtherTransfer = errors.New("the peer's receipt is for another transfer")
	// ErrOtherFile says the same of the fingerprint.
	ErrOtherFile = errors.New("the peer's earlier proof is for another file")
	// ErrNotHeld says that the peer was asked for a receipt, and lacks the file.
	ErrNotHeld = errors.New("the peer does not have the file")
	// ErrOnlyPreview says that it lacks the file, and lists its preview.
	ErrOnlyPreview = errors.New("the peer has only the file's preview")
	// ErrCoding says that the codec failed here. The file can still go as bytes.
	ErrCoding = errors.New("coding failed")
	// ErrOwnCopy says that the sender's copy is no longer the file that was queued.
	ErrOwnCopy = errors.New("the queued copy is damaged; send the file again")
)

// FingerprintSize is the length of a Transfer's Fingerprint.
const FingerprintSize = 12

// A Transfer is a file on its way to one peer.
type Transfer struct {
	Peer identity.ID
	ID   TransferID
	// Secret is random, and lasts as long as the queued file. The challenge and
	// the reply key come from it, so an answer can be read after a restart.
	Secret seal.Secret
	// Fingerprint, if set, lets a receiver that has had the file prove it again.
	Fingerprint []byte
	// Again asks for a copy even if the same bytes lie under the name.
	Again bool
	// Offer, if set, is what the peer knows the file's preview by.
	Offer string
	// These go with an Offer: the preview's longer side or 0, the picture's score, and whether the original follows unasked.
	PreviewSize int
	Change      *inbox.Change
	Coming      bool

	Name    string
	ModTime time.Time
	SHA256  [sha256.Size]byte
	codec.Quality
	Tags  map[string]string
	Batch inbox.BatchRole
}

// An Outgoing is a transfer with its open original. It keeps the coded frames
// from one attempt to the next. One goroutine at a time may use it.
type Outgoing struct {
	Transfer
	x        *Exchange
	file     *spool.Reader
	original *peerv1.Offer // what is told of it, if file is its preview

	coded       *coded // nil until an attempt needs frames
	standsAlone bool   // the attempt may rely on no earlier one
	noScratch   bool   // the disk has refused its frames
}

// NewOutgoing takes over file. The caller closes the result.
func (x *Exchange) NewOutgoing(t Transfer, file *spool.Reader) *Outgoing {
	return &Outgoing{Transfer: t, x: x, file: file}
}

// Close stops the coder, and gives back its memory and its room on disk.
func (o *Outgoing) Close() {
	o.dropFrames()
	o.file.Close()
}

// An Attempt is one try at a transfer.
type Attempt struct {
	Coding Coding
	// Floor is the lowest unsettled counter for this peer in the transfer's
	// epoch. Settled are ranges above it.
	Floor   uint64
	Settled []inbox.Range
	// Repeat says that the peer may hold some or all of the file, which is
	// worth a round trip to find out.
	Repeat bool
	// Held is set by Send: how many bytes of frames the peer said that it had kept. If
	// that rises from attempt to attempt, the file is getting there. Progress cannot
	// show this, since a buffer on the way may take the whole file each time.
	Held int64
	// AskOnly sends none of the file. The answer is a receipt, ErrNotHeld or ErrOnlyPreview.
	AskOnly bool

	// A source's files are coded in the order in which their attempts join it. One
	// joins when After is closed, and then calls Joined. It follows from those of
	// its Lane, or if it is Alone from no earlier file at all.
	After  <-chan struct{}
	Joined func()
	Lane   int
	Alone  bool

	// Turn waits until the attempt may write a message of about that cost. done is
	// called when the link has taken or refused it.
	Turn func(ctx context.Context, cost int) (done func(), err error)
	// Progress is told of each message: its cost on the wire, and how many
	// bytes of frames the peer has been given so far.
	Progress func(cost int, coded int64)
	// Written is called when only the receipt is left to wait for.
	Written func()
}

// Coding is what may change from one attempt at a transfer to the next.
type Coding struct {
	Model   codec.ModelID // zero for the embedded model
	AsBytes bool
	Raw     bool

	laterVersion uint32 // of the stream, past the first
	referenced   bool   // known only once the file is coded
}

// An Outcome is how an attempt ended, unless it failed.
type Outcome struct {
	// Relayed is the attempt's number, never zero, if it went to a relay. The
	// answer will then come as a Reply, and nothing below is set.
	Relayed uint64

	Format, Reason string // the Route and Reason of its codec.Result
	Fidelity       codec.Fidelity
	Evidence       trust.Evidence
	Receipt        []byte // for VerifyReceipt

	Referenced bool          // it was coded against earlier files
	Batch      bool          // it is a manifest, and the peer has had all its files
	Fetched    bool          // it is a preview, whose original the peer has asked for before
	Earlier    bool          // the file had come in an earlier transfer
	Mark       inbox.Mark    // zero if the peer gives none
	Lineage    inbox.Lineage // likewise; it gives one where there is no hello
	StoredAs   string        // in the sender's folder of the peer's inbox
}

func (t *Transfer) derive(purpose string) [32]byte {
	secret := t.Secret.Reveal()
	mac := hmac.New(sha256.New, secret[:])
	mac.Write([]byte(purpose))
	mac.Write(t.Peer[:])
	mac.Write(t.ID.bytes())
	return [32]byte(mac.Sum(nil))
}

func (t *Transfer) replyKey() seal.Secret { return seal.SecretFrom(t.derive("reply key")) }

func (o *Outgoing) challenge() []byte {
	c := o.derive("challenge")
	if o.Fingerprint == nil {
		return c[:]
	}
	return o.tagged(c[:challengeSize/2])
}

// tagged completes a challenge so that this node can later tell that it gave it
// to this peer. A proof that was made by another peer is then of no use to it.
func (o *Outgoing) tagged(half []byte) []byte {
	tag := o.x.opt.DB.StoreKey().MAC("challenge v1", o.Peer[:], half)
	return slices.Concat(half, tag[:challengeSize/2])
}

func (c Coding) proto() *peerv1.Coding {
	if c == (Coding{}) {
		return nil
	}
	m := &peerv1.Coding{AsBytes: c.AsBytes, Raw: c.Raw, LaterVersion: c.laterVersion}
	if c.Model != (codec.ModelID{}) {
		m.Model = c.Model[:]
	}
	return m
}

func coding(m *peerv1.Coding) Coding {
	c := Coding{AsBytes: m.GetAsBytes(), Raw: m.GetRaw(), laterVersion: min(m.GetLaterVersion(), codec.Version-1), referenced: m.GetReferenced()}
	copy(c.Model[:], m.GetModel())
	return c
}
