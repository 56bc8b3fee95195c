package db

import (
	"errors"

	bolt "go.etcd.io/bbolt"

	"github.com/edged/edged/internal/durable"
)

const (
	// minCompaction is the least room that is worth a new file.
	minCompaction = 2 << 20
	// compactionPause is how many commits pass before one that failed is tried again.
	compactionPause = 1000
)

// compactIfDue gives the file's room back once most of it is free pages, which bbolt
// never does. The copying costs less than the deletions before it did. It also
// replaces a file that has doubled, and so is about to outgrow its mapping.
func (d *DB) compactIfDue() {
	if d.compactIn--; d.compactIn > 0 {
		return
	}
	var size, free int64
	err := d.View(func(tx *Tx) error {
		stats := tx.bolt.DB().Stats()
		size, free = tx.bolt.Size(), int64(stats.FreePageN+stats.PendingPageN)*int64(tx.bolt.DB().Info().PageSize)
		return nil
	})
	sparse := free >= minCompaction && free > size/2
	if d.compactIn = 0; err != nil || !sparse && !d.file.outgrownAt(size) {
		return
	}
	// It may go below min_free, since it gives back more than it takes.
	if err = d.fs.Room(d.dir, size-free-d.fs.MinFree); err == nil {
		err = d.replace(d.stored(anyBucket))
	}
	if err != nil {
		d.compactIn = compactionPause
		d.log.Warn("cannot rewrite the database yet", "error", err)
	}
}

// build writes records to a temporary file, and returns its path.
func (d *DB) build(records source) (string, error) {
	temp := d.path(dbFile + durable.TempSuffix)
	if err := d.fs.Remove(temp); err != nil {
		return "", err
	}
	if err := d.fs.Commit(temp, func() error { return fill(temp, records) }); err != nil {
		return "", errors.Join(err, d.fs.Remove(temp))
	}
	return temp, nil
}

// replace puts a file that holds records in the open database's place, in one
// step. No commit may be under way. Readers go on, in the old file or the new.
func (d *DB) replace(records source) error {
	temp, err := d.build(records)
	if err != nil {
		return err
	}
	var next *mapping
	if next, err = openMapping(temp); err == nil {
		if err = d.fs.Rename(temp, d.path(dbFile)); err != nil {
			err = errors.Join(err, next.Close())
		}
	}
	if err != nil {
		return errors.Join(err, d.fs.Remove(temp))
	}
	d.renamed, d.allocated = true, 0
	_ = next.View(func(tx *bolt.Tx) error { d.size = tx.Size(); return nil }) // it was just opened
	d.second.abandon()                                                        // so that it shrinks too
	d.swapFile(next)
	return d.syncRename()
}

// syncRename must succeed before a commit to a file that replace made, or a
// power cut could bring the old file back without that commit.
func (d *DB) syncRename() error {
	if !d.renamed {
		return nil
	}
	err := d.fs.SyncDir(d.dir)
	d.renamed = err != nil
	return err
}
