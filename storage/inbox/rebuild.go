package inbox

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"path"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/storage/db"
)

// unlisted sorts the files that a rebuild has found, without holding them in memory.
var unlisted = db.Derived("inbox.unlisted") // modification time and path → Arrival

// state holds a mark that a repair keeps and a restore does not.
var (
	state      = db.Plain("inbox.state")
	currentKey = []byte("current") // the arrivals are not from a backup
)

// loadIndex rebuilds the index after a repair or a restore, from the arrivals
// that are left and then from the files, so that all are listed and retention reaches them.
func (in *Inbox) loadIndex() error {
	var built, current bool
	err := in.db.View(func(tx *db.Tx) error {
		built, current = tx.Number(totals, nextSweepKey) != 0, tx.Get(state, currentKey) != nil
		return nil
	})
	if err == nil && !built {
		in.rebuilt = true
		err = in.rebuild(current)
	}
	if err != nil || built && current {
		return err
	}
	return in.db.Update(func(tx *db.Tx) error {
		tx.Put(state, currentKey, nil)
		return in.planSweep(tx)
	})
}

func (in *Inbox) rebuild(current bool) error {
	for _, b := range []db.Bucket{paths, totals, unlisted} { // a crash may have cut the last rebuild short
		if err := in.clear(b); err != nil {
			return err
		}
	}
	all := in.indexed(0, math.MaxUint64)
	if err := updateEach(in.db, all, index); err != nil {
		return err
	}
	if !current {
		// Since the backup, another file may have taken the name of one that consumers have had.
		if err := inChunks(filter(all, func(a Arrival) bool { return !in.isUnchanged(a) }), in.forgetGone); err != nil {
			return err
		}
	}
	if err := in.indexUnlisted(); err != nil {
		return err
	}
	for a, err := range all {
		if err == nil && a.SHA256 == (Hash{}) {
			err = in.recognizeManifest(a)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isUnchanged reports whether an arrival's file is still there. It may read all of it.
func (in *Inbox) isUnchanged(a Arrival) bool {
	if a.SHA256 != (Hash{}) {
		return in.hasContent(a, a.SHA256)
	}
	info, err := os.Lstat(in.path(a.Path))
	return err == nil && !in.gone(a) && storableTime(durable.ModTime(in.path(a.Path), info)).Equal(a.ModTime)
}

// indexUnlisted gives numbers to the files that the index lacks, oldest first.
func (in *Inbox) indexUnlisted() error {
	err := updateEach(in.db, in.findFiles(), func(tx *db.Tx, a Arrival) error {
		if tx.Get(paths, []byte(a.Path)) != nil {
			return nil
		}
		since1902 := max(a.ModTime.Sub(time.Unix(math.MinInt32, 0)), 0)
		return putJSON(tx, unlisted, append(binary.BigEndian.AppendUint64(nil, uint64(since1902)), a.Path...), a)
	})
	if err != nil {
		return err
	}
	err = updateEach(in.db, in.scanArrivals(unlisted, db.Keys{}, nil), func(tx *db.Tx, a Arrival) error {
		a.Seq = in.beginArrival()
		defer in.endArrival(a.Seq)
		in.saveSkip(tx)
		return index(tx, a)
	})
	if err != nil {
		return err
	}
	return in.clear(unlisted)
}

func (in *Inbox) clear(b db.Bucket) error {
	return updateEach(in.db, in.db.Records(b, db.Keys{}), func(tx *db.Tx, r db.Record) error {
		tx.Delete(b, r.Key)
		return nil
	})
}

// findFiles yields the files in the peers' folders that can be read.
func (in *Inbox) findFiles() iter.Seq2[Arrival, error] {
	return func(yield func(Arrival, error) bool) {
		in.walk(".", func(rel string, entry fs.DirEntry, err error) bool {
			peer, name, inFolder := strings.Cut(rel, "/")
			if err != nil || !inFolder || !entry.Type().IsRegular() || !utf8.ValidString(rel) {
				return true
			}
			info, err := entry.Info()
			if err != nil {
				return true
			}
			t := storableTime(durable.ModTime(in.path(rel), info))
			return yield(Arrival{PeerName: peer, Name: name, Path: rel, Size: info.Size(), ModTime: t, Time: t}, nil)
		})
	}
}

// walk visits all but folders below a folder, in no order, until visit returns
// false. Unlike fs.WalkDir it never holds all of a folder's names.
func (in *Inbox) walk(folder string, visit func(rel string, entry fs.DirEntry, err error) bool) bool {
	dir, err := os.Open(in.path(folder))
	if err == nil {
		defer dir.Close()
	}
	for err == nil {
		var entries []fs.DirEntry
		entries, err = dir.ReadDir(db.PageSize)
		for _, entry := range entries {
			rel := path.Join(folder, entry.Name())
			if entry.IsDir() && !in.walk(rel, visit) || !entry.IsDir() && !visit(rel, entry, nil) {
				return false
			}
		}
	}
	return errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) || visit(folder, nil, err)
}
