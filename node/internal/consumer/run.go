package consumer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"regexp"
	"slices"
	"time"

	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/storage/inbox"
)

// takeOverWait is how long a new run waits for the end of a killed one to be noticed.
const takeOverWait = 3 * time.Second

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

// A Handler returns why it could not handle an arrival, or "". Its error ends the run.
type Handler func(inbox.Arrival) (failure string, err error)

// Consume hands each arrival after the stored place to handle, until there is an error.
// They come in order, unless one keeps failing. Of want it reads Name, Batches and Delete.
func (s *Store) Consume(ctx context.Context, want Consumer, handle Handler) error {
	if !validName.MatchString(want.Name) {
		return fmt.Errorf("%w: a name is up to 63 letters, digits, '.', '_' and '-'", ErrInvalid)
	}
	c, err := s.begin(want)
	for start := time.Now(); errors.Is(err, ErrRunning) && time.Since(start) < takeOverWait; c, err = s.begin(want) {
		time.Sleep(10 * time.Millisecond)
	}
	if err != nil {
		return err
	}
	defer s.end(c.Name)
	if err := s.DeleteHandled(); err != nil {
		return err
	}
	r := run{Store: s, name: c.Name, handle: handle, seen: c.After, lastRetry: c.retries}
	for {
		if err := r.follow(ctx); err != nil {
			return err
		}
		if err := r.retryOne(); err != nil {
			return err
		}
	}
}

// A run is one call of Consume.
type run struct {
	*Store
	name   string
	handle Handler
	seen   uint64 // the last arrival that it has looked at

	// What is set aside is tried in rounds: at the start, after each retryAside, and on Retry.
	retried   uint64 // the last arrival of this round so far
	nextRound time.Time
	lastRetry int // the consumer's retries, as of the last round
}

// follow delivers arrivals until none waits and one that was set aside may be due.
func (r *run) follow(ctx context.Context) error {
	idle, cancel := context.WithDeadline(ctx, r.nextRound)
	defer cancel()
	asked := r.asked.Next()
	if r.get(r.name).retries != r.lastRetry {
		cancel()
	}
	go func() {
		select {
		case <-asked:
			cancel()
		case <-idle.Done():
		}
	}()
	for a, err := range r.inbox.Follow(idle, r.seen) {
		if err != nil && errors.Is(err, idle.Err()) {
			break
		}
		if err == nil && r.get(r.name).Handles(a) {
			err = r.deliver(ctx, a)
		}
		if err != nil {
			return err
		}
		r.seen = a.Seq
	}
	return ctx.Err()
}

func (s *Store) begin(want Consumer) (Consumer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, known := s.all[want.Name]
	switch {
	case c.Running:
		return c, fmt.Errorf("%w: stop the other %s, or choose another name", ErrRunning, c.Name)
	case known && c.Batches != want.Batches:
		return c, fmt.Errorf("%w: %s was begun with --batches=%t; keep to that, or choose another name", ErrInvalid, c.Name, c.Batches)
	case !c.Delete:
		c.DeleteAfter = c.After
	}
	c.Name, c.Batches, c.Delete, c.Running = want.Name, want.Batches, want.Delete, true
	c.Failure = "" // it shows again at once, unless it has been mended or its file removed
	return c, s.saveLocked(c)
}

func (s *Store) end(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.all[name]
	c.Running, c.overRetention = false, false
	s.setLocked(c)
}

// deliver tries an arrival until it is handled or set aside, or its file is taken away.
func (r *run) deliver(ctx context.Context, a inbox.Arrival) error {
	later := &prober{failing: a.Seq}
	for tries := 1; ; tries++ {
		asked := r.asked.Next()
		c := r.get(r.name)
		if a.Seq <= c.After { // by Skip
			return nil
		} else if a.Seq == c.Ahead {
			return r.advance(r.name, a, handled)
		}
		failure, err := r.try(a)
		switch {
		case err != nil:
			return err
		case failure == "":
			return r.advance(r.name, a, handled)
		case a.Seq < c.Ahead:
			return r.advance(r.name, a, setAside)
		}
		if err := r.update(r.name, func(c *Consumer) { c.fail(a, failure) }); err != nil {
			return err
		}
		if r.get(r.name).isImpatient() {
			if passed, err := r.probe(later); err != nil {
				return err
			} else if passed {
				continue
			}
		}
		select {
		case <-time.After(backoff.Delay(tries, r.config.RetryMin, r.config.RetryMax)):
		case <-asked:
		case <-ctx.Done():
			return ctx.Err()
		}
		if _, err := r.inbox.Get(a.Seq); errors.Is(err, fs.ErrNotExist) {
			return r.advance(r.name, a, gone)
		}
	}
}

// try never lets part of a folder pass for a complete batch.
func (r *run) try(a inbox.Arrival) (failure string, err error) {
	if r.get(r.name).Batches {
		switch members, missing, unreadable := r.inbox.CheckBatch(a); {
		case unreadable != nil:
			return unreadable.Error(), nil //nolint:nilerr // It is this batch's failure, and must not end the run.
		case len(members) == 0:
			return "", nil // nothing is left of it, as when a command that was cut short had moved it
		case len(missing) > 0:
			return fmt.Sprintf("the batch no longer has %.100q; have the folder sent with --again", missing[0]), nil
		}
	}
	return r.handle(a)
}

// An outcome is what has become of an arrival.
type outcome uint8

const (
	handled outcome = iota
	setAside
	gone
)

// advance moves a consumer's place past an arrival, unless it is past it, and deletes what that releases.
func (s *Store) advance(name string, a inbox.Arrival, o outcome) error {
	c, released := s.get(name), a.Seq-1
	if c.Batches {
		// The manifests between its place and here were taken away unhandled. Their files must not count as handled.
		since, until := min(c.After, a.Seq-1), a.Seq
		released = 0
		if o != gone {
			until--
		}
		if since < until && slices.ContainsFunc(s.List(), func(c Consumer) bool { return c.Delete }) {
			if err := s.inbox.Reopen(since, until); err != nil {
				return err
			}
		}
	}
	if err := s.update(name, func(c *Consumer) { c.pass(a, o) }); err != nil {
		return err
	}
	defer s.holds.Release()
	defer s.inbox.Tidy()
	return s.deleteHandledBetween(released, a.Seq)
}

func (s *Store) get(name string) Consumer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.all[name]
}

// update stores a change, unless it changes nothing.
func (s *Store) update(name string, change func(*Consumer)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, known := s.all[name]
	if !known {
		return notFound(name)
	}
	if change(&c); reflect.DeepEqual(c, s.all[name]) {
		return nil
	}
	return s.saveLocked(c)
}
