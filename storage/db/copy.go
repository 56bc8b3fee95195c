package db

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/edged/edged/internal/durable"
)

// copySlack is how far the copy may grow past twice its snapshot before it is rewritten.
const copySlack = 256 << 10

// A secondCopy is a log that follows the vital buckets. Appending to it costs
// one write and one sync, where a second bbolt file would cost several of each.
type secondCopy struct {
	fs      *durable.FS
	path    string
	file    *durable.File // nil while the copy may be behind
	size    int64
	guarded uint32 // as in header
	failing bool
	bookmark
}

// follow records a commit's changes. all is the vital records after that commit.
func (c *secondCopy) follow(all source, changes []record) error {
	var err error
	switch {
	case c.file == nil || c.size > c.limit || slices.ContainsFunc(changes, record.isKeys): // a log would keep the retired keys
		err = c.rewrite(all)
	case len(changes) > 0:
		if changesGuarded(changes) {
			c.guarded++
		}
		block := appendBlock(nil, commitBlock, c.guarded, append(slices.Clip(changes), c.record())...)
		c.size += int64(len(block))
		if _, err = c.file.Write(block); err == nil {
			err = c.file.Sync()
		}
	}
	if c.failing = err != nil; c.failing {
		c.abandon()
	}
	return err
}

// behindSuffix names a file which says that the copy lacks a change to a
// guarded bucket. It is empty, so it fits on a full disk.
const behindSuffix = ".behind"

func (c *secondCopy) markBehind() error {
	file, err := c.fs.Create(c.path+behindSuffix, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), c.fs.SyncDir(filepath.Dir(c.path)))
}

func (c *secondCopy) markedBehind() bool {
	_, err := os.Lstat(c.path + behindSuffix)
	return err == nil
}

func (c *secondCopy) rewrite(all source) error {
	c.abandon()
	var found summary
	noted := func(put func(record) error) error {
		return all(func(r record) error { return cmp.Or(found.note(r), put(r)) })
	}
	err := c.fs.Replace(c.path, func(w io.Writer) (err error) {
		c.size, err = writeSnapshot(w, noted, func(size int64) []record {
			c.bookmark = bookmark{limit: 2*size + copySlack}
			return []record{numberRecord(commitsKey, found.commits), c.record()}
		})
		return err
	})
	if err == nil && c.markedBehind() {
		// If a power cut brought the mark back, a repair would evict honest peers.
		err = errors.Join(c.fs.Remove(c.path+behindSuffix), c.fs.SyncDir(filepath.Dir(c.path)))
	}
	if err != nil {
		return err
	}
	c.guarded = 0
	c.file, err = c.fs.Append(c.path)
	return err
}

// abandon closes the file, so that the next commit rewrites it.
func (c *secondCopy) abandon() {
	if c.file != nil {
		_ = c.file.Close() // all that matters in it is synced
		c.file = nil
	}
}

// read is readBlocks on the copy's file.
func (c *secondCopy) read(put func(record) error) (copyState, error) {
	missing := copyState{lost: true, lostGuarded: true, lostLast: true}
	file, err := os.Open(c.path)
	if err != nil {
		return missing, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return missing, err
	}
	return readBlocks(io.NewSectionReader(sectors{file}, 0, info.Size()), put)
}

// writeSnapshot writes records in the format of the second copy, and returns its size.
// end is given the size so far, and returns the records of the last block.
func writeSnapshot(w io.Writer, records source, end func(size int64) []record) (size int64, err error) {
	b := []byte(copyMagic)
	flush := func() error {
		n, err := w.Write(b)
		size, b = size+int64(n), b[:0]
		return err
	}
	err = records(func(r record) error {
		if b = appendBlock(b, snapshotBlock, 0, r); len(b) < batchSize {
			return nil
		}
		return flush()
	})
	if err == nil {
		b = appendBlock(b, endBlock, 0, end(size+int64(len(b)))...)
		err = flush()
	}
	return size, err
}
