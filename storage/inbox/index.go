package inbox

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
)

// The index of the files in the inbox. It is rebuilt from them if it is lost.
// A backup has the arrivals, so that the numbers that readers hold mean the same after a restore.
var (
	arrivals = db.Kept("inbox.arrivals")  // seqKey → Arrival
	paths    = db.Derived("inbox.paths")  // Arrival.Path → Seq
	totals   = db.Derived("inbox.totals") // a peer's ID or a key below → a number

	bytesKey     = []byte("bytes")
	filesKey     = []byte("files")
	nextSweepKey = []byte("next sweep") // a sequence number; 0 until the index is built
)

// A Hash is a SHA-256. It is stored in hexadecimal.
type Hash [sha256.Size]byte

// MarshalText implements encoding.TextMarshaler.
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hash) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(h)) {
		return fmt.Errorf("a hash cannot have %d digits", len(text))
	}
	_, err := hex.Decode(h[:], text)
	return err
}

// index adds an arrival, in place of any whose file had the same path before.
func index(tx *db.Tx, a Arrival) error {
	if err := forget(tx, tx.Number(paths, []byte(a.Path))); err != nil {
		return err
	}
	tx.PutNumber(paths, []byte(a.Path), a.Seq)
	tx.PutNumber(counters, lastKey, max(a.Seq, tx.Number(counters, lastKey)))
	count(tx, a, +1)
	a.Card().Put(tx)
	if a.Offer != nil {
		tx.PutNumber(originals, a.Offer, a.Seq)
	}
	return putJSON(tx, arrivals, seqKey(a.Seq), a)
}

// forget takes an arrival out of the index, if it is in it.
func forget(tx *db.Tx, seq uint64) error {
	if seq == 0 {
		return nil
	}
	value := tx.Get(arrivals, seqKey(seq))
	if value == nil {
		return nil
	}
	var a Arrival
	if err := json.Unmarshal(value, &a); err != nil {
		return err
	}
	tx.Delete(arrivals, seqKey(seq))
	tx.Delete(paths, []byte(a.Path))
	count(tx, a, -1)
	a.Card().Delete(tx)
	if a.Offer != nil {
		tx.Delete(originals, a.Offer)
	}
	return nil
}

func count(tx *db.Tx, a Arrival, sign int64) {
	add := func(key []byte, n int64) { tx.AddNumber(totals, key, uint64(sign*n)) }
	add(a.Peer[:], a.Size)
	add(bytesKey, a.Size)
	add(filesKey, 1)
}

// used returns the bytes that count against a peer's quota.
func (in *Inbox) used(peer identity.ID) (bytes int64, err error) {
	err = in.db.View(func(tx *db.Tx) error {
		bytes = int64(tx.Number(totals, peer[:]))
		return nil
	})
	return bytes, err
}

// commitSize is how many arrivals one commit changes, when there are many.
// Each may be on pages of its own, and a commit makes all of those resident at once.
const commitSize = 128

// inChunks calls handle with up to commitSize items at a time.
func inChunks[T any](all iter.Seq2[T, error], handle func([]T) error) error {
	var chunk []T
	for item, err := range all {
		if err == nil {
			if chunk = append(chunk, item); len(chunk) == commitSize {
				err, chunk = handle(chunk), chunk[:0]
			}
		}
		if err != nil {
			return err
		}
	}
	if len(chunk) == 0 {
		return nil
	}
	return handle(chunk)
}

// updateEach commits a change for each item.
func updateEach[T any](d *db.DB, all iter.Seq2[T, error], change func(*db.Tx, T) error) error {
	return inChunks(all, func(chunk []T) error {
		return d.Update(func(tx *db.Tx) error {
			for _, item := range chunk {
				if err := change(tx, item); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
