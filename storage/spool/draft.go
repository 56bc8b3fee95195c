package spool

import (
	"bytes"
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

	written  int64
	reserved int64 // the size of file, if that is the reserve
}

// lastFree is what a draft that borrows leaves of the free space.
const lastFree = 1 << 20

// Room returns durable.ErrFull unless the disk can spare size bytes. To borrow
// is to take them from the space that is kept free, or else from the reserve.
func (s *Spool) Room(size int64, borrow bool) error {
	err := s.freeRoom(size, borrow)
	if err != nil && borrow && s.reserve.fits(seal.EncryptedSize(size)) {
		return nil
	}
	return err
}

func (s *Spool) freeRoom(size int64, borrow bool) error {
	if borrow {
		size -= max(0, s.fs.MinFree-lastFree)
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

// Original reads back what was copied, until Commit or Abort.
func (d *Draft) Original() *io.SectionReader {
	var sealed io.ReaderAt = bytes.NewReader(d.held)
	if d.file != nil {
		sealed = d.file
	}
	return io.NewSectionReader(seal.NewDecrypter(io.NewSectionReader(sealed, 0, seal.EncryptedSize(d.Size)), d.Size, d.key), 0, d.Size)
}

type draftWriter struct{ *Draft }

func (d draftWriter) Write(p []byte) (int, error) {
	if d.file == nil && len(d.held)+len(p) <= maxHeld {
		d.held = append(d.held, p...)
		return len(p), nil
	}
	if d.held != nil {
		if err := d.write(d.held); err != nil {
			return 0, err
		}
		d.held = nil
	}
	return len(p), d.write(p)
}

func (d *Draft) write(p []byte) (err error) {
	if d.reserved == 0 {
		err = d.append(p)
		if d.borrow && errors.Is(err, durable.ErrFull) && d.moveToReserve() {
			return d.write(p)
		}
	} else if d.written+int64(len(p)) > d.reserved-reserveFooterSize {
		err = fmt.Errorf("%w: the disk is full, and the file is larger than the reserve of %d MiB; free some of it", durable.ErrFull, d.reserved>>20)
	} else {
		err = d.file.WriteAt(p, d.written)
	}
	d.written += int64(len(p))
	return err
}

func (d *Draft) append(p []byte) (err error) {
	if err := d.spool.freeRoom(int64(len(p)), d.borrow); err != nil {
		return err
	}
	if d.file == nil {
		if d.file, err = d.spool.fs.Create(d.spool.path(d.name()+durable.TempSuffix), 0o600); err != nil {
			return err
		}
	}
	_, err = d.file.Write(p)
	return err
}

// moveToReserve reports whether the reserve now holds what has been written so far.
func (d *Draft) moveToReserve() bool {
	file, size := d.spool.reserve.lend()
	if file == nil {
		return false
	}
	old := *d
	defer old.Abort()
	d.file, d.reserved, d.written = file, size, 0
	piece := make([]byte, maxHeld)
	for d.written < old.written {
		n, err := old.file.ReadAt(piece[:min(maxHeld, old.written-d.written)], d.written)
		if err != nil || d.write(piece[:n]) != nil {
			return false
		}
	}
	return true
}

// newName sorts after the earlier ones, so that the queue's index grows at one
// end. Its random part keeps it unique in a folder that was put back.
func (s *Spool) newName() string {
	return fmt.Sprintf("%014x%s", s.named.Add(1), strings.ToLower(rand.Text()[:12]))
}

// name returns the name of the draft's file in the spool, which it chooses when first asked.
func (d *Draft) name() string {
	if d.File == "" {
		d.File = d.spool.newName()
	}
	return d.File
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
	var parts [][]byte
	var offset int64
	for _, d := range drafts {
		d.File, d.Entries, d.offset = first.name(), len(drafts), offset
		trailer := s.trailer(&d.Entry)
		parts, offset = append(parts, d.held, trailer), offset+seal.EncryptedSize(d.Size)+int64(len(trailer))
		d.End = offset
	}
	if err := first.write(slices.Concat(parts...)); err != nil {
		return err
	}
	if first.reserved > 0 {
		if err := first.file.WriteAt(reserveFooter(first.End), first.reserved-reserveFooterSize); err != nil {
			return err
		}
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
		if d.reserved == 0 {
			_ = d.spool.fs.Remove(d.file.Name())
		}
		d.file = nil
	}
	if d.reserved > 0 {
		d.spool.reserve.returned()
		d.reserved = 0
	}
}
