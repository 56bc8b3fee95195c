package queue

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
)

// recordVersion 2 added fields that are zero in version 1.
const recordVersion = 2

// stateBucket holds a jobState by job ID, but only for jobs to which something
// has happened that their entry's record cannot say. Most never have one.
var stateBucket = db.Vital("jobs")

// A record travels inside its spool entry, so the queue survives the database.
type record struct {
	Version  int    `json:"version"`
	Name     []byte `json:"name"`              // not a string, which JSON would force into UTF-8
	Modified *int64 `json:"modified,omitzero"` // nanoseconds since 1970
	Queued   int64  `json:"queued"`
	SHA256   []byte `json:"sha256"`
	codec.Quality
	Secret []byte        `json:"secret"`
	To     []destination `json:"to"`

	Priority    Priority `json:"priority,omitzero"`
	NewestFirst bool     `json:"newest_first,omitzero"`
	Preview     bool     `json:"preview,omitzero"`
	Keep        bool     `json:"keep,omitzero"`     // offer_retention spares it, since its source awaits the receipt
	Borrowed    bool     `json:"borrowed,omitzero"` // its room came out of min_free

	Tags  map[string]string `json:"tags,omitempty"`
	Batch inbox.BatchRole   `json:"batch,omitzero"`
}

type destination struct {
	Peer        identity.ID         `json:"peer"`
	Transfer    delivery.TransferID `json:"transfer"`
	Fingerprint []byte              `json:"fingerprint,omitzero"`
	Again       bool                `json:"again,omitzero"`
	Had         had                 `json:"had,omitzero"`
	Via         Via                 `json:"via,omitzero"`
}

// had says what to do about a file that the history shows as delivered.
type had uint8

const (
	hadNot had = iota
	// hadIfKept skips it, once the peer has shown that it has lost nothing.
	hadIfKept
	// hadIfProved asks the peer for a new receipt, which costs no frames.
	hadIfProved
)

func parseRecord(encoded []byte) (*record, error) {
	r := new(record)
	if err := json.Unmarshal(encoded, r); err != nil || r.Version < 1 || r.Version > recordVersion ||
		len(r.SHA256) != sha256.Size || len(r.Secret) != seal.SecretSize {
		return nil, fmt.Errorf("a queued file has a record of version %d: upgrade edged to send it", r.Version)
	}
	return r, nil
}

// peers is the same for records with the same destinations. Only those share a
// spool file, or a dead peer would keep the others' delivered files on the card.
func (r *record) peers() string {
	var ids []byte
	for _, d := range r.To {
		ids = append(ids, d.Peer[:]...)
	}
	return string(ids)
}

func (r *record) transfer(destination int, state jobState) delivery.Transfer {
	d := r.To[destination]
	t := delivery.Transfer{
		Peer: d.Peer, ID: state.Transfer, Secret: seal.SecretFrom([seal.SecretSize]byte(r.Secret)),
		Fingerprint: d.Fingerprint, Again: d.Again,
		Name: string(r.Name), SHA256: [sha256.Size]byte(r.SHA256), Quality: r.Quality, Tags: r.Tags, Batch: r.Batch,
	}
	if state.Moved != nil {
		t.Peer = state.Moved.Peer
	}
	if state.Fingerprint != nil {
		t.Fingerprint = state.Fingerprint
	}
	if r.Modified != nil {
		t.ModTime = time.Unix(0, *r.Modified)
	}
	return t
}

type jobState struct {
	Transfer    delivery.TransferID `json:"transfer"`
	Fingerprint []byte              `json:"fingerprint,omitzero"` // in place of the record's
	Priority    *Priority           `json:"priority,omitzero"`    // likewise
	Moved       *move               `json:"moved,omitzero"`       // likewise
	AsBytes     bool                `json:"as_bytes,omitzero"`
	Misses      int                 `json:"misses,omitzero"`   // attempts whose reference, or members, the peer lacked
	Relayed     uint64              `json:"relayed,omitzero"`  // the attempt that a relay holds
	Exported    uint64              `json:"exported,omitzero"` // the last attempt that went to a drive
	Offered     bool                `json:"offered,omitzero"`  // the peer has the preview
	Fetched     bool                `json:"fetched,omitzero"`  // and the original is to follow
	Failure     string              `json:"failure,omitzero"`
	Lost        bool                `json:"lost,omitzero"`    // the failure is that the file is gone
	Settled     bool                `json:"settled,omitzero"` // while other jobs keep the spool file
	WireBytes   int64               `json:"wire_bytes,omitzero"`
}

func putState(tx *db.Tx, id string, s jobState) { tx.Put(stateBucket, []byte(id), mustJSON(s)) }

func mustJSON(v any) []byte {
	b, err := json.Marshal(v)
	if err != nil {
		panic(err) // our records hold nothing that JSON cannot
	}
	return b
}
