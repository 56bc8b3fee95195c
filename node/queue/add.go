package queue

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
	"github.com/edged/edged/storage/spool"
)

// maxBorrowed is how many files for a peer may take their room out of min_free.
// That is how a full card empties itself.
const maxBorrowed = 4

// A Request asks for a file to be sent.
type Request struct {
	Name    string // a path with forward slashes
	ModTime time.Time
	Body    io.Reader
	Size    int64 // if known, so that a file past a limit is refused unread
	To      []identity.ID
	Via     map[identity.ID]Via // for those of To that were named as members of a group

	codec.Quality
	// Again sends the file even to a peer that got, or is about to get, the
	// same content under this name.
	Again bool
	// Latest compares the file only with the last version of its name, so that
	// a camera's snapshot that changes and changes back is sent each time.
	Latest bool
	// Move says that the caller will delete the source once it is delivered. Only
	// a new receipt then counts, and the copy may go below min_free.
	Move bool
	// NewFrom, unless it is 0, has the deliveries from that NextDelivery on count as new.
	NewFrom uint64

	Priority Priority
	// NewestFirst sends the file before the earlier ones of its priority.
	NewestFirst bool
	// Preview sends a small picture, and keeps the file until Release.
	Preview bool

	// Tags arrive with the file. Those of a duplicate do not.
	Tags map[string]string
	// Batch is Manifest for the list of a folder, which is added after its Members.
	Batch inbox.BatchRole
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
	senders, err := q.check(r)
	if err != nil {
		return nil, err
	}
	if err := r.checkExtras(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	borrow, done, err := q.makeRoom(r, senders)
	if err != nil {
		return nil, err
	}
	defer done()
	sum := sha256.New()
	body := io.LimitReader(&interruptible{r.Body, ctx, q.ctx}, q.opt.Config.MaxFileSize+1)
	draft, err := q.opt.Spool.Create(io.TeeReader(body, sum), borrow)
	if err != nil {
		return nil, err
	}
	defer draft.Abort()
	if err := q.checkSize(draft.Size); err != nil {
		return nil, err
	}
	rec := &record{
		Version: recordVersion, Name: []byte(r.Name), Queued: q.opt.Now().UnixNano(), SHA256: sum.Sum(nil),
		Quality: r.Normal(), Secret: make([]byte, seal.SecretSize),
		Priority: r.Priority, NewestFirst: r.NewestFirst, Preview: r.Preview, Keep: r.Preview && r.Move, Borrowed: borrow, Tags: r.Tags, Batch: r.Batch,
	}
	rand.Read(rec.Secret)
	if modified := r.ModTime.UnixNano(); r.ModTime.Equal(time.Unix(0, modified)) { // else none is given, or it does not fit
		rec.Modified = &modified
	}
	unlock, err := q.adding.lockName(ctx, r.Name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	jobs, err := q.addTo(senders, draft, rec, r)
	if err != nil {
		return nil, err
	}
	list := make([]*Job, len(r.To))
	for i, peer := range r.To {
		list[i] = jobs[peer]
	}
	return list, nil
}

// check returns the senders of a request that is worth copying.
func (q *Queue) check(r Request) (senders []*sender, err error) {
	switch {
	case len(r.To) == 0:
		return nil, fmt.Errorf("%w: name a peer to send it to", ErrInvalid)
	case r.Name == "" || len(r.Name) > delivery.MaxName:
		return nil, fmt.Errorf("%w: its name must have 1 to %d bytes", ErrInvalid, delivery.MaxName)
	case r.Preview && len(r.Name+delivery.PreviewSuffix) > delivery.MaxName:
		return nil, fmt.Errorf("%w: its name is too long for a preview", ErrInvalid)
	case r.Preview && r.Batch != 0:
		return nil, fmt.Errorf("%w: a batch is sent whole, never as previews", ErrInvalid)
	case r.Priority < Low || r.Priority > Urgent:
		return nil, fmt.Errorf("%w: there is no priority %d", ErrInvalid, r.Priority)
	}
	if err := r.Check(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	for _, peer := range r.To {
		if _, err := q.opt.Peers.Get(peer); err != nil {
			return nil, err
		}
		s, err := q.sender(peer)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(senders, s) {
			senders = append(senders, s)
		}
	}
	if err := q.checkSize(r.Size); err != nil {
		return nil, err
	}
	return senders, q.checkTakers(r, senders)
}

// checkTakers spares the card a copy that every peer would refuse.
func (q *Queue) checkTakers(r Request, senders []*sender) error {
	var refusals []error
	for _, s := range senders {
		err := q.maySend(s.peer)
		if err == nil {
			if err = s.checkQuota(s.totals(), r.Size); err != nil && q.hasName(s.peer, r.Name) {
				err = nil // a duplicate takes no room
			}
		}
		if err == nil {
			return nil
		}
		refusals = append(refusals, err)
	}
	return errors.Join(refusals...)
}

func (q *Queue) hasName(peer identity.ID, name string) (has bool) {
	_ = q.opt.DB.View(func(tx *db.Tx) error { // after an error, the file is refused
		has = tx.Get(nameBucket, q.index.nameKey(peer, []byte(name), nil)) != nil
		return nil
	})
	return has
}

func (s *sender) checkQuota(queued Totals, size int64) error {
	if quota := s.q.opt.Config.SpoolQuota; quota > 0 && queued.Bytes+queued.offeredBytes+size > quota {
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

// makeRoom reports whether the copy must borrow its room. Those that do are made
// one at a time, until done is called.
func (q *Queue) makeRoom(r Request, senders []*sender) (borrow bool, done func(), err error) {
	const trailer = 8 << 10
	full := q.opt.Spool.Room(r.Size+trailer, false)
	if full == nil || !r.Move {
		return false, func() {}, full
	}
	if done, err = q.adding.lockName(q.ctx, ""); err != nil {
		return false, nil, ErrClosed
	}
	if slices.ContainsFunc(senders, func(s *sender) bool { return s.totals().borrowed >= maxBorrowed }) || q.opt.Spool.Room(r.Size+trailer, true) != nil {
		done()
		return false, nil, full
	}
	return true, done, nil
}

// addTo finds or makes a job for each sender.
func (q *Queue) addTo(senders []*sender, draft *spool.Draft, rec *record, r Request) (map[identity.ID]*Job, error) {
	jobs := map[identity.ID]*Job{}
	counted := &row{At: spool.Location{End: 1}, Size: draft.Size, Borrowed: rec.Borrowed}
	var plans []*plan
	var refusals []error
	for _, s := range senders {
		p, err := q.plan(s, rec, r)
		if err = cmp.Or(q.maySend(s.peer), err); err == nil && p.job == nil {
			err = s.reserve(counted)
		}
		switch {
		case err != nil:
			refusals = append(refusals, err)
			failed := &row{Peer: s.peer, Name: rec.Name, Size: draft.Size, SHA256: rec.SHA256, Queued: rec.Queued, Quality: rec.Quality}
			failed.State.Failure = err.Error()
			jobs[s.peer] = q.newJob(nil, failed.status())
		case p.job != nil:
			jobs[s.peer] = q.hurry(p.job, r)
		default:
			p.to.Transfer = s.ids.issue()
			defer s.ids.release(p.to.Transfer)
			plans, rec.To = append(plans, p), append(rec.To, p.to)
		}
	}
	if len(refusals) == len(senders) {
		return nil, errors.Join(refusals...)
	}
	if len(plans) == 0 {
		return jobs, nil
	}
	err := q.store(draft, rec, plans)
	for _, p := range plans {
		if err != nil {
			p.sender.count(counted, -1)
		} else if jobs[p.to.Peer] = p.job; p.lost != "" {
			_ = q.Cancel(p.lost) // else it shows until it is dismissed
		}
	}
	return jobs, err
}

// reserve counts a file against the peer's quota.
func (s *sender) reserve(r *row) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.checkQuota(s.sum, r.Size)
	if err == nil {
		s.sum.add(r, +1)
	}
	return err
}

// hurry acts on a second request for a queued file. Whoever sends a stuck one
// again has probably mended the cause. If that fails, the job shows why it is stuck.
func (q *Queue) hurry(j *Job, r Request) *Job {
	s, p := j.Status(), r.Priority
	if s.State != Delivered && !r.Preview {
		_, _ = q.Release(s.Peer, s.ID)
	}
	if s.State != Delivered && p > s.Priority {
		_ = q.SetPriority(s.ID, p)
	}
	if s.State == Failed || s.State == Waiting {
		_ = q.Retry(s.ID)
	}
	return j
}

// store makes the draft an entry, and gives each plan its job.
func (q *Queue) store(draft *spool.Draft, rec *record, plans []*plan) error {
	e, err := draft.Commit(mustJSON(rec), rec.peers())
	if err != nil {
		return err
	}
	leave := q.adding.enter(e.File, e.Entries)
	rows := make([]*row, len(plans))
	q.handles.mu.Lock()
	for i, p := range plans {
		rows[i] = newRow(e, rec, i)
		p.job = q.jobLocked(p.sender, rows[i])
		p.job.exempt = p.sender.delay.Load()
	}
	q.handles.mu.Unlock()
	err = q.commit(func(tx *db.Tx) {
		for _, r := range rows {
			q.index.put(tx, r)
		}
	})
	leave()
	if err != nil {
		q.unstore(e, rows)
		return err
	}
	for i, p := range plans {
		p.job.update(func(*Status) {})
		post(q.ctx, p.sender.added, &slot{job: p.job, row: rows[i]})
	}
	return nil
}

// unstore undoes what it can of a store that failed. What it cannot, the next run sends.
func (q *Queue) unstore(e *spool.Entry, rows []*row) {
	err := q.commit(func(tx *db.Tx) {
		for _, r := range rows {
			q.index.delete(tx, r.ID)
		}
	})
	if err == nil && e.Entries == 1 {
		_ = q.opt.Spool.Remove(e.File)
	}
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
