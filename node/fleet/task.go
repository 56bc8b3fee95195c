package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/edged/edged/node/allowance"
	"github.com/edged/edged/node/fleet/broker"
	"github.com/edged/edged/node/internal/backoff"
)

// A task runs until it fails or ctx ends. It calls succeeded each time that its work is done.
type task func(ctx context.Context, succeeded func()) error

// supervise runs a task until ctx ends, again after each failure, and at once if told to hurry.
func (m *member) supervise(ctx context.Context, name string, hurry <-chan struct{}, run task) {
	cfg := m.opt.Config
	defer m.report(name, nil)
	inARow := 0
	for failures := 1; ctx.Err() == nil; failures++ {
		start := time.Now()
		err := run(ctx, func() { inARow = 0; m.report(name, nil) })
		if ctx.Err() != nil {
			return
		}
		m.report(name, err)
		if inARow++; inARow == quietFailures+1 {
			m.opt.Log.Warn("the fleet is held up, and keeps trying", "in", name, "err", err)
		}
		// Only a run that lasts ends the back-off, or a link that keeps breaking would cost a handshake a second.
		if time.Since(start) > 2*max(cfg.ProgressTimeout, cfg.RetryMax) {
			failures = 1
		}
		limit := cfg.RetryMax
		if errors.Is(err, broker.ErrRefused) {
			limit *= 30 // a handshake costs kilobytes, and a revoked node may try for years
		}
		select {
		case <-time.After(backoff.Delay(failures, cfg.RetryMin, limit)):
		case <-hurry:
			failures = 0
		case <-ctx.Done():
		}
	}
}

// A failure is why a task is held up.
type failure struct {
	err   error
	lasts *time.Timer // tells the health tracker, unless the failure passes first
}

// report records how a task is doing.
func (m *member) report(name string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := "fleet:" + name
	switch f := m.problems[name]; {
	case err == nil && f != nil:
		f.lasts.Stop()
		delete(m.problems, name)
		m.opt.Health.Clear(key)
	case f != nil:
		f.err = err
	case err != nil:
		f = &failure{err: err}
		m.problems[name] = f
		f.lasts = time.AfterFunc(m.opt.Config.RetryMax, func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			if m.problems[name] == f && !errors.Is(f.err, allowance.ErrSpent) { // which reports itself
				text, advice, _ := strings.Cut(f.err.Error(), "; ")
				m.opt.Health.Set(key, name+": "+text, cmp.Or(advice, "see `edgectl fleet status`"))
			}
		})
	}
}

// state reports whether the broker is connected, and one thing that is held up, if any is.
func (m *member) state() (connected bool, problem error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if f := m.problems[connecting]; f != nil {
		return m.connected, f.err
	}
	if len(m.problems) == 0 {
		return m.connected, nil
	}
	name := slices.Min(slices.Collect(maps.Keys(m.problems)))
	return m.connected, fmt.Errorf("%s: %w", name, m.problems[name].err)
}

// repeat does work now and after each signal, until it fails.
func repeat(ctx context.Context, again <-chan struct{}, succeeded func(), work func() error) error {
	for {
		if err := work(); err != nil {
			return err
		}
		succeeded()
		select {
		case <-again:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
