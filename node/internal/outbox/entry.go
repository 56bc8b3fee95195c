package outbox

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/inbox"
	"github.com/edged/edged/storage/spool"
)

// An entry is one file on its way to one peer. Only its state ever changes.
type entry struct {
	ID          string         `json:"-"`
	At          spool.Location `json:"at,omitzero"`
	Destination int            `json:"d,omitzero"`        // in the spool's record
	Shared      bool           `json:"shared,omitzero"`   // other entries need the same spool file
	Borrowed    bool           `json:"borrowed,omitzero"` // its room came out of min_free

	Name     []byte `json:"name"`
	Size     int64  `json:"size"`
	SHA256   []byte `json:"sha256"`
	Modified *int64 `json:"modified,omitzero"`
	Stamp    uint32 `json:"stamp,omitzero"`
	Queued   int64  `json:"queued"`

	codec.Quality
	NewestFirst bool              `json:"newest,omitzero"`
	Preview     bool              `json:"preview,omitzero"`
	Change      *inbox.Change     `json:"change,omitzero"`
	Tags        map[string]string `json:"tags,omitempty"`
	Batch       inbox.BatchRole   `json:"batch,omitzero"`
	Via         Via               `json:"via,omitzero"`

	state `json:"state"`
}

// A state is the part of an entry that step changes.
type state struct {
	Phase phase  `json:"phase"`
	Cause string `json:"cause,omitzero"` // of being failed or lost
	// ForGood says that a person has cancelled it. Such an entry is not stored.
	ForGood bool        `json:"-"`
	Peer    identity.ID `json:"peer,omitzero"`
	// Order is the counter of its first transfer to Peer, which no clock affects.
	Order    uint64   `json:"order,omitzero"`
	Priority Priority `json:"priority,omitzero"`

	Transfer    delivery.TransferID `json:"transfer,omitzero"`
	Fingerprint []byte              `json:"fingerprint,omitzero"`
	Precheck    precheck            `json:"precheck,omitzero"`
	Withheld    bool                `json:"withheld,omitzero"` // the original goes only when it is asked for
	Keep        bool                `json:"keep,omitzero"`     // its source awaits the receipt, so only its watch's offer_retention drops it
	Coming      bool                `json:"coming,omitzero"`   // the original follows its preview unasked
	Pushed      bool                `json:"pushed,omitzero"`   // it was added again without a preview, so the peer cannot discard it
	Mark        inbox.Mark          `json:"mark,omitzero"`     // in the preview's receipt
	AsBytes     bool                `json:"as_bytes,omitzero"`
	Refused     string              `json:"refused,omitzero"` // why the peer refused it as an image
	Misses      int                 `json:"misses,omitzero"`  // attempts whose reference, or members, the peer lacked
	// ShortOfMemory says that the peer had too little memory for the image.
	ShortOfMemory bool `json:"short_of_memory,omitzero"`

	Relayed   uint64 `json:"relayed,omitzero"`    // the attempt that a relay holds
	RelayedIn uint64 `json:"relayed_in,omitzero"` // the run of the daemon that made it
	Resends   uint   `json:"resends,omitzero"`    // how often a relay has lost it
	Refusals  int    `json:"refusals,omitzero"`   // and how often it has brought a refusal back
	Exported  uint64 `json:"exported,omitzero"`   // the last attempt that went to a drive
	WireBytes int64  `json:"wire_bytes,omitzero"`
}

// A precheck says what to do about a file that the history shows as delivered. The numbers are stored.
type precheck uint8

const (
	unchecked precheck = iota
	// skipIfPeerIntact sends nothing once the peer has shown that it has lost no file, and otherwise asks it.
	skipIfPeerIntact
	// needFreshReceipt always asks the peer, since the source is to be deleted or the peer is in doubt.
	needFreshReceipt
)

// A payload is what an entry's next attempt carries.
type payload uint8

const (
	theOriginal payload = iota
	thePreview
	aQuestion // whether the peer has the original
)

// previewSize is about what a preview takes.
const previewSize = 16 << 10

// newEntry returns the entry with which a destination of a spooled file starts.
func newEntry(file *spool.Entry, r *record, destination int) entry {
	d := r.To[destination]
	return entry{
		ID: fmt.Sprintf("%s-%d", file.ID(), destination), At: file.Location, Destination: destination,
		Shared: file.Entries*len(r.To) > 1, Borrowed: r.Borrowed,
		Name: r.Name, Size: file.Size, SHA256: r.SHA256, Modified: r.Modified, Stamp: r.Stamp, Queued: r.Queued,
		Quality: r.Quality, NewestFirst: r.NewestFirst, Preview: r.Preview, Change: r.Change, Tags: r.Tags, Batch: r.Batch, Via: d.Via,
		state: state{
			Phase: queued, Peer: d.Peer, Order: d.Transfer.Counter, Priority: r.Priority,
			Transfer: d.Transfer, Fingerprint: d.Fingerprint, Precheck: d.Precheck, Withheld: r.Preview, Keep: r.Keep,
			Coming: r.SendChanged && !isUnchanged(r.Change),
		},
	}
}

func (e entry) hasLeft() bool { return e.Phase == delivered || e.isGivenUp() }

// isGivenUp reports whether the entry has left without a receipt.
func (e entry) isGivenUp() bool { return e.Phase == cancelled || e.Phase == discarded }

func (e entry) hasCopy() bool { return e.At != spool.Location{} }

// hasTransfer reports whether an answer to Transfer may still come.
func (e entry) hasTransfer() bool {
	return e.Phase == queued || e.Phase == relayed || e.Phase == offered && !e.Withheld
}

// isDroppable reports whether its pool's offer_retention may take the original.
func (e entry) isDroppable() bool { return e.Phase == offered && e.Withheld }

func (e entry) payload() payload {
	switch {
	case e.Precheck != unchecked:
		return aQuestion
	case e.Withheld:
		return thePreview
	}
	return theOriginal
}

// turn is the priority that the entry is sent at. An original that nobody has asked for yields to previews.
func (e entry) turn() Priority {
	if e.Coming && !e.Withheld && e.Priority == Normal {
		return Low
	}
	return e.Priority
}

// bytes is about how much the next attempt carries.
func (e entry) bytes() int64 {
	return [...]int64{theOriginal: e.Size, thePreview: previewSize, aQuestion: 0}[e.payload()]
}

// large also holds for a question about a large file, whose answer is audited against all of it.
func (e entry) large() bool { return e.payload() != thePreview && e.Size >= delivery.LargeFile }

// result wraps an event of the entry's present transfer.
func (e entry) result(ev event) result { return result{e.Peer, e.Transfer, ev} }

// status is what the stored entry alone can tell.
func (e entry) status() Status {
	s := Status{
		ID: e.ID, Peer: e.Peer, PeerName: e.Peer.String(), Name: string(e.Name), Size: e.Size, SHA256: [sha256.Size]byte(e.SHA256),
		Time: time.Unix(0, e.Queued), Priority: e.Priority, Fidelity: e.Fidelity, WireBytes: e.WireBytes, Via: e.Via,
		Tags: e.Tags, Batch: e.Batch,
	}
	switch e.Phase {
	case relayed:
		s.State, s.Err = Relayed, "the relay has it; the peer's receipt has yet to come"
	case offered:
		if s.State, s.Err = Offered, "the original waits to be fetched"; !e.Withheld {
			s.Err = "it was exported, and waits for the drive's receipt; export it again if the drive is lost"
		}
	case failed, lost:
		s.State, s.Err, s.Lost = Failed, e.Cause, e.Phase == lost
	case cancelled:
		s.State, s.Err, s.Unwanted = Failed, "cancelled", e.ForGood
	case discarded:
		s.State, s.Err = Discarded, e.Cause
	case delivered:
		s.State = Delivered
	}
	return s
}
