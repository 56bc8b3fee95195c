package db

import (
	"errors"
	"math/bits"
	"os"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/edged/edged/internal/durable"
)

// bbolt waits for every reader before it maps a grown file anew, or closes one, and new
// readers wait behind it. A reader that wanted a lock could then deadlock with whoever
// held that lock and used the database. So neither happens here while a reader is in:
// the file is mapped with room to grow, a copy replaces it before that runs out, and
// the old one is closed once its readers have left.

// minMapping costs only address space: 32 MiB where that has 32 bits, and 256 MiB with 64.
var minMapping int64 = 32 << 20 << (bits.UintSize / 64 * 3)

// A mapping is one open database file.
type mapping struct {
	*bolt.DB
	raw      *os.File // the same file, for checks
	verified verified
	size     int64
	readers  sync.WaitGroup
}

func openMapping(path string) (*mapping, error) {
	m := &mapping{size: minMapping}
	if info, err := os.Stat(path); err == nil {
		m.size = max(m.size, min(3*info.Size(), 1<<(bits.UintSize-2)))
	}
	var err error
	if m.DB, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second, InitialMmapSize: int(m.size)}); err != nil {
		return nil, err
	}
	if m.raw, err = os.Open(path); err != nil {
		return nil, errors.Join(err, m.DB.Close())
	}
	durable.ReadAtRandom(m.raw)
	m.verified.leaves = map[Bucket][]span{}
	m.AllocSize = 256 << 10 // grow in small steps on a small card
	return m, nil
}

func (m *mapping) Close() error { return errors.Join(m.DB.Close(), m.raw.Close()) }

// outgrownAt reports whether a file of that size needs a larger mapping soon, and can have one.
func (m *mapping) outgrownAt(size int64) bool {
	return size > m.size/3*2 && m.size < 1<<(bits.UintSize-2)
}

// startRead returns the open file, or nil. The caller calls Done on its readers.
func (d *DB) startRead() *mapping {
	d.fileMu.Lock()
	defer d.fileMu.Unlock()
	if d.file != nil {
		d.file.readers.Add(1)
	}
	return d.file
}

// swapFile puts next, which may be nil, in place of the open file. It belongs to whoever is committing.
func (d *DB) swapFile(next *mapping) {
	d.fileMu.Lock()
	old := d.file
	d.file = next
	d.fileMu.Unlock()
	if old != nil {
		d.closing.Go(func() {
			old.readers.Wait()
			_ = old.Close() // each commit has synced it
		})
	}
}
