package db

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"
)

func withMapping(t *testing.T, size int64) {
	before := minMapping
	minMapping = size
	t.Cleanup(func() { minMapping = before })
}

// One goroutine wants a lock inside a read. Another holds that lock while it
// reads and writes, and meanwhile the file grows past its mapping or is compacted.
func TestReaderThatWaitsForALockHoldsUpNobody(t *testing.T) {
	withMapping(t, 2<<20)
	const records = 100
	d, value := open(t, t.TempDir(), Options{}), strings.Repeat("x", 64<<10)
	for _, what := range []string{"grows", "shrinks"} {
		var lock sync.Mutex
		lock.Lock()
		reading, read, written := make(chan struct{}), make(chan error, 1), make(chan error, 1)
		go func() {
			read <- d.View(func(tx *Tx) error {
				before := len(tx.Get(history, []byte("0")))
				close(reading)
				lock.Lock()
				defer lock.Unlock()
				if after := len(tx.Get(history, []byte("0"))); after != before {
					return fmt.Errorf("a record of %d bytes got %d within one view", before, after)
				}
				return nil
			})
		}()
		<-reading
		go func() {
			var err error
			for i := 0; i < records && err == nil; i++ {
				if err = put(d, history, fmt.Sprint(i), value); err == nil {
					err = d.View(func(*Tx) error { return nil })
				}
			}
			written <- err
		}()
		select {
		case err := <-written:
			check(t, err)
		case <-time.After(time.Minute):
			t.Errorf("while the file %s, a commit waits for the reader", what)
		}
		lock.Unlock()
		check(t, <-read)
		if got := contents(t, d, history); len(got) != records || got["7"] != value {
			t.Errorf("after the file %s, it has %d records", what, len(got))
		}
		value = ""
	}
}
