package relay

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/node/internal/fleet/broker"
)

const (
	// cacheHeader is the first line of a cached envelope: the stream's time, the entry's, and its key.
	cacheHeader = "edged envelope v1 %d %d %s\n"
	// longMailbox is how many bytes show that there may be more than one wake can read.
	longMailbox = 32 << 10
)

// A cache keeps the oldest envelopes of the mailbox on disk, one in each file, so
// that a file which takes several wakes to read is read from the broker once.
//
// That doubles the writes, so a run with much to read keeps only its first envelope. If the next
// run still finds it there, that one keeps all until it has caught up.
type cache struct {
	fs  *durable.FS
	dir string

	mu      sync.Mutex
	places  []uint64 // of the envelopes on disk, in order
	keepAll bool
	first   broker.Entry // that this run has read from the broker
	read    int          // bytes, from that one on
	stopped bool         // an envelope has been left out, so no later one may be kept
}

func (c *cache) path(place uint64) string { return filepath.Join(c.dir, fmt.Sprintf("%020d", place)) }

// replay gives take what earlier runs have kept, and moves the cursor past it.
func (c *cache) replay(at *broker.Cursor, take func(broker.Entry) error) error {
	files, _ := os.ReadDir(c.dir) // there is usually no such folder
	damaged := false
	for _, file := range files {
		path := filepath.Join(c.dir, file.Name())
		place, err := strconv.ParseUint(file.Name(), 10, 64)
		if err == nil && place <= at.Seq {
			continue // taken before the last connection broke
		}
		content, _ := os.ReadFile(path) // or else it does not parse
		line, value, _ := bytes.Cut(content, []byte("\n"))
		e, next := broker.Entry{Seq: place, Value: value}, broker.Cursor{Seq: place}
		_, scanErr := fmt.Sscanf(string(line)+"\n", cacheHeader, &next.Created, &next.Stored, &e.Key)
		if damaged = damaged || err == nil && scanErr != nil; damaged || err != nil {
			_ = c.fs.Remove(path) // the broker still has it
			continue
		}
		e.Time = time.Unix(0, next.Stored)
		if err := take(e); err != nil {
			return err
		}
		*at = next
		c.mu.Lock()
		c.places, c.keepAll = append(c.places, place), true
		c.mu.Unlock()
	}
	return nil
}

// add is given each envelope that is read from the broker.
func (c *cache) add(created int64, e broker.Entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return
	}
	if !c.keepAll {
		if c.first.Seq == 0 {
			c.first = e
		}
		if c.read += len(e.Value); c.read < longMailbox {
			return
		}
		e, c.first = c.first, broker.Entry{}
	}
	content := append(fmt.Appendf(nil, cacheHeader, created, e.Time.UnixNano(), e.Key), e.Value...)
	kept := c.fs.MkdirAll(c.dir, 0o700) == nil && c.fs.Room(c.dir, int64(len(content))) == nil && c.fs.WriteFile(c.path(e.Seq), content) == nil
	if kept {
		c.places = append(c.places, e.Seq)
	}
	c.stopped = !kept || !c.keepAll
}

// stop keeps no more envelopes in this run.
func (c *cache) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
}

// discard removes the envelopes up to a place.
func (c *cache) discard(upTo uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.first.Seq != 0 && c.first.Seq <= upTo { // so this run gets on
		c.stopped = true
	}
	for ; len(c.places) > 0 && c.places[0] <= upTo; c.places = c.places[1:] {
		_ = c.fs.Remove(c.path(c.places[0])) // else it is a repeat at the next start
	}
}
