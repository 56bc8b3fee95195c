package delivery

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// ErrStale says that a Reply is forged, or is about an attempt that no longer matters.
var ErrStale = errors.New("the reply is stale")

var errAborted = errors.New("the peer gave up the attempt")

// A Reply is a receiver's answer, or its word that it gave up an attempt.
type Reply struct {
	Peer     identity.ID
	Transfer TransferID
	Cost     int // on the wire

	attempt      uint64
	hasAbilities bool          // its link has no hello that would tell them
	sealed       *peerv1.Reply // nil if the attempt was given up
}

// A RefusalError is a receiver's reason for not taking a file.
type RefusalError struct {
	Reason peerv1.Reason
	Detail string
	// ShortOfMemory says that this is why it cannot rebuild the image.
	ShortOfMemory bool
}

func (r *RefusalError) Error() string { return "the peer refused: " + r.Quoted() }

// Quoted returns the detail, made safe to show.
func (r *RefusalError) Quoted() string {
	quoted := strconv.Quote(r.Detail[:min(len(r.Detail), 200)]) // the peer wrote it
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

func refuse(reason peerv1.Reason, format string, args ...any) *RefusalError {
	return &RefusalError{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

// open returns a receipt or a list of frames held. All else is an error.
func (o *Outgoing) open(r *Reply) (*peerv1.Answer, error) {
	if r.sealed == nil {
		return nil, errAborted
	}
	a, err := OpenAnswer(o.replyKey(), r.sealed)
	if err != nil {
		return nil, err
	}
	if r.hasAbilities {
		o.x.learnAbilities(o.Peer, a.GetAbilities())
	}
	if a.GetContext() != 0 {
		o.x.chains.confirm(o.Peer, seal.ContextID(a.GetContext()))
	}
	if refusal := a.GetRefusal(); refusal != nil {
		return nil, &RefusalError{refusal.GetReason(), refusal.GetDetail(), refusal.GetShortOfMemory()}
	}
	return a, nil
}
