package db

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/edged/edged/internal/durable"
)

// A start checks all of a small database, and one slice of a large one. The
// rest is checked when it is first used (verify.go), or once the run has lasted.

// A slice has minSlice bytes, or the share of the file that lets maxSlices cover it.
var minSlice int64 = 512 << 10

const (
	maxSlices = 256
	// A file of up to so many slices is small.
	smallFile = 4
	// checkDelay is longer than a gateway is up that only wakes to send.
	checkDelay, checkPause = 10 * time.Minute, time.Second
)

func sliceOf(size int64) int64 { return max(minSlice, size/maxSlices) }

// A position is where a slice begins. The zero value is the start of the database.
type position struct {
	bucket Bucket
	key    []byte
}

func (p position) encode() []byte { return fmt.Appendf(nil, "%s\x00%s", p.bucket.name, p.key) }

func parsePosition(b []byte) position {
	name, key, _ := bytes.Cut(b, []byte{0})
	return position{Bucket{string(name)}, bytes.Clone(key)}
}

// checkSlice reads the slice at a position, and returns the position of the next.
func (r *pageReader) checkSlice(from position) (next position) {
	end := r.bytesRead + sliceOf(r.size)
	r.enter = func(b Bucket, s span) bool {
		switch {
		case b.name < from.bucket.name, b == from.bucket && s.endsBy(from.key), next.bucket.name != "":
			return false
		case r.bytesRead >= end && (b != from.bucket || bytes.Compare(s.low, from.key) > 0):
			next = position{b, bytes.Clone(s.low)}
			return false
		}
		return true
	}
	r.tree(r.meta.Root, place{}, r.bucket)
	return next
}

// quickCheck reports whether the database may be opened without a reading of all
// of it. Of a large one it reads the list of buckets, those that grant something, and a slice.
func (d *DB) quickCheck() bool {
	file, err := os.Open(d.path(dbFile))
	if err != nil {
		return false
	}
	defer file.Close()
	durable.ReadAtRandom(file)
	var found summary
	r, err := newPageReader(file, found.note)
	if err != nil || !r.readMeta() || r.size <= smallFile*minSlice || d.ending() == suspected {
		return false
	}
	r.readFreelist()
	fresh := bytes.Clone(r.marks)
	r.enter = func(b Bucket, _ span) bool { return b == nodeBucket || b.guarded() }
	r.tree(r.meta.Root, place{}, r.bucket)
	if r.problem != nil || found.keys == nil || found.version != formatVersion {
		return false
	}
	r.marks = fresh
	d.nextSlice = r.checkSlice(parsePosition(found.nextSlice))
	if r.problem != nil {
		return false
	}
	if d.second.resume(found.commits, sliceOf) {
		return true
	}
	var inCopy summary
	_, _ = d.second.read(inCopy.note) // what cannot be read is about to be rewritten
	return inCopy.commits <= found.commits && inCopy.checkVersion() == nil
}

// Check reads what the start has left out, at an easy pace, unless ctx ends first. Damage closes Failed.
func (d *DB) Check(ctx context.Context) error {
	if !d.checkedInPart {
		return nil
	}
	for at, pause, more := (position{}), checkDelay, true; more; pause, more = checkPause, at.bucket.name != "" {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
		err := d.View(func(tx *Tx) error {
			r := tx.file.reader(tx.bolt)
			at = r.checkSlice(at)
			return r.problem
		})
		if err != nil {
			return nil //nolint:nilerr // Failed tells of it.
		}
	}
	_ = d.Update(func(tx *Tx) error { // it cannot fail while the database is open
		tx.file.verified.setAll()
		d.second.abandon() // so the next commit replaces it, with any damage
		return nil
	})
	return nil
}
