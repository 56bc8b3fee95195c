// Package spool keeps the originals of queued files, encrypted. Each entry
// carries its own queue record, so the queue can be rebuilt from the folder.
package spool

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/storage/db"
)

// damagedSuffix marks an entry that was set aside.
const damagedSuffix = ".damaged"

// A Spool is the folder of entries. It is safe for concurrent use.
type Spool struct {
	dir string
	fs  *durable.FS
	key seal.Secret
}

// An Entry is a file that is safely in the spool.
type Entry struct {
	ID     string
	Size   int64  // of the original
	Record []byte // as given to Commit
	key    seal.Secret
}

// Open returns the spool in d's folder, and its entries in no particular order.
// It removes unfinished entries, and reports and sets aside damaged ones.
func Open(d *db.DB, log *slog.Logger) (*Spool, []*Entry, error) {
	s := &Spool{dir: filepath.Join(d.Dir(), "spool"), fs: d.FS(), key: d.StoreKey()}
	if err := s.fs.MkdirAll(s.dir, 0o700); err != nil {
		return nil, nil, fmt.Errorf("making the spool: %w", err)
	}
	files, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the spool: %w", err)
	}
	var entries []*Entry
	for _, file := range files {
		name := file.Name()
		switch {
		case !file.Type().IsRegular() || strings.HasSuffix(name, damagedSuffix):
		case strings.HasSuffix(name, durable.TempSuffix):
			err = s.fs.Remove(s.path(name))
		default:
			var e *Entry
			if e, err = s.load(name); err == nil {
				entries = append(entries, e)
			} else if isDamage(err) {
				log.Error("a queued file is damaged and cannot be sent", "error", err, "set_aside", s.path(name+damagedSuffix))
				err = s.fs.Rename(s.path(name), s.path(name+damagedSuffix))
			}
		}
		if err != nil {
			return nil, nil, fmt.Errorf("reading the spool: %w", err)
		}
	}
	// The last run may have died between a rename and its sync.
	return s, entries, s.fs.SyncDir(s.dir)
}

func (s *Spool) path(name string) string { return filepath.Join(s.dir, name) }

// A Draft is a copied file that is not yet an entry.
type Draft struct {
	Size int64

	spool *Spool
	id    string
	key   seal.Secret
	file  *durable.File // nil after Commit or Abort
}

// Create copies body into the spool. The caller must Commit or Abort the result.
// A disk that is nearly full gives durable.ErrFull.
func (s *Spool) Create(body io.Reader) (*Draft, error) {
	d := &Draft{spool: s, id: strings.ToLower(rand.Text()), key: seal.NewSecret()}
	var err error
	if d.file, err = s.fs.Create(s.path(d.id+durable.TempSuffix), 0o600); err != nil {
		return nil, err
	}
	if d.Size, err = seal.Encrypt(d.file.Sparing(), body, d.key); err != nil {
		d.Abort()
		return nil, err
	}
	return d, nil
}

// Commit stores record with the file, encrypted, and returns once both will
// survive a power cut. After an error the draft is gone.
func (d *Draft) Commit(record []byte) (*Entry, error) {
	defer d.Abort()
	s := d.spool
	e := &Entry{ID: d.id, Size: d.Size, Record: record, key: d.key}
	if len(record) > maxRecord {
		return nil, fmt.Errorf("the queue record has %d bytes, and the limit is %d", len(record), maxRecord)
	}
	if _, err := d.file.Write(s.trailer(e)); err != nil {
		return nil, err
	}
	if err := d.file.Sync(); err != nil {
		return nil, err
	}
	if err := s.fs.Rename(d.file.Name(), s.path(e.ID)); err != nil {
		return nil, err
	}
	if err := s.fs.SyncDir(s.dir); err != nil {
		return nil, errors.Join(err, s.fs.Remove(s.path(e.ID)))
	}
	_ = d.file.Close() // it is synced
	d.file = nil
	return e, nil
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

// A Reader reads an entry's original. A damaged part gives seal.ErrOpen.
type Reader struct {
	*io.SectionReader
	io.Closer
}

// Read opens an entry.
func (s *Spool) Read(e *Entry) (*Reader, error) {
	file, err := os.Open(s.path(e.ID))
	if err != nil {
		return nil, err
	}
	return &Reader{io.NewSectionReader(seal.NewDecrypter(file, e.Size, e.key), 0, e.Size), file}, nil
}

// Remove removes an entry for good. Concurrent calls share a sync.
func (s *Spool) Remove(id string) error {
	if err := s.fs.Remove(s.path(id)); err != nil {
		return err
	}
	return s.fs.SyncDir(s.dir)
}
