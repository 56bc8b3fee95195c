package inbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/edged/edged/storage/db"
)

// sweepPause keeps a sender whose quota is full from causing a sweep with each retry.
const sweepPause = 2 * time.Second

// stuckPause does the same for an inbox that held files keep over its limit.
const stuckPause = time.Minute

// RemoveIf deletes the arrivals after since and up to until that chosen picks, unless they are held.
func (in *Inbox) RemoveIf(since, until uint64, chosen func(Arrival) bool) error {
	_, err := in.delete(filter(in.indexed(since, min(until, in.Last())), chosen))
	return err
}

// Remove deletes a file, or a folder's files, whoever holds them, and returns how many
// there were. name is an Arrival's Path, the start of one, or an absolute path in the inbox.
func (in *Inbox) Remove(name string) (removed int, err error) {
	files, err := in.named(name)
	if err != nil {
		return 0, err
	}
	return in.delete(files)
}

// HoldsOn returns who holds the files that Remove would delete, and how many of them.
func (in *Inbox) HoldsOn(name string) (map[string]int64, error) {
	files, err := in.named(name)
	if err != nil {
		return nil, err
	}
	holds := map[string]int64{}
	for file, err := range files {
		if err != nil {
			return nil, err
		}
		if a, err := in.At(file.Path); err == nil {
			file = a
		}
		for _, holder := range in.opts.Holds(file) {
			holds[holder]++
		}
	}
	return holds, nil
}

// named returns the files that a name stands for. Each has only its Path.
func (in *Inbox) named(name string) (iter.Seq2[Arrival, error], error) {
	rel := path.Clean(strings.TrimPrefix(name, in.dir+"/"))
	if !filepath.IsLocal(rel) || rel == "." {
		return nil, fmt.Errorf("%q is not a path within the inbox: name it as `edgectl inbox` lists it", name)
	}
	// Links, which only other programs put here, are never followed.
	for part := rel; part != "."; part = path.Dir(part) {
		if info, err := os.Lstat(in.path(part)); err != nil || part != rel && !info.IsDir() {
			return nil, fmt.Errorf("%q in the inbox: %w; `edgectl inbox` lists what is there", name, fs.ErrNotExist)
		}
	}
	return func(yield func(Arrival, error) bool) {
		if info, err := os.Lstat(in.path(rel)); err != nil || !info.IsDir() {
			yield(Arrival{Path: rel}, err)
			return
		}
		in.walk(rel, func(file string, _ fs.DirEntry, err error) bool { return yield(Arrival{Path: file}, err) })
	}, nil
}

// delete removes files and their arrivals, and goes on past a file that it cannot
// remove. One that has a Seq is spared if it is held, or its path has since gone to another file.
func (in *Inbox) delete(files iter.Seq2[Arrival, error]) (removed int, err error) {
	defer in.fileCount.expire()
	var firstErr error
	err = inChunks(files, func(chunk []Arrival) error {
		var deleted []Arrival
		for _, a := range chunk {
			seq, ok, err := in.deleteFile(a)
			if ok {
				deleted = append(deleted, Arrival{Seq: seq, Path: a.Path})
			}
			firstErr = cmp.Or(firstErr, err)
		}
		removed += len(deleted)
		return in.forgetGone(deleted)
	})
	return removed, cmp.Or(err, firstErr)
}

func (in *Inbox) deleteFile(a Arrival) (seq uint64, deleted bool, err error) {
	if !in.claim(a.Path) {
		return 0, false, nil // a new file is landing there
	}
	defer in.unclaim(a.Path)
	in.deleting.Lock()
	defer in.deleting.Unlock()
	now, err := in.At(a.Path) // a manifest may have listed it meanwhile
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err != nil || a.Seq != 0 && (a.Seq != now.Seq || in.gone(now) || len(in.opts.Holds(now)) > 0) {
		return 0, false, err
	}
	if err := in.fs.Remove(in.path(a.Path)); err != nil {
		return 0, false, err
	}
	in.removeEmpty(path.Dir(a.Path))
	return now.Seq, true, nil
}

// removeEmpty removes a folder and its parents while they are empty. A peer's
// own folder stays, since programs may be watching it.
func (in *Inbox) removeEmpty(folder string) {
	in.folders.Lock()
	defer in.folders.Unlock()
	for strings.Contains(folder, "/") && in.fs.Remove(in.path(folder)) == nil {
		folder = path.Dir(folder)
	}
}

// forgetGone takes files that have gone out of the index. It syncs their folders
// first, or a power cut could bring back a file that nothing lists.
func (in *Inbox) forgetGone(gone []Arrival) error {
	synced := map[string]bool{}
	for _, a := range gone {
		// A folder that has gone too is covered by the sync of its parent.
		for folder := path.Dir(a.Path); !synced[folder]; folder = path.Dir(folder) {
			synced[folder] = true
			if err := in.fs.SyncDir(in.path(folder)); err == nil {
				break
			} else if !isAbsent(err) {
				return err
			}
		}
	}
	if len(gone) == 0 {
		return nil
	}
	return in.db.Update(func(tx *db.Tx) (err error) {
		for _, a := range gone {
			err = errors.Join(err, forget(tx, a.Seq))
		}
		return err
	})
}

// TidyNow is Tidy after many files have been released.
func (in *Inbox) TidyNow() {
	in.tidying.Lock()
	in.stuckAt = time.Time{}
	in.tidying.Unlock()
	in.Tidy()
}

// Tidy keeps the inbox within MaxBytes, and the index in step with the files.
func (in *Inbox) Tidy() {
	if !in.tidying.TryLock() {
		return // another call is tidying, and the next arrival checks again
	}
	defer in.tidying.Unlock()
	for {
		var due, over bool
		err := in.db.View(func(tx *db.Tx) error {
			due = tx.Number(counters, lastKey) >= tx.Number(totals, nextSweepKey)
			over = in.opts.MaxBytes > 0 && int64(tx.Number(totals, bytesKey)) > in.opts.MaxBytes && tx.Number(totals, filesKey) > 1
			return nil
		})
		over = over && time.Since(in.stuckAt) >= stuckPause
		removed := 0
		if err == nil && (due || over) {
			err = in.sweepLocked()
		}
		if err == nil && over {
			removed, err = in.trimLocked()
		}
		if err != nil {
			in.opts.Log.Warn("the inbox could not be tidied", "error", err)
		}
		if err != nil || removed == 0 {
			return
		}
	}
}

// trimLocked deletes the oldest files, by the order of arrival and never by a date.
// It goes a tenth below the limit, so that sweeps are rare, and spares the newest
// and those that are held.
func (in *Inbox) trimLocked() (removed int, err error) {
	var files, bytes int64
	err = in.db.View(func(tx *db.Tx) error {
		files, bytes = int64(tx.Number(totals, filesKey)), int64(tx.Number(totals, bytesKey))
		return nil
	})
	if err != nil || bytes <= in.opts.MaxBytes {
		return 0, err
	}
	spared := false
	removed, err = in.delete(func(yield func(Arrival, error) bool) {
		for a, err := range in.indexed(0, in.Last()) {
			if files == 1 || bytes <= in.opts.MaxBytes-in.opts.MaxBytes/10 {
				return
			}
			files--
			if err == nil && len(in.opts.Holds(a)) > 0 {
				in.opts.Spared(a)
				spared = true
				continue
			}
			if !yield(a, err) {
				return
			}
			bytes -= a.Size
		}
	})
	if spared && bytes > in.opts.MaxBytes {
		in.stuckAt = time.Now()
	}
	if removed > 0 {
		in.opts.Log.Info("deleted the oldest files to keep the inbox within its limit", "files", removed)
	}
	return removed, err
}

func (in *Inbox) sweepIfStale() error {
	in.tidying.Lock()
	defer in.tidying.Unlock()
	if time.Since(in.lastSweep) < sweepPause {
		return nil
	}
	return in.sweepLocked()
}

// sweepLocked forgets the files that other programs took away. It needs tidying.
func (in *Inbox) sweepLocked() error {
	if err := inChunks(filter(in.indexed(0, in.Last()), in.gone), in.forgetGone); err != nil {
		return err
	}
	in.lastSweep = time.Now()
	return in.db.Update(in.planSweep)
}

// planSweep puts the next sweep off until the index has doubled, so that
// sweeps cost a constant number of stat calls for each arrival.
func (in *Inbox) planSweep(tx *db.Tx) error {
	tx.PutNumber(totals, nextSweepKey, tx.Number(counters, lastKey)+max(tx.Number(totals, filesKey), 4*db.PageSize))
	return nil
}
