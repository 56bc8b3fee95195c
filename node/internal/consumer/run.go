package consumer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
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

// Consume hands each arrival after the stored place to handle, in order, until
// there is an error. Of want it reads Name, Batches and Delete.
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
	for a, err := range s.inbox.Follow(ctx, c.After) {
		if err == nil && c.Handles(a) {
			err = s.deliver(ctx, c.Name, a, handle)
		}
		if err != nil {
			return err
		}
	}
	return nil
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

// deliver tries an arrival until it is handled, or its file is taken away.
func (s *Store) deliver(ctx context.Context, name string, a inbox.Arrival, handle Handler) error {
	for failures := 1; ; failures++ {
		failure, err := s.try(name, a, handle)
		if err != nil {
			return err
		}
		if failure == "" {
			return s.advance(name, a, true)
		}
		if err := s.update(name, func(c *Consumer) { c.Failure = fmt.Sprintf("%.200s", failure) }); err != nil {
			return err
		}
		select {
		case <-time.After(backoff.Delay(failures, s.config.RetryMin, s.config.RetryMax)):
		case <-ctx.Done():
			return ctx.Err()
		}
		if _, err := s.inbox.Get(a.Seq); errors.Is(err, fs.ErrNotExist) {
			return s.advance(name, a, false)
		}
	}
}

// try never lets part of a folder pass for a complete batch.
func (s *Store) try(name string, a inbox.Arrival, handle Handler) (failure string, err error) {
	if s.get(name).Batches {
		switch members, missing, unreadable := s.inbox.CheckBatch(a); {
		case unreadable != nil:
			return unreadable.Error(), nil //nolint:nilerr // It is this batch's failure, and must not end the run.
		case len(members) == 0:
			return "", nil // nothing is left of it, as when a command that was cut short had moved it
		case len(missing) > 0:
			return fmt.Sprintf("the batch no longer has %.100q; have the folder sent with --again", missing[0]), nil
		}
	}
	return handle(a)
}

// advance moves a consumer's place past an arrival, and deletes what that releases.
func (s *Store) advance(name string, a inbox.Arrival, handled bool) error {
	c, released := s.get(name), a.Seq-1
	if c.Batches {
		// The manifests between its place and here were taken away unhandled. Their files must not count as handled.
		skipped := a.Seq
		if released = 0; handled {
			skipped--
		}
		if slices.ContainsFunc(s.List(), func(c Consumer) bool { return c.Delete }) {
			if err := s.inbox.Reopen(c.After, skipped); err != nil {
				return err
			}
		}
	}
	if err := s.update(name, func(c *Consumer) { c.After, c.Failure = a.Seq, "" }); err != nil {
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
	c := s.all[name]
	if change(&c); c == s.all[name] {
		return nil
	}
	return s.saveLocked(c)
}
