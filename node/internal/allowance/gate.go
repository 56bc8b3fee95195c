package allowance

import (
	"context"
	"math"
	"time"

	"github.com/edged/edged/node/internal/health"
)

// A Stage says which files the allowance has room for.
type Stage uint8

// The stages, in the order in which a month passes through them.
const (
	AllFiles Stage = iota
	UrgentFiles
	NoFiles
)

const (
	// A check-in lets a node whose ordinary files have stopped say so, take
	// receipts and settings, and hear the date.
	checkInEvery  = time.Hour
	checkInLength = 2 * time.Minute
	// maxSkipped is the most chances of a check-in that go by for each one taken.
	maxSkipped = 100
)

// A gate is what decides whether sockets may be open.
type gate struct {
	open  context.Context // ends when they must close
	shut  context.CancelCauseFunc
	stage Stage // as last published

	urgent       map[any]bool  // those who have urgent files
	lastChance   time.Duration // when a check-in last had its chance
	checkInUntil time.Duration
	checkInBytes int64 // what is left of it
}

// share is 1% of the limit, or more of a small one. Of the last three shares,
// one and a half are for urgent files, one is for check-ins, and a half is for
// bytes that arrive while a socket closes.
func (r *record) share() int64 { return shareOf(r.Limit) }

func shareOf(limit int64) int64 { return max(limit/100, min(limit/25, 100_000)) }

func (r *record) checkInShare() int64 { return shareOf(max(r.Limit, r.Ceiling)) }

func (r *record) ordinaryLimit() int64 { return r.Limit - 3*r.share() }

func (r *record) urgentLimit() int64 { return r.Limit - r.share()/2 - max(0, r.share()-r.Overhead) }

func (r *record) hardLimit() int64 { return max(r.Limit, r.Ceiling) - r.checkInShare()/2 }

// stopLocked stops ordinary files, and leaves time for their receipts.
func (a *Account) stopLocked() {
	if !a.Stopped {
		a.Stopped, a.StoppedAt = true, a.Elapsed
		a.beginCheckInLocked()
	}
}

// resumeLocked lets files go again, if there is enough room to be worth it.
func (a *Account) resumeLocked() {
	if a.used+a.share() <= a.urgentLimit() {
		a.Exhausted = false
	}
	if a.used+a.share() <= a.ordinaryLimit() {
		a.Stopped, a.Overhead, a.Chances, a.Skipped, a.Ceiling = false, 0, 0, 0, 0
	}
}

func (a *Account) beginCheckInLocked() {
	a.lastChance, a.checkInUntil, a.checkInBytes = a.Elapsed, a.Elapsed+checkInLength, max(a.checkInShare()/16, 32<<10)
}

// offerCheckInLocked is called at each start and each hour, and begins a check-in less often as
// their share runs out. It counts these chances, since a node that sleeps cannot measure time.
func (a *Account) offerCheckInLocked() {
	if a.lastChance = a.Elapsed; !a.Stopped {
		return
	}
	left := float64(max(1, a.checkInShare()-a.Overhead)) / float64(a.checkInShare())
	every := min(math.Floor(1/(left*left)), maxSkipped)
	if earlier := a.Chances - a.Skipped; earlier > 0 { // one is always taken about when there should be room again
		every = min(every, float64(a.resumesInLocked())*float64(earlier)/float64(a.Elapsed-a.StoppedAt+1))
	}
	a.Chances++
	if a.Skipped++; float64(a.Skipped) >= every {
		a.Skipped = 0
		a.beginCheckInLocked()
	}
	_ = a.saveLocked(a.leased) // else the next check-in comes a little later
}

// resumesInLocked guesses when ordinary files can go again.
func (a *Account) resumesInLocked() (wait time.Duration) {
	used := a.used
	for i := 0; i < len(a.Entries) && used+a.share() > a.ordinaryLimit(); i++ {
		used, wait = used-a.Entries[i].Bytes, a.Entries[i].At+longestMonth-a.Elapsed
	}
	if _, dated := a.Sources[trustedDate]; dated {
		date, _ := a.dateLocked()
		_, next := renewals(date, a.day)
		wait = min(wait, next.Sub(date))
	}
	return wait
}

func (a *Account) urgentLocked() bool { return len(a.urgent) > 0 && !a.Exhausted }

// updateGateLocked opens or shuts the gate, and tells those who wait.
func (a *Account) updateGateLocked() {
	stage, open := AllFiles, true
	if a.limited.Load() {
		if a.used >= a.ordinaryLimit() {
			a.stopLocked()
		}
		a.Exhausted = a.Exhausted || a.used >= a.urgentLimit()
		switch {
		case a.Exhausted:
			stage = NoFiles
		case a.Stopped:
			stage = UrgentFiles
		}
		checkingIn := a.Elapsed < a.checkInUntil && a.checkInBytes > 0
		open = a.used < a.hardLimit() && (!a.Stopped || a.urgentLocked() || checkingIn)
	}
	wasOpen := a.open.Err() == nil
	if stage == a.stage && open == wasOpen {
		return
	}
	if !open || stage == AllFiles { // peers learn of room only from a new hello
		a.shut(ErrSpent)
	}
	if open && a.open.Err() != nil {
		a.open, a.shut = context.WithCancelCause(context.Background())
	}
	switch a.stage = stage; stage {
	case AllFiles:
		a.opt.Health.Clear(health.Allowance, "")
	case UrgentFiles:
		a.opt.Health.Set(health.AllowanceSpent, "")
	case NoFiles:
		a.opt.Health.Set(health.ReserveSpent, "")
	}
	a.changed.Raise()
}

// Context ends when the sockets that are open now must be closed.
func (a *Account) Context() context.Context {
	if a == nil {
		return context.Background()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.open
}

// Changed returns a channel that is closed when the Stage changes, or whether sockets may be open.
func (a *Account) Changed() <-chan struct{} { return a.changed.Next() }

// Room returns which files may be sent, and about how many bytes of them.
func (a *Account) Room() (Stage, int64) {
	if a == nil || !a.limited.Load() {
		return AllFiles, math.MaxInt64
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	left := a.ordinaryLimit() - a.used
	if a.Stopped {
		left = a.urgentLimit() - a.used
	}
	return a.stage, max(1, left/WithHeaders(segmentPayload)*segmentPayload)
}

// OrdinaryRoom returns about how many bytes of ordinary files may be sent or received.
func (a *Account) OrdinaryRoom() int64 {
	if stage, room := a.Room(); stage == AllFiles {
		return room
	}
	return 0
}

// SetUrgent says whether someone has urgent files, for which sockets may then be open.
func (a *Account) SetUrgent(who any, has bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if has == a.urgent[who] {
		return
	}
	if has {
		a.urgent[who] = true
	} else {
		delete(a.urgent, who)
	}
	if a.limited.Load() && a.Stopped {
		a.tickLocked()
		a.beginCheckInLocked() // a relayed file's receipt is still to come
		a.updateGateLocked()
	}
}
