package db

import (
	"bytes"
	"iter"
	"slices"
)

// PageSize is how many records a long scan reads in one transaction. Pages that
// a commit frees cannot be used again while an earlier reader is in.
const PageSize = 256

// Keys are those from Start up to, but without, End. The zero value is all of them, lowest first.
type Keys struct {
	Start, End []byte // a nil End is no limit
	Backward   bool
}

// WithPrefix returns the keys that start with prefix.
func WithPrefix(prefix []byte) Keys {
	for i, b := range slices.Backward(prefix) {
		if b < 0xff {
			return Keys{Start: prefix, End: append(bytes.Clone(prefix[:i]), b+1)}
		}
	}
	return Keys{Start: prefix}
}

// after returns the keys that are left once a scan has reached key.
func (k Keys) after(key []byte) Keys {
	if k.Backward {
		k.End = key
	} else {
		k.Start = slices.Concat(key, []byte{0})
	}
	return k
}

func (tx *Tx) page(b Bucket, keys Keys) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		records, n := tx.From(b, keys.Start), 0
		if keys.Backward {
			records = tx.Below(b, keys.End)
		}
		for key, value := range records {
			outside := bytes.Compare(key, keys.Start) < 0 || keys.End != nil && bytes.Compare(key, keys.End) >= 0
			if n++; outside || !yield(key, value) || n == PageSize {
				return
			}
		}
	}
}

// Page yields up to PageSize records whose keys start with prefix and come after
// a key. A nil key is before them all.
func (tx *Tx) Page(b Bucket, prefix, after []byte) iter.Seq2[[]byte, []byte] {
	keys := WithPrefix(prefix)
	if after != nil {
		keys = keys.after(after)
	}
	return tx.page(b, keys)
}

// A Record is a key with its value.
type Record struct{ Key, Value []byte }

// Records yields the records with those keys, a page at a time. No transaction is open
// while the loop's body runs, so that may be slow, and may use the database.
func (d *DB) Records(b Bucket, keys Keys) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for left, more := keys, true; more; {
			var page []Record
			err := d.View(func(tx *Tx) error {
				for key, value := range tx.page(b, left) {
					page = append(page, Record{key, value})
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
			if more = len(page) == PageSize; more {
				left = left.after(page[PageSize-1].Key)
			}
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
