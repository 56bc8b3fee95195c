package watch

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/node/internal/outbox"
)

// asidePrefix hides a file from its writer while it is checked and deleted.
const asidePrefix = ".edged-aside."

// maxName leaves room in a file's name for asidePrefix, or for a number.
const maxName = 255 - len(asidePrefix)

// collectReceipts lets go of the jobs that are delivered, discarded or cancelled, and counts the rest.
func (f *folder) collectReceipts() {
	clear(f.awaited)
	now := f.clock.now()
	var changed []*file
	for _, file := range f.files {
		before := len(file.jobs)
		file.jobs = slices.DeleteFunc(file.jobs, func(job awaited) bool {
			s := job.Status()
			released := s.State == outbox.Delivered || s.State == outbox.Discarded || s.Unwanted
			if released {
				file.unwanted = file.unwanted || s.Unwanted
				file.owed = without(file.owed, job.peer)
			} else if s.State != outbox.Offered && s.State != outbox.Failed { // those wait for a person, and must not hold up new files
				f.awaited[job.peer]++
			}
			return released
		})
		// The receipts for a file that is deleted next need not be stored.
		if len(file.jobs) < before && (len(file.owed) > 0 || file.unwanted || f.deleteAt(file) > now) {
			changed = append(changed, file)
		}
	}
	for batch := range slices.Chunk(changed, batchSize) {
		_ = f.save(batch)
	}
	for _, file := range changed {
		if f.isDone(file) {
			f.letGo(file)
		}
	}
}

// deleteSource deletes a file unless it is held. It moves the file
// aside first: else a camera could write a new picture between the comparison
// and the deletion.
func (f *folder) deleteSource(file *file) error {
	if err := f.checkHolds(file); err != nil {
		return err
	}
	dir, name := filepath.Split(file.rel)
	aside := filepath.Join(dir, asidePrefix+tail(name))
	if err := f.rename(file.rel, aside); isGone(err) {
		return errOver
	} else if errors.Is(err, durable.ErrFull) {
		return f.deleteInPlace(file)
	} else if err != nil {
		return fmt.Errorf("delivered, but not deleted: %w", err)
	}
	path := f.path(aside)
	err := f.compare(path, file.hash)
	if err == nil {
		if err = f.share.do(func() error { return f.opt.DB.FS().Remove(path) }); err == nil {
			file.deleted, file.dirty = true, file.stored
			return nil
		}
	}
	file.stale = true
	if _, backErr := f.putBack(aside, name); backErr != nil { // then the next scan does it
		return backErr
	}
	return err
}

// deleteInPlace is for a full disk that has no room for another name. It looks at the file
// once more just before it deletes it, which leaves a camera only an instant to replace it.
func (f *folder) deleteInPlace(file *file) error {
	path := f.path(file.rel)
	before, err := f.share.lstat(path)
	if err == nil {
		err = f.compare(path, file.hash)
	}
	if err == nil {
		err = f.share.do(func() error {
			if now, err := lstat(path); err != nil || now.stamp != before.stamp {
				return errOver
			}
			return f.opt.DB.FS().Remove(path)
		})
	}
	if file.stale = err != nil; err == nil {
		file.deleted, file.dirty = true, file.stored
	}
	return err
}

// syncDeletions keeps a power cut from bringing deleted files back. On a camera that
// is switched off after each flush, they would come back every time.
func (f *folder) syncDeletions(batch []*task) {
	synced := map[string]bool{}
	for _, t := range batch {
		if dir := f.path(filepath.Dir(t.rel)); t.deleted && !synced[dir] {
			synced[dir] = true
			_ = f.share.do(func() error { return f.opt.DB.FS().SyncDir(dir) }) // a file that does come back is only asked about again
		}
	}
}

// rename gives a file a name that is not taken.
func (f *folder) rename(from, to string) error {
	from, to = f.path(from), f.path(to)
	return f.share.do(func() error { return f.opt.DB.FS().RenameNew(from, to) })
}

// compare returns errOver unless the file at path has the content that was signed for.
func (f *folder) compare(path string, signed contentHash) error {
	src, err := f.share.openSource(path)
	if err != nil {
		return err
	}
	defer src.close()
	found, err := src.hash()
	if err == nil && found != signed {
		return errOver
	}
	return err
}

// putBack gives a file that was moved aside its name again, or a keptName if a
// newer file has taken it, and returns its path.
func (f *folder) putBack(aside, name string) (string, error) {
	own := filepath.Join(filepath.Dir(aside), name)
	for n, rel := 1, own; ; n, rel = n+1, keptName(own, n) {
		if err := f.rename(aside, rel); !errors.Is(err, fs.ErrExist) {
			return rel, err
		}
	}
}

// keptName is the nth other name for a file. It is still sent under its own,
// by which a peer that has it already will know it.
func keptName(rel string, n int) string {
	dir, name := filepath.Split(rel)
	return fmt.Sprintf("%sedged~%d.%s", dir, n, tail(name))
}

var keptMark = regexp.MustCompile(`^(edged~\d+\.)+`)

// ownName is the inverse of keptName, and leaves other names as they are.
func ownName(rel string) string {
	dir, name := filepath.Split(rel)
	return dir + cmp.Or(keptMark.ReplaceAllString(name, ""), name)
}

// tail shortens a very long name, keeping its extension.
func tail(name string) string {
	if len(name) <= maxName {
		return name
	}
	return strings.ToValidUTF8(name[len(name)-maxName:], "")
}
