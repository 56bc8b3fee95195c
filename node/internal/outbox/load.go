package outbox

import (
	"bytes"
	"hash/maphash"
	"slices"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/spool"
)

// A loader brings the index in line with the spool, in bounded memory.
type loader struct {
	*Outbox
	files   []spoolFile // waiting for a transaction
	entries int         // in those
	spooled int         // entries found so far that are neither settled nor lost
	anyLost bool
	fileSum uint64               // as under filesKey
	keySums map[db.Bucket]uint64 // of the keys that the entries call for, by keyHash
}

type spoolFile struct {
	name    string
	entries []*spool.Entry // the intact ones
}

// load returns what is queued for each peer. After a clean stop it seldom writes.
func (o *Outbox) load() (map[identity.ID]Totals, error) {
	if totals := o.loadSummary(); totals != nil {
		return totals, nil
	}
	l := &loader{Outbox: o}
	err := o.opt.Spool.Scan(func(name string, intact []*spool.Entry) error {
		l.files, l.entries = append(l.files, spoolFile{name, intact}), l.entries+len(intact)
		if l.entries < db.PageSize && len(intact) > 0 { // a damaged file is about to be renamed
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
	var remembered bool // some file is, which a power cut must not bring back once it is forgotten
	err = o.opt.DB.View(func(tx *db.Tx) error {
		remembered = tx.HasPrefix(entryBucket, nil) || tx.HasPrefix(stateBucket, nil)
		return nil
	})
	if err == nil && remembered {
		err = o.opt.Spool.Settle()
	}
	if err != nil {
		return nil, err
	}
	totals, indexed, err := l.count()
	if err == nil && indexed != l.spooled {
		if err = l.opt.DB.Sweep(entryBucket, nil, l.markIfLost); err == nil {
			totals, _, err = l.count()
		}
	}
	if err == nil && l.anyLost {
		err = l.opt.DB.Sweep(entryBucket, nil, l.reindexIfLost)
	}
	if err != nil {
		return nil, err
	}
	_ = l.saveSummary(totals) // else the next start reads it all again
	return totals, l.dropStrays()
}

// flush indexes the waiting files, and removes those whose entries are all settled.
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
			if !tx.HasPrefix(entryBucket, []byte(f.name)) {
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

func (l *loader) restore(tx *db.Tx, file *spool.Entry) error {
	rec, err := parseRecord(file.Record)
	if err != nil {
		return err
	}
	for i := range rec.To {
		e := newEntry(file, rec, i)
		if stored := tx.Get(stateBucket, []byte(e.ID)); stored != nil {
			if e.state, err = parseState(stored, e.state); err != nil {
				return err
			}
		}
		if e.hasLeft() {
			l.index.delete(tx, e.ID)
			continue
		}
		// Damage may have left it alone in its file, beside the entry of a lost one.
		if !e.Shared {
			old := l.index.get(tx, e.ID)
			e.Shared = old != nil && old.Shared
		}
		if l.index.put(tx, e); e.Phase != lost {
			l.spooled++
		}
	}
	return nil
}

// noteUnreadable lists a spool file as lost, if the index cannot name what it held.
func (l *loader) noteUnreadable(tx *db.Tx, file string) {
	if !tx.HasPrefix(entryBucket, []byte(file)) && !tx.HasPrefix(stateBucket, []byte(file)) {
		l.index.put(tx, entry{
			ID: file + "-0", Name: []byte("(unknown)"), SHA256: make([]byte, 32), Queued: l.opt.Now().UnixNano(),
			state: state{Phase: lost, Cause: "a queued file is damaged, and its name and peer with it; send again what has not arrived"},
		})
	}
}

// count sums up the index, and counts the entries that are not lost.
func (l *loader) count() (totals map[identity.ID]Totals, spooled int, err error) {
	totals, l.fileSum, l.keySums = map[identity.ID]Totals{}, 0, map[db.Bucket]uint64{}
	lastFile := ""
	err = l.opt.DB.Sweep(entryBucket, nil, func(_ *db.Tx, id, wrapped []byte) {
		e := l.index.parse(string(id), wrapped)
		if e == nil {
			return
		}
		if file := fileOf(e.ID); file != lastFile {
			l.fileSum, lastFile = l.fileSum+nameHash(file), file
		}
		for b, keys := range l.index.keys(*e) {
			for _, key := range keys {
				l.keySums[b] += keyHash(key, id)
			}
		}
		t := totals[e.Peer]
		t.add(*e, +1)
		if totals[e.Peer] = t; e.Phase != lost {
			spooled++
		}
		l.anyLost = l.anyLost || e.Phase == lost
	})
	return totals, spooled, err
}

func (l *loader) markIfLost(tx *db.Tx, id, wrapped []byte) {
	e := l.index.parse(string(id), wrapped)
	if e == nil || e.Phase == lost {
		return
	}
	file, _, err := l.opt.Spool.Read(e.At)
	if err == nil {
		file.Close()
	} else if spool.IsDamage(err) {
		l.opt.Log.Error("a queued file is lost", "name", string(e.Name), "err", err)
		after, fx := step(*e, copyMissing{})
		if l.index.put(tx, after); fx.has(withdrawOffer) {
			putWithdrawn(tx, e.Peer, e.ID)
		}
	}
}

// reindexIfLost puts back keys that a repair may have dropped. Those of other entries come from the spool.
func (l *loader) reindexIfLost(tx *db.Tx, id, wrapped []byte) {
	if e := l.index.parse(string(id), wrapped); e != nil && e.Phase == lost {
		l.index.put(tx, *e)
	}
}

// dropStrays deletes the states of files that have left the spool, and the keys
// that a repair of the database left without their entries.
func (l *loader) dropStrays() error {
	err := l.opt.DB.Sweep(stateBucket, nil, func(tx *db.Tx, id, _ []byte) {
		if !l.opt.Spool.Holds(fileOf(string(id))) {
			tx.Delete(stateBucket, id)
		}
	})
	for _, b := range []db.Bucket{laneBucket, transferBucket, nameBucket} {
		if err == nil {
			err = l.dropStrayKeys(b)
		}
	}
	return err
}

// dropStrayKeys looks up each key's entry, which is slow, only if the keys are not just those that the entries call for.
func (l *loader) dropStrayKeys(b db.Bucket) error {
	var sum uint64
	err := l.opt.DB.Sweep(b, nil, func(_ *db.Tx, key, id []byte) { sum += keyHash(key, id) })
	if err != nil || sum == l.keySums[b] {
		return err
	}
	return l.opt.DB.Sweep(b, nil, func(tx *db.Tx, key, id []byte) {
		e := l.index.get(tx, string(id))
		if e == nil || !slices.ContainsFunc(l.index.keys(*e)[b], func(k []byte) bool { return bytes.Equal(k, key) }) {
			tx.Delete(b, key)
		}
	})
}

var keySeed = maphash.MakeSeed()

func keyHash(key, id []byte) uint64 { return maphash.Bytes(keySeed, slices.Concat(key, id)) }
