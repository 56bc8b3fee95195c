package queue

import (
	"container/list"
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/node/delivery"
)

// State is how far a transfer has come.
type State uint8

// The states of a transfer.
const (
	Queued    State = iota // its turn will come soon
	Sending                // an attempt is under way
	Waiting                // the peer is unreachable, evicted or keeps failing; Err says which
	Relayed                // a relay holds it for the peer
	Delivered              // the peer's receipt has passed the audit
	Failed                 // given up or cancelled; Err says why
)

func (s State) String() string {
	return [...]string{"queued", "sending", "waiting", "relayed", "delivered", "failed"}[s]
}

// Final reports whether nothing more will happen unless someone asks.
func (s State) Final() bool { return s == Delivered || s == Failed }

// A Status describes the transfer of one file to one peer.
type Status struct {
	ID       string            `json:"id"`
	Peer     identity.ID       `json:"peer"`
	PeerName string            `json:"peer_name"`
	Name     string            `json:"name"`
	Size     int64             `json:"size"`
	SHA256   [sha256.Size]byte `json:"-"`
	Time     time.Time         `json:"time"` // when it was queued, or delivered

	State    State   `json:"-"`
	Err      string  `json:"-"` // why the last attempt failed, or none is made
	Progress float64 `json:"-"` // from 0 to 1; it jumps at the end by as much as coding saved
	Skipped  bool    `json:"-"` // the peer had the file, and the rest describes that delivery
	Attempts int     `json:"attempts"`
	// WireBytes is what all attempts cost on the connection, both ways, with
	// the framing of gRPC and TLS. Opening the connection is not included.
	WireBytes int64 `json:"wire_bytes"`

	Fidelity  codec.Fidelity `json:"fidelity,omitzero"` // as asked for, until delivered; then as used
	Route     string         `json:"route"`
	Reason    string         `json:"reason,omitzero"` // why it went as bytes, or exact
	Error     float64        `json:"error,omitzero"`  // the reconstruction error in the last receipt
	Threshold float64        `json:"threshold,omitzero"`
}

// A Job is the transfer of one file to one peer. Queue.mu guards it, but
// whoever made it busy may read saved without the lock.
type Job struct {
	q     *Queue
	entry *entry
	line  *line
	order uint64

	status Status
	final  chan struct{} // closed while the state is final
	saved  jobState

	tried    bool  // the peer may hold some of it
	failures int   // in a row, without getting further
	furthest int64 // the most bytes of frames that an attempt has reached
	answers  []*delivery.Late

	// A job that has not failed is busy, or in a list, or has a timer.
	busy      chan struct{} // closed when the work on it ends
	interrupt func()
	list      *list.List
	element   *list.Element
	timer     *time.Timer
}

// Status returns how things stand.
func (j *Job) Status() Status {
	j.q.mu.Lock()
	defer j.q.mu.Unlock()
	return j.status
}

// Done returns a channel that is closed once the state is final.
func (j *Job) Done() <-chan struct{} {
	j.q.mu.Lock()
	defer j.q.mu.Unlock()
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
		case <-j.q.ctx.Done():
			return j.Status(), ErrClosed
		}
	}
}

func jobID(e *entry, destination int) string {
	return fmt.Sprintf("%s-%d", e.spooled.ID(), destination)
}

// admit enters a job for one of an entry's destinations. It needs q.mu.
func (q *Queue) admit(e *entry, destination int, state jobState) *Job {
	l := q.line(e.To[destination].Peer)
	q.order++
	j := &Job{q: q, entry: e, line: l, order: q.order, final: make(chan struct{}), saved: state}
	j.status = q.newStatus(l.peer, &e.record, e.spooled.Size)
	j.status.ID, j.status.WireBytes = jobID(e, destination), state.WireBytes
	q.jobs[j.status.ID] = j
	l.latest[j.status.Name] = j
	if state.Failure == "" {
		l.hold(state.Transfer, j)
	}
	return j
}

func (q *Queue) newStatus(peer identity.ID, r *record, size int64) Status {
	s := Status{
		Peer: peer, PeerName: peer.String(), Name: string(r.Name), Size: size,
		SHA256: [sha256.Size]byte(r.SHA256), Time: time.Unix(0, r.Queued), Fidelity: r.Fidelity,
	}
	if p, err := q.opt.Peers.Get(peer); err == nil {
		s.PeerName = p.Name
	}
	return s
}

// finished returns a job that never enters the queue.
func (q *Queue) finished(s Status) *Job {
	j := &Job{q: q, status: s, final: make(chan struct{})}
	close(j.final)
	return j
}

func (j *Job) transfer() delivery.Transfer {
	e := j.entry
	t := delivery.Transfer{
		Peer: j.line.peer, ID: j.saved.Transfer, Secret: seal.SecretFrom([seal.SecretSize]byte(e.Secret)),
		Name: string(e.Name), SHA256: [sha256.Size]byte(e.SHA256), Quality: e.Quality,
	}
	if e.Modified != 0 {
		t.ModTime = time.Unix(0, e.Modified)
	}
	return t
}

// unschedule takes the job out of its list, and stops its timer.
func (j *Job) unschedule() {
	if j.list != nil {
		j.list.Remove(j.element)
		j.list, j.element = nil, nil
	}
	if j.timer != nil {
		j.timer.Stop()
		j.timer = nil
	}
}

// idle ends the work on a busy job.
func (j *Job) idle() {
	close(j.busy)
	j.busy, j.interrupt = nil, nil
}
