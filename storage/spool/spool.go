package spool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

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
	log *slog.Logger

	reserve *reserve

	named atomic.Uint64 // the number in the last file's name
	small durable.GroupCommit[*Draft]
}

// A Location is where an entry lies.
type Location struct {
	File string `json:"file"` // its name in the spool
	End  int64  `json:"end"`
}

// An Entry is an original that is safely in the spool.
type Entry struct {
	Location
	Entries int    // how many the file holds, if it comes from Commit or Scan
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

// Open returns the spool in d's folder. Scan it before adding to it.
func Open(d *db.DB, log *slog.Logger) (*Spool, error) {
	s := &Spool{dir: filepath.Join(d.Dir(), "spool"), fs: d.FS(), key: d.StoreKey(), log: log, reserve: openReserve(d.FS(), d.Dir())}
	s.named.Store(d.Run() << 32)
	if err := s.fs.MkdirAll(s.dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the spool: %w", err)
	}
	return s, nil
}

// Scan calls found with the intact entries of each file, in no particular
// order. It removes unfinished files, and sets aside those with nothing intact.
func (s *Spool) Scan(found func(file string, intact []*Entry) error) error {
	return s.eachFile(func(name string) error { return s.scanFile(name, found) })
}

// Survey calls listed with each file's name, and reads the entries of those for which that reports true.
// It changes nothing, and reports false if it meets damage or an error.
func (s *Spool) Survey(listed func(file string) (read bool)) bool {
	return s.eachFile(func(name string) (err error) {
		if listed(name) {
			_, err = s.load(name)
		}
		return err
	}) == nil
}

// eachFile passes over the files that were set aside.
func (s *Spool) eachFile(visit func(name string) error) error {
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	for {
		files, err := dir.ReadDir(1024) // a backlog's names alone would take megabytes
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = s.Settle()
		}
		for i := 0; i < len(files) && err == nil; i++ {
			if files[i].Type().IsRegular() && !strings.HasSuffix(files[i].Name(), damagedSuffix) {
				err = visit(files[i].Name())
			}
		}
		if err != nil {
			return err
		}
	}
}

// Settle makes last the renames and removals of a run that died before it had synced them.
// An empty spool seldom needs that, since each Commit does it too.
func (s *Spool) Settle() error { return s.fs.SyncOnce(s.dir) }

func (s *Spool) scanFile(name string, found func(string, []*Entry) error) error {
	if strings.HasSuffix(name, durable.TempSuffix) {
		return s.fs.Remove(s.path(name))
	}
	intact, damage := s.load(name)
	if damage != nil && !IsDamage(damage) {
		return damage
	}
	if err := found(name, intact); err != nil || damage == nil {
		return err
	}
	return s.setAside(name, intact, damage)
}

// setAside reports a damaged file, and renames it unless some of it can still be sent.
func (s *Spool) setAside(name string, intact []*Entry, damage error) error {
	const message = "a queued file is damaged and cannot be sent"
	if len(intact) > 0 {
		s.log.Error(message, "error", damage, "file", s.path(name), "intact_beside_it", len(intact))
		return nil
	}
	s.log.Error(message, "error", damage, "set_aside", s.path(name+damagedSuffix))
	return s.fs.Rename(s.path(name), s.path(name+damagedSuffix))
}

func (s *Spool) path(name string) string { return filepath.Join(s.dir, name) }

// A Reader reads an entry's original. A damaged part gives seal.ErrOpen.
type Reader struct {
	*io.SectionReader
	io.Closer
}

// Read opens an entry, and returns its record. IsDamage tells whether an error will last.
func (s *Spool) Read(at Location) (*Reader, []byte, error) {
	file, err := os.Open(s.path(at.File))
	if err != nil {
		return nil, nil, err
	}
	e, err := s.entryBefore(file, at.File, at.End)
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	sealed := io.NewSectionReader(file, e.offset, seal.EncryptedSize(e.Size))
	return &Reader{io.NewSectionReader(seal.NewDecrypter(sealed, e.Size, e.key), 0, e.Size), file}, e.Record, nil
}

// Holds reports whether a file may be in the spool.
func (s *Spool) Holds(file string) bool {
	_, err := os.Lstat(s.path(file))
	return !errors.Is(err, fs.ErrNotExist)
}

// Remove removes a file, with all its entries, for good. Concurrent calls share a sync.
func (s *Spool) Remove(file string) error {
	defer s.reserve.grow()
	return s.reserve.remove(s.path(file))
}
