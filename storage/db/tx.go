package db

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"
	"runtime/debug"

	bolt "go.etcd.io/bbolt"
)

// A record is one value in its place. A nil value stands for none.
type record struct {
	bucket     Bucket
	key, value []byte
}

// A Tx is a consistent view of the database, valid within View or Update. Its
// methods return copies. Their first failure is what View or Update returns.
type Tx struct {
	bolt  *bolt.Tx
	file  *mapping
	pages *residency
	err   error
	undo  []record // what was there before each change
	done  []record // the changes to vital buckets

	// A change that is repeated after an error must count again, if the second copy may still lack it.
	copyFailing bool
}

// guard turns a panic or a memory fault, bbolt's answers to a damaged page, into ErrDamaged.
func guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%w: %v", ErrDamaged, p)
		}
	}()
	return f()
}

func (tx *Tx) try(f func() error) {
	if tx.err == nil {
		tx.err = guard(f)
	}
}

var crcTable = crc32.MakeTable(crc32.Castagnoli)

func checksum(b Bucket, key, value []byte) uint32 {
	sum := crc32.Checksum([]byte(b.name), crcTable)
	return crc32.Update(crc32.Update(sum, crcTable, key), crcTable, value)
}

// checked returns a stored value without its checksum.
func checked(b Bucket, key, stored []byte) ([]byte, error) {
	end := len(stored) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(stored[end:]) != checksum(b, key, stored[:end]) {
		return nil, fmt.Errorf("%w: a record in %.40q has a wrong checksum", ErrDamaged, b.name)
	}
	return stored[:end], nil
}

// nearlyFull is how the pages of a bucket that grows at its end are filled, since half-filled ones would stay so.
const nearlyFull = 0.9

func isPastEnd(bucket *bolt.Bucket, key []byte) bool {
	later, _ := bucket.Cursor().Seek(key)
	return later == nil
}

// store writes or deletes a record.
func store(tx *bolt.Tx, r record) error {
	bucket, err := tx.CreateBucketIfNotExists([]byte(r.bucket.name))
	if err != nil {
		return err
	}
	if r.value == nil {
		return bucket.Delete(r.key)
	}
	if bucket.FillPercent != nearlyFull && isPastEnd(bucket, r.key) {
		bucket.FillPercent = nearlyFull
	}
	stored := append(make([]byte, 0, len(r.value)+crc32.Size), r.value...)
	return bucket.Put(r.key, binary.BigEndian.AppendUint32(stored, checksum(r.bucket, r.key, r.value)))
}

// Get returns the value under key, or nil.
func (tx *Tx) Get(b Bucket, key []byte) (value []byte) {
	tx.verify(b, point{key: key})
	tx.try(func() error {
		bucket := tx.bolt.Bucket([]byte(b.name))
		if bucket == nil {
			return nil
		}
		stored := bucket.Get(key)
		defer tx.pages.touch(tx.bolt, lookupCost+len(stored))
		if stored == nil {
			return nil
		}
		v, err := checked(b, key, stored)
		value = bytes.Clone(v)
		return err
	})
	return value
}

// Put stores value, which may be empty, under key, which may not.
func (tx *Tx) Put(b Bucket, key, value []byte) { tx.change(b, key, append([]byte{}, value...)) }

// Delete removes the value under key, if there is one.
func (tx *Tx) Delete(b Bucket, key []byte) { tx.change(b, key, nil) }

// DeleteIf removes the value under key, if it is the one that is given.
func (tx *Tx) DeleteIf(b Bucket, key, value []byte) {
	if old := tx.Get(b, key); bytes.Equal(old, value) {
		tx.replace(b, key, old, nil)
	}
}

func (tx *Tx) change(b Bucket, key, value []byte) { tx.replace(b, key, tx.Get(b, key), value) }

// replace stores value in place of old, which is what the key has now.
func (tx *Tx) replace(b Bucket, key, old, value []byte) {
	repeat := tx.copyFailing && b.guarded()
	if sameValue(old, value) && !repeat {
		return // spare the card a write
	}
	tx.verifyAround(b, point{key: key})
	tx.try(func() error {
		r := record{b, bytes.Clone(key), value}
		if err := store(tx.bolt, r); err != nil {
			return fmt.Errorf("storing in %s: %w", b.name, err)
		}
		tx.undo = append(tx.undo, record{b, r.key, old})
		if b.vital() {
			tx.done = append(tx.done, r)
		}
		return nil
	})
}

func sameValue(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

// A plain bucket counts in a plain one, so that it costs no second sync.
var plainSequences, vitalSequences = Kept("sequences"), Vital("sequences")

// NextSequence returns 1, then 2, and so on, for each bucket. As keys,
// its numbers are to be 8 bytes, big-endian.
func (tx *Tx) NextSequence(b Bucket) uint64 {
	counters := plainSequences
	if b.vital() {
		counters = vitalSequences
	}
	n := tx.Number(counters, []byte(b.name))
	if n == 0 { // a repair may have saved the records without their counter
		for key := range tx.Backward(b) {
			if len(key) == 8 {
				n = binary.BigEndian.Uint64(key)
			}
			break
		}
	}
	tx.PutNumber(counters, []byte(b.name), n+1)
	return n + 1
}

// Number returns what PutNumber stored under key, or 0.
func (tx *Tx) Number(b Bucket, key []byte) uint64 {
	n, _ := binary.Uvarint(tx.Get(b, key))
	return n
}

// PutNumber stores n under key.
func (tx *Tx) PutNumber(b Bucket, key []byte, n uint64) { tx.Put(b, key, binary.AppendUvarint(nil, n)) }

// AddNumber adds n to the number under key, and wraps around as a uint64 does.
func (tx *Tx) AddNumber(b Bucket, key []byte, n uint64) {
	old := tx.Get(b, key)
	sum, _ := binary.Uvarint(old)
	tx.replace(b, key, old, binary.AppendUvarint(nil, sum+n))
}

// Scan yields the records whose keys start with prefix, in order. Like From
// and Backward, it lets the loop change the bucket.
func (tx *Tx) Scan(b Bucket, prefix []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for key, value := range tx.From(b, prefix) {
			if !bytes.HasPrefix(key, prefix) || !yield(key, value) {
				return
			}
		}
	}
}

// HasPrefix reports whether any key starts with prefix.
func (tx *Tx) HasPrefix(b Bucket, prefix []byte) bool {
	for range tx.Scan(b, prefix) {
		return true
	}
	return false
}

// From yields the records whose keys are start or higher, in order.
func (tx *Tx) From(b Bucket, start []byte) iter.Seq2[[]byte, []byte] {
	return tx.walk(b, point{key: start}, func(c *bolt.Cursor, last []byte) (key, stored []byte) {
		if last == nil {
			return c.Seek(start)
		}
		if key, stored = c.Seek(last); bytes.Equal(key, last) {
			return c.Next()
		}
		return key, stored
	})
}

// Backward yields all records, highest key first.
func (tx *Tx) Backward(b Bucket) iter.Seq2[[]byte, []byte] { return tx.Below(b, nil) }

// Below yields the records whose keys are lower than end, highest first. A nil end is no limit.
func (tx *Tx) Below(b Bucket, end []byte) iter.Seq2[[]byte, []byte] {
	tx.verifyAround(b, point{})
	return tx.walk(b, point{key: end, below: end == nil}, func(c *bolt.Cursor, last []byte) (key, stored []byte) {
		if last == nil {
			last = end
		}
		first, _ := c.First()
		if first == nil || last != nil && bytes.Compare(first, last) >= 0 {
			return nil, nil
		}
		if last != nil {
			key, _ = c.Seek(last)
		}
		if key == nil {
			return c.Last()
		}
		// Prev stops on each page that this transaction has emptied.
		for key = nil; key == nil; {
			key, stored = c.Prev()
		}
		return key, stored
	})
}

// walk yields what step finds after the last key. Each step seeks afresh,
// because a change to the bucket invalidates a cursor's place.
func (tx *Tx) walk(b Bucket, start point, step func(c *bolt.Cursor, last []byte) (key, stored []byte)) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		var last []byte
		for at := start; ; at = (point{key: last}) {
			var value []byte
			tx.verifyAround(b, at)
			tx.try(func() error {
				bucket := tx.bolt.Bucket([]byte(b.name))
				if bucket == nil {
					return nil
				}
				key, stored := step(bucket.Cursor(), last)
				if key == nil {
					return nil
				}
				cost := scanCost * (len(key) + len(stored) + elementSize)
				if last == nil {
					cost += lookupCost
				}
				defer tx.pages.touch(tx.bolt, cost)
				v, err := checked(b, key, stored)
				if err == nil {
					last, value = bytes.Clone(key), bytes.Clone(v)
				}
				return err
			})
			if value == nil || !yield(bytes.Clone(last), value) {
				return
			}
		}
	}
}

// buckets returns the buckets that exist, by name.
func (tx *Tx) buckets() (list []Bucket) {
	tx.try(func() error {
		return tx.bolt.ForEach(func(name []byte, _ *bolt.Bucket) error {
			if len(name) > bolt.MaxKeySize {
				return fmt.Errorf("%w: a bucket has an impossible name", ErrDamaged)
			}
			list = append(list, Bucket{string(name)})
			return nil
		})
	})
	return list
}
