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

	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/health"
)

// A task runs until it fails or ctx ends. It calls succeeded each time that its work is done.
type task func(ctx context.Context, succeeded func()) error

// supervise runs a task until ctx ends, and again after each failure.
func (m *member) supervise(ctx context.Context, name string, run task) {
	cfg := m.opt.Config
	defer m.forget(name)
	var hurry, recheck wake.Signal
	switch name {
	case connecting:
		hurry, recheck = m.redial, m.recheck
	case reading:
		recheck = m.recheck
	}
	inARow := 0
	pause := backoff.Backoff{First: cfg.RetryMin}
	for ctx.Err() == nil {
		start := time.Now()
		err := run(ctx, func() { inARow = 0; m.report(name, nil) })
		if ctx.Err() != nil {
			return
		}
		m.report(name, err)
		if inARow++; inARow == unloggedFailures+1 {
			m.opt.Log.Warn("the fleet is held up, and keeps trying", "in", name, "err", err)
		}
		// Only a run that lasts ends the back-off, or a link that keeps breaking would cost a handshake a second.
		if time.Since(start) > 2*max(cfg.ProgressTimeout, cfg.RetryMax) {
			pause.Reset()
		}
		pause.Limit = cfg.RetryMax
		if errors.Is(err, broker.ErrRefused) {
			pause.Limit *= 30 // a handshake costs kilobytes, and a revoked node may try for years
		}
		select {
		case <-pause.Next():
		case <-hurry:
			pause.Reset()
		case <-recheck:
		case <-ctx.Done():
		}
	}
}

// report records how a task is doing.
func (m *member) report(name string, err error) {
	if err == nil {
		m.forget(name)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.problems[name] = err; errors.Is(err, allowance.ErrSpent) { // which reports itself
		m.opt.Health.Clear(health.Fleet, name)
	} else {
		text, advice, _ := strings.Cut(err.Error(), "; ")
		m.opt.Health.Set(health.FleetHeldUp, name, name, text, cmp.Or(advice, "see `edgectl fleet status`"))
	}
}

// forget withdraws the failure of a task that has succeeded or ended. A node that
// is stopping keeps it, or its last report would say that all is well.
func (m *member) forget(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() == nil {
		delete(m.problems, name)
		m.opt.Health.Clear(health.Fleet, name)
	}
}

// state reports whether the broker is connected, and one thing that is held up, if any is.
func (m *member) state() (connected bool, problem error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.problems[connecting]; err != nil {
		return m.connected, err
	}
	if len(m.problems) == 0 {
		return m.connected, nil
	}
	name := slices.Min(slices.Collect(maps.Keys(m.problems)))
	return m.connected, fmt.Errorf("%s: %w", name, m.problems[name])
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
