package db

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/internal/suite"
)

func numberKey(n int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

func grow(t *testing.T, d *DB, records, size int) {
	t.Helper()
	for first := 0; first < records; first += 1000 {
		check(t, d.Update(func(tx *Tx) error {
			for i := first; i < min(first+1000, records); i++ {
				tx.Put(proofs, numberKey(i), make([]byte, size))
			}
			return nil
		}))
	}
}

func shrink(d *DB, to int) error {
	return d.Update(func(tx *Tx) error {
		for key := range tx.From(proofs, numberKey(to)) {
			tx.Delete(proofs, key)
		}
		return nil
	})
}

func fileSize(t *testing.T, path string) int64 {
	t.Helper()
	info, err := os.Stat(path)
	check(t, err)
	return info.Size()
}

func TestRoomIsGivenBackWhileReadersGoOn(t *testing.T) {
	d := open(t, t.TempDir(), Options{})
	var stop atomic.Bool
	var readers sync.WaitGroup
	check(t, put(d, peers, "a", "b"))
	readers.Go(func() {
		for !stop.Load() {
			var value []byte
			if err := d.View(func(tx *Tx) error { value = tx.Get(peers, []byte("a")); return nil }); err != nil || value == nil {
				t.Errorf("read %q, %v", value, err)
				return
			}
		}
	})
	for range 3 {
		grow(t, d, 100, 60_000)
		check(t, shrink(d, 2))
		if size := fileSize(t, d.path(dbFile)); size > 1<<20 {
			t.Errorf("the file still takes %d bytes", size)
		}
	}
	stop.Store(true)
	readers.Wait()
	check(t, d.Close())
	if again := open(t, d.dir, Options{}); len(contents(t, again, proofs)) != 2 || again.Epoch() != d.Epoch() {
		t.Error("a compaction must keep the records and the epoch")
	}
}

func TestFailureAtEachWriteOfACompaction(t *testing.T) {
	suite.Slow(t)
	faults.Each(t, func(t *testing.T, p *faults.Plan) {
		old := open(t, t.TempDir(), Options{FS: p.FS})
		grow(t, old, 3, minCompaction*3/4)
		p.Arm()
		shrunk, stored := shrink(old, 0) == nil, put(old, peers, "a", "b") == nil
		check(t, old.Close())
		p.Disarm()
		d := open(t, old.dir, Options{})
		if d.Epoch() != old.Epoch() || stored && !maps.Equal(contents(t, d, peers), map[string]string{"a": "b"}) {
			t.Error("the database was damaged, or lost a commit")
		}
		if size := fileSize(t, d.path(dbFile)); shrunk && size > 1<<20 {
			t.Errorf("after a new start the file takes %d bytes", size)
		}
	})
}

// resident returns how many bytes of the database's mapping count as this process's memory.
func resident(t *testing.T, d *DB) int {
	t.Helper()
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Skip(err)
	}
	match := regexp.MustCompile(`(?s)` + regexp.QuoteMeta(d.path(dbFile)) + `\n.*?\nRss: +(\d+) kB`).FindSubmatch(smaps)
	if match == nil {
		t.Fatal("the database is not mapped")
	}
	kB, err := strconv.Atoi(string(match[1]))
	check(t, err)
	return kB << 10
}

func TestLargeDatabaseDoesNotStayResident(t *testing.T) {
	suite.Slow(t)
	const records = 20_000
	d := open(t, t.TempDir(), Options{})
	look := func(after string) {
		t.Helper()
		if n := resident(t, d); n > 3*maxResident {
			t.Errorf("after %s, %d of %d bytes are resident", after, n, fileSize(t, d.path(dbFile)))
		}
	}
	grow(t, d, records, 900)
	look("writing")
	check(t, d.Close())
	d = open(t, d.dir, Options{})
	look("a start")
	check(t, d.View(func(tx *Tx) error {
		for key := range tx.Backward(proofs) {
			if bytes.Equal(key, numberKey(1)) {
				look("a scan that is still open")
			}
		}
		return nil
	}))
	random := rand.New(rand.NewPCG(7, 8))
	for range 3000 {
		check(t, d.View(func(tx *Tx) error { tx.Get(proofs, numberKey(random.IntN(records))); return nil }))
	}
	look("random reads")
	check(t, d.Backup(io.Discard))
	look("a backup")
}

func TestLostMappingIsReported(t *testing.T) {
	withMapping(t, 0)
	d := open(t, t.TempDir(), Options{})
	file, err := os.OpenFile(d.path(dbFile), os.O_WRONLY, 0)
	check(t, err)
	defer file.Close()
	// bbolt checks the meta pages when it maps the grown file, and fails as it does without address space.
	err = d.Update(func(tx *Tx) error {
		tx.Put(history, []byte("a"), make([]byte, 1<<20))
		_, err := file.Write(make([]byte, 2*os.Getpagesize()))
		return err
	})
	select {
	case <-d.Failed():
		if err == nil || !errors.Is(d.Failure(), bolterrors.ErrInvalidMapping) {
			t.Errorf("got %v and %v", err, d.Failure())
		}
	default:
		t.Errorf("the database goes on after %v", err)
	}
}
