package inbox

import (
	"encoding/binary"
	"encoding/json"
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

// loadIndex rebuilds the index after a repair or a restore, from the arrivals
// that are left and then from the files, so that all are listed and retention reaches them.
func (in *Inbox) loadIndex() error {
	var built bool
	err := in.db.View(func(tx *db.Tx) error {
		built = tx.Number(totals, nextSweepKey) != 0
		return nil
	})
	if err != nil || built {
		return err
	}
	for _, b := range []db.Bucket{paths, totals, unlisted} { // a crash may have cut the last rebuild short
		if err := in.drain(b, func(*db.Tx, []byte) error { return nil }); err != nil {
			return err
		}
	}
	if err := in.updateEach(in.indexed(0, math.MaxUint64), index); err != nil {
		return err
	}
	err = in.updateEach(in.findFiles(), func(tx *db.Tx, a Arrival) error {
		if tx.Get(paths, []byte(a.Path)) != nil {
			return nil
		}
		since1902 := max(a.ModTime.Sub(time.Unix(math.MinInt32, 0)), 0)
		return putJSON(tx, unlisted, append(binary.BigEndian.AppendUint64(nil, uint64(since1902)), a.Path...), a)
	})
	if err != nil {
		return err
	}
	err = in.drain(unlisted, func(tx *db.Tx, value []byte) error {
		var a Arrival
		if err := json.Unmarshal(value, &a); err != nil {
			return err
		}
		in.lastSeq++
		a.Seq = in.lastSeq
		return index(tx, a)
	})
	if err != nil {
		return err
	}
	return in.db.Update(in.planSweep)
}

// drain empties a bucket in order, and calls take with each value.
func (in *Inbox) drain(b db.Bucket, take func(*db.Tx, []byte) error) (err error) {
	for n := commitSize; n == commitSize && err == nil; {
		n = 0
		err = in.db.Update(func(tx *db.Tx) error {
			for key, value := range tx.Scan(b, nil) {
				tx.Delete(b, key)
				if err := take(tx, value); err != nil {
					return err
				}
				if n++; n == commitSize {
					break
				}
			}
			return nil
		})
	}
	return err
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
			t := plausible(durable.ModTime(in.path(rel), info))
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
		entries, err = dir.ReadDir(page)
		for _, entry := range entries {
			rel := path.Join(folder, entry.Name())
			if entry.IsDir() && !in.walk(rel, visit) || !entry.IsDir() && !visit(rel, entry, nil) {
				return false
			}
		}
	}
	return errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) || visit(folder, nil, err)
}
