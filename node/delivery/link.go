package delivery

import (
	"context"

	"github.com/edged/edged/crypto/identity"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// A Link moves messages to and from one peer, by any route: a connection, a relay or a drive.
// It need not be trusted: one that loses, repeats or changes messages only makes attempts fail.
type Link interface {
	// Peer is the node at the other end.
	Peer() identity.ID
	// Traits say what the link can do. They never change.
	Traits() Traits
	// Send waits until the link has taken m. It is called concurrently.
	Send(ctx context.Context, m *peerv1.Message) error
	// Receive returns the next message, or an error once the link has ended.
	Receive() (*peerv1.Message, error)
	// Cost is how many bytes m takes on the wire.
	Cost(m *peerv1.Message) int
	// Hold keeps the link from being closed as idle, until release is called.
	Hold() (release func())
	// Close ends the link, and with it Receive and Send.
	Close()
}

// Traits are all that anyone may ask about a link's route. The zero value promises nothing, as a drive does.
type Traits struct {
	// AnswersAtOnce says that the peer is there now. An attempt may then ask what the peer holds
	// and wait for its receipt, and what the peer says is known to be no replay.
	AnswersAtOnce bool
	// KeepsOrder says that messages arrive in their order, and are seldom lost. An attempt may
	// then rely on earlier ones: for a shared context, a reference, or the start of its file.
	KeepsOrder bool
	// Metered says that its bytes count against the allowance.
	Metered bool

	// Introduction is what the peer said of itself when the link opened, if it could.
	Introduction *peerv1.Introduction
	// Stream is set if a message that Send has taken can still be lost to a cut.
	Stream Stream
}

// A Stream is what a link learns while its bytes flow.
type Stream interface {
	// MessageSize is how many bytes a message should hold now.
	MessageSize() int
	// Unsent is how many bytes Send has taken that have not left.
	Unsent() int64
	// Cloned reports whether the peer's ID may be in use by two nodes at once.
	Cloned() bool
}

// noStream stands in for the Stream of a link that stores each message whole.
type noStream struct{}

func (noStream) MessageSize() int { return parcelFill }
func (noStream) Unsent() int64    { return 0 }
func (noStream) Cloned() bool     { return false }
