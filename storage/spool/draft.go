package spool

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/durable"
)

// maxHeld is the size up to which a draft waits in memory, to share a file.
const maxHeld = 64 << 10

// A Draft is a copied original that is not yet an entry.
type Draft struct {
	Entry

	spool  *Spool
	borrow bool
	held   []byte        // what is sealed and not yet written
	file   *durable.File // nil for a small draft, and after Commit or Abort
}

// lastReserve is what a draft that borrows leaves for the database.
const lastReserve = 1 << 20

// Room returns durable.ErrFull unless the disk can spare size bytes. To borrow
// is to take them from the space that is kept free.
func (s *Spool) Room(size int64, borrow bool) error {
	if borrow {
		size -= max(0, s.fs.MinFree-lastReserve)
	}
	return s.fs.Room(s.dir, size)
}

// Create copies body into the spool. The caller must Commit or Abort the result.
// A disk without Room gives durable.ErrFull, here or from Commit.
func (s *Spool) Create(body io.Reader, borrow bool) (d *Draft, err error) {
	d = &Draft{Entry: Entry{key: seal.NewSecret()}, spool: s, borrow: borrow}
	if d.Size, err = seal.Encrypt(draftWriter{d}, body, d.key); err != nil {
		d.Abort()
		return nil, err
	}
	return d, nil
}

type draftWriter struct{ *Draft }

func (d draftWriter) Write(p []byte) (int, error) {
	if d.file == nil && len(d.held)+len(p) <= maxHeld {
		d.held = append(d.held, p...)
		return len(p), nil
	}
	if err := d.open(); err != nil {
		return 0, err
	}
	if d.held != nil {
		if _, err := d.write(d.held); err != nil {
			return 0, err
		}
		d.held = nil
	}
	return d.write(p)
}

func (d *Draft) write(p []byte) (int, error) {
	if err := d.spool.Room(int64(len(p)), d.borrow); err != nil {
		return 0, err
	}
	return d.file.Write(p)
}

// newName sorts after the earlier ones, so that the queue's index grows at one
// end. Its random part keeps it unique in a folder that was put back.
func (s *Spool) newName() string {
	return fmt.Sprintf("%014x%s", s.named.Add(1), strings.ToLower(rand.Text()[:12]))
}

// open gives the draft a file, unless it has one.
func (d *Draft) open() (err error) {
	if d.file == nil {
		d.File = d.spool.newName()
		d.file, err = d.spool.fs.Create(d.spool.path(d.File+durable.TempSuffix), 0o600)
	}
	return err
}

// Commit stores record with the original, encrypted, and returns once both will
// survive a power cut. A small entry may share its file with those that are
// committed meanwhile under the same group. After an error the draft is gone.
func (d *Draft) Commit(record []byte, group string) (_ *Entry, err error) {
	defer d.Abort()
	if len(record) > maxRecord {
		return nil, fmt.Errorf("the queue record has %d bytes, and the limit is %d", len(record), maxRecord)
	}
	d.Record = record
	if d.file != nil || d.borrow {
		err = d.spool.commit([]*Draft{d})
	} else {
		err = d.spool.small.Join(group, d, d.spool.commit)
	}
	if err != nil {
		return nil, err
	}
	return new(d.Entry), nil
}

// commit completes the first draft's file, with all the drafts in it.
func (s *Spool) commit(drafts []*Draft) error {
	first := drafts[0]
	if err := first.open(); err != nil {
		return err
	}
	var parts [][]byte
	var offset int64
	for _, d := range drafts {
		d.File, d.Entries, d.offset = first.File, len(drafts), offset
		trailer := s.trailer(&d.Entry)
		parts, offset = append(parts, d.held, trailer), offset+seal.EncryptedSize(d.Size)+int64(len(trailer))
		d.End = offset
	}
	if _, err := first.write(slices.Concat(parts...)); err != nil {
		return err
	}
	if err := first.file.Sync(); err != nil {
		return err
	}
	if err := s.fs.Rename(first.file.Name(), s.path(first.File)); err != nil {
		return err
	}
	if err := s.fs.SyncDir(s.dir); err != nil {
		return errors.Join(err, s.fs.Remove(s.path(first.File)))
	}
	_ = first.file.Close() // it is synced
	first.file = nil
	return nil
}

// Abort discards the draft, unless it was committed.
func (d *Draft) Abort() {
	if d.file != nil {
		// What a failure here leaves behind, the next Open removes.
		_ = d.file.Close()
		_ = d.spool.fs.Remove(d.file.Name())
		d.file = nil
	}
}
