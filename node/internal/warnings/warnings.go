// Package warnings keeps the latest warnings of a node's log across restarts. They
// ride on commits that are made anyway, so a power cut can lose the last ones.
package warnings

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/edged/edged/storage/db"
)

// Kept is how many different warnings are kept.
const Kept = 64

const maxText = 400

// bucket has a Warning under the byte of each slot.
var bucket = db.Plain("warnings v1")

// A Warning is a line of the log, and its repeats.
type Warning struct {
	Order uint64    `json:"order"` // from 1; the clock may be wrong
	Time  time.Time `json:"time"`  // of the last repeat
	Run   uint64    `json:"run"`   // the database's, at that time
	Count uint64    `json:"count"`
	Text  string    `json:"text"`
}

// A Log is safe for concurrent use. It waits for nothing, so any lock may be held while logging.
type Log struct {
	now func() time.Time

	mu    sync.Mutex
	db    *db.DB // nil before Keep
	slots [Kept]Warning
	last  uint64 // the highest Order
}

// New returns an empty Log.
func New(now func() time.Time) *Log { return &Log{now: now} }

// Keep reads the stored warnings, and from now on stores new ones. Those logged so far come after the stored ones.
func (l *Log) Keep(store *db.DB) error {
	var stored [Kept]Warning
	var last uint64
	err := store.View(func(tx *db.Tx) error {
		for key, value := range tx.Scan(bucket, nil) {
			var w Warning
			if key[0] < Kept && json.Unmarshal(value, &w) == nil {
				stored[key[0]], last = w, max(last, w.Order)
			}
		}
		return nil
	})
	early := l.List()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.db, l.slots, l.last = store, stored, last
	for _, w := range slices.Backward(early) {
		l.addLocked(w)
	}
	return err
}

// addLocked puts a warning in the slot of one with the same text, or else of the oldest.
func (l *Log) addLocked(w Warning) {
	slot := 0
	for i, old := range l.slots {
		if old.Text == w.Text {
			slot = i
			w.Count += old.Count
			break
		}
		if old.Order < l.slots[slot].Order {
			slot = i
		}
	}
	l.last++
	w.Order = l.last
	if l.db != nil {
		w.Run = l.db.Run()
		if value, err := json.Marshal(w); err == nil { // else the clock is beyond the year 9999
			l.db.PutLater(bucket, []byte{byte(slot)}, value)
		}
	}
	l.slots[slot] = w
}

// List returns the warnings, newest first.
func (l *Log) List() []Warning {
	l.mu.Lock()
	defer l.mu.Unlock()
	list := slices.DeleteFunc(slices.Clone(l.slots[:]), func(w Warning) bool { return w.Order == 0 })
	slices.SortFunc(list, func(a, b Warning) int { return cmp.Compare(b.Order, a.Order) })
	return list
}

// Handler returns what takes the warnings and errors of a logger.
func (l *Log) Handler() slog.Handler { return handler{log: l} }

type handler struct {
	log   *Log
	attrs []slog.Attr
}

func (handler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (h handler) WithGroup(string) slog.Handler { return h }

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.log, slices.Concat(h.attrs, attrs)}
}

// A camera's password may be in its URL's login or query, and an error may quote that.
var login, query = regexp.MustCompile(`://\S*@`), regexp.MustCompile(`(://[^\s?]*)\?[^\s"]*`)

func (h handler) Handle(_ context.Context, r slog.Record) error {
	r = r.Clone()
	r.AddAttrs(h.attrs...)
	text, separator := r.Message, ": "
	for a := range r.Attrs {
		text += fmt.Sprintf("%s%s=%v", separator, a.Key, a.Value.Resolve())
		separator = ", "
	}
	text = query.ReplaceAllString(login.ReplaceAllString(text, "://"), "$1")
	w := Warning{Time: h.log.now(), Count: 1, Text: strings.ToValidUTF8(text[:min(len(text), maxText)], "?")}
	h.log.mu.Lock()
	defer h.log.mu.Unlock()
	h.log.addLocked(w)
	return nil
}
