package db

import (
	"errors"

	"github.com/edged/edged/internal/durable"
)

// Formerly declares that an earlier version of the data folder had b's records in another bucket, and returns b.
func (b Bucket) Formerly(old Bucket) Bucket {
	c := b.class()
	c.former = old
	return declare(b.name, c)
}

// migrate moves the records of a folder or a backup of an earlier version. On
// a full disk it leaves some for the next start.
func (d *DB) migrate() error {
	for _, to := range declared() {
		from := to.class().former
		if from.name == "" {
			continue
		}
		err := d.Sweep(from, nil, func(tx *Tx, key, value []byte) {
			if tx.Get(to, key) == nil { // else that one is newer
				tx.Put(to, key, value)
			}
			tx.Delete(from, key)
		})
		if errors.Is(err, durable.ErrFull) {
			return nil
		} else if err != nil {
			return err
		}
	}
	d.putLater(numberRecord(migratedKey, formatVersion))
	return nil
}
