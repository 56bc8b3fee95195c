// Package health is where every part of a node reports what is wrong. The status,
// the page, the metrics and the reports that travel to other nodes all read it.
package health

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/storage/db"
)

var onsetBucket = db.Plain("warning onsets v1") // key → onset

// A Kind is a part of a node that can go wrong. Each subject of a kind has one warning at a time.
type Kind string

func (k Kind) key(subject string) string {
	if subject == "" {
		return string(k)
	}
	return string(k) + ":" + valid(subject)
}

func valid(s string) string { return strings.ToValidUTF8(s, "\ufffd") } // a file's name need not be

// A Warning is one way for it to go wrong. warnings.go has them all.
type Warning struct {
	Kind Kind
	// Text says what is wrong, and Advice what to do, with each command between backticks. $1 and
	// so on stand for the arguments of Set. A changed text is sent to other nodes, so it holds no count or time.
	Text, Advice string

	// It shows once it has lasted for Delay of running time, or for Starts starts, since
	// a node that sleeps has no clock. From then on its text stays. Without a Delay it shows at once.
	Delay  func(config.Config) time.Duration
	Starts uint64

	// Lasts says that a start does not find it anew, so that it is stored for Resume.
	Lasts bool
	// Guess says that it is hidden by a known cause: see explains.
	Guess bool
}

// With returns the problem that the warning is for a subject.
func (w Warning) With(subject string, args ...string) Problem {
	fill := func(s string) string {
		return valid(os.Expand(s, func(name string) string {
			if i, err := strconv.Atoi(name); err == nil && i >= 1 && i <= len(args) {
				return args[i-1]
			}
			return ""
		}))
	}
	return Problem{w.Kind.key(subject), fill(w.Text), fill(w.Advice)}
}

// A Problem is something that needs a person.
type Problem struct {
	// Key is a kind, such as "disk", or a kind and a subject, as in "watch:/srv/camera".
	Key    string
	Text   string // what is wrong
	Advice string // what to do
}

// Kind returns the key without its subject.
func (p Problem) Kind() Kind {
	kind, _, _ := strings.Cut(p.Key, ":")
	return Kind(kind)
}

// An onset is what a later run needs of a warning.
type onset struct {
	Run   uint64   `json:"run"` // in which it began
	Shown bool     `json:"shown,omitzero"`
	Args  []string `json:"args,omitzero"`
}

type raised struct {
	Problem
	warning Warning
	subject string
	shown   bool
	timer   *time.Timer // while its delay runs
}

// A Tracker holds a node's current problems. It calls nothing that waits, so any lock
// may be held. A nil one drops what it is told, and the zero value has no delays.
type Tracker struct {
	db     *db.DB
	config config.Config

	mu      sync.Mutex
	raised  map[string]*raised
	onsets  map[string]onset
	changed wake.Broadcast
}

// Open reads when the warnings of earlier runs began.
func Open(d *db.DB, cfg config.Config) (*Tracker, error) {
	t := &Tracker{db: d, config: cfg, onsets: map[string]onset{}}
	err := d.View(func(tx *db.Tx) error {
		for key, value := range tx.Scan(onsetBucket, nil) {
			var o onset
			if json.Unmarshal(value, &o) == nil { // else its delay begins again
				t.onsets[string(key)] = o
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading the warnings of earlier runs: %w", err)
	}
	return t, nil
}

// Set raises a warning, in place of any of its kind about the same subject.
func (t *Tracker) Set(w Warning, subject string, args ...string) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	p := w.With(subject, args...)
	r := t.raised[p.Key]
	if r != nil && r.shown && (r.Problem == p || w.Delay != nil && r.warning.Text == w.Text) {
		return
	}
	if r == nil {
		if r = (&raised{subject: subject}); t.raised == nil {
			t.raised = map[string]*raised{}
		}
		t.raised[p.Key] = r
	}
	r.Problem, r.warning = p, w
	o, known := t.onsets[p.Key]
	if t.db != nil && (w.Lasts || w.Delay != nil) && (!known || w.Lasts && !slices.Equal(o.Args, args)) {
		if !known {
			o.Run = t.db.Run()
		}
		o.Args = args
		t.storeLocked(p.Key, o)
	}
	switch {
	case t.db == nil || w.Delay == nil || r.shown || o.Shown || t.db.Run() >= o.Run+w.Starts:
		t.showLocked(r)
	case r.timer == nil:
		r.timer = time.AfterFunc(w.Delay(t.config), func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			if t.raised[p.Key] == r {
				t.showLocked(r)
			}
		})
	}
}

func (t *Tracker) showLocked(r *raised) {
	r.shown = true
	if o, stored := t.onsets[r.Key]; stored && !o.Shown {
		o.Shown = true
		t.storeLocked(r.Key, o)
	}
	t.changed.Raise()
}

// storeLocked costs no sync: the onset goes with the database's next commit.
func (t *Tracker) storeLocked(key string, o onset) {
	t.onsets[key] = o
	record, _ := json.Marshal(o) // numbers and strings
	t.db.PutLater(onsetBucket, []byte(key), record)
}

// SetIfDue is Set for a caller that keeps its own record of how long the trouble has lasted,
// and that calls again. It reports whether the delay is over, and does nothing if not.
func (t *Tracker) SetIfDue(w Warning, lasted time.Duration, starts uint64, subject string, args ...string) bool {
	if t == nil || lasted <= w.Delay(t.config) && starts < w.Starts {
		return false
	}
	w.Delay = nil
	t.Set(w, subject, args...)
	return true
}

// Resume raises a warning that lasts again, if the last run ended with it.
func (t *Tracker) Resume(w Warning, subject string) {
	if t == nil {
		return
	}
	t.mu.Lock()
	o, known := t.onsets[w.Kind.key(subject)]
	t.mu.Unlock()
	if known {
		t.Set(w, subject, o.Args...)
	}
}

// Clear withdraws the warning of a kind about a subject, if there is one, and ends its delay.
func (t *Tracker) Clear(k Kind, subject string) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.clearLocked(k.key(subject))
}

// ClearAll is Clear for every subject.
func (t *Tracker) ClearAll(k Kind) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(t.raised)), maps.Keys(t.onsets)) {
		if (Problem{Key: key}).Kind() == k {
			t.clearLocked(key)
		}
	}
}

func (t *Tracker) clearLocked(key string) {
	if _, stored := t.onsets[key]; stored {
		delete(t.onsets, key)
		t.db.PutLater(onsetBucket, []byte(key), nil)
	}
	r := t.raised[key]
	if r == nil {
		return
	}
	delete(t.raised, key)
	if r.timer != nil {
		r.timer.Stop()
	}
	if r.shown {
		t.changed.Raise()
	}
}

// List returns the problems that show, in the order of their keys.
func (t *Tracker) List() (list []Problem) {
	t.mu.Lock()
	defer t.mu.Unlock()
	shows := func(key string) bool { return t.raised[key] != nil && t.raised[key].shown }
	for _, r := range t.raised {
		if r.shown && (!r.warning.Guess || !slices.ContainsFunc(explains(r.subject), shows)) {
			list = append(list, r.Problem)
		}
	}
	slices.SortFunc(list, func(a, b Problem) int { return strings.Compare(a.Key, b.Key) })
	return list
}

// Changed returns a channel that the next change closes. Call it before List.
func (t *Tracker) Changed() <-chan struct{} { return t.changed.Next() }
