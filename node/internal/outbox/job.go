package outbox

import (
	"context"
	"maps"
	"sync"
	"weak"

	"github.com/edged/edged/internal/trust"
	"github.com/edged/edged/storage/db"
)

// A Job is an entry in memory, with what is known of its attempts. There is at
// most one for each entry, and only while someone holds it.
type Job struct {
	outbox *Outbox
	id     string

	changing  sync.Mutex // held from reading the entry until the next one is stored
	undoing   bool       // changing guards it; the disk has a change that failed
	published uint64     // its latest place in the feed, which guards it

	mu      sync.Mutex
	stored  entry
	live    attempts
	receipt *deliveryRecord // once it is delivered
	skipped bool            // that receipt is an earlier entry's
	final   chan struct{}   // closed while the state is final
}

// attempts is what this run has seen of a job's attempts.
type attempts struct {
	count     int
	sending   bool
	progress  float64
	wireBytes int64
	verdict   trust.Verdict // on the last receipt
	trouble   string        // why the last one failed
	stuck     bool          // several have
	exempt    *delay        // one that was found before the job came, and may be over
}

func (o *Outbox) newJob(e entry) *Job {
	j := &Job{outbox: o, id: e.ID, stored: e, live: attempts{wireBytes: e.WireBytes}, final: make(chan struct{})}
	if e.status().State.Final() {
		close(j.final)
	}
	return j
}

// entry returns the entry as it is stored, with the bytes that it has cost since.
func (j *Job) entry() entry {
	j.mu.Lock()
	defer j.mu.Unlock()
	e := j.stored
	e.WireBytes = j.live.wireBytes
	return e
}

// Status returns how things stand.
func (j *Job) Status() Status {
	j.mu.Lock()
	e, live, receipt, skipped := j.stored, j.live, j.receipt, j.skipped
	j.mu.Unlock()

	s := e.status()
	s.Attempts, s.Progress, s.WireBytes = live.count, live.progress, live.wireBytes
	s.ReconstructionError, s.Threshold = live.verdict.Error, live.verdict.Threshold
	switch {
	case skipped:
		s = receipt.skipped(e)
	case receipt != nil:
		s = receipt.status()
	case live.sending && (e.Phase == queued || e.Phase == relayed):
		s.State, s.Err = Sending, ""
	case e.Phase == queued:
		if s.Err = live.trouble; live.stuck {
			s.State = Waiting
		}
		if d := j.outbox.delayOf(e.Peer); d != nil && d != live.exempt {
			s.State, s.Err = Waiting, d.cause
		}
	}
	if p, err := j.outbox.opt.Peers.Get(s.Peer); err == nil {
		s.PeerName = p.Name
	}
	return s
}

// Done returns a channel that is closed once the state is final.
func (j *Job) Done() <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.final
}

// Wait returns when the file is delivered or has failed.
func (j *Job) Wait(ctx context.Context) (Status, error) {
	for {
		if s := j.Status(); s.State.Final() {
			return s, nil
		}
		select {
		case <-j.Done():
		case <-ctx.Done():
			return j.Status(), ctx.Err()
		case <-j.outbox.ctx.Done():
			return j.Status(), ErrClosed
		}
	}
}

// note changes what is known of the attempts, and tells the subscribers.
func (j *Job) note(change func(*attempts)) {
	j.mu.Lock()
	change(&j.live)
	j.mu.Unlock()
	j.outbox.feed.publish(j)
}

// set makes an entry that has been stored the job's own.
func (j *Job) set(e entry, receipt *deliveryRecord, skipped bool) {
	// A reader that saw the old entry on disk must find this Job, and not make another.
	j.outbox.jobs.mu.Lock()
	defer j.outbox.jobs.mu.Unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	switch was, now := j.stored.status().State.Final(), e.status().State.Final(); {
	case now && !was:
		close(j.final)
	case was && !now:
		j.final = make(chan struct{})
	}
	j.stored, j.receipt, j.skipped = e, receipt, skipped
}

// jobs finds the Job of an entry by its ID.
type jobs struct {
	mu     sync.Mutex
	byID   map[string]weak.Pointer[Job]
	purged int // how many were left by the last purge
}

// job returns the Job for an entry that is about to be stored.
func (o *Outbox) job(e entry) *Job {
	o.jobs.mu.Lock()
	defer o.jobs.mu.Unlock()
	return o.jobLocked(e)
}

func (o *Outbox) jobLocked(e entry) *Job {
	all := &o.jobs
	if j := all.byID[e.ID].Value(); j != nil {
		return j
	}
	if len(all.byID) > 2*all.purged+1024 {
		maps.DeleteFunc(all.byID, func(_ string, p weak.Pointer[Job]) bool { return p.Value() == nil })
		all.purged = len(all.byID)
	}
	j := o.newJob(e)
	all.byID[e.ID] = weak.Make(j)
	return j
}

// readJobs returns the jobs of the entries that read finds. No entry can end in
// between, which would leave a Job that never does.
func (o *Outbox) readJobs(read func(*db.Tx) []entry) (found []*Job, err error) {
	o.jobs.mu.Lock()
	defer o.jobs.mu.Unlock()
	var entries []entry
	if err := o.opt.DB.View(func(tx *db.Tx) error { entries = read(tx); return nil }); err != nil {
		return nil, err
	}
	for _, e := range entries {
		found = append(found, o.jobLocked(e))
	}
	return found, nil
}

// readJob is readJobs for one entry, and returns nil if read does.
func (o *Outbox) readJob(read func(*db.Tx) *entry) (*Job, error) {
	found, err := o.readJobs(func(tx *db.Tx) []entry {
		if e := read(tx); e != nil {
			return []entry{*e}
		}
		return nil
	})
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// readLane returns the first n jobs of a lane.
func (s *sender) readLane(l lane, n int) ([]*Job, error) {
	return s.outbox.readJobs(func(tx *db.Tx) []entry { return s.outbox.index.front(tx, s.peer, l, n) })
}
