package db

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/edged/edged/internal/durable"
)

// The files of this package in the data folder.
const (
	dbFile      = "edged.db"
	copyFile    = "edged.copy"
	damagedFile = "edged.db.damaged"
	newFile     = "edged.db.new" // whole, and about to replace dbFile
	idFile      = "id"
	lockFile    = "lock"
)

var (
	// ErrLocked says that another process has the data folder open.
	ErrLocked = errors.New("another edged is already running on this data folder")
	// ErrDamaged says that the database holds something that was not written to it.
	ErrDamaged = errors.New("the database is damaged")
	// ErrClosed is returned after Close.
	ErrClosed = errors.New("the database is closed")
)

// Options are the optional arguments of Open.
type Options struct {
	// FS makes all changes to the data folder.
	FS *durable.FS
	// Passphrase encrypts the keys. Once given, it is needed at every Open.
	Passphrase []byte
	// Log is told of damage and repairs.
	Log *slog.Logger
}

// A DB is an open database. It is safe for concurrent use.
type DB struct {
	dir   string
	fs    *durable.FS
	log   *slog.Logger
	lock  *os.File
	pages residency

	fileMu  sync.Mutex
	file    *mapping       // replaced by a compaction; nil after Close
	closing sync.WaitGroup // for the files that it has replaced

	epoch, run uint64

	checkedInPart bool     // by the start
	nextSlice     position // for the next start to check

	rotating sync.Mutex // held through a rotation
	keysMu   sync.Mutex
	keys     *keyring

	headroom atomic.Int64

	later   deferred
	commits durable.GroupCommit[*update]
	// These belong to whoever is committing.
	second    secondCopy
	closed    bool
	renamed   bool  // the file's name is not synced yet
	size      int64 // of the file after the last commit
	allocated int64 // how far its blocks are known to be set aside
	compactIn int   // commits until a compaction is tried again

	failed   chan struct{}
	failure  error
	failOnce sync.Once
}

// Open opens the database in dir. On first use it makes the folder and the
// node's keys. A damaged database is set aside and rebuilt from what is intact
// in it and its second copy. If both lost the keys, Open fails and makes no new identity.
func Open(dir string, opts Options) (*DB, error) {
	d, err := lockFolder(dir, opts)
	if err != nil {
		return nil, err
	}
	if err := d.start(opts.Passphrase); err != nil {
		return nil, errors.Join(err, d.release())
	}
	return d, nil
}

func (d *DB) start(passphrase []byte) error {
	if err := d.load(passphrase); err != nil {
		return err
	}
	if err := d.writeID(); err != nil {
		return err
	}
	if err := d.begin(); err != nil {
		return fmt.Errorf("writing to %s: %w", d.path(dbFile), err)
	}
	if len(passphrase) > 0 && d.keys.lock == nil {
		if err := d.relock(passphrase); err != nil {
			return fmt.Errorf("encrypting the keys: %w", err)
		}
		d.log.Info("the keys are now encrypted with the passphrase")
	}
	return nil
}

// writeID leaves the ID where people can read it, and where it shows that the
// folder had an identity even if both copies of the keys are gone.
func (d *DB) writeID() error {
	line := d.Identity().ID().String() + "\n"
	if old, err := os.ReadFile(d.path(idFile)); err == nil && string(old) == line {
		return nil
	}
	return d.fs.WriteFile(d.path(idFile), []byte(line))
}

// Close commits what waits, and unlocks the folder.
func (d *DB) Close() error { return d.submit(&update{}) }

func (d *DB) path(name string) string { return filepath.Join(d.dir, name) }

// Dir returns the absolute path of the data folder.
func (d *DB) Dir() string { return d.dir }

// FS returns what the other writers of the data folder write through.
func (d *DB) FS() *durable.FS { return d.fs }

// Epoch is random, and new whenever the database was restored or rebuilt.
func (d *DB) Epoch() uint64 { return d.epoch }

// Run counts the calls of Open. It is stored with the run's first commit, so an epoch
// and a run recur together only after a run that was cut short and committed nothing.
func (d *DB) Run() uint64 { return d.run }

// Failed is closed when the open database is of no more use: damage has shown,
// or bbolt has lost its mapping of the file. The next Open mends both.
func (d *DB) Failed() <-chan struct{} { return d.failed }

// Failure says why Failed is closed. Call it only then.
func (d *DB) Failure() error { return d.failure }

// noteFailure passes err on, and closes Failed if err calls for that.
func (d *DB) noteFailure(err error) error {
	if errors.Is(err, ErrDamaged) || errors.Is(err, bolterrors.ErrInvalidMapping) {
		d.failOnce.Do(func() {
			d.log.Error("the database has failed, and edged must be started again", "error", err)
			if errors.Is(err, ErrDamaged) {
				_ = d.recordEnding(suspected) // else a later slice finds it
			}
			d.failure = err
			close(d.failed)
		})
	}
	return err
}
