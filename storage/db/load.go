package db

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/edged/edged/internal/durable"
)

// formatVersion covers the database and the layout of the data folder. An earlier
// version is read as it is, and is marked as this one by the first commit.
const formatVersion = 3

// errNewer says that a later version of edged wrote the data.
var errNewer = errors.New("it was written by a newer edged: upgrade this one")

// What this package keeps for itself.
var (
	nodeBucket = Vital("node")

	versionKey  = []byte("version")
	keysKey     = []byte("keys")
	epochKey    = []byte("epoch")
	runKey      = []byte("run")
	commitsKey  = []byte("commits")  // counts those that changed a vital bucket
	staleKey    = []byte("stale")    // 1 if a later sealing key may have been lost
	reportKey   = []byte("repair")   // a report, until it is dismissed
	migratedKey = []byte("migrated") // the version whose buckets the records are in
	sliceKey    = []byte("slice")    // the position that the next start checks
)

// A summary is the records of nodeBucket that decide how a file is opened.
type summary struct {
	version, commits    uint64 // 0 if not found
	keys, report        []byte
	nextSlice, bookmark []byte
}

func (s *summary) note(r record) error {
	if r.bucket != nodeBucket {
		return nil
	}
	switch n, _ := binary.Uvarint(r.value); string(r.key) {
	case string(versionKey):
		s.version = n
	case string(commitsKey):
		s.commits = n
	case string(keysKey):
		s.keys = bytes.Clone(r.value)
	case string(reportKey):
		s.report = bytes.Clone(r.value)
	case string(sliceKey):
		s.nextSlice = bytes.Clone(r.value)
	case string(bookmarkKey):
		s.bookmark = bytes.Clone(r.value)
	}
	return nil
}

func (s *summary) checkVersion() error {
	if s.version > formatVersion {
		return fmt.Errorf("the database has version %d: %w", s.version, errNewer)
	}
	return nil
}

// load opens the database, after making or repairing it if need be, and unlocks the keys.
func (d *DB) load(passphrase []byte) error {
	if err := d.prepare(passphrase); err != nil {
		return fmt.Errorf("opening %s: %w", d.path(dbFile), err)
	}
	// The last run may have died between a rename and its sync.
	if err := d.fs.SyncOnce(d.dir); err != nil {
		return err
	}
	if err := d.openFile(); err != nil {
		return err
	}
	if err := d.takeOver(); err != nil {
		return fmt.Errorf("writing to %s: %w", d.path(dbFile), err)
	}
	return d.loadKeys(passphrase)
}

func (d *DB) openFile() error {
	b, err := openMapping(d.path(dbFile))
	if err != nil {
		return fmt.Errorf("opening %s: %w", d.path(dbFile), err)
	}
	b.verified.partial.Store(d.checkedInPart)
	d.swapFile(b)
	return nil
}

// prepare leaves a sound database, as far as it is checked. At any doubt it reads all of it and its copy.
func (d *DB) prepare(passphrase []byte) error {
	if err := d.finishInstall(); err != nil {
		return err
	}
	d.checkedInPart = d.quickCheck()
	if d.checkedInPart {
		return d.removeLeftover(dbFile + durable.TempSuffix)
	}
	s := &salvage{d: d}
	var dbErr, copyErr error
	s.file, dbErr = readPages(d.path(dbFile), s.inFile.note)
	if dbErr != nil && !errors.Is(dbErr, fs.ErrNotExist) {
		return dbErr // a repair would not mend this
	}
	s.copy, copyErr = d.second.read(s.inCopy.note)
	if err := cmp.Or(s.inFile.checkVersion(), s.inCopy.checkVersion()); err != nil {
		return err
	}
	problem := s.file.problem
	if s.inFile.keys == nil {
		problem = cmp.Or(problem, fmt.Errorf("%w: it holds no keys", ErrDamaged))
	} else if s.inFile.commits < s.inCopy.commits {
		problem = cmp.Or(problem, fmt.Errorf("%w: it is older than its second copy", ErrDamaged))
	}
	_, idErr := os.Lstat(d.path(idFile))
	switch {
	case problem == nil:
		d.second.resume(s.inFile.commits, func(size int64) int64 { return size })
		return d.removeLeftover(dbFile + durable.TempSuffix)
	case errors.Is(copyErr, errNewer) && s.inFile.version == 0:
		return copyErr
	case s.inFile.keys != nil || s.inCopy.keys != nil:
		return s.repair(problem)
	case dbErr != nil && errors.Is(copyErr, fs.ErrNotExist) && errors.Is(idErr, fs.ErrNotExist):
		return d.create(passphrase)
	}
	return fmt.Errorf("this node's keys are lost (%w; second copy: %w): restore a backup, or move %s away to start with a new ID",
		problem, cmp.Or(copyErr, errors.New("it is damaged too")), d.dir)
}

func (d *DB) removeLeftover(name string) error {
	if _, err := os.Lstat(d.path(name)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return d.fs.Remove(d.path(name))
}

func numberRecord(key []byte, n uint64) record {
	return record{nodeBucket, key, binary.AppendUvarint(nil, n)}
}

func randomRecord(key []byte) record {
	var b [8]byte
	rand.Read(b[:])
	return numberRecord(key, binary.BigEndian.Uint64(b[:]))
}

// create makes a database with new keys.
func (d *DB) create(passphrase []byte) (err error) {
	if d.keys, err = newKeyring(passphrase); err != nil {
		return err
	}
	temp, err := d.build(listed(numberRecord(versionKey, formatVersion), d.keys.record(), randomRecord(epochKey)))
	if err == nil {
		err = d.fs.Rename(temp, d.path(dbFile))
	}
	if err != nil {
		return err
	}
	return d.fs.SyncDir(d.dir)
}

// install sets the database aside and makes one from records. They may lack
// the latest counters, so the epoch and the sealing key are renewed.
func (d *DB) install(records source) error {
	temp, err := d.build(chain(records, listed(
		numberRecord(versionKey, formatVersion), randomRecord(epochKey), numberRecord(staleKey, 1))))
	if err == nil {
		err = d.fs.Rename(temp, d.path(newFile))
	}
	if err != nil {
		return err
	}
	return d.finishInstall()
}

// finishInstall puts newFile in the database's place, if there is one. After a crash it is repeated.
func (d *DB) finishInstall() error {
	if _, err := os.Lstat(d.path(newFile)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := d.fs.SyncDir(d.dir); err != nil {
		return err
	}
	if err := d.fs.Rename(d.path(dbFile), d.path(damagedFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The old copy would make the new database look out of date. It is replaced
	// now so that the keys are never in one file alone, unless there is no room.
	err := d.second.rewrite(func(put func(record) error) error {
		_, err := readPages(d.path(newFile), func(r record) error {
			if !r.bucket.vital() {
				return nil
			}
			return put(r)
		})
		return err
	})
	d.second.abandon()
	if err != nil {
		if err := errors.Join(d.fs.Remove(d.path(copyFile)), d.fs.SyncDir(d.dir)); err != nil {
			return err
		}
	}
	// This needs no sync: if a power cut undoes it, the next start does it again.
	return d.fs.Rename(d.path(newFile), d.path(dbFile))
}

// begin counts the run. That needs no commit of its own, unless the database is
// new or of an earlier version, or its second copy has to be written.
func (d *DB) begin() error {
	var migrated bool
	err := d.View(func(tx *Tx) error {
		d.size, d.epoch, d.run = tx.bolt.Size(), tx.Number(nodeBucket, epochKey), tx.Number(nodeBucket, runKey)+1
		migrated = tx.Number(nodeBucket, migratedKey) == formatVersion
		return nil
	})
	d.putLater(numberRecord(runKey, d.run), numberRecord(versionKey, formatVersion), record{nodeBucket, sliceKey, d.nextSlice.encode()})
	d.compactIfDue()
	if err != nil || migrated && d.second.file != nil {
		return err
	}
	if !migrated {
		if err := d.migrate(); err != nil {
			return err
		}
	}
	return d.Sync()
}
