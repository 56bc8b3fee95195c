package db

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"

	bolt "go.etcd.io/bbolt"
)

// A record's checksum does not show that a damaged page has hidden it, and bbolt
// may loop on such a page, or copy its damage. So in a file that the start has
// checked only in part, the pages that lead to a key are checked before its first use.

// A span is the keys from low up to, but without, high. Nil is no bound.
type span struct{ low, high []byte }

func (s span) endsBy(key []byte) bool { return s.high != nil && bytes.Compare(s.high, key) <= 0 }

func (s span) overlaps(other span) bool { return !s.endsBy(other.low) && !other.endsBy(s.low) }

// A point is a key, or the place just below it. Below nil is past all keys.
type point struct {
	key   []byte
	below bool
}

// compare returns 0 if s holds p, -1 if it lies before p, and +1 if after.
func (s span) compare(p point) int {
	switch {
	case !p.below && s.endsBy(p.key), p.below && s.high != nil && (p.key == nil || bytes.Compare(s.high, p.key) < 0):
		return -1
	case !p.below && bytes.Compare(s.low, p.key) > 0, p.below && p.key != nil && bytes.Compare(s.low, p.key) >= 0:
		return +1
	}
	return 0
}

// Once a run has checked so many leaves of a bucket, it is likely to need most of them. It then checks
// each together with its siblings, which spares reading their branch pages again for every one.
// A short wake must stay below this: it looks up about a thousand files of a large folder.
var manyLeaves = 2048

// verified is the keys whose pages this run has checked or written.
type verified struct {
	partial atomic.Bool // else that is all of them

	mu     sync.Mutex
	leaves map[Bucket][]span // in order, and without overlaps
}

func (v *verified) setAll() {
	v.partial.Store(false)
	v.mu.Lock()
	defer v.mu.Unlock()
	clear(v.leaves)
}

// verify checks the leaf that holds a point.
func (tx *Tx) verify(b Bucket, p point) { tx.verifiedLeaf(b, p) }

// verifyAround checks the leaves on both sides too, since a cursor may step there, and a deletion may merge them.
func (tx *Tx) verifyAround(b Bucket, p point) {
	leaf := tx.verifiedLeaf(b, p)
	if leaf.low != nil {
		tx.verify(b, point{leaf.low, true})
	}
	if leaf.high != nil {
		tx.verify(b, point{key: leaf.high})
	}
}

func (tx *Tx) verifiedLeaf(b Bucket, p point) (leaf span) {
	v := &tx.file.verified
	if !v.partial.Load() {
		return leaf
	}
	tx.try(func() error {
		v.mu.Lock()
		defer v.mu.Unlock()
		known := v.leaves[b]
		at, found := slices.BinarySearchFunc(known, p, span.compare)
		if found {
			leaf = known[at]
			return nil
		}
		var parent span
		err := tx.checkPages(b, func(s span) bool {
			if s.compare(p) == 0 {
				parent, leaf = leaf, span{bytes.Clone(s.low), bytes.Clone(s.high)}
			}
			return s.compare(p) == 0
		})
		if err != nil {
			return err
		}
		withSiblings := len(known) >= manyLeaves
		if withSiblings {
			leaf = parent
		}
		// Commits may have moved the bounds of the leaves that are known.
		if at > 0 && bytes.Compare(leaf.low, known[at-1].high) < 0 {
			leaf.low = known[at-1].high
		}
		if at < len(known) && !leaf.endsBy(known[at].low) {
			leaf.high = known[at].low
		}
		if withSiblings {
			if err := tx.checkPages(b, leaf.overlaps); err != nil {
				return err
			}
		}
		v.leaves[b] = slices.Insert(known, at, leaf)
		return nil
	})
	return leaf
}

// checkPages reads those pages of a bucket whose keys are wanted.
func (tx *Tx) checkPages(b Bucket, wanted func(span) bool) error {
	r := tx.file.reader(tx.bolt)
	r.enter = func(_ Bucket, s span) bool { return wanted(s) }
	// A bucket without a root lies within the list of buckets, which the start has checked.
	if bucket := tx.bolt.Bucket([]byte(b.name)); bucket != nil && bucket.Root() != 0 {
		r.tree(uint64(bucket.Root()), place{bucket: b}, func(e element) bool { return r.record(b, e) })
	}
	return r.problem
}

// reader reads the pages that a transaction began with. Commits change the freelist, so it knows none.
func (m *mapping) reader(tx *bolt.Tx) *pageReader {
	size := int64(m.Info().PageSize)
	return &pageReader{
		survey: survey{whole: map[Bucket]bool{}}, file: m.raw, size: tx.Size(), put: func(record) error { return nil },
		meta: meta{PageSize: uint32(size), Root: uint64(tx.Cursor().Bucket().Root())}, pages: uint64(tx.Size() / size),
	}
}
