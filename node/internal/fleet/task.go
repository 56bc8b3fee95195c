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
	"github.com/edged/edged/storage/db"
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

// A failure is why a task is held up.
type failure struct {
	err   error
	timer *time.Timer // tells the health tracker, unless the failure passes first
}

// report records how a task is doing. A failure becomes a problem once it has
// lasted for retry_max, or from an earlier run.
func (m *member) report(name string, err error) {
	earlier := m.storeOutcome(name, err)
	if err == nil {
		m.forget(name)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if f := m.problems[name]; f != nil {
		f.err = err
		return
	}
	f, delay := &failure{err: err}, m.opt.Config.RetryMax
	if earlier {
		delay = 0
	}
	m.problems[name] = f
	f.timer = time.AfterFunc(delay, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.problems[name] == f && !errors.Is(f.err, allowance.ErrSpent) { // which reports itself
			text, advice, _ := strings.Cut(f.err.Error(), "; ")
			m.opt.Health.Set("fleet:"+name, name+": "+text, cmp.Or(advice, "see `edgectl fleet status`"))
		}
	})
}

// forget withdraws the failure of a task that has succeeded or ended. A node that
// is stopping keeps it, or its last report would say that all is well.
func (m *member) forget(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if f := m.problems[name]; f != nil {
		if f.timer.Stop(); m.ctx.Err() == nil {
			delete(m.problems, name)
			m.opt.Health.Clear("fleet:" + name)
		}
	}
}

func (m *member) forgetAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name := range m.problems {
		m.opt.Health.Clear("fleet:" + name)
	}
	clear(m.problems)
}

// storeOutcome reports whether a task has been failing since an earlier run. A
// failure is stored only in every few runs, since a modem that comes up late
// would otherwise cost two writes at each wake.
func (m *member) storeOutcome(name string, err error) (earlier bool) {
	const sampledRuns = 8
	run := m.opt.DB.Run()
	m.mu.Lock()
	since, failing := m.failing[name]
	began, ended := !failing && err != nil && run%sampledRuns == 0, failing && err == nil
	if began {
		m.failing[name] = run
	} else if ended {
		delete(m.failing, name)
	}
	m.mu.Unlock()
	if began || ended {
		_ = m.opt.DB.Update(func(tx *db.Tx) error { // else the problem shows later, or once too early
			if began {
				tx.PutNumber(failingBucket, []byte(name), run)
			} else {
				tx.Delete(failingBucket, []byte(name))
			}
			return nil
		})
	}
	return failing && since < run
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
