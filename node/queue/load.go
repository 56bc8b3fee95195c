package queue

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/spool"
)

// pageSize is how many rows are read or written in one transaction.
const pageSize = 256

// A loader brings the index in line with the spool, in bounded memory.
type loader struct {
	*Queue
	files   []spoolFile // waiting for a transaction
	entries int         // in those
	spooled int         // jobs found so far that are neither settled nor lost
	anyLost bool
}

type spoolFile struct {
	name    string
	entries []*spool.Entry // the intact ones
}

// load returns what is queued for each peer. After a clean stop it writes nothing.
func (q *Queue) load() (map[identity.ID]Totals, error) {
	l := &loader{Queue: q}
	err := q.opt.Spool.Scan(func(name string, intact []*spool.Entry) error {
		l.files, l.entries = append(l.files, spoolFile{name, intact}), l.entries+len(intact)
		if l.entries < pageSize && len(intact) > 0 { // a damaged file is about to be renamed
			return nil
		}
		return l.flush()
	})
	if err == nil {
		err = l.flush()
	}
	if err != nil {
		return nil, err
	}
	totals, indexed, err := l.count()
	if err == nil && indexed != l.spooled {
		if err = l.sweep(rowBucket, l.markIfLost); err == nil {
			totals, _, err = l.count()
		}
	}
	if err == nil && l.anyLost {
		err = l.sweep(rowBucket, l.reindexIfLost)
	}
	if err != nil {
		return nil, err
	}
	return totals, l.dropStrays()
}

// flush indexes the waiting files, and removes those whose jobs are all settled.
func (l *loader) flush() error {
	var settled []string
	err := l.opt.DB.Update(func(tx *db.Tx) error {
		for _, f := range l.files {
			if len(f.entries) == 0 {
				l.noteUnreadable(tx, f.name)
				continue
			}
			for _, e := range f.entries {
				if err := l.restore(tx, e); err != nil {
					return err
				}
			}
			if !holdsAny(tx, rowBucket, []byte(f.name)) {
				settled = append(settled, f.name)
			}
		}
		return nil
	})
	l.files, l.entries = nil, 0
	for i := 0; i < len(settled) && err == nil; i++ {
		_ = l.opt.Spool.Remove(settled[i]) // else the next run does
	}
	return err
}

func (l *loader) restore(tx *db.Tx, e *spool.Entry) error {
	rec, err := parseRecord(e.Record)
	if err != nil {
		return err
	}
	for i := range rec.To {
		r := newRow(e, rec, i)
		if stored := tx.Get(stateBucket, []byte(r.ID)); stored != nil {
			if err := json.Unmarshal(stored, &r.State); err != nil {
				return err
			}
		}
		if r.followMove(); r.State.Settled {
			l.index.delete(tx, r.ID)
			continue
		}
		// Damage may have left it alone in its file, beside the row of a lost one.
		if old := l.index.get(tx, r.ID); old != nil && old.Shared {
			r.Shared = true
		}
		if l.index.put(tx, r); !r.State.Lost {
			l.spooled++
		}
	}
	return nil
}

// noteUnreadable lists a spool file as lost, if the index cannot name what it held.
func (l *loader) noteUnreadable(tx *db.Tx, file string) {
	if !holdsAny(tx, rowBucket, []byte(file)) && !holdsAny(tx, stateBucket, []byte(file)) {
		l.index.put(tx, &row{
			ID: file + "-0", Name: []byte("(unknown)"), SHA256: make([]byte, 32), Queued: l.opt.Now().UnixNano(),
			State: jobState{Lost: true, Failure: "a queued file is damaged, and its name and peer with it; send again what has not arrived"},
		})
	}
}

// count sums up the index, and counts the rows that are not lost.
func (l *loader) count() (totals map[identity.ID]Totals, spooled int, err error) {
	totals = map[identity.ID]Totals{}
	for r, err := range l.rows("") {
		if err != nil {
			return nil, 0, err
		}
		t := totals[r.Peer]
		t.add(r, +1)
		if totals[r.Peer] = t; !r.State.Lost {
			spooled++
		}
		l.anyLost = l.anyLost || r.State.Lost
	}
	return totals, spooled, nil
}

func (l *loader) markIfLost(tx *db.Tx, id, wrapped []byte) {
	r := l.index.parse(string(id), wrapped)
	if r == nil || r.State.Lost {
		return
	}
	file, _, err := l.opt.Spool.Read(r.At)
	if err == nil {
		file.Close()
	} else if spool.IsDamage(err) {
		l.opt.Log.Error("a queued file is lost", "name", string(r.Name), "err", err)
		r.State.Lost, r.State.Failure, r.State.Relayed = true, "the queued copy is damaged, or was not in the backup; send the file again unless it has arrived", 0
		l.index.put(tx, r)
	}
}

// reindexIfLost puts back keys that a repair may have dropped. Those of other rows come from the spool.
func (l *loader) reindexIfLost(tx *db.Tx, id, wrapped []byte) {
	if r := l.index.parse(string(id), wrapped); r != nil && r.State.Lost {
		l.index.put(tx, r)
	}
}

// dropStrays deletes the states of files that have left the spool, and the keys
// that a repair of the database left without their rows.
func (l *loader) dropStrays() error {
	err := l.sweep(stateBucket, func(tx *db.Tx, id, _ []byte) {
		if file := string(id[:max(0, strings.IndexAny(string(id), ".-"))]); !l.opt.Spool.Holds(file) {
			tx.Delete(stateBucket, id)
		}
	})
	for b, keys := range map[db.Bucket]func(*row) [][]byte{
		laneBucket:     func(r *row) [][]byte { return [][]byte{r.laneKey()} },
		transferBucket: func(r *row) [][]byte { return [][]byte{transferKey(r.Peer, r.State.Transfer)} },
		nameBucket:     l.index.nameKeys,
	} {
		if err != nil {
			break
		}
		err = l.sweep(b, func(tx *db.Tx, key, id []byte) {
			r := l.index.get(tx, string(id))
			if r == nil || !slices.ContainsFunc(keys(r), func(k []byte) bool { return bytes.Equal(k, key) }) {
				tx.Delete(b, key)
			}
		})
	}
	return err
}

// sweep lets visit change each record of a bucket, a page at a time.
func (l *loader) sweep(b db.Bucket, visit func(tx *db.Tx, key, value []byte)) error {
	for from, more := []byte(nil), true; more; {
		more = false
		err := l.opt.DB.Update(func(tx *db.Tx) error {
			n := 0
			for key, value := range tx.From(b, from) {
				if n++; n > pageSize {
					from, more = key, true
					break
				}
				visit(tx, key, value)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
