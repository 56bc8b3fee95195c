// Package allowance keeps a node's traffic within so many bytes a month. It
// counts what crosses every socket, stops ordinary files short of the limit,
// and shares out the rest between urgent files and brief check-ins.
package allowance

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/storage/db"
)

// Errors that callers may want to tell apart.
var (
	ErrSpent = errors.New("this node's allowance is spent")
	ErrNone  = errors.New(`this node has no allowance; set one in edged.toml, such as allowance = "500 MB"`)
)

// Options are what an Account is made from. All but Health must be set.
type Options struct {
	DB     *db.DB
	Health *health.Tracker

	Now func() time.Time // the wall clock, in the time zone of the renewal
	// Synchronized reports whether a time server has set the wall clock.
	Synchronized func() bool
}

// An Account is a node's allowance. It is safe for concurrent use. A nil one
// lets a socket spend anything.
type Account struct {
	opt      Options
	limited  atomic.Bool   // spares the sockets of other nodes the lock
	month    atomic.Uint32 // of the Total, for those who must not wait for the lock
	changed  wake.Broadcast
	limitSet wake.Signal

	mu sync.Mutex
	record
	clock
	day        int
	ledgerLost bool // with both copies of the database

	entryBegan time.Duration // by Elapsed; negative if the last entry is closed
	leased     int64         // bytes that the database counts and that are not spent yet
	burst      int64         // spent since the node was last quiet
	spentInRun int64
	expected   int64         // to be spent in this run, until its first lease
	busy       bool          // anything was spent since the last round
	saved      time.Duration // Elapsed, as stored
	reserved   int64         // for messages that are about to be written

	gate
}

// Open reads what has been spent. There is no limit until Set.
func Open(opt Options) (*Account, error) {
	a := &Account{opt: opt, limitSet: wake.New(), entryBegan: -1}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.clock = newClock(opt.Now())
	a.gate = gate{urgent: map[any]bool{}}
	a.open, a.shut = context.WithCancelCause(context.Background())
	if err := a.loadLocked(); err != nil {
		return nil, fmt.Errorf("reading the allowance: %w", err)
	}
	a.expected = a.LastRun
	return a, nil
}

// Set changes the limit and the day on which it renews. Nothing is counted while the limit is 0.
func (a *Account) Set(limit int64, day int) { a.set(limit, day, false) }

// SetFromAfar is Set for an operator who can reach the node only while it
// connects. If the limit leaves no room for check-ins, they go on within the earlier one.
func (a *Account) SetFromAfar(limit int64, day int) { a.set(limit, day, true) }

func (a *Account) set(limit int64, day int, fromAfar bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	raised, first := limit > a.Limit, !a.limited.Load()
	a.day = day
	if a.limited.Store(limit > 0); limit > 0 {
		before := a.Limit
		a.Limit = limit
		a.tickLocked()
		a.readOwnClockLocked()
		if a.ledgerLost { // so the worst is assumed
			a.ledgerLost = false
			a.replaceCountLocked(a.ordinaryLimit())
		}
		if limit < before && !fromAfar {
			a.Ceiling = 0
		} else if limit < before && a.used > a.urgentLimit() {
			a.Ceiling = max(a.Ceiling, before)
			a.beginCheckInLocked() // to say what has come of it
		}
		if raised {
			a.resumeLocked()
		}
		if first {
			a.offerCheckInLocked()
			a.limitSet.Raise()
		}
	}
	a.updateGateLocked()
}

// Run lets time pass for an Account that nothing else calls, until ctx ends.
// Call Settle afterwards, once all sockets are closed.
func (a *Account) Run(ctx context.Context) error {
	for {
		var tick <-chan time.Time
		if a.limited.Load() {
			tick = time.After(time.Minute)
		}
		select {
		case <-tick:
			a.everyMinute()
		case <-a.limitSet:
		case <-ctx.Done():
			return nil
		}
	}
}

func (a *Account) everyMinute() {
	if !a.limited.Load() {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tickLocked()
	a.readOwnClockLocked()
	if a.Elapsed-a.lastChance >= checkInEvery {
		a.offerCheckInLocked()
	}
	if !a.busy {
		a.burst = 0
	}
	if !a.busy && a.leased > a.minLease() || a.Elapsed-a.saved >= time.Hour && len(a.Entries) > 0 {
		_ = a.saveLocked(min(a.leased, a.minLease())) // else a kill costs more of the allowance
	}
	a.busy = false
	a.updateGateLocked()
}

// Settle stores the exact count, so that switching off costs none of the allowance.
func (a *Account) Settle() error {
	if !a.limited.Load() {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tickLocked()
	a.burst, a.LastRun = 0, a.spentInRun
	return a.saveLocked(0)
}

// A Status says how much of the allowance is left. It is zero if there is none.
type Status struct {
	Limit, Used int64
	Stage       Stage
	// Renews is zero while the date is not known. Bytes then count for 31 days.
	Renews time.Time
	// Lasts is how long ordinary files can go on at the last week's rate, or 0 if it is too early to say.
	Lasts time.Duration
}

// Status returns how things stand.
func (a *Account) Status() Status {
	if !a.limited.Load() {
		return Status{}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tickLocked()
	a.updateGateLocked()
	s := Status{Limit: a.Limit, Used: a.used, Stage: a.stage}
	if date, ok := a.dateLocked(); ok {
		_, s.Renews = renewals(date, a.day)
	}
	if bytes, span := a.recent(7 * 24 * time.Hour); span >= time.Hour && bytes > 0 && !a.Stopped {
		s.Lasts = time.Duration(min(float64(span)*float64(a.ordinaryLimit()-a.used)/float64(bytes), float64(12*longestMonth)))
	}
	return s
}
