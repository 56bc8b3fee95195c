package db

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"

	bolt "go.etcd.io/bbolt"

	"github.com/edged/edged/internal/durable"
)

// formatVersion covers the database and the layout of the data folder.
const formatVersion = 1

// What this package keeps for itself.
var (
	nodeBucket = Vital("node")

	versionKey = []byte("version")
	keysKey    = []byte("keys")
	epochKey   = []byte("epoch")
	runKey     = []byte("run")
	commitsKey = []byte("commits") // counts those that changed a vital bucket
	staleKey   = []byte("stale")   // 1 if a later sealing key may have been lost
)

// load opens the database, after making or repairing it if need be, and unlocks the keys.
func (d *DB) load(passphrase []byte) error {
	var copied []record
	content, copyErr := os.ReadFile(d.path(copyFile))
	if copyErr == nil {
		copied, copyErr = parseCopy(content)
	}
	err := verify(d.path(dbFile), latestNumber(copied, commitsKey))
	missing := errors.Is(err, fs.ErrNotExist)
	_, idErr := os.Lstat(d.path(idFile))
	switch {
	case !missing && !errors.Is(err, ErrDamaged):
		// Sound, or out of reach for a reason that a repair would not mend.
	case copyErr == nil:
		d.log.Error("rebuilding the database from its second copy: keys, peers, the queue and receipts are kept, history is lost",
			"error", err, "set_aside", d.path(damagedFile))
		err = d.rebuild(copied)
	case missing && errors.Is(copyErr, fs.ErrNotExist) && errors.Is(idErr, fs.ErrNotExist):
		err = d.create(passphrase)
	default:
		return fmt.Errorf("this node's keys are lost (%w; second copy: %w): restore a backup, or move %s away to start with a new ID", err, copyErr, d.dir)
	}
	if err == nil {
		d.bolt, err = openBolt(d.path(dbFile), false)
	}
	if err != nil {
		return fmt.Errorf("opening %s: %w", d.path(dbFile), err)
	}
	return d.loadKeys(passphrase)
}

func newEpoch() record {
	var b [8]byte
	rand.Read(b[:])
	return numberRecord(epochKey, binary.BigEndian.Uint64(b[:]))
}

// create makes a database with new keys.
func (d *DB) create(passphrase []byte) error {
	keys, err := newKeyring(passphrase)
	if err != nil {
		return err
	}
	d.keys = keys
	return d.build(listed(numberRecord(versionKey, formatVersion), keys.record(), newEpoch()))
}

// rebuild sets the database aside and makes one from copied records. They may
// lack the latest counters, so the epoch and the sealing key are renewed.
func (d *DB) rebuild(copied []record) error {
	if err := checkVersion(latestNumber(copied, versionKey)); err != nil {
		return err
	}
	if err := d.fs.Rename(d.path(dbFile), d.path(damagedFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return d.build(listed(append(copied, newEpoch(), numberRecord(staleKey, 1))...))
}

// A source calls put with each of its records. A later one replaces an earlier.
type source func(put func(record) error) error

func listed(records ...record) source {
	return func(put func(record) error) error {
		for _, r := range records {
			if err := put(r); err != nil {
				return err
			}
		}
		return nil
	}
}

// build puts a new file that holds records in the database's place, in one step.
func (d *DB) build(records source) error {
	temp := d.path(dbFile + durable.TempSuffix)
	if err := d.fs.Remove(temp); err != nil {
		return err
	}
	if err := d.fs.Commit(temp, func() error { return fill(temp, records) }); err != nil {
		return errors.Join(err, d.fs.Remove(temp))
	}
	if err := d.fs.Rename(temp, d.path(dbFile)); err != nil {
		return err
	}
	return d.fs.SyncDir(d.dir)
}

// fill stores records in a new database, a few megabytes at a time to spare memory.
func fill(path string, records source) (err error) {
	b, err := openBolt(path, false)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	var batch []record
	size := 0
	flush := func() error {
		defer func() { batch, size = nil, 0 }()
		return b.Update(func(tx *bolt.Tx) error {
			return listed(batch...)(func(r record) error { return store(tx, r) })
		})
	}
	err = records(func(r record) error {
		batch = append(batch, record{r.bucket, bytes.Clone(r.key), bytes.Clone(r.value)})
		if size += len(r.key) + len(r.value); size > 4<<20 {
			return flush()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}
