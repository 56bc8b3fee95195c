package outbox

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/inbox"
)

// State is how far a transfer has come.
type State uint8

// The states of a transfer.
const (
	Queued    State = iota // its turn will come soon
	Sending                // an attempt is under way
	Waiting                // the peer is unreachable, evicted or keeps failing; Err says which
	Relayed                // a relay holds it for the peer
	Delivered              // the peer's receipt has passed the audit
	Failed                 // given up, lost or cancelled; Err says why
	Offered                // the peer has its preview, and has not asked for it
	Discarded              // the peer has turned it down, or its watch's offer_retention has dropped it
)

func (s State) String() string {
	return [...]string{"queued", "sending", "waiting", "relayed", "delivered", "failed", "offered", "discarded"}[s]
}

// Final reports whether nothing more will happen unless someone asks.
func (s State) Final() bool { return s == Delivered || s == Failed || s == Discarded }

// Priority orders the files for one peer. A higher one interrupts a lower.
type Priority int8

// The priorities.
const (
	Low Priority = iota - 1
	Normal
	Urgent
)

var priorityNames = []string{"low", "normal", "urgent"}

func (p Priority) String() string { return priorityNames[p-Low] }

// ParseQuality takes an empty name for exact, and nil for the default error.
func ParseQuality(fidelity string, maxError *uint32) (q codec.Quality, err error) {
	if q.MaxError = codec.DefaultMaxError; maxError != nil {
		q.MaxError = int(min(*maxError, math.MaxInt32))
	}
	if q.Fidelity, err = codec.ParseFidelity(cmp.Or(fidelity, codec.Exact.String())); err != nil {
		return q, err
	}
	return q.Normal(), q.Normal().Check()
}

// ParsePriority is the inverse of String, and takes an empty name for Normal.
func ParsePriority(name string) (Priority, error) {
	i := slices.Index(priorityNames, cmp.Or(name, Normal.String()))
	if i < 0 {
		return Normal, fmt.Errorf("unknown priority %q: choose urgent, normal or low", name)
	}
	return Low + Priority(i), nil
}

// Via is the "@group" or "any@group" by which a file came to be queued for a peer, or empty.
type Via string

// ToAny reports whether one member of the group is enough.
func (v Via) ToAny() bool { return strings.HasPrefix(string(v), "any@") }

// Group returns the group's name.
func (v Via) Group() string {
	if v.ToAny() {
		return string(v[len("any@"):])
	}
	return strings.TrimPrefix(string(v), "@")
}

// A Status describes the transfer of one file to one peer.
type Status struct {
	ID       string            `json:"id"`
	Peer     identity.ID       `json:"peer"`
	PeerName string            `json:"peer_name"`
	Name     string            `json:"name"`
	Size     int64             `json:"size"`
	SHA256   [sha256.Size]byte `json:"-"`
	Time     time.Time         `json:"time"` // when it was queued, or delivered
	Priority Priority          `json:"priority,omitzero"`

	Via      Via     `json:"-"`
	State    State   `json:"-"`
	Err      string  `json:"-"`                // why the last attempt failed, or none is made
	Progress float64 `json:"-"`                // from 0 to 1; it jumps at the end by as much as coding saved
	Lost     bool    `json:"-"`                // it has failed, and there is no copy to send
	Unwanted bool    `json:"-"`                // a person has cancelled it, so its source is not to add it again
	Skipped  bool    `json:"skipped,omitzero"` // the peer had the file, and the rest describes that delivery
	Earlier  string  `json:"-"`                // the ID of that delivery, if it is not ID
	Attempts int     `json:"attempts"`
	// WireBytes is what all attempts cost on the connection, both ways, with
	// the framing of gRPC and TLS. Opening the connection is not included.
	WireBytes int64 `json:"wire_bytes"`

	StoredAs            string         `json:"stored_as,omitzero"` // in our folder of the peer's inbox
	Fidelity            codec.Fidelity `json:"fidelity,omitzero"`  // as asked for, until delivered; then as used
	Format              string         `json:"route"`
	Reason              string         `json:"reason,omitzero"` // why it went as bytes, exact, or without its reference
	ReconstructionError float64        `json:"error,omitzero"`  // in the last receipt
	Threshold           float64        `json:"threshold,omitzero"`

	// As asked for, until delivered; then as the peer has them, and Warning says why it lacks any.
	Tags    map[string]string `json:"tags,omitempty"`
	Batch   inbox.BatchRole   `json:"batch,omitzero"`
	Warning string            `json:"warning,omitzero"`
}
