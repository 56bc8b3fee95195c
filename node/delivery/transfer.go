package delivery

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/node/trust"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// Errors of an attempt that call for more than another try.
var (
	// ErrOtherTransfer says that the peer has signed for something else under
	// this transfer ID. That is no evidence, but only a new ID can get past it.
	ErrOtherTransfer = errors.New("the peer's receipt is for another transfer")
	// ErrCoding says that the codec failed here. The file can still go as bytes.
	ErrCoding = errors.New("coding failed")
	// ErrOwnCopy says that the sender's copy is no longer the file that was queued.
	ErrOwnCopy = errors.New("the queued copy is damaged; send the file again")
)

// A Transfer is a file on its way to one peer.
type Transfer struct {
	Peer identity.ID
	ID   TransferID
	// Secret is random, and lasts as long as the queued file. The challenge and
	// the reply key come from it, so an answer can be read after a restart.
	Secret seal.Secret

	Name    string
	ModTime time.Time
	SHA256  [sha256.Size]byte
	codec.Quality
}

// An Attempt is one try at a transfer.
type Attempt struct {
	Transfer
	File   *io.SectionReader
	Coding Coding
	// Floor is the lowest unsettled counter for this peer in the transfer's epoch.
	Floor uint64
	// Repeat says that the peer may hold some or all of the file, which is
	// worth a round trip to find out.
	Repeat bool
	// Progress is told of each message: its cost on the wire, and how many
	// bytes of frames the peer has been given so far.
	Progress func(cost int, coded int64)
}

// Coding is what may change from one attempt at a transfer to the next.
type Coding struct {
	Model   codec.ModelID // zero for the embedded model
	AsBytes bool
	Raw     bool
}

// An Outcome is how an attempt ended, unless it failed.
type Outcome struct {
	// Relayed is the attempt's number, never zero, if it went to a relay. The
	// answer will then come as a Late, and nothing below is set.
	Relayed uint64

	Route, Reason string // as in codec.Result
	Fidelity      codec.Fidelity
	Evidence      trust.Evidence
	Receipt       []byte // for VerifyReceipt
}

// A RefusalError is a receiver's reason for not taking a file.
type RefusalError struct {
	Reason peerv1.Reason
	Detail string
}

func (r *RefusalError) Error() string {
	quoted := strconv.Quote(r.Detail[:min(len(r.Detail), 200)]) // the peer wrote it
	return "the peer refused: " + quoted[1:len(quoted)-1]
}

func refuse(reason peerv1.Reason, format string, args ...any) *RefusalError {
	return &RefusalError{reason, fmt.Sprintf(format, args...)}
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

func (t *Transfer) challenge() []byte {
	c := t.derive("challenge")
	return c[:]
}

func (c Coding) proto() *peerv1.Coding {
	if c == (Coding{}) {
		return nil
	}
	m := &peerv1.Coding{AsBytes: c.AsBytes, Raw: c.Raw}
	if c.Model != (codec.ModelID{}) {
		m.Model = c.Model[:]
	}
	return m
}

func coding(m *peerv1.Coding) Coding {
	c := Coding{AsBytes: m.GetAsBytes(), Raw: m.GetRaw()}
	copy(c.Model[:], m.GetModel())
	return c
}

var errAborted = errors.New("the peer gave up the attempt")

// A Late is a receiver's answer, or its word that it gave up an attempt.
type Late struct {
	Peer     identity.ID
	Transfer TransferID
	Cost     int // on the wire

	attempt uint64
	reply   *peerv1.Reply // nil if the attempt was given up
}

// Concerns reports whether l is worth passing to Conclude: it is a receipt for
// t from any attempt, or it ends the attempt that is waiting in a relay.
func (l *Late) Concerns(t *Transfer, relayed uint64) bool {
	a, err := l.open(t)
	if a.GetReceipt() != nil {
		return true
	}
	_, refused := errors.AsType[*RefusalError](err)
	return relayed != 0 && l.attempt == relayed && (refused || errors.Is(err, errAborted))
}

// open returns a receipt or a list of frames held. All else is an error.
func (l *Late) open(t *Transfer) (*peerv1.Answer, error) {
	if l.reply == nil {
		return nil, errAborted
	}
	a, err := OpenAnswer(t.replyKey(), l.reply)
	if err != nil {
		return nil, err
	}
	if r := a.GetRefusal(); r != nil {
		return nil, &RefusalError{r.GetReason(), r.GetDetail()}
	}
	return a, nil
}
