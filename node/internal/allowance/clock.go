package allowance

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

// No single clock that may be wrong is believed about the date. A peer's running
// time still tells how much time has passed, which is enough to count 31 days.

const (
	// tolerance is how far apart two clocks may be, or one may drift, and still agree.
	tolerance  = 2 * time.Minute
	maxSources = 8
	// A clock that costs bytes to read is read this often, or else at every maxStarts-th start.
	readEvery, maxStarts = 2 * time.Hour, 8
	// trustedDate is the name in Sources of the last date that was believed.
	trustedDate = "date"
	forever     = time.Duration(1<<63 - 1)
)

// earliestDate sets apart the clocks that start at 1970 or 2000, and so may agree.
var earliestDate = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

// A Reading is what a clock says.
type Reading struct {
	Date         time.Time
	Synchronized bool // a time server has set it

	Run     uint32        // new at each start of its node; 0 if that does not say
	Running time.Duration // since that start; without a Run, the most that it may show to have passed for each start of ours
}

// A source is the last reading of one clock.
type source struct {
	Date    time.Time     `json:"date"`
	Run     uint32        `json:"run,omitzero"`
	Running time.Duration `json:"running"`

	At time.Duration `json:"at"`
	// Until is how long this node went on running after that, without a break.
	Until time.Duration `json:"until"`

	Start uint64 `json:"start,omitzero"` // this node's, by its number
	Skip  uint64 `json:"skip,omitzero"`  // how many starts after it can do without a reading
}

// A clock compares this node's wall clock with its running time.
type clock struct {
	runID                        uint32
	started, ticked, steadySince time.Time       // monotonic
	steadyFrom                   time.Time       // the wall clock at steadySince
	heardSinceWake               map[string]bool // the sources that were read since this node last started or was suspended
	zone                         *time.Location
}

func newClock(wall time.Time) clock {
	now := time.Now()
	return clock{
		runID: rand.Uint32() | 1, started: now, ticked: now, steadySince: now, steadyFrom: wall.Round(0),
		heardSinceWake: map[string]bool{}, zone: wall.Location(),
	}
}

// tickLocked brings Elapsed up to date. A jump of the wall clock may be a
// suspension, which running time misses.
func (a *Account) tickLocked() {
	now, wall := time.Now(), a.opt.Now().Round(0)
	if wall.Sub(a.steadyFrom.Add(now.Sub(a.steadySince))).Abs() > tolerance {
		a.steadySince, a.steadyFrom, a.entryBegan = now, wall, -1
		clear(a.heardSinceWake)
	}
	a.Elapsed, a.ticked = a.Elapsed+now.Sub(a.ticked), now
	for name := range a.heardSinceWake {
		s := a.Sources[name]
		s.Until = a.Elapsed
		a.Sources[name] = s
	}
	a.renewLocked()
}

// Tell returns what this node's clock says.
func (a *Account) Tell() Reading {
	return Reading{Date: a.opt.Now(), Synchronized: a.opt.Synchronized(), Run: a.runID, Running: time.Since(a.started)}
}

// Hear takes what another node's clock says now. from tells the nodes apart.
func (a *Account) Hear(from string, r Reading) {
	if !a.limited.Load() || r.Date.Year() < 1 || r.Date.Year() > 9000 { // which could not be stored
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.updateGateLocked()
	a.tickLocked()
	if a.readOwnClockLocked() {
		return
	}
	agrees := func(date time.Time) bool { return date.Sub(r.Date).Abs() <= tolerance }
	believed := r.Synchronized || agrees(a.opt.Now())
	for name := range a.heardSinceWake {
		believed = believed || name != from && name != trustedDate && agrees(a.dateBySourceLocked(name))
	}
	if a.addReadingLocked(from, r); believed && !r.Date.Before(earliestDate) {
		a.addReadingLocked(trustedDate, Reading{Date: r.Date, Running: forever})
	}
}

// WantsDate reports whether a clock is worth reading at this start.
func (a *Account) WantsDate(from string) bool {
	if !a.limited.Load() {
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	last := a.Sources[from]
	starts := a.opt.DB.Run() - last.Start
	return !a.readOwnClockLocked() && (a.Stopped || starts == 0 || starts > last.Skip)
}

// readOwnClockLocked reports whether this node needs no other clock.
func (a *Account) readOwnClockLocked() bool {
	wall := a.opt.Now()
	if wall.Before(earliestDate) || !a.opt.Synchronized() {
		return false
	}
	a.addReadingLocked(trustedDate, Reading{Date: wall.Round(0), Running: forever})
	return true
}

// addReadingLocked adds the time that a source shows to have passed while this node was off.
func (a *Account) addReadingLocked(name string, r Reading) {
	start, skip := a.opt.DB.Run(), a.Sources[name].Skip
	if last, ok := a.Sources[name]; ok && !a.heardSinceWake[name] {
		passed := min(r.Date.Sub(last.Date), r.Running)
		if r.Run == 0 && r.Running != forever {
			starts := max(1, min(start-last.Start, last.Skip+1))
			passed = min(r.Date.Sub(last.Date), time.Duration(starts)*r.Running)
			skip = uint64(min(max(time.Duration(starts)*readEvery/max(passed, 1), 1), maxStarts) - 1)
		}
		if r.Run != 0 && r.Run == last.Run {
			passed = r.Running - last.Running
		}
		if counted := a.Elapsed - last.At; passed > counted {
			a.addMissedTimeLocked(last.Until, min(passed-counted, 2*longestMonth))
		}
	}
	if _, ok := a.Sources[name]; !ok && len(a.Sources) >= maxSources {
		oldest := slices.MinFunc(slices.Collect(maps.Keys(a.Sources)), func(x, y string) int {
			return cmp.Compare(a.Sources[x].At, a.Sources[y].At)
		})
		delete(a.Sources, oldest)
		delete(a.heardSinceWake, oldest)
	}
	a.Sources[name], a.heardSinceWake[name] = source{Date: r.Date, Run: r.Run, Running: r.Running, At: a.Elapsed, Until: a.Elapsed, Start: start, Skip: skip}, true
	a.renewLocked()
}

// addMissedTimeLocked adds time for which this node was off, at some point after since.
// Later entries are moved forward with it, so that none expires too early.
func (a *Account) addMissedTimeLocked(since, missed time.Duration) {
	for i := range a.Entries {
		if a.Entries[i].At > since {
			a.Entries[i].At += missed
		}
	}
	for name, s := range a.Sources {
		if s.At > since {
			s.At += missed
		}
		if s.Until > since {
			s.Until += missed
		}
		a.Sources[name] = s
	}
	a.Elapsed, a.lastChance, a.checkInUntil, a.entryBegan = a.Elapsed+missed, a.lastChance+missed, a.checkInUntil+missed, -1
}

func (a *Account) dateBySourceLocked(name string) time.Time {
	s := a.Sources[name]
	return s.Date.Add(a.Elapsed - s.At)
}

func (a *Account) dateLocked() (date time.Time, known bool) {
	return a.dateBySourceLocked(trustedDate).In(a.zone), a.heardSinceWake[trustedDate]
}

// renewals returns the midnights around a date at which the allowance renews.
// A month that lacks the day renews on its last.
func renewals(date time.Time, day int) (last, next time.Time) {
	in := func(months time.Month) time.Time {
		days := time.Date(date.Year(), date.Month()+months+1, 0, 0, 0, 0, 0, time.UTC).Day()
		return time.Date(date.Year(), date.Month()+months, min(day, days), 0, 0, 0, 0, date.Location())
	}
	if this := in(0); !this.After(date) {
		return this, in(1)
	}
	return in(-1), in(0)
}
