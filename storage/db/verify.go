package db

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// verify reads the whole database, and returns ErrDamaged if it is unsound or
// has fewer commits than its second copy. It maps the file on its own, so that
// the pages do not stay in the daemon's memory.
func verify(path string, commits uint64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	err = guard(func() error {
		b, err := openBolt(path, true)
		if err != nil {
			return err
		}
		defer b.Close()
		return b.View(func(tx *bolt.Tx) error {
			if tx.Size() > info.Size() {
				return errors.New("the file is cut short")
			}
			if err := verifyPages(tx, file); err != nil {
				return err
			}
			return verifyContent(tx, commits)
		})
	})
	var errno syscall.Errno
	outOfReach := errors.As(err, &errno) && errno != syscall.EIO && info.Size() > 0 || errors.Is(err, bolterrors.ErrTimeout)
	if err == nil || outOfReach || errors.Is(err, ErrDamaged) || errors.Is(err, errNewer) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrDamaged, err)
}

// bbolt's page layout: a header, and in a branch an element for each child that ends in its page number.
const (
	pageHeaderSize    = 16
	branchElementSize = 16
	maxTreeDepth      = 64
)

// verifyPages finds the damage on which bbolt would not panic but use up all
// memory: a page that claims to be longer than the file, and branches in a ring.
func verifyPages(tx *bolt.Tx, file io.ReaderAt) error {
	pageSize := int64(tx.DB().Info().PageSize)
	pages := tx.Size() / pageSize
	parents := map[uint64]uint64{}
	for id := int64(2); id < pages; id++ { // the first two are meta pages, which have checksums
		page, err := tx.Page(int(id))
		if err != nil {
			return err
		}
		if page.Type == "free" {
			continue
		}
		if page.OverflowCount < 0 || id+int64(page.OverflowCount) >= pages {
			return fmt.Errorf("page %d runs past the end", id)
		}
		if page.Type == "branch" {
			elements := make([]byte, page.Count*branchElementSize)
			if _, err := file.ReadAt(elements, id*pageSize+pageHeaderSize); err != nil {
				return err
			}
			for element := range slices.Chunk(elements, branchElementSize) {
				child := binary.NativeEndian.Uint64(element[branchElementSize-8:])
				if child >= uint64(pages) || parents[child] != 0 {
					return fmt.Errorf("page %d has a wrong child", id)
				}
				parents[child] = uint64(id)
			}
		}
		id += int64(page.OverflowCount)
	}
	for child := range parents {
		if page, err := tx.Page(int(child)); err != nil || page.Type == "free" {
			return fmt.Errorf("page %d is both in use and free", child)
		}
		for depth, id := 0, child; id != 0; depth, id = depth+1, parents[id] {
			if depth > maxTreeDepth {
				return fmt.Errorf("page %d lies below itself", id)
			}
		}
	}
	return nil
}

func verifyContent(b *bolt.Tx, commits uint64) error {
	tx := &Tx{bolt: b}
	if err := checkVersion(tx.Number(nodeBucket, versionKey)); err != nil {
		return err
	}
	if tx.Get(nodeBucket, keysKey) == nil {
		return cmp.Or(tx.err, errors.New("it holds no keys"))
	}
	// bbolt falls back on the commit before if the last one's root is damaged.
	if tx.Number(nodeBucket, commitsKey) < commits {
		return cmp.Or(tx.err, errors.New("it has lost its last commits"))
	}
	// Every page is read here first, since a fault in Check's goroutine could not be caught.
	err := eachRecord(b, "", func(r record) error {
		if b.Bucket([]byte(r.bucket.name)).Get(r.key) == nil {
			return errors.New("a record cannot be found by its key")
		}
		return nil
	})
	if err != nil {
		return err
	}
	for problem := range b.Check(bolt.WithKVStringer(unprinted{})) {
		err = cmp.Or(err, problem)
	}
	return err
}

// unprinted keeps the database's content out of bbolt's reports.
type unprinted struct{}

func (unprinted) KeyToString([]byte) string   { return "" }
func (unprinted) ValueToString([]byte) string { return "" }
