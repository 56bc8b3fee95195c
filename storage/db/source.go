package db

import (
	"bytes"
	"errors"

	bolt "go.etcd.io/bbolt"
)

// batchSize is about how many bytes of records are in memory while many are copied.
const batchSize = 1 << 20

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

func chain(sources ...source) source {
	return func(put func(record) error) error {
		for _, s := range sources {
			if err := s(put); err != nil {
				return err
			}
		}
		return nil
	}
}

// footprint is roughly what a record takes in memory.
func (r record) footprint() int { return len(r.key) + len(r.value) + 128 }

// stored yields the records of the buckets that want accepts. It reads a batch
// at a time and calls put between transactions, so a slow put holds up nobody.
func (d *DB) stored(want func(Bucket) bool) source {
	return func(put func(record) error) error {
		var from record
		for more := true; more; {
			var batch []record
			more = false
			err := d.View(func(tx *Tx) error {
				size := 0
				for _, b := range tx.buckets() {
					if b.name < from.bucket.name || !want(b) {
						continue
					}
					if b != from.bucket {
						from = record{bucket: b}
					}
					for key, value := range tx.From(b, from.key) {
						if more = size > batchSize; more {
							from.key = key
							return nil
						}
						batch = append(batch, record{b, key, value})
						size += batch[len(batch)-1].footprint()
					}
				}
				return nil
			})
			if err == nil {
				err = listed(batch...)(put)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

func anyBucket(Bucket) bool { return true }

// fill stores records in a new database file, and syncs it.
func fill(path string, records source) (err error) {
	b, err := openMapping(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	b.NoSync, b.NoGrowSync = true, true // nothing relies on the file before it is whole
	var batch []record
	var pages residency
	size := 0
	flush := func() error {
		defer func() { batch, size = batch[:0], 0 }()
		return b.Update(func(tx *bolt.Tx) error {
			return listed(batch...)(func(r record) error {
				pages.touch(tx, scanCost*r.footprint())
				return store(tx, r)
			})
		})
	}
	err = records(func(r record) error {
		batch = append(batch, record{r.bucket, bytes.Clone(r.key), bytes.Clone(r.value)})
		if size += r.footprint(); size > batchSize {
			return flush()
		}
		return nil
	})
	if err == nil {
		err = flush()
	}
	if err != nil {
		return err
	}
	return b.Sync()
}
