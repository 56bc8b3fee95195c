package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/edged/edged/storage/inbox"
)

const (
	// patience is how often an arrival fails before later ones are tried: two minutes by default.
	patience = 10
	// retryAside is the time between tries of what is set aside.
	retryAside = time.Hour
)

// An aside is an arrival that was passed over, and is kept to be tried again.
type aside struct {
	Seq    uint64 `json:"seq"`
	Folder string `json:"folder,omitzero"` // of a batch
}

// mayList goes by the folder too, since a member knows only the last manifest that lists it.
func (batch aside) mayList(member inbox.Arrival) bool {
	return member.CompletedBy == batch.Seq || member.Seq < batch.Seq && strings.HasPrefix(member.Path, batch.Folder+"/")
}

// findAside returns where seq is, or would be, in Aside.
func (c Consumer) findAside(seq uint64) (int, bool) {
	return slices.BinarySearchFunc(c.Aside, seq, func(a aside, seq uint64) int { return cmp.Compare(a.Seq, seq) })
}

func (c Consumer) hasAside(seq uint64) bool {
	_, found := c.findAside(seq)
	return found
}

// isImpatient reports whether to try later arrivals. Bad files seldom come alone, so only the first gets long.
func (c Consumer) isImpatient() bool {
	return c.Failures >= patience || c.Failures >= 2 && len(c.Aside) > 0
}

func (c *Consumer) fail(a inbox.Arrival, failure string) {
	if a.Seq > c.After {
		c.Failure, c.Failures = fmt.Sprintf("%.200s", failure), min(c.Failures+1, patience)
	}
}

// pass notes an outcome. Copies of c share Aside, so that is never changed in place.
func (c *Consumer) pass(a inbox.Arrival, o outcome) {
	if at, found := c.findAside(a.Seq); found && o != setAside {
		c.Aside = slices.Concat(c.Aside[:at], c.Aside[at+1:])
	}
	if a.Seq <= c.After {
		return
	}
	if o == setAside {
		entry := aside{Seq: a.Seq}
		if c.Batches {
			entry.Folder = inbox.BatchFolder(a)
		}
		c.Aside = append(slices.Clip(c.Aside), entry)
	}
	c.After, c.Failure, c.Failures = a.Seq, "", 0
	if c.Ahead <= c.After {
		c.Ahead = 0
	}
}

// A prober picks arrivals after a failing one, to tell a bad file from an outage. It takes turns
// between each of them in order and the newest, which gets past a long run of bad files.
type prober struct {
	failing, last uint64
	newest        bool // goes next
}

// pick returns the zero Arrival if there is no later one.
func (p *prober) pick(in *inbox.Inbox, c Consumer) (inbox.Arrival, error) {
	newest := p.newest
	p.newest = !newest
	if newest {
		latest, err := in.Select(inbox.Selection{After: p.failing, Limit: 16}) // a manifest follows its files
		if i := slices.IndexFunc(latest, c.Handles); i >= 0 {
			return latest[i], err
		}
	}
	for _, since := range []uint64{max(p.last, p.failing), p.failing} {
		for a, err := range in.Arrivals(since) {
			if err != nil || c.Handles(a) {
				p.last = a.Seq
				return a, err
			}
		}
	}
	return inbox.Arrival{}, nil
}

// probe tries one later arrival.
func (r *run) probe(p *prober) (passed bool, err error) {
	a, err := p.pick(r.inbox, r.get(r.name))
	if err != nil || a.Seq == 0 {
		return false, err
	}
	if failure, err := r.try(a); err != nil || failure != "" {
		return false, err
	}
	return true, r.update(r.name, func(c *Consumer) { c.Ahead = a.Seq })
}

// retryOne tries the next arrival that is set aside, if a round is due.
func (r *run) retryOne() error {
	c := r.get(r.name)
	if c.retries != r.lastRetry {
		r.lastRetry, r.retried, r.nextRound = c.retries, 0, time.Time{}
	}
	if time.Now().Before(r.nextRound) {
		return nil
	}
	at, _ := c.findAside(r.retried + 1)
	if at == len(c.Aside) {
		r.retried, r.nextRound = 0, time.Now().Add(retryAside)
		return nil
	}
	r.retried = c.Aside[at].Seq
	a, there, err := r.getAside(r.name, r.retried)
	if !there {
		return err
	}
	if failure, err := r.try(a); err != nil || failure != "" {
		return err
	}
	return r.advance(r.name, a, handled)
}

// getAside forgets an arrival whose file has gone.
func (s *Store) getAside(name string, seq uint64) (a inbox.Arrival, there bool, err error) {
	if a, err = s.inbox.Get(seq); errors.Is(err, fs.ErrNotExist) {
		return a, false, s.advance(name, inbox.Arrival{Seq: seq}, gone)
	}
	return a, err == nil, err
}

// Skipped returns what a consumer has set aside and is still in the inbox.
func (s *Store) Skipped(name string) (list []inbox.Arrival, err error) {
	for _, entry := range s.get(name).Aside {
		if a, there, err := s.getAside(name, entry.Seq); err != nil {
			return nil, err
		} else if there {
			list = append(list, a)
		}
	}
	return list, nil
}

// Skip sets aside the arrival that a consumer has to handle next, and returns it.
func (s *Store) Skip(name string) (inbox.Arrival, error) {
	c := s.get(name)
	if c.Name == "" {
		return inbox.Arrival{}, notFound(name)
	}
	defer s.asked.Raise()
	for a, err := range s.inbox.Arrivals(c.After) {
		switch {
		case err != nil, !c.Handles(a):
		case a.Seq != c.Ahead:
			return a, s.advance(name, a, setAside)
		default:
			err = s.advance(name, a, handled)
		}
		if err != nil {
			return a, err
		}
	}
	return inbox.Arrival{}, fmt.Errorf("%w: no file waits for %s", ErrIdle, name)
}

// Retry has a running consumer try now what it has set aside.
func (s *Store) Retry(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, known := s.all[name]
	switch {
	case !known:
		return notFound(name)
	case !c.Running:
		return fmt.Errorf("%w: %s is not running; it tries them again when it starts", ErrIdle, name)
	}
	c.retries++
	s.all[name] = c
	s.asked.Raise()
	return nil
}
