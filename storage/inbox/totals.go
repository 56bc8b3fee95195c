package inbox

import (
	"sync"
	"time"

	"github.com/edged/edged/storage/db"
)

// A fileCount is a count of the files that are still there.
type fileCount struct {
	mu           sync.Mutex
	files, bytes int64
	upTo         uint64    // the last arrival that it covers
	expires      time.Time // by the monotonic clock
}

// A small inbox is counted at each call. A large one is counted for at most a
// twentieth of the time, however often it is asked for.
const (
	smallInbox   = 4 * db.PageSize
	recountPause = 20
)

// Totals returns how many of the files that arrived are still there, and their bytes.
func (in *Inbox) Totals() (files, bytes int64, err error) {
	c := &in.fileCount
	c.mu.Lock()
	defer c.mu.Unlock()
	start := time.Now()
	anew := c.files <= smallInbox || !start.Before(c.expires)
	if anew {
		c.files, c.bytes, c.upTo = 0, 0, 0
	}
	for a, err := range in.present(c.upTo, in.Last()) {
		if err != nil {
			return 0, 0, err
		}
		c.files, c.bytes, c.upTo = c.files+1, c.bytes+a.Size, a.Seq
	}
	if anew {
		c.expires = start.Add(recountPause * time.Since(start))
	}
	return c.files, c.bytes, nil
}

// expire has the next Totals count anew.
func (c *fileCount) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expires = time.Time{}
}
