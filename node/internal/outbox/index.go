package outbox

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/db"
)

// stateBucket holds the state of each entry that has changed since it was queued,
// by its ID. Most entries are delivered without ever having one.
var stateBucket = db.Vital("jobs")

// The index is the backlog on disk. Each start brings it in line with the spool
// and stateBucket. Only a lost file's entry cannot be made again from those.
var (
	// Backups hold the entries, so that a restore can name the files that it lacks.
	entryBucket = db.Kept("queue") // an entry's ID → the entry, wrapped by the store key

	// These lead to an entry's ID.
	laneBucket     = db.Plain("queue lanes")     // entry.laneKey
	transferBucket = db.Plain("queue transfers") // transferKey, of the unsettled
	nameBucket     = db.Plain("queue names")     // index.nameKey, with and without content
)

// A lane is one of a peer's lists of entries. The first six are for the small and
// the large queued files of each priority.
type lane uint8

const (
	relayedLane lane = 6 + iota
	failedLane
	lostLane
	offeredLane // originals that wait to be fetched: by pool, and the unchanged first
	keptLane    // those that a drive has
	lanes
)

func (e entry) lane() lane {
	switch {
	case e.Phase == relayed:
		return relayedLane
	case e.Phase == failed:
		return failedLane
	case e.Phase == lost:
		return lostLane
	case e.isDroppable():
		return offeredLane
	case e.Phase == offered:
		return keptLane
	}
	return e.queuedLane()
}

// queuedLane is the entry's lane while it is queued.
func (e entry) queuedLane() lane {
	if e.large() {
		return 2*lane(e.turn()-Low) + 1
	}
	return 2 * lane(e.turn()-Low)
}

// rank orders the queued entries of a lane, lowest first.
func (e entry) rank() uint64 {
	if e.NewestFirst {
		return math.MaxInt64 - e.Order
	}
	return 1<<63 + e.Order
}

func lanePrefix(peer identity.ID, l lane) []byte { return append(peer[:], byte(l)) }

func (e entry) laneKey() []byte {
	rank := e.rank()
	if e.Phase == relayed || e.Phase == offered {
		rank = e.Order
	}
	prefix := lanePrefix(e.Peer, e.lane())
	if e.isDroppable() {
		prefix = append(prefix, e.pool().prefix()...)
		if !isUnchanged(e.Change) {
			rank |= 1 << 63
		}
	}
	// The end of the ID parts entries whose counters met in a folder that was put back.
	return append(binary.BigEndian.AppendUint64(prefix, rank), e.ID[max(0, len(e.ID)-12):]...)
}

func transferKey(peer identity.ID, t delivery.TransferID) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(peer[:], t.Epoch), t.Counter)
}

func (e entry) transferKeys() [][]byte {
	if !e.hasTransfer() {
		return nil
	}
	return [][]byte{transferKey(e.Peer, e.Transfer)}
}

// An index reads and writes entries. They are encrypted, as the spool is.
type index struct{ key seal.Secret }

// nameKey stands for a name with one content, or with any if sha is nil.
func (x index) nameKey(peer identity.ID, name, sha []byte) []byte {
	key := x.key.MAC("queued name v1", peer[:], name)
	if sha == nil {
		return key[:nameKeySize]
	}
	content := x.key.MAC("queued content v1", key[:], sha[:contentKeySize])
	return slices.Concat(key[:nameKeySize], content[:contentKeySize])
}

// nameKeys leaves a file without a copy out of the versions of its name.
func (x index) nameKeys(e entry) [][]byte {
	key := x.nameKey(e.Peer, e.Name, e.SHA256)
	if !e.hasCopy() {
		return [][]byte{key}
	}
	return [][]byte{key, key[:nameKeySize]}
}

// keys returns those that lead to an entry, by their bucket.
func (x index) keys(e entry) map[db.Bucket][][]byte {
	return map[db.Bucket][][]byte{laneBucket: {e.laneKey()}, transferBucket: e.transferKeys(), nameBucket: x.nameKeys(e)}
}

func entryLabel(id string) string { return "queue row v1 " + id }

// parse returns nil for what it cannot read.
func (x index) parse(id string, wrapped []byte) *entry {
	plain, err := x.key.Unwrap(entryLabel(id), wrapped)
	if err != nil {
		return nil
	}
	e, err := parseEntry(id, plain)
	if err != nil {
		return nil
	}
	return e
}

// get returns nil if there is no such entry.
func (x index) get(tx *db.Tx, id string) *entry {
	if id == "" {
		return nil
	}
	return x.parse(id, tx.Get(entryBucket, []byte(id)))
}

// find returns the entry that a key of one of the other buckets leads to, or nil.
func (x index) find(tx *db.Tx, b db.Bucket, key []byte) *entry {
	return x.get(tx, string(tx.Get(b, key)))
}

// named returns a peer's latest entry of a name, with one content or with any if sha is nil.
func (x index) named(tx *db.Tx, peer identity.ID, name, sha []byte) *entry {
	return x.find(tx, nameBucket, x.nameKey(peer, name, sha))
}

// front returns up to n entries from the start of a lane.
func (x index) front(tx *db.Tx, peer identity.ID, l lane, n int) (entries []entry) {
	for _, id := range tx.Scan(laneBucket, lanePrefix(peer, l)) {
		if len(entries) == n {
			break
		}
		if e := x.get(tx, string(id)); e != nil {
			entries = append(entries, *e)
		}
	}
	return entries
}

// put stores an entry, and writes nothing if the index has it like that already.
func (x index) put(tx *db.Tx, e entry) {
	id, plain := []byte(e.ID), mustJSON(e)
	if old, same := x.compare(tx, e.ID, plain); !same {
		if old != nil {
			x.unlist(tx, *old, old.Peer != e.Peer)
		}
		x.summarize(tx, old, &e)
		tx.Put(entryBucket, id, x.key.Wrap(entryLabel(e.ID), plain))
	}
	tx.Put(laneBucket, e.laneKey(), id)
	for _, key := range e.transferKeys() {
		tx.Put(transferBucket, key, id)
	}
	for _, key := range x.nameKeys(e) {
		if held := tx.Get(nameBucket, key); !bytes.Equal(held, id) {
			if other := x.get(tx, string(held)); other == nil || other.Order < e.Order {
				tx.Put(nameBucket, key, id)
			}
		}
	}
}

// compare reports whether the index has an entry as plain spells it, and otherwise returns what it has, or nil.
func (x index) compare(tx *db.Tx, id string, plain []byte) (old *entry, same bool) {
	stored := tx.Get(entryBucket, []byte(id))
	if held, _ := x.key.Unwrap(entryLabel(id), stored); bytes.Equal(held, plain) {
		return nil, true // far quicker than parsing
	}
	old = x.parse(id, stored)
	return old, old != nil && bytes.Equal(mustJSON(old), plain) // an earlier release spelled it differently
}

func (x index) delete(tx *db.Tx, id string) {
	e := x.get(tx, id)
	tx.Delete(entryBucket, []byte(id))
	if e != nil {
		x.unlist(tx, *e, true)
		x.summarize(tx, e, nil)
	}
}

// unlist deletes the keys that lead to an entry.
func (x index) unlist(tx *db.Tx, e entry, namesToo bool) {
	remove := func(b db.Bucket, keys ...[]byte) {
		for _, key := range keys {
			tx.DeleteIf(b, key, []byte(e.ID))
		}
	}
	remove(laneBucket, e.laneKey())
	remove(transferBucket, e.transferKeys()...)
	if namesToo {
		remove(nameBucket, x.nameKeys(e)...)
	}
}
