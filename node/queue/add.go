package queue

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/spool"
)

// A Request asks for a file to be sent.
type Request struct {
	Name    string // a path with forward slashes
	ModTime time.Time
	Body    io.Reader
	Size    int64 // if known, so that a file past a limit is refused unread
	To      []identity.ID

	codec.Quality
	// Again sends the file even to a peer that got, or is about to get, the
	// same content under this name.
	Again bool
	// Latest compares the file only with the last version of its name, so that
	// a camera's snapshot that changes and changes back is sent each time.
	Latest bool
}

// Add copies a file into the spool, and returns a job for each peer in r.To once
// the copy will survive a power cut. Concurrent calls share their syncs.
//
// A peer that cannot be sent to now, being evicted or over its quota, gets a job
// that has failed and is not in the queue. If that is so for all, Add fails.
func (q *Queue) Add(ctx context.Context, r Request) ([]*Job, error) {
	if err := q.enter(); err != nil {
		return nil, err
	}
	defer q.wg.Done()
	if err := q.check(r); err != nil {
		return nil, err
	}
	sum := sha256.New()
	body := io.LimitReader(&interruptible{r.Body, ctx, q.ctx}, q.opt.Config.MaxFileSize+1)
	draft, err := q.spool.Create(io.TeeReader(body, sum))
	if err != nil {
		return nil, err
	}
	defer draft.Abort()
	if err := q.checkSize(draft.Size); err != nil {
		return nil, err
	}
	rec := record{
		Version: recordVersion, Name: []byte(r.Name), Queued: q.opt.Now().UnixNano(), SHA256: sum.Sum(nil),
		Quality: r.Normal(), Secret: make([]byte, seal.SecretSize),
	}
	rand.Read(rec.Secret)
	if !r.ModTime.IsZero() {
		rec.Modified = r.ModTime.UnixNano()
	}

	jobs := map[identity.ID]*Job{}
	var refusals []error
	for _, peer := range r.To {
		if _, seen := jobs[peer]; seen {
			continue
		}
		if jobs[peer], err = q.route(&rec, draft.Size, peer, r); err != nil {
			refusals = append(refusals, err)
			s := q.newStatus(peer, &rec, draft.Size)
			s.State, s.Err = Failed, err.Error()
			jobs[peer] = q.finished(s)
		}
	}
	if len(refusals) == len(jobs) {
		return nil, errors.Join(refusals...)
	}
	if len(rec.To) > 0 {
		if err := q.commit(draft, rec, jobs); err != nil {
			return nil, err
		}
	}
	list := make([]*Job, len(r.To))
	for i, peer := range r.To {
		list[i] = jobs[peer]
	}
	return list, nil
}

// enter makes Close wait until q.wg.Done is called.
func (q *Queue) enter() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ctx.Err() != nil {
		return ErrClosed
	}
	q.wg.Add(1)
	return nil
}

func (q *Queue) check(r Request) error {
	switch {
	case len(r.To) == 0:
		return fmt.Errorf("%w: name a peer to send it to", ErrInvalid)
	case r.Name == "" || len(r.Name) > delivery.MaxName:
		return fmt.Errorf("%w: its name must have 1 to %d bytes", ErrInvalid, delivery.MaxName)
	}
	if err := r.Check(); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	for _, peer := range r.To {
		if _, err := q.opt.Peers.Get(peer); err != nil {
			return err
		}
	}
	if err := q.checkSize(r.Size); err != nil {
		return err
	}
	if err := q.opt.DB.FS().Room(q.opt.DB.Dir(), r.Size); err != nil {
		return err
	}
	return q.checkTakers(r)
}

// checkTakers spares the card a copy that every peer would refuse.
func (q *Queue) checkTakers(r Request) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	var refusals []error
	for _, peer := range r.To {
		err := q.maySend(peer)
		if l := q.line(peer); err == nil && l.latest[r.Name] == nil { // a duplicate takes no room
			err = q.checkQuota(l, r.Size)
		}
		if err == nil {
			return nil
		}
		refusals = append(refusals, err)
	}
	return errors.Join(refusals...)
}

// checkQuota needs q.mu.
func (q *Queue) checkQuota(l *line, size int64) error {
	if quota := q.opt.Config.SpoolQuota; quota > 0 && l.spooled+size > quota {
		return fmt.Errorf("%w: the files queued for this peer would exceed the spool quota of %d bytes; wait, or cancel some with `edgectl queue`", durable.ErrFull, quota)
	}
	return nil
}

func (q *Queue) checkSize(size int64) error {
	if limit := q.opt.Config.MaxFileSize; size > limit {
		return fmt.Errorf("%w: the limit is %d bytes; raise max_file_size on both nodes", ErrTooLarge, limit)
	}
	return nil
}

// route returns the job that makes sending to peer needless, or else adds the
// peer to r's destinations, with room and a transfer ID set aside for it.
func (q *Queue) route(r *record, size int64, peer identity.ID, req Request) (*Job, error) {
	if err := q.maySend(peer); err != nil {
		return nil, err
	}
	if !req.Again {
		if j := q.duplicate(r, peer, req.Latest); j != nil {
			return j, nil
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.line(peer)
	if err := q.checkQuota(l, size); err != nil {
		return nil, err
	}
	l.spooled += size
	r.To = append(r.To, destination{peer, q.newTransfer(l)})
	return nil, nil
}

// commit makes the draft an entry, and puts its jobs in jobs.
func (q *Queue) commit(draft *spool.Draft, r record, jobs map[identity.ID]*Job) error {
	var spooled *spool.Entry
	encoded, err := json.Marshal(r)
	if err == nil {
		spooled, err = draft.Commit(encoded, r.peers())
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	e := &entry{record: r, spooled: spooled}
	if err == nil {
		// Its other entries count from now, though their jobs may be yet to come.
		if q.files[spooled.File] == nil {
			q.files[spooled.File] = &spoolFile{name: spooled.File, unsettled: spooled.Entries * len(r.To)}
		}
		e.file = q.files[spooled.File]
	}
	for i, d := range r.To {
		l := q.line(d.Peer)
		if err != nil {
			l.spooled -= draft.Size
			l.settle(d.Transfer)
			continue
		}
		j := q.admit(e, i, jobState{Transfer: d.Transfer})
		jobs[d.Peer] = j
		q.publish(j)
		l.push(j, fresh)
		l.asked = false // new work is a reason to dial sooner
		q.dispatch(l)
	}
	return err
}

// interruptible stops a long copy when the caller or the queue gives up.
type interruptible struct {
	r             io.Reader
	caller, queue context.Context
}

func (i *interruptible) Read(p []byte) (int, error) {
	if err := cmp.Or(i.caller.Err(), i.queue.Err()); err != nil {
		return 0, err
	}
	return i.r.Read(p)
}
