package monitor

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/storage/db"
)

var contactBucket = db.Plain("contacts v1") // ID → contact

// keptDays is enough to hold two weekends.
const keptDays = 15

// A gapHistory is how often something has been happening.
type gapHistory struct {
	Last time.Time       `json:"last,omitzero"`
	Day  time.Time       `json:"day,omitzero"`  // when the last of Gaps was begun
	Gaps []time.Duration `json:"gaps,omitzero"` // the longest of each day
}

func (r *gapHistory) addGap(now time.Time, gap time.Duration) {
	if len(r.Gaps) == 0 || now.Sub(r.Day).Abs() >= 24*time.Hour {
		r.Day, r.Gaps = now, append(r.Gaps[max(0, len(r.Gaps)-keptDays+1):], 0)
	}
	last := &r.Gaps[len(r.Gaps)-1]
	*last = max(*last, gap)
}

// usual returns the longest gap that is no surprise, or 0 if none is known. Nights
// and weekends recur and so count, while one outage does not.
func (r gapHistory) usual() time.Duration {
	gaps := slices.Sorted(slices.Values(r.Gaps))
	switch n := len(gaps); {
	case n == 0:
		return 0
	case n < 3:
		return gaps[n-1]
	default:
		return gaps[n-2]
	}
}

// A contact is when this node has heard from another.
type contact struct {
	Seen    gapHistory `json:"seen,omitzero"`    // on a connection, or by a file
	Reports gapHistory `json:"reports,omitzero"` // by the relay's clock, if they came through it
	Picture time.Time  `json:"picture,omitzero"` // its last file

	// These verdicts stand until it is heard, whatever restarts or clocks do.
	Missed  time.Duration `json:"missed,omitzero"`  // the silence at which it was found quiet
	Overdue bool          `json:"overdue,omitzero"` // so it was by its reports

	seenThisRun, unsaved bool
}

// standing is the part of a contact that must outlast a power cut.
func (k *contact) standing() [3]bool { return [3]bool{k.Missed > 0, k.Overdue, k.Picture.IsZero()} }

// Contacts records when other nodes were heard from. It is safe for concurrent use.
type Contacts struct {
	db      *db.DB
	now     func() time.Time
	started time.Time
	minGap  time.Duration // anything closer is one contact
	news    wake.Signal   // a standing has changed

	mu  sync.Mutex
	all map[identity.ID]*contact
}

// OpenContacts reads what earlier runs recorded.
func OpenContacts(d *db.DB, now func() time.Time, cfg config.Config) (*Contacts, error) {
	c := &Contacts{db: d, now: now, started: now(), minGap: timesOf(cfg).look / 2, news: wake.New(), all: map[identity.ID]*contact{}}
	err := d.View(func(tx *db.Tx) error {
		for key, value := range tx.Scan(contactBucket, nil) {
			id, err := identity.IDFromBytes(key)
			if err != nil {
				return err
			}
			c.all[id] = new(contact)
			if err := json.Unmarshal(value, c.all[id]); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading when peers were seen: %w", err)
	}
	return c, nil
}

// judge runs a function that changes nothing but a contact's verdicts.
func (c *Contacts) judge(id identity.ID, change func(*contact)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.all[id] == nil {
		c.all[id] = new(contact)
	}
	k := c.all[id]
	before := k.standing()
	if change(k); k.standing() != before {
		c.storeLocked(id, k)
		c.news.Raise()
	}
}

// record changes a contact, which goes with the database's next commit.
func (c *Contacts) record(id identity.ID, change func(*contact)) {
	c.judge(id, func(k *contact) {
		change(k)
		c.storeLocked(id, k)
	})
}

func (c *Contacts) storeLocked(id identity.ID, k *contact) {
	record, _ := json.Marshal(k) // a year past 9999 fails, and drops the record
	c.db.PutLater(contactBucket, id[:], record)
	k.unsaved = false
}

func (c *Contacts) get(id identity.ID) (found contact) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if k := c.all[id]; k != nil {
		found = *k
		found.Seen.Gaps, found.Reports.Gaps = slices.Clone(k.Seen.Gaps), slices.Clone(k.Reports.Gaps)
	}
	return found
}

// Saw records that a peer is there now.
func (c *Contacts) Saw(id identity.ID) {
	now := c.now()
	c.judge(id, func(k *contact) {
		// A gap in which this node was off says nothing about the peer.
		if gap := now.Sub(k.Seen.Last); k.seenThisRun && gap >= c.minGap {
			k.Seen.addGap(now, gap)
		}
		k.Seen.Last, k.seenThisRun, k.unsaved = now, true, true
		k.Missed, k.Overdue = 0, false
	})
}

// silence returns for how long this node has been running without seeing a peer.
func (c *Contacts) silence(k contact) time.Duration {
	if k.seenThisRun {
		return c.now().Sub(k.Seen.Last)
	}
	return c.now().Sub(c.started)
}

// save gives the database's next commit what has changed, and forgets the nodes of which keep reports false.
func (c *Contacts) save(keep func(identity.ID) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, k := range c.all {
		if !keep(id) {
			c.db.PutLater(contactBucket, id[:], nil)
			delete(c.all, id)
		} else if k.unsaved {
			c.storeLocked(id, k)
		}
	}
}

// SawFile records that a file has come from a peer.
func (c *Contacts) SawFile(id identity.ID) {
	c.Saw(id)
	c.record(id, func(k *contact) { k.Picture = k.Seen.Last })
}
