// Package inbox stores received files, each exactly once and only when whole.
//
// A file is written to a staging folder and synced. Its receipt is committed,
// and then it is renamed into the inbox. Wherever a crash falls, a staged file
// with a receipt is moved into the inbox, and one without is removed.
package inbox

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/keylock"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/storage/db"
)

// A Transfer names one file on its way from one peer.
type Transfer struct {
	Peer           identity.ID
	Epoch, Counter uint64
}

// series is the part of the key that a sender's floor applies to.
func (t Transfer) series() []byte { return binary.BigEndian.AppendUint64(t.Peer[:], t.Epoch) }

func (t Transfer) key() []byte { return binary.BigEndian.AppendUint64(t.series(), t.Counter) }

// with returns the transfer of t's series that has a counter.
func (t Transfer) with(counter uint64) Transfer { return Transfer{t.Peer, t.Epoch, counter} }

// within reports whether t is of the series of another, and in r.
func (t Transfer) within(series Transfer, r Range) bool {
	return t == series.with(t.Counter) && r.From <= t.Counter && t.Counter < r.To
}

// fileName names t's staged and partial files.
func (t Transfer) fileName() string { return hex.EncodeToString(t.key()) }

func parseFileName(name string) (t Transfer, ok bool) {
	key, err := hex.DecodeString(name)
	if err != nil {
		return t, false
	}
	n, err := binary.Decode(key, binary.BigEndian, &t)
	return t, err == nil && n == len(key)
}

// Options are an inbox's settings. A limit of 0 is none.
type Options struct {
	Quota        int64 // bytes in the inbox from each peer
	PartialQuota int64 // bytes of unfinished transfers from each peer
	MaxBytes     int64 // bytes in the inbox beyond which the oldest files are deleted
	GroupAccess  bool  // the folder's group may read the inbox
	Proofs       int   // how many files Earlier knows of

	// Shared reports whether several peers may send, so that none may fill the disk.
	Shared func() bool
	// Holds names all who still need a file. Only Remove deletes a file in spite of them.
	Holds func(Arrival) []string
	// WholeBatches reports whether a batch is of use only with all of its files in the inbox at once.
	WholeBatches func() bool
	// Spared is told of each file that a hold keeps in spite of MaxBytes.
	Spared func(Arrival)
	// Arrived is told the peer of each file that is committed.
	Arrived func(identity.ID)
	Now     func() time.Time // dates arrivals, and decides nothing
	Log     *slog.Logger
}

// An Inbox is safe for concurrent use, by one goroutine for each Transfer.
type Inbox struct {
	db      *db.DB
	fs      *durable.FS
	opts    Options
	dir     string
	staging string
	run     uint32 // of Marks

	partials  *partials
	unwritten atomic.Int64 // disk space that the transfers under way may still take

	folders    sync.Mutex      // held while a folder in the inbox is made or removed
	syncedDirs map[string]bool // folders whose names this run has synced

	tidying   sync.Mutex // held through a sweep
	lastSweep time.Time
	stuckAt   time.Time // when held files last kept the inbox over MaxBytes

	cataloging sync.Mutex // held while the catalog is filled

	fileCount fileCount
	rebuilt   bool // the index, by this run

	// arriving has a lock for each path, held from looking for a file's copy until it has landed.
	arriving keylock.Set

	// deleting is held from asking for a file's holds until it is gone, and while a whole batch's manifest lands.
	deleting sync.Mutex

	mu       sync.Mutex
	staged   map[identity.ID]int64 // bytes promised to files that are being staged
	unlanded map[Transfer]*landing // files that may have a receipt and are not in place: nil while a try is under way
	claimed  map[string]bool       // paths that are being filled or emptied
	lastSeq  uint64
	skips    []skip
	ownSkip  skip            // this run's, once it has given a number
	mustSkip bool            // before the next number
	landing  map[uint64]bool // sequence numbers of arrivals that may not be in place yet
	changed  wake.Broadcast  // raised when one of those ends
}

// Open returns the inbox in d's folder, and finishes what a crash interrupted.
// It deletes no arrival, so Options.Holds need not be ready.
func Open(d *db.DB, opts Options) (*Inbox, error) {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	if opts.Holds == nil {
		opts.Holds = func(Arrival) []string { return nil }
	}
	if opts.WholeBatches == nil {
		opts.WholeBatches = func() bool { return false }
	}
	if opts.Spared == nil {
		opts.Spared = func(Arrival) {}
	}
	if opts.Arrived == nil {
		opts.Arrived = func(identity.ID) {}
	}
	in := &Inbox{
		db: d, fs: d.FS(), opts: opts, run: rand.Uint32(),
		dir:        filepath.Join(d.Dir(), "inbox"),
		staging:    filepath.Join(d.Dir(), "staging"),
		staged:     map[identity.ID]int64{},
		unlanded:   map[Transfer]*landing{},
		syncedDirs: map[string]bool{},
		claimed:    map[string]bool{},
		landing:    map[uint64]bool{},
	}
	var err error
	if in.partials, err = openPartials(in.fs, filepath.Join(d.Dir(), "partial"), opts.PartialQuota); err != nil {
		return nil, fmt.Errorf("opening the partial files: %w", err)
	}
	for _, step := range []func() error{in.makeFolders, in.checkMounts, in.loadNumbers, in.loadIndex, in.recoverStaged} {
		if err := step(); err != nil {
			return nil, fmt.Errorf("opening the inbox: %w", err)
		}
	}
	return in, nil
}

// Rebuilt reports whether Open made the index anew, as after a restore or a repair.
func (in *Inbox) Rebuilt() bool { return in.rebuilt }

// Dir returns the folder that holds a folder of files for each peer.
func (in *Inbox) Dir() string { return in.dir }

// Everything in the inbox is open to the group. The inbox's own mode decides whether the group gets there.
const (
	fileMode   = 0o640
	folderMode = 0o750
)

func (in *Inbox) makeFolders() error {
	if err := errors.Join(in.fs.MkdirAll(in.dir, 0o700), in.fs.MkdirAll(in.staging, 0o700)); err != nil {
		return err
	}
	info, err := os.Stat(in.dir)
	if err != nil {
		return err
	}
	staging, err := os.Stat(in.staging)
	if err != nil {
		return err
	}
	if !durable.SameDisk(info, staging) {
		return fmt.Errorf("%s must be on the same disk as %s: move the whole data folder, not the inbox alone", in.dir, in.staging)
	}
	if in.opts.GroupAccess && info.Mode()&folderMode != folderMode {
		return in.fs.SetMode(in.dir, info.Mode()|folderMode)
	}
	return nil
}

func (in *Inbox) recoverStaged() error {
	files, err := os.ReadDir(in.staging)
	if err != nil {
		return err
	}
	for _, file := range files {
		t, ok := parseFileName(file.Name())
		if !ok {
			continue
		}
		stored, err := in.storedReceipt(t)
		if err != nil && !errors.Is(err, ErrSettled) {
			return err
		}
		if stored == nil {
			if err := in.fs.Remove(in.stagedPath(t)); err != nil {
				return err
			}
			continue
		}
		if err := in.land(&landing{transfer: t, receiptRecord: *stored}); err != nil {
			in.opts.Log.Warn("a received file cannot be moved into the inbox yet", "name", stored.Arrival.Name, "error", err)
		}
	}
	// The last run may have died between a rename and its sync. Then that file still has its receipt.
	received := in.rebuilt
	err = in.db.View(func(tx *db.Tx) error {
		received = received || tx.HasPrefix(receipts, nil)
		return nil
	})
	if err != nil || !received {
		return err
	}
	return in.fs.SyncDir(in.staging)
}

func (in *Inbox) stagedPath(t Transfer) string { return filepath.Join(in.staging, t.fileName()) }

// path turns an Arrival's Path into the system's.
func (in *Inbox) path(rel string) string { return filepath.Join(in.dir, filepath.FromSlash(rel)) }
