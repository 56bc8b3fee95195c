package outbox

import (
	"cmp"
	"slices"
	"time"

	"github.com/edged/edged/node/delivery"
)

const (
	// Attempts that may be coding and writing at once, for each priority. The
	// others wait for their turn or for a receipt, and hold next to no memory.
	// Two large ones keep the link busy while one of them is being coded.
	smallWriters, largeWriters = 8, 2
	// Attempts in flight, unless they are urgent.
	maxLarge, maxSmall = 8, delivery.MaxInFlight - 16
	// Replies that are audited at once, since each codes its file again.
	maxAudits = 4
)

// A stage is what is being done with a job.
type stage uint8

const (
	idle     stage = iota
	writing        // an attempt is coding it or sending it
	awaiting       // an attempt is waiting for its receipt
	auditing       // a reply that came without an attempt is being looked at
)

// A candidate is a job as the scheduler sees it.
type candidate struct {
	priority    Priority
	large       bool
	bytes       int64
	rank        uint64
	newestFirst bool

	stage     stage
	parked    bool      // no attempt is wanted; it is here for a reply
	relayed   bool      // a relay holds it, so only asking the peer itself can help
	follows   string    // the ID of the member that it waits for, if it is a manifest
	asks      bool      // its attempt first asks what the peer holds
	hasReply  bool      // to audit
	fresh     bool      // it has just come, or the operator has asked for it
	failures  int       // in a row, without getting further
	notBefore time.Time // the end of its back-off
}

// conditions are all else that the next work depends on.
type conditions struct {
	now       time.Time
	forbidden bool     // the peer is evicted, or may not be sent to
	route     bool     // there is a link to send over
	answers   bool     // on which the peer answers at once
	lowest    Priority // that may be sent
	room      int64    // bytes that the allowance has for them, or 0 for any
	// throttled says that the peer has failed so often that the fault is its
	// own. Only fresh jobs are then tried, and a small and a large one from probeAt.
	throttled bool
	probeAt   [2]time.Time
}

func (c *candidate) size() int {
	if c.large {
		return 1
	}
	return 0
}

func (c *candidate) wantsRoute(at conditions) bool {
	return !c.parked && (!c.relayed || at.answers) && c.priority >= at.lowest
}

// wantsRoute reports whether any job would be sent if there were a link.
func wantsRoute(jobs []*candidate, at conditions) bool {
	return !at.forbidden && slices.ContainsFunc(jobs, func(c *candidate) bool { return c.wantsRoute(at) })
}

// due returns when an idle job may next be tried.
func (c *candidate) due(at conditions) time.Time {
	if at.throttled && !c.fresh {
		return at.probeAt[c.size()]
	}
	return c.notBefore
}

// next picks the job to work on and its next stage, or else returns -1 and the
// time at which there will be one, which is zero if that takes more than time.
// Nothing else decides what is sent when.
func next(jobs []*candidate, at conditions) (pick int, then stage, wake time.Time) {
	var count [auditing + 1]int
	var flying [2]int
	var writers [Urgent - Low + 1][2]int // of that priority or higher
	var owed [Urgent - Low + 1]int64     // their bytes
	var foremost *candidate              // of the writers, but for small ones that spend their time on a round trip
	for _, c := range jobs {
		count[c.stage]++
		if c.stage == writing || c.stage == awaiting {
			flying[c.size()]++
		}
		if c.stage == writing && (c.large || !c.asks) && (foremost == nil || before(c, foremost, false)) {
			foremost = c
		}
		for p := Low; c.stage == writing && p <= c.priority; p++ {
			writers[p-Low][c.size()]++
			owed[p-Low] += c.bytes
		}
	}
	pick = -1
	for i, c := range jobs {
		size := c.size()
		switch {
		case c.stage != idle:
		case c.hasReply:
			if count[auditing] < maxAudits {
				return i, auditing, wake
			}
		case !at.route, !c.wantsRoute(at), c.follows != "":
		case flying[0]+flying[1] == delivery.MaxInFlight:
		case c.priority < Urgent && flying[size] >= [2]int{maxSmall, maxLarge}[size]:
		case writers[c.priority-Low][size] >= [2]int{smallWriters, largeWriters}[size]:
		case at.room > 0 && owed[c.priority-Low] > 0 && owed[c.priority-Low]+c.bytes > at.room: // one whole file is better than two halves
		case c.newestFirst && foremost != nil && before(foremost, c, false): // the newest has the link to itself
		case c.due(at).After(at.now):
			wake = earliest(wake, c.due(at))
		case pick < 0 || before(c, jobs[pick], at.throttled):
			pick = i
		}
	}
	return pick, writing, wake
}

// before orders by priority and rank. Probes take the jobs in turn, since one
// may fit where the others did not.
func before(a, b *candidate, throttled bool) bool {
	turns := 0
	if throttled {
		turns = cmp.Compare(a.failures, b.failures)
	}
	return cmp.Or(cmp.Compare(b.priority, a.priority), turns, cmp.Compare(a.rank, b.rank)) < 0
}

// mayWrite returns the lowest priority whose attempts may use the link now. The
// others pause between two messages.
func mayWrite(jobs []*candidate) Priority {
	p := Low
	for _, c := range jobs {
		if c.stage == writing {
			p = max(p, c.priority)
		}
	}
	return p
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
