package inbox

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
)

// A landing is a staged file on its way into the inbox.
type landing struct {
	receiptRecord
	transfer           Transfer
	settled            []Range
	fingerprint, proof []byte
	members            []uint64 // of a manifest
	moved              bool     // only the folder's sync is left to do
}

// maxTries bounds the names tried in one landing.
const maxTries = 8

// land commits the receipt, moves the file and syncs its folder. If it fails,
// the landing is kept for a retry, whether or not the commit was made.
func (in *Inbox) land(l *landing) error {
	in.setUnlanded(l.transfer, nil)
	err := in.move(l)
	if err == nil {
		err = in.fs.SyncDir(filepath.Dir(in.path(l.Arrival.Path)))
		if errors.Is(err, fs.ErrNotExist) {
			err = in.fs.SyncDir(in.staging) // a reader took the whole folder away
		}
	}
	if err != nil {
		in.setUnlanded(l.transfer, l)
		return fmt.Errorf("moving a file into the inbox: %w", err)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.unlanded, l.transfer)
	return nil
}

// commitReceiptOnly commits the receipt of a file that is in the inbox already.
func (in *Inbox) commitReceiptOnly(l *landing) error {
	return in.db.Update(func(tx *db.Tx) error { return in.record(tx, l) })
}

func (in *Inbox) setUnlanded(t Transfer, l *landing) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.unlanded[t] = l
}

// isLanding reports whether t may have a receipt, though its file is not in place.
func (in *Inbox) isLanding(t Transfer) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	_, ok := in.unlanded[t]
	return ok
}

// retryLanding tries a landing again, if t's has failed.
func (in *Inbox) retryLanding(t Transfer) error {
	in.mu.Lock()
	l, landing := in.unlanded[t]
	if landing {
		in.unlanded[t] = nil
	}
	in.mu.Unlock()
	switch {
	case l != nil:
		return in.land(l)
	case landing:
		return errors.New("the file is being moved into the inbox")
	}
	return nil
}

// findUnlanded finds a failed landing of a peer's file by its fingerprint.
func (in *Inbox) findUnlanded(peer identity.ID, fingerprint []byte) (Transfer, bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for t, l := range in.unlanded {
		if l != nil && t.Peer == peer && bytes.Equal(l.fingerprint, fingerprint) {
			return t, true
		}
	}
	return Transfer{}, false
}

// retryLandings tries the failed landings again that their sender will not ask about.
func (in *Inbox) retryLandings(series Transfer, r Range) {
	var owed []Transfer
	in.mu.Lock()
	for t := range in.unlanded {
		if t.within(series, r) {
			owed = append(owed, t)
		}
	}
	in.mu.Unlock()
	for _, t := range owed {
		_ = in.retryLanding(t) // it is tried again later
	}
}

func (in *Inbox) move(l *landing) (err error) {
	if l.moved {
		return nil
	}
	if modTime := l.Arrival.ModTime; !modTime.IsZero() {
		// A file system that cannot hold this time still takes the file.
		if err := in.fs.SetModTime(in.stagedPath(l.transfer), modTime); err != nil && !isInvalidForDisk(err) {
			return err
		}
	}
	portable := false
	for range maxTries {
		err = in.moveAs(l, safePath(l.Arrival.PeerName, l.Arrival.Name, portable))
		switch {
		case errors.Is(err, fs.ErrExist), errors.Is(err, fs.ErrNotExist):
			// Another program took the name or removed the folder just now.
		case isInvalidForDisk(err) && !portable:
			portable = true
		default:
			l.moved = err == nil
			return err
		}
	}
	return err
}

// isInvalidForDisk reports whether a file system objects to a name or a value as such.
func isInvalidForDisk(err error) bool {
	for _, errno := range []syscall.Errno{syscall.EINVAL, syscall.EILSEQ, syscall.ENAMETOOLONG, syscall.EPERM, syscall.ERANGE} {
		if errors.Is(err, errno) {
			return true
		}
	}
	return false
}

// moveAs makes one try at the path that parts spell, or at a numbered one if that is taken.
func (in *Inbox) moveAs(l *landing, parts []string) error {
	folder, err := in.makePath(parts[:len(parts)-1])
	if err != nil {
		return err
	}
	name := parts[len(parts)-1]
	seq := in.beginArrival()
	defer in.endArrival(seq)
	rel := path.Join(folder, name)
	if !in.claimFree(rel) {
		if rel = path.Join(folder, numbered(name, seq)); !in.claimFree(rel) {
			return fs.ErrExist
		}
	}
	defer in.unclaim(rel)

	if err := in.markMembers(l.members, seq); err != nil {
		return err
	}
	earlier := l.Arrival.Seq
	l.Arrival.Seq, l.Arrival.Path = seq, rel
	err = in.db.Update(func(tx *db.Tx) error {
		in.saveSkip(tx)
		return errors.Join(in.record(tx, l), forget(tx, earlier), index(tx, l.Arrival))
	})
	if err != nil {
		return err
	}
	return in.fs.RenameNew(in.stagedPath(l.transfer), in.path(rel))
}

// maxSyncedDirs bounds Inbox.syncedDirs.
const maxSyncedDirs = 4096

// makePath makes nested folders in the inbox and returns the innermost. It goes
// round a file or a link that has a folder's name, always the same way.
func (in *Inbox) makePath(names []string) (rel string, err error) {
	in.folders.Lock()
	defer in.folders.Unlock()
	if _, err := os.Stat(in.dir); err != nil { // someone emptied it with rm -r
		if err := in.makeFolders(); err != nil {
			return "", err
		}
	}
	for _, name := range names {
		parent := rel
		rel = path.Join(parent, name)
		info, err := os.Lstat(in.path(rel))
		for n := uint64(1); err == nil && !info.IsDir(); n++ {
			rel = path.Join(parent, numbered(name, n))
			info, err = os.Lstat(in.path(rel))
		}
		if err == nil && in.syncedDirs[rel] {
			continue
		}
		// A folder that is there may be from a run that died before its sync.
		if err != nil {
			delete(in.syncedDirs, rel)
			if err := in.fs.Mkdir(in.path(rel), folderMode); err != nil {
				return "", err
			}
		}
		if err := in.fs.SyncDir(in.path(parent)); err != nil {
			return "", err
		}
		if len(in.syncedDirs) == maxSyncedDirs {
			clear(in.syncedDirs)
		}
		in.syncedDirs[rel] = true
	}
	return rel, nil
}

// claim gives the caller the sole right to fill or empty a path, until unclaim.
func (in *Inbox) claim(rel string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.claimed[rel] {
		return false
	}
	in.claimed[rel] = true
	return true
}

// claimFree claims a path that nothing has. The file system is asked, since it
// alone knows whether it tells names apart by case or Unicode form.
func (in *Inbox) claimFree(rel string) bool {
	if !in.claim(rel) {
		return false
	}
	if _, err := os.Lstat(in.path(rel)); err == nil {
		in.unclaim(rel)
		return false
	}
	return true
}

func (in *Inbox) unclaim(rel string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.claimed, rel)
}
