package web

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"sync/atomic"
	"time"
)

// heartbeat is how many ticks may pass without a message. The page takes a longer silence for a hang.
const heartbeat = 4

// An update is one line of the stream. The first has all rows.
type update struct {
	Now  int64                      `json:"now"` // the node's clock, in milliseconds
	Set  map[string]json.RawMessage `json:"set,omitempty"`
	Drop []string                   `json:"drop,omitempty"`
}

// serveChanges streams the rows that have changed. A heartbeat too follows a
// fresh look at the node, so that none comes from a node that hangs.
func (s *Site) serveChanges(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/x-ndjson")
	if r.Method == http.MethodHead {
		return
	}
	look := observer{site: s, inbox: s.countInbox(r.Context())}
	var sent map[string]json.RawMessage
	for last := (time.Time{}); ; {
		began := time.Now()
		rows, err := look.rows()
		if err != nil {
			return // the page says that its figures are old, and asks again
		}
		var c update
		if c, sent = compare(sent, rows); len(c.Set)+len(c.Drop) > 0 || time.Since(last) >= heartbeat*s.tick {
			last = time.Now()
			c.Now = last.UnixMilli()
			if json.NewEncoder(w).Encode(c) != nil || http.NewResponseController(w).Flush() != nil {
				return
			}
		}
		// A hub with very many peers is looked at less often.
		if !sleep(r.Context(), min(max(s.tick, 20*time.Since(began)), heartbeat*s.tick)) {
			return
		}
	}
}

func compare(before map[string]json.RawMessage, rows map[string]any) (c update, after map[string]json.RawMessage) {
	c.Set, after = map[string]json.RawMessage{}, make(map[string]json.RawMessage, len(rows))
	for key, row := range rows {
		after[key], _ = json.Marshal(row) // rows hold only strings, integers and booleans
		if !bytes.Equal(before[key], after[key]) {
			c.Set[key] = after[key]
		}
	}
	for key := range before {
		if after[key] == nil {
			c.Drop = append(c.Drop, key)
		}
	}
	return c, after
}

type census struct {
	amount
	// Gone changes when a file leaves the inbox, even if another has come.
	Gone uint64 `json:"gone"`
}

// countInbox keeps counting the inbox until ctx ends. A large one takes so long that the stream cannot wait.
func (s *Site) countInbox(ctx context.Context) *atomic.Pointer[census] {
	in, latest := s.service.Node.Inbox(), new(atomic.Pointer[census])
	go func() {
		var gone uint64
		for more := true; more; more = sleep(ctx, 2*s.tick) {
			last := in.Last()
			files, bytes, err := in.Totals()
			if err != nil {
				continue
			}
			if last == in.Last() {
				gone = last - uint64(files)
			}
			latest.Store(&census{amount{files, size(bytes)}, gone})
		}
	}()
	return latest
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
