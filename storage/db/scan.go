package db

import (
	"bytes"
	"iter"
	"slices"
)

// PageSize is how many records a long scan reads in one transaction, so that it holds up no commit for long.
const PageSize = 256

// Page yields up to PageSize records whose keys start with prefix and come after
// a key. A nil key is before them all.
func (tx *Tx) Page(b Bucket, prefix, after []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		from, n := prefix, 0
		if after != nil {
			from = slices.Concat(after, []byte{0})
		}
		for key, value := range tx.From(b, from) {
			if n++; n > PageSize || !bytes.HasPrefix(key, prefix) || !yield(key, value) {
				return
			}
		}
	}
}

// A Record is a key with its value.
type Record struct{ Key, Value []byte }

// Records yields all that Page would, page after page. No transaction is open
// while the loop's body runs, so that may use the database.
func (d *DB) Records(b Bucket, prefix, after []byte) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for after, more := after, true; more; {
			var page []Record
			err := d.View(func(tx *Tx) error {
				for key, value := range tx.Page(b, prefix, after) {
					page, after = append(page, Record{key, value}), key
				}
				return nil
			})
			if err != nil {
				yield(Record{}, err)
				return
			}
			for _, r := range page {
				if !yield(r, nil) {
					return
				}
			}
			more = len(page) == PageSize
		}
	}
}

// Sweep lets visit change the database for each record whose key starts with prefix, with a commit for each page.
func (d *DB) Sweep(b Bucket, prefix []byte, visit func(tx *Tx, key, value []byte)) error {
	for after, n := []byte(nil), PageSize; n == PageSize; {
		n = 0
		err := d.Update(func(tx *Tx) error {
			for key, value := range tx.Page(b, prefix, after) {
				after, n = key, n+1
				visit(tx, key, value)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
