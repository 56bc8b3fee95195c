package queue

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
	"github.com/edged/edged/storage/spool"
)

// The index is the backlog on disk. Each start brings it in line with the spool
// and stateBucket. Only a lost file's row cannot be made again from those.
var (
	// Backups hold the rows, so that a restore can name the files that it lacks.
	rowBucket = db.Kept("queue") // a job's ID → its row, wrapped by the store key

	// These lead to a job's ID.
	laneBucket     = db.Plain("queue lanes")     // row.laneKey
	transferBucket = db.Plain("queue transfers") // transferKey, of the unsettled
	nameBucket     = db.Plain("queue names")     // index.nameKey, with and without content
)

// A row is what it takes to list and to schedule a job.
type row struct {
	ID          string         `json:"-"`
	At          spool.Location `json:"at,omitzero"`
	Destination int            `json:"d,omitzero"` // in the record
	Shared      bool           `json:"shared,omitzero"`
	Borrowed    bool           `json:"borrowed,omitzero"`

	Peer   identity.ID `json:"peer"`
	Name   []byte      `json:"name"`
	Size   int64       `json:"size"`
	SHA256 []byte      `json:"sha256"`
	Queued int64       `json:"queued"`
	codec.Quality
	Modified *int64 `json:"modified,omitzero"`

	// Order is the counter of the job's first transfer, which no clock affects.
	Order       uint64   `json:"order"`
	NewestFirst bool     `json:"newest,omitzero"`
	Preview     bool     `json:"preview,omitzero"`
	Keep        bool     `json:"keep,omitzero"`
	Priority    Priority `json:"p,omitzero"`
	Had         had      `json:"had,omitzero"`

	Tags  map[string]string `json:"tags,omitempty"`
	Batch inbox.BatchRole   `json:"batch,omitzero"`

	Via   Via      `json:"via,omitzero"`
	State jobState `json:"state"`
}

func newRow(e *spool.Entry, r *record, destination int) *row {
	d := r.To[destination]
	return &row{
		ID: fmt.Sprintf("%s-%d", e.ID(), destination), At: e.Location, Destination: destination,
		Shared: e.Entries*len(r.To) > 1, Borrowed: r.Borrowed,
		Peer: d.Peer, Name: r.Name, Size: e.Size, SHA256: r.SHA256, Queued: r.Queued, Quality: r.Quality,
		Order: d.Transfer.Counter, NewestFirst: r.NewestFirst, Preview: r.Preview, Keep: r.Keep, Priority: r.Priority, Had: d.Had, Modified: r.Modified, Via: d.Via,
		Tags: r.Tags, Batch: r.Batch, State: jobState{Transfer: d.Transfer},
	}
}

func (r *row) priority() Priority {
	if r.State.Priority != nil {
		return *r.State.Priority
	}
	return r.Priority
}

func (r *row) large() bool { return r.bytes() >= delivery.LargeFile }

// rank orders the jobs of a lane, lowest first.
func (r *row) rank() uint64 {
	if r.NewestFirst {
		return math.MaxInt64 - r.Order
	}
	return 1<<63 + r.Order
}

func (r *row) status() Status {
	s := Status{
		ID: r.ID, Peer: r.Peer, PeerName: r.Peer.String(), Name: string(r.Name), Size: r.Size, SHA256: [sha256.Size]byte(r.SHA256),
		Time: time.Unix(0, r.Queued), Priority: r.priority(), Fidelity: r.Fidelity, WireBytes: r.State.WireBytes, Via: r.Via,
		Tags: r.Tags, Batch: r.Batch,
	}
	switch {
	case r.State.Failure != "":
		s.State, s.Err = Failed, r.State.Failure
	case r.State.Offered:
		s.State = Offered
	case r.State.Relayed != 0:
		s.State, s.Err = Relayed, errRelayed.Error()
	}
	return s
}

// A lane is one of a peer's lists of jobs. The first six are for small and for
// large files of each priority.
type lane uint8

const (
	relayedLane lane = 6 + iota
	failedLane
	lostLane
	offeredLane
)

func (r *row) lane() lane {
	switch {
	case r.State.Lost:
		return lostLane
	case r.State.Failure != "":
		return failedLane
	case r.State.Offered:
		return offeredLane
	case r.State.Relayed != 0:
		return relayedLane
	}
	return r.activeLane()
}

// activeLane is the job's lane while it waits for an attempt.
func (r *row) activeLane() lane {
	if r.large() {
		return 2*lane(r.priority()-Low) + 1
	}
	return 2 * lane(r.priority()-Low)
}

func lanePrefix(peer identity.ID, l lane) []byte { return append(peer[:], byte(l)) }

func (r *row) laneKey() []byte {
	rank := r.rank()
	if l := r.lane(); l == relayedLane || l == offeredLane {
		rank = r.Order
	}
	// The end of the ID parts jobs whose counters met in a folder that was put back.
	return append(binary.BigEndian.AppendUint64(lanePrefix(r.Peer, r.lane()), rank), r.ID[max(0, len(r.ID)-12):]...)
}

func transferKey(peer identity.ID, t delivery.TransferID) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(peer[:], t.Epoch), t.Counter)
}

// An index reads and writes rows. They are encrypted, as the spool is.
type index struct{ key seal.Secret }

// nameKey stands for a name with one content, or with any if sha is nil.
func (x index) nameKey(peer identity.ID, name, sha []byte) []byte {
	key := x.key.MAC("queued name v1", peer[:], name)
	if sha == nil {
		return key[:nameKeySize]
	}
	content := x.key.MAC("queued content v1", key[:], sha)
	return slices.Concat(key[:nameKeySize], content[:nameKeySize])
}

func rowLabel(id string) string { return "queue row v1 " + id }

func (x index) parse(id string, wrapped []byte) *row {
	r := &row{ID: id}
	if plain, err := x.key.Unwrap(rowLabel(id), wrapped); err != nil || json.Unmarshal(plain, r) != nil {
		return nil
	}
	return r
}

// get returns nil if there is no such row.
func (x index) get(tx *db.Tx, id string) *row { return x.parse(id, tx.Get(rowBucket, []byte(id))) }

// find returns the row that a key of one of the other buckets leads to, or nil.
func (x index) find(tx *db.Tx, b db.Bucket, key []byte) *row {
	return x.get(tx, string(tx.Get(b, key)))
}

// put stores a row, and writes nothing if the index has it like that already.
func (x index) put(tx *db.Tx, r *row) {
	id, plain := []byte(r.ID), mustJSON(r)
	if old := x.get(tx, r.ID); old == nil || !bytes.Equal(mustJSON(old), plain) {
		if old != nil {
			x.unschedule(tx, old)
		}
		tx.Put(rowBucket, id, x.key.Wrap(rowLabel(r.ID), plain))
	}
	tx.Put(laneBucket, r.laneKey(), id)
	if r.State.Failure == "" {
		tx.Put(transferBucket, transferKey(r.Peer, r.State.Transfer), id)
	}
	for _, key := range x.nameKeys(r) {
		if held := tx.Get(nameBucket, key); !bytes.Equal(held, id) {
			if other := x.get(tx, string(held)); other == nil || other.Order < r.Order {
				tx.Put(nameBucket, key, id)
			}
		}
	}
}

// nameKeys leaves a lost file out of the versions of its name.
func (x index) nameKeys(r *row) [][]byte {
	key := x.nameKey(r.Peer, r.Name, r.SHA256)
	if r.At == (spool.Location{}) {
		return [][]byte{key}
	}
	return [][]byte{key, key[:nameKeySize]}
}

func (x index) delete(tx *db.Tx, id string) {
	r := x.get(tx, id)
	tx.Delete(rowBucket, []byte(id))
	if r == nil {
		return
	}
	x.unschedule(tx, r)
	for _, key := range x.nameKeys(r) {
		deleteIf(tx, nameBucket, key, id)
	}
}

func (x index) unschedule(tx *db.Tx, r *row) {
	tx.Delete(laneBucket, r.laneKey())
	deleteIf(tx, transferBucket, transferKey(r.Peer, r.State.Transfer), r.ID)
}

func deleteIf(tx *db.Tx, b db.Bucket, key []byte, id string) {
	if string(tx.Get(b, key)) == id {
		tx.Delete(b, key)
	}
}

// holdsAny reports whether a bucket has a key that starts with prefix.
func holdsAny(tx *db.Tx, b db.Bucket, prefix []byte) bool {
	for range tx.Scan(b, prefix) {
		return true
	}
	return false
}
