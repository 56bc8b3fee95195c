package db

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/edged/edged/internal/durable"
)

// copySlack is how far the copy may grow past twice its snapshot before it is rewritten.
const copySlack = 1 << 20

// A secondCopy is a log that follows the vital buckets. Appending to it costs
// one write and one sync, where a second bbolt file would cost several of each.
type secondCopy struct {
	fs      *durable.FS
	path    string
	file    *durable.File // nil while the copy may be behind
	room    int64         // bytes left until it is rewritten
	guarded uint32        // as in header
	failing bool
}

// follow records a commit's changes. all is the vital records after that commit.
func (c *secondCopy) follow(all source, changes []record) error {
	var err error
	switch {
	case c.file == nil || c.room < 0 || slices.ContainsFunc(changes, record.isKeys): // a log would keep the retired keys
		err = c.rewrite(all)
	case len(changes) > 0:
		if changesGuarded(changes) {
			c.guarded++
		}
		block := appendBlock(nil, commitBlock, c.guarded, changes...)
		c.room -= int64(len(block))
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
	var size int64
	err := c.fs.Replace(c.path, func(w io.Writer) (err error) {
		size, err = writeSnapshot(w, all)
		return err
	})
	if err == nil && c.markedBehind() {
		err = c.fs.Remove(c.path + behindSuffix)
	}
	if err != nil {
		return err
	}
	c.room, c.guarded = size+copySlack, 0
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
func writeSnapshot(w io.Writer, records source) (size int64, err error) {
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
		b = appendBlock(b, endBlock, 0)
		err = flush()
	}
	return size, err
}
