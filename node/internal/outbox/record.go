package outbox

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/inbox"
)

// recordVersion 2 added fields that are zero in version 1.
const recordVersion = 2

// A record is stored with its file in the spool, and never changes. The file's
// entries can be made again from it, so the queue survives the database.
type record struct {
	Version  int    `json:"version"`
	Name     []byte `json:"name"`              // not a string, which JSON would force into UTF-8
	Modified *int64 `json:"modified,omitzero"` // nanoseconds since 1970
	Stamp    uint32 `json:"stamp,omitzero"`
	Queued   int64  `json:"queued"`
	SHA256   []byte `json:"sha256"`
	codec.Quality
	Secret []byte        `json:"secret"`
	To     []destination `json:"to"`

	Priority    Priority `json:"priority,omitzero"`
	NewestFirst bool     `json:"newest_first,omitzero"`
	Preview     bool     `json:"preview,omitzero"`
	Keep        bool     `json:"keep,omitzero"`
	Borrowed    bool     `json:"borrowed,omitzero"`

	PreviewSize int           `json:"preview_size,omitzero"`
	SendChanged bool          `json:"send_changed,omitzero"`
	Change      *inbox.Change `json:"change,omitzero"`

	Tags  map[string]string `json:"tags,omitempty"`
	Batch inbox.BatchRole   `json:"batch,omitzero"`
}

type destination struct {
	Peer        identity.ID         `json:"peer"`
	Transfer    delivery.TransferID `json:"transfer"`
	Fingerprint []byte              `json:"fingerprint,omitzero"`
	Again       bool                `json:"again,omitzero"`
	Precheck    precheck            `json:"had,omitzero"`
	Via         Via                 `json:"via,omitzero"`
}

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

// transfer returns the present transfer of one of the record's entries.
func (r *record) transfer(e entry) delivery.Transfer {
	t := delivery.Transfer{
		Peer: e.Peer, ID: e.Transfer, Secret: seal.SecretFrom([seal.SecretSize]byte(r.Secret)),
		Fingerprint: e.Fingerprint, Again: r.To[e.Destination].Again,
		Name: string(r.Name), SHA256: [sha256.Size]byte(r.SHA256), Quality: r.Quality, Tags: r.Tags, Batch: r.Batch,
	}
	if r.Preview {
		t.Offer, t.PreviewSize, t.Change, t.Coming = e.ID, r.PreviewSize, r.Change, e.Coming
	}
	if r.Modified != nil {
		t.ModTime = time.Unix(0, *r.Modified)
	}
	return t
}

func mustJSON(v any) []byte {
	b, err := json.Marshal(v)
	if err != nil {
		panic(err) // our records hold nothing that JSON cannot
	}
	return b
}
