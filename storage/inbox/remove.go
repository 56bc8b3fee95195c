package inbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/edged/edged/storage/db"
)

// sweepPause keeps a sender whose quota is full from causing a sweep with each retry.
const sweepPause = 2 * time.Second

// Remove deletes a file, or a folder's files, and returns how many there were.
// name is an Arrival's Path, the start of one, or an absolute path in the inbox.
func (in *Inbox) Remove(name string) (removed int, err error) {
	rel := path.Clean(strings.TrimPrefix(name, in.dir+"/"))
	if !filepath.IsLocal(rel) || rel == "." {
		return 0, fmt.Errorf("%q is not a path within the inbox: name it as `edgectl inbox` lists it", name)
	}
	// Links, which only other programs put here, are never followed.
	for part := rel; part != "."; part = path.Dir(part) {
		if info, err := os.Lstat(in.path(part)); err != nil || part != rel && !info.IsDir() {
			return 0, fmt.Errorf("%q in the inbox: %w; `edgectl inbox` lists what is there", name, fs.ErrNotExist)
		}
	}
	var doomed []Arrival
	err = filepath.WalkDir(in.path(rel), func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			doomed = append(doomed, Arrival{Path: strings.TrimPrefix(file, in.dir+"/")})
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return in.delete(doomed)
}

// delete removes files and their arrivals. One that has a Seq is spared if its
// path has since gone to another file.
func (in *Inbox) delete(doomed []Arrival) (removed int, err error) {
	for batch := range slices.Chunk(doomed, page) {
		var seqs []uint64
		for _, a := range batch {
			seq, deleted, deleteErr := in.deleteFile(a)
			if deleted {
				seqs = append(seqs, seq)
			}
			if err == nil {
				err = deleteErr
			}
		}
		removed += len(seqs)
		if forgetErr := in.forgetAll(seqs); forgetErr != nil {
			return removed, forgetErr
		}
	}
	return removed, err
}

func (in *Inbox) deleteFile(a Arrival) (seq uint64, deleted bool, err error) {
	if !in.claim(a.Path) {
		return 0, false, nil // a new file is landing there
	}
	defer in.unclaim(a.Path)
	err = in.db.View(func(tx *db.Tx) error {
		seq = tx.Number(paths, []byte(a.Path))
		return nil
	})
	if err != nil || a.Seq != 0 && (a.Seq != seq || in.gone(a)) {
		return 0, false, err
	}
	if err := in.fs.Remove(in.path(a.Path)); err != nil {
		return 0, false, err
	}
	in.removeEmpty(path.Dir(a.Path))
	return seq, true, nil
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

func (in *Inbox) forgetAll(seqs []uint64) error {
	return in.db.Update(func(tx *db.Tx) (err error) {
		for _, seq := range seqs {
			err = errors.Join(err, forget(tx, seq))
		}
		return err
	})
}

// tidy keeps the inbox within MaxBytes, and the index in step with the files.
func (in *Inbox) tidy() {
	if !in.tidying.TryLock() {
		return // whoever has it looks again before leaving
	}
	defer in.tidying.Unlock()
	for {
		var due, over bool
		err := in.db.View(func(tx *db.Tx) error {
			due = tx.Number(counters, lastKey) >= tx.Number(totals, nextSweepKey)
			over = in.opts.MaxBytes > 0 && int64(tx.Number(totals, bytesKey)) > in.opts.MaxBytes && tx.Number(totals, filesKey) > 1
			return nil
		})
		removed := 0
		if err == nil && (due || over) {
			err = in.sweep()
		}
		if err == nil && over {
			removed, err = in.trim()
		}
		if err != nil {
			in.opts.Log.Warn("the inbox could not be tidied", "error", err)
		}
		if err != nil || removed == 0 {
			return
		}
	}
}

// trim deletes the oldest files, by the order of arrival and never by a date.
// It goes a tenth below the limit, so that sweeps are rare, and spares the newest.
func (in *Inbox) trim() (removed int, err error) {
	files, bytes, err := in.Totals()
	if err != nil || bytes <= in.opts.MaxBytes {
		return 0, err
	}
	var doomed []Arrival
	for a, err := range in.indexed(0, in.Last()) {
		if err != nil {
			return 0, err
		}
		if files == 1 || bytes <= in.opts.MaxBytes-in.opts.MaxBytes/10 {
			break
		}
		doomed = append(doomed, a)
		files, bytes = files-1, bytes-a.Size
	}
	if removed, err = in.delete(doomed); removed > 0 {
		in.opts.Log.Info("deleted the oldest files to keep the inbox within its limit", "files", removed)
	}
	return removed, err
}

func (in *Inbox) sweepUnlessFresh() error {
	in.tidying.Lock()
	defer in.tidying.Unlock()
	if time.Since(in.lastSweep) < sweepPause {
		return nil
	}
	return in.sweep()
}

// sweep forgets the files that other programs took away. The caller holds tidying.
func (in *Inbox) sweep() error {
	var gone []uint64
	for a, err := range in.indexed(0, in.Last()) {
		if err != nil {
			return err
		}
		if in.gone(a) {
			gone = append(gone, a.Seq)
		}
	}
	for batch := range slices.Chunk(gone, 4*page) {
		if err := in.forgetAll(batch); err != nil {
			return err
		}
	}
	in.lastSweep = time.Now()
	return in.db.Update(in.planSweep)
}

// planSweep puts the next sweep off until the index has doubled, so that each
// arrival pays for a few looks at most.
func (in *Inbox) planSweep(tx *db.Tx) error {
	tx.PutNumber(totals, nextSweepKey, tx.Number(counters, lastKey)+max(tx.Number(totals, filesKey), 4*page))
	return nil
}
