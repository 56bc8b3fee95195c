package outbox

import (
	"slices"
	"testing"
	"time"
)

func times(n int, c candidate) []candidate { return slices.Repeat([]candidate{c}, n) }

func pointers(jobs []candidate) (list []*candidate) {
	for i := range jobs {
		list = append(list, &jobs[i])
	}
	return list
}

func TestNext(t *testing.T) {
	now := time.Unix(1000, 0)
	soon, later := now.Add(time.Second), now.Add(time.Minute)
	linked := conditions{now: now, route: true, lowest: Low}
	throttled := conditions{now: now, route: true, lowest: Low, throttled: true, probeAt: [2]time.Time{soon, now}}
	type jobs = []candidate
	const none = -1
	for _, c := range []struct {
		name string
		jobs jobs
		at   conditions
		pick int
		then stage
		wake time.Time
	}{
		{name: "nothing to do", at: linked, pick: none},
		{name: "no route", jobs: jobs{{}}, at: conditions{now: now}, pick: none},
		{name: "lowest rank first", jobs: jobs{{rank: 3}, {rank: 1, large: true}, {rank: 2}}, at: linked, pick: 1, then: writing},
		{name: "priority before rank", jobs: jobs{{priority: Low}, {rank: 1}, {rank: 2, priority: Urgent}}, at: linked, pick: 2, then: writing},
		{name: "below the lowest priority", jobs: jobs{{}}, at: conditions{now: now, route: true, lowest: Urgent}, pick: none},
		{name: "parked", jobs: jobs{{parked: true}}, at: linked, pick: none},
		{name: "a relay has it already", jobs: jobs{{relayed: true}}, at: linked, pick: none},
		{name: "but the peer itself can be asked", jobs: jobs{{relayed: true}}, at: conditions{now: now, route: true, answers: true}, pick: 0, then: writing},
		{name: "a manifest follows its members", jobs: jobs{{follows: "member"}, {rank: 1}}, at: linked, pick: 1, then: writing},
		{name: "a back-off holds up no other", jobs: jobs{{notBefore: soon}, {rank: 1}}, at: linked, pick: 1, then: writing, wake: soon},
		{name: "the first back-off to end", jobs: jobs{{notBefore: later}, {notBefore: soon}}, at: linked, pick: none, wake: soon},

		{name: "a reply needs no route", jobs: jobs{{parked: true, hasReply: true}}, at: conditions{now: now}, pick: 0, then: auditing},
		{name: "a reply before an attempt", jobs: jobs{{priority: Urgent}, {hasReply: true, notBefore: later}}, at: linked, pick: 1, then: auditing},
		{name: "a reply waits for a busy job", jobs: jobs{{hasReply: true, stage: awaiting}}, at: linked, pick: none},
		{name: "few audits at once", jobs: append(times(maxAudits, candidate{stage: auditing}), candidate{hasReply: true}), at: linked, pick: none},

		{name: "large writers are few", jobs: append(times(largeWriters, candidate{large: true, stage: writing}), candidate{large: true}), at: linked, pick: none},
		{
			name: "a small file passes large ones",
			jobs: append(jobs{{large: true}, {rank: 9}}, times(largeWriters, candidate{large: true, stage: writing})...), at: linked, pick: 1, then: writing,
		},
		{
			name: "an urgent file passes writers of its size",
			jobs: append(jobs{{priority: Urgent}}, times(smallWriters, candidate{stage: writing})...), at: linked, pick: 0, then: writing,
		},
		{name: "a low one waits for them", jobs: append(jobs{{priority: Low}}, times(smallWriters, candidate{stage: writing})...), at: linked, pick: none},
		{name: "waiting for a receipt frees the writer", jobs: append(jobs{{}}, times(maxSmall-1, candidate{stage: awaiting})...), at: linked, pick: 0, then: writing},
		{name: "too many in flight", jobs: append(jobs{{}}, times(maxSmall, candidate{stage: awaiting})...), at: linked, pick: none},
		{
			name: "room is kept for urgent files",
			jobs: slices.Concat(jobs{{priority: Urgent}}, times(maxSmall, candidate{stage: awaiting}), times(maxLarge, candidate{large: true, stage: awaiting})),
			at:   linked, pick: 0, then: writing,
		},
		{name: "the protocol's limit holds for those too", jobs: append(jobs{{priority: Urgent}}, times(64, candidate{stage: awaiting})...), at: linked, pick: none},
		{name: "the newest has the link to itself", jobs: jobs{{newestFirst: true, rank: 2}, {rank: 1, stage: writing}}, at: linked, pick: none},
		{name: "unless it is small and asks first", jobs: jobs{{newestFirst: true, rank: 2}, {rank: 1, stage: writing, asks: true}}, at: linked, pick: 0, then: writing},

		{name: "a failing peer waits for a probe", jobs: jobs{{}, {failures: 1}}, at: throttled, pick: none, wake: soon},
		{name: "a new file is tried at once", jobs: jobs{{}, {rank: 1, fresh: true}}, at: throttled, pick: 1, then: writing, wake: soon},
		{name: "probes take turns", jobs: jobs{{large: true, failures: 2}, {large: true, rank: 1, failures: 1}}, at: throttled, pick: 1, then: writing},
	} {
		pick, then, wake := next(pointers(c.jobs), c.at)
		if pick != c.pick || pick != none && then != c.then || !wake.Equal(c.wake) {
			t.Errorf("%s: job %d, stage %d, wake %v; want %d, %d, %v", c.name, pick, then, wake, c.pick, c.then, c.wake)
		}
	}
}

func TestMayWrite(t *testing.T) {
	for name, c := range map[string]struct {
		jobs []candidate
		want Priority
	}{
		"nothing is being written":        {[]candidate{{priority: Urgent}}, Low},
		"an urgent writer pauses others":  {[]candidate{{stage: writing}, {priority: Urgent, stage: writing}}, Urgent},
		"its wait for a receipt does not": {[]candidate{{stage: writing}, {priority: Urgent, stage: awaiting}}, Normal},
	} {
		if got := mayWrite(pointers(c.jobs)); got != c.want {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}
