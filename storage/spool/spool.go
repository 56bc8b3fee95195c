// Package spool keeps the originals of queued files, encrypted. Each entry
// carries its own queue record, so the queue can be rebuilt from the folder.
//
// Small entries that come together share a file, and so one sync.
package spool

import (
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

	small durable.GroupCommit[*Draft]
}

// An Entry is an original that is safely in the spool.
type Entry struct {
	File    string // its name in the spool
	Entries int    // how many the file holds
	Size    int64  // of the original
	Record  []byte // as given to Commit

	offset int64 // in the file
	key    seal.Secret
}

// ID begins with e.File, and is no other entry's.
func (e *Entry) ID() string {
	if e.offset == 0 {
		return e.File
	}
	return fmt.Sprintf("%s.%x", e.File, e.offset)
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
			var found []*Entry
			found, err = s.load(name)
			entries = append(entries, found...)
			if isDamage(err) {
				err = s.setAside(name, found, err, log)
			}
		}
		if err != nil {
			return nil, nil, fmt.Errorf("reading the spool: %w", err)
		}
	}
	// The last run may have died between a rename and its sync.
	return s, entries, s.fs.SyncDir(s.dir)
}

// setAside reports a damaged file, and renames it unless some of it can still be sent.
func (s *Spool) setAside(name string, intact []*Entry, damage error, log *slog.Logger) error {
	const message = "a queued file is damaged and cannot be sent"
	if len(intact) > 0 {
		log.Error(message, "error", damage, "file", s.path(name), "intact_beside_it", len(intact))
		return nil
	}
	log.Error(message, "error", damage, "set_aside", s.path(name+damagedSuffix))
	return s.fs.Rename(s.path(name), s.path(name+damagedSuffix))
}

func (s *Spool) path(name string) string { return filepath.Join(s.dir, name) }

// A Reader reads an entry's original. A damaged part gives seal.ErrOpen.
type Reader struct {
	*io.SectionReader
	io.Closer
}

// Read opens an entry.
func (s *Spool) Read(e *Entry) (*Reader, error) {
	file, err := os.Open(s.path(e.File))
	if err != nil {
		return nil, err
	}
	sealed := io.NewSectionReader(file, e.offset, seal.EncryptedSize(e.Size))
	return &Reader{io.NewSectionReader(seal.NewDecrypter(sealed, e.Size, e.key), 0, e.Size), file}, nil
}

// Remove removes a file, with all its entries, for good. Concurrent calls share a sync.
func (s *Spool) Remove(file string) error {
	if err := s.fs.Remove(s.path(file)); err != nil {
		return err
	}
	return s.fs.SyncDir(s.dir)
}
