package outbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/spool"
)

// maxBorrowed is how many files for a peer may take their room out of min_free.
// That is how a full card empties itself.
const maxBorrowed = 4

// An addition is one call of Add.
type addition struct {
	*Outbox
	Request
	senders []*sender
	draft   *spool.Draft
	record  *record

	jobs     map[identity.ID]*Job
	joined   []*Job // that were in the queue already
	replaced []*Job // lost files, for which this one makes up
}

// Add copies a file into the spool, and returns a job for each peer in r.To once
// the copy will survive a power cut. Concurrent calls share their syncs.
//
// A peer that cannot be sent to now, being evicted or over its quota, gets a job
// that has failed and is not in the queue. If that is so for all, Add fails.
func (o *Outbox) Add(ctx context.Context, r Request) (_ []*Job, err error) {
	a := &addition{Outbox: o, Request: r, jobs: map[identity.ID]*Job{}}
	a.Placed = sync.OnceFunc(func() {
		if r.Placed != nil {
			r.Placed()
		}
	})
	defer a.Placed()
	if err := o.enter(); err != nil {
		return nil, err
	}
	defer o.wg.Done()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(o.ctx, func() { stop(ErrClosed) })()

	if a.senders, err = o.check(r); err != nil {
		return nil, err
	}
	if err := a.checkExtras(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	borrow, done, err := a.makeRoom(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	if err := a.copyBody(ctx, borrow); err != nil {
		return nil, err
	}
	defer a.draft.Abort()
	if err := cmp.Or(o.checkSize(a.draft.Size), await(ctx, r.After)); err != nil {
		return nil, err
	}
	unlock, err := o.adding.names.Lock(ctx, r.Name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := a.enqueue(ctx); err != nil {
		return nil, err
	}
	// If one of these fails, its job shows why it is stuck, or stays until it is dismissed.
	_ = applyAll(a.joined, func(*Job) event { return addAgain{r.Priority, r.Preview, r.DeleteSource} })
	_ = applyAll(a.replaced, func(*Job) event { return cancel{} })
	jobs := make([]*Job, len(r.To))
	for i, peer := range r.To {
		jobs[i] = a.jobs[peer]
	}
	return jobs, nil
}

// await waits until a channel is closed, unless it is nil.
func await(ctx context.Context, c <-chan struct{}) error {
	if c == nil {
		return nil
	}
	select {
	case <-c:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// makeRoom reports whether the copy must borrow its room. Those that do are made
// one at a time, until done is called.
func (a *addition) makeRoom(ctx context.Context) (borrow bool, done func(), err error) {
	const trailer = 8 << 10
	full := a.opt.Spool.Room(a.Size+trailer, false)
	if full == nil || !a.DeleteSource {
		return false, func() {}, full
	}
	if err := await(ctx, a.After); err != nil { // the file before may want the same lock
		return false, nil, err
	}
	if done, err = a.adding.names.Lock(ctx, ""); err != nil {
		return false, nil, err
	}
	if slices.ContainsFunc(a.senders, func(s *sender) bool { return s.totals().borrowed >= maxBorrowed }) || a.opt.Spool.Room(a.Size+trailer, true) != nil {
		done()
		return false, nil, full
	}
	return true, done, nil
}

// copyBody makes the draft, and a record without destinations.
func (a *addition) copyBody(ctx context.Context, borrow bool) (err error) {
	sum := sha256.New()
	body := io.LimitReader(interruptible{ctx, a.Body}, a.opt.Config.MaxFileSize+1)
	if a.draft, err = a.opt.Spool.Create(io.TeeReader(body, sum), borrow); err != nil {
		return err
	}
	a.record = &record{
		Version: recordVersion, Name: []byte(a.Name), Stamp: a.Stamp, Queued: a.opt.Now().UnixNano(), SHA256: sum.Sum(nil),
		Quality: a.Normal(), Secret: make([]byte, seal.SecretSize), Priority: a.Priority, NewestFirst: a.NewestFirst,
		Preview: a.Preview, Keep: a.Preview && a.DeleteSource, Borrowed: borrow, Tags: a.Tags, Batch: a.Batch,
		PreviewSize: a.PreviewSize, SendChanged: a.SendChanged,
	}
	rand.Read(a.record.Secret)
	if modified := a.ModTime.UnixNano(); a.ModTime.Equal(time.Unix(0, modified)) { // else none is given, or it does not fit
		a.record.Modified = &modified
	}
	return nil
}

// interruptible stops a long copy when the caller or the queue gives up.
type interruptible struct {
	ctx context.Context
	r   io.Reader
}

func (i interruptible) Read(p []byte) (int, error) {
	if i.ctx.Err() != nil {
		return 0, context.Cause(i.ctx)
	}
	return i.r.Read(p)
}

// sketch returns what is known of a peer's entry before the file is in the spool.
func (a *addition) sketch(peer identity.ID) entry {
	r := a.record
	return entry{
		At: spool.Location{End: 1}, Borrowed: r.Borrowed, Name: r.Name, Size: a.draft.Size, SHA256: r.SHA256, Queued: r.Queued, Quality: r.Quality,
		state: state{Phase: queued, Peer: peer, Priority: r.Priority, Withheld: r.Preview},
	}
}

// enqueue finds or makes a job for each sender.
func (a *addition) enqueue(ctx context.Context) error {
	var takers []*sender
	var refusals []error
	for _, s := range a.senders {
		d, err := a.plan(s)
		if err == nil && d != nil {
			err = s.reserve(a.sketch(s.peer))
		}
		switch {
		case err != nil:
			refusals = append(refusals, err)
			a.jobs[s.peer] = a.newJob(a.sketch(s.peer).stopped(failed, err.Error()))
		case d != nil:
			d.Transfer = s.ids.issue()
			defer s.ids.release(d.Transfer)
			takers, a.record.To = append(takers, s), append(a.record.To, *d)
		}
	}
	if len(refusals) == len(a.senders) {
		return errors.Join(refusals...)
	}
	if len(takers) == 0 {
		return nil
	}
	storeScene := a.score(ctx)
	ahead, leave := a.adding.joinLine(line{a.record.peers(), a.sketch(identity.ID{}).queuedLane()})
	defer leave()
	a.Placed()
	err := a.store(takers, storeScene)
	_ = await(a.ctx, ahead)
	for _, s := range takers {
		if j := a.jobs[s.peer]; err != nil {
			s.count(a.sketch(s.peer), -1)
		} else {
			a.feed.publish(j)
			s.tell(j, added)
		}
	}
	return err
}

// plan returns a peer's destination, or nil once it has found a job that makes one needless.
func (a *addition) plan(s *sender) (*destination, error) {
	if err := a.maySend(s.peer); err != nil {
		return nil, err
	}
	known := precedents{peerIntact: s.isIntact()}
	twin, err := a.readJob(func(tx *db.Tx) *entry { return a.lookUp(tx, s.peer, &known) })
	if err != nil {
		return nil, err
	}
	if twin != nil && twin.entry().Phase != lost {
		known.queued = new(twin.entry())
	}
	d := &destination{Peer: s.peer, Via: a.Via[s.peer], Fingerprint: a.fingerprint()}
	switch how := admit(a.Request, version{a.record.SHA256, a.record.Modified}, known); how {
	case joinQueued:
		a.jobs[s.peer], a.joined = twin, append(a.joined, twin)
		return nil, nil
	case skipDelivered:
		e := a.sketch(s.peer)
		e.ID, e.Phase = known.delivered.ID, delivered
		a.jobs[s.peer] = a.newJob(e)
		a.jobs[s.peer].set(e, known.delivered, true)
		return nil, nil
	case skipDiscarded:
		a.jobs[s.peer] = a.discardedJob(known.delivered)
		return nil, nil
	case sendAnew:
		d.Again, d.Fingerprint = true, randomFingerprint()
	case sendVersion:
		d.Again = true
	case askUnlessIntact, askForReceipt:
		if d.Precheck = skipIfPeerIntact; how == askForReceipt {
			d.Precheck = needFreshReceipt
		}
		if known.delivered.Fingerprint != nil {
			d.Fingerprint = known.delivered.Fingerprint
		}
	case sendIt:
	}
	if twin != nil && known.queued == nil {
		a.replaced = append(a.replaced, twin)
	}
	return d, nil
}

// lookUp fills in what the history knows, and returns the entry with the file's name and content, or nil.
func (a *addition) lookUp(tx *db.Tx, peer identity.ID, known *precedents) *entry {
	name, sha := a.record.Name, a.record.SHA256
	known.delivered = findDelivery(tx, sentKey(peer, name, sha))
	if a.Latest {
		if e := a.index.named(tx, peer, name, nil); e != nil {
			known.latest = e.version()
		} else if d := findDelivery(tx, sentKey(peer, name, nil)); d != nil {
			known.latest = d.version()
		}
	}
	twin := a.index.named(tx, peer, name, sha)
	if via := a.Via[peer]; twin == nil && via.ToAny() { // then it will do if another member has it queued
		for _, other := range a.allSenders() {
			if e := a.index.named(tx, other.peer, name, sha); e != nil && e.Via == via && e.Phase != failed {
				return e
			}
		}
	}
	return twin
}

// fingerprint is the same whenever this node sends the same file under the same
// name, even if it has forgotten doing so. Of a version, the time counts too.
func (a *addition) fingerprint() []byte {
	r := a.record
	detail := []byte{byte(r.Fidelity), byte(r.MaxError)}
	if a.Latest && r.Modified != nil {
		detail = binary.BigEndian.AppendUint64(detail, uint64(*r.Modified))
	}
	sum := a.index.key.MAC("fingerprint v1", r.Name, r.SHA256, detail)
	return sum[:delivery.FingerprintSize]
}

// store puts the draft into the spool, and its entries into the index.
func (a *addition) store(takers []*sender, storeScene func(*db.Tx)) error {
	file, err := a.draft.Commit(mustJSON(a.record), a.record.peers())
	if err != nil {
		return err
	}
	leave := a.adding.enter(file.File, file.Entries)
	entries := make([]entry, len(takers))
	for i, s := range takers {
		entries[i] = newEntry(file, a.record, i)
		j := a.job(entries[i])
		j.live.exempt, a.jobs[s.peer] = s.delay.Load(), j
	}
	err = a.commit(func(tx *db.Tx) {
		noteIndexed(tx, file)
		for _, e := range entries {
			a.index.put(tx, e)
		}
		storeScene(tx)
	})
	if leave(); err == nil {
		return nil
	}
	// What cannot be undone here, the next run sends.
	undoErr := a.commit(func(tx *db.Tx) {
		for _, e := range entries {
			a.index.delete(tx, e.ID)
		}
	})
	if undoErr == nil && file.Entries == 1 {
		_ = a.opt.Spool.Remove(file.File)
	}
	return err
}

// Waiting returns a peer's job for the latest version of r's name, if adding that
// again with r would change nothing, or if the peer has discarded its preview.
func (o *Outbox) Waiting(r Request, peer identity.ID) *Job {
	var latest *deliveryRecord
	j, _ := o.readJob(func(tx *db.Tx) *entry { // after an error, the caller adds the file again
		e := o.index.named(tx, peer, []byte(r.Name), nil)
		if e == nil && r.Preview {
			latest = findDelivery(tx, sentKey(peer, []byte(r.Name), nil))
		}
		if e == nil || e.Phase == lost || !meets(e.Quality, r.Normal()) {
			return nil
		}
		if after, _ := step(*e, addAgain{r.Priority, r.Preview, r.DeleteSource}); !reflect.DeepEqual(after.state, e.state) {
			return nil
		}
		return e
	})
	if latest.isDiscard() {
		return o.discardedJob(latest)
	}
	return j
}
