package inbox

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
)

// The index of the files in the inbox. It is rebuilt from them if it is lost.
var (
	arrivals = db.Plain("inbox.arrivals") // seqKey → Arrival
	paths    = db.Plain("inbox.paths")    // Arrival.Path → Seq
	totals   = db.Plain("inbox.totals")   // a peer's ID or a key below → a number

	bytesKey     = []byte("bytes")
	filesKey     = []byte("files")
	nextSweepKey = []byte("next sweep") // a sequence number; 0 until the index is built

	// The last sequence number outlives the index, for programs that follow from one.
	counters = db.Vital("inbox.counters")
	lastKey  = []byte("last")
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
	return putJSON(tx, arrivals, seqKey(a.Seq), a)
}

// forget takes an arrival out of the index, if it is in it.
func forget(tx *db.Tx, seq uint64) error {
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
	return nil
}

func count(tx *db.Tx, a Arrival, sign int64) {
	add := func(key []byte, n int64) { tx.PutNumber(totals, key, tx.Number(totals, key)+uint64(sign*n)) }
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

// Totals returns how many files and bytes the inbox holds. Files that other
// programs took away may be counted for a while yet.
func (in *Inbox) Totals() (files, bytes int64, err error) {
	err = in.db.View(func(tx *db.Tx) error {
		files, bytes = int64(tx.Number(totals, filesKey)), int64(tx.Number(totals, bytesKey))
		return nil
	})
	return files, bytes, err
}

// loadIndex rebuilds a lost index from the files, so that they are listed and
// retention reaches them.
func (in *Inbox) loadIndex() error {
	var built bool
	err := in.db.View(func(tx *db.Tx) error {
		in.lastSeq, built = tx.Number(counters, lastKey), tx.Number(totals, nextSweepKey) != 0
		return nil
	})
	if err != nil || built {
		return err
	}
	found := in.findFiles()
	for batch := range slices.Chunk(found, 4*page) {
		err := in.db.Update(func(tx *db.Tx) error {
			for _, a := range batch {
				in.lastSeq++
				a.Seq = in.lastSeq
				if err := index(tx, a); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return in.db.Update(in.planSweep)
}

// findFiles returns the files in the peers' folders that can be read, oldest first.
func (in *Inbox) findFiles() (found []Arrival) {
	_ = fs.WalkDir(os.DirFS(in.dir), ".", func(rel string, entry fs.DirEntry, err error) error {
		peer, name, inFolder := strings.Cut(rel, "/")
		if err == nil && inFolder && entry.Type().IsRegular() && utf8.ValidString(rel) {
			if info, err := entry.Info(); err == nil {
				t := plausible(info.ModTime())
				found = append(found, Arrival{PeerName: peer, Name: name, Path: rel, Size: info.Size(), ModTime: t, Time: t})
			}
		}
		return nil
	})
	slices.SortStableFunc(found, func(a, b Arrival) int { return a.ModTime.Compare(b.ModTime) })
	return found
}
