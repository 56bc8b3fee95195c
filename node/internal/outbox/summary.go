package outbox

import (
	"bytes"
	"cmp"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/spool"
)

// Originals can wait behind their previews for years. So a long queue has a summary,
// which changes with the index, and a start that finds the spool to agree with it reads no more.
var (
	summaryBucket = db.Derived("queue summary") // a peer's ID → its storedTotals, wrapped by the store key
	// filesKey holds the sum of the hashes of the spool files' names. Without it there is no summary.
	filesKey = []byte("files")
	// unindexedKey counts the entries of a shared spool file that have yet to follow the first into the index.
	unindexedKey = []byte("unindexed ") // and then the file's name
)

const (
	longQueue    = 256 // entries
	summaryLabel = "queue summary v1"
	// A start reads the ends of one in so many spool files, to find damage early.
	spoolSlices = 256
)

type storedTotals struct {
	Files, Bytes, Entries, Borrowed, OfferedFiles, OfferedBytes int64

	Pools []storedPool
}

var totalsJSON db.JSON[storedTotals]

type storedPool struct {
	Name  []byte // which need not be UTF-8
	Bytes int64
}

func (x index) parseTotals(wrapped []byte) (t Totals) {
	plain, _ := x.key.Unwrap(summaryLabel, wrapped) // a peer without entries has none
	s, _ := totalsJSON.Decode(plain)
	t = Totals{s.Files, s.Bytes, s.Entries, s.Borrowed, s.OfferedFiles, s.OfferedBytes, map[pool]int64{}}
	for _, p := range s.Pools {
		t.pools[pool(p.Name)] = p.Bytes
	}
	return t
}

func (x index) putTotals(tx *db.Tx, peer identity.ID, t Totals) {
	if t.entries == 0 {
		tx.Delete(summaryBucket, peer[:])
		return
	}
	s := storedTotals{t.Files, t.Bytes, t.entries, t.borrowed, t.offeredFiles, t.offeredBytes, nil}
	for p, size := range t.pools {
		s.Pools = append(s.Pools, storedPool{[]byte(p), size})
	}
	tx.Put(summaryBucket, peer[:], x.key.Wrap(summaryLabel, totalsJSON.Encode(s)))
}

// fileOf returns the name of the spool file that an entry's ID begins with.
func fileOf(id string) string { return id[:max(0, strings.IndexAny(id, ".-"))] }

func nameHash(file string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(file))
	return h.Sum64()
}

// summarize has the summary follow an entry, if there is one. A new entry is
// not yet in the index, and one that has left is no longer.
func (x index) summarize(tx *db.Tx, before, after *entry) {
	if tx.Get(summaryBucket, filesKey) == nil {
		return
	}
	for sign, e := range map[int64]*entry{-1: before, +1: after} {
		if e == nil {
			continue
		}
		t := x.parseTotals(tx.Get(summaryBucket, e.Peer[:]))
		t.add(*e, sign)
		x.putTotals(tx, e.Peer, t)
		if file := fileOf(e.ID); !tx.HasPrefix(entryBucket, []byte(file)) {
			tx.AddNumber(summaryBucket, filesKey, uint64(sign)*nameHash(file))
		}
	}
}

// noteIndexed counts off one of a spool file's entries.
func noteIndexed(tx *db.Tx, file *spool.Entry) {
	key := append(slices.Clip(unindexedKey), file.File...)
	left := cmp.Or(tx.Number(summaryBucket, key), uint64(file.Entries)) - 1
	if left == 0 {
		tx.Delete(summaryBucket, key)
	} else {
		tx.PutNumber(summaryBucket, key, left)
	}
}

// loadSummary returns what is queued for each peer, or nil if the spool has to be read.
func (o *Outbox) loadSummary() map[identity.ID]Totals {
	totals := map[identity.ID]Totals{}
	var entries int64
	var want, sum uint64
	err := o.opt.DB.View(func(tx *db.Tx) error {
		if tx.HasPrefix(summaryBucket, unindexedKey) {
			return nil
		}
		want = tx.Number(summaryBucket, filesKey)
		for key, wrapped := range tx.Scan(summaryBucket, nil) {
			if !bytes.Equal(key, filesKey) {
				t := o.index.parseTotals(wrapped)
				totals[identity.ID(key)], entries = t, entries+t.entries
			}
		}
		return nil
	})
	if err != nil || entries <= longQueue {
		return nil
	}
	sound := o.opt.Spool.Survey(func(file string) (read bool) {
		hash := nameHash(file)
		sum += hash
		return hash>>32%spoolSlices == o.opt.DB.Run()%spoolSlices
	})
	if !sound || sum != want {
		return nil
	}
	return totals
}

// saveSummary begins a summary of a long queue, unless it has lost files, and ends any other.
func (l *loader) saveSummary(totals map[identity.ID]Totals) error {
	var entries int64
	for _, t := range totals {
		entries += t.entries
	}
	return l.commit(func(tx *db.Tx) {
		for key := range tx.Scan(summaryBucket, nil) {
			tx.Delete(summaryBucket, key)
		}
		if entries <= longQueue || l.anyLost {
			return
		}
		tx.PutNumber(summaryBucket, filesKey, l.fileSum)
		for peer, t := range totals {
			l.index.putTotals(tx, peer, t)
		}
	})
}
