package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/fleet/roster"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	"github.com/edged/edged/storage/db"
)

// An owner is the member that holds the fleet's key. Its database is the roster's
// original, and it makes the broker match that, even one that has lost everything.
type owner struct {
	*member
	key       *identity.Key
	authority broker.Authority

	publish, revoke, provide, inspect wake.Signal // each wakes a task

	admitted map[identity.ID]admitted    // under write
	reports  broker.Cursor               // belongs to readReports
	readOn   atomic.Pointer[broker.Conn] // on which that has caught up
	limit    atomic.Pointer[serverLimit]

	bucketMu sync.Mutex
	bucket   map[string]stored // what the broker has, by key
	sent     wake.Broadcast    // raised when bucket changes
}

type stored struct{ seq, version uint64 }

func authorityOf(key *identity.Key) broker.Authority {
	return func(purpose string) broker.Seed { return derive(key, purpose) }
}

func newOwner(m *member, key *identity.Key, tx *db.Tx) *owner {
	o := &owner{
		member: m, key: key, authority: authorityOf(key),
		publish: wake.New(), revoke: wake.New(), provide: wake.New(), inspect: wake.New(),
		bucket: map[string]stored{}, admitted: map[identity.ID]admitted{},
	}
	o.limit.Store(&serverLimit{int64(tx.Number(stateBucket, limitKey)), tx.Number(stateBucket, limitChangesKey)})
	return o
}

// membership returns what all members of a fleet are given.
func membership(key *identity.Key, servers []string) *fleetv1.Membership {
	public, serverID, secret := key.Public(), authorityOf(key).ServerID(), derive(key, "secret")
	return &fleetv1.Membership{Owner: public[:], Servers: servers, ServerId: serverID[:], Secret: secret[:]}
}

func (o *owner) wake() {
	o.publish.Raise()
	o.revoke.Raise()
	o.provide.Raise()
}

// signLocked signs and stores a record. If with is set, its writes go into the same commit.
func (o *owner) signLocked(rec roster.Record, with func(*db.Tx) error) (roster.Record, error) {
	if o.ctx.Err() != nil {
		return rec, ErrNoFleet // the node has just left it
	}
	current, store := o.current(), o.opt.DB
	err := store.Update(func(tx *db.Tx) (err error) {
		if tx.Number(stateBucket, epochKey) != store.Epoch() {
			// A restore may have lost versions that members hold. The clock is far beyond them.
			rec.Version = uint64(max(0, time.Now().Unix()))
			tx.PutNumber(stateBucket, epochKey, store.Epoch())
		}
		if rec, err = current.Sign(o.key, rec); err != nil {
			return err
		}
		tx.Put(recordBucket, []byte(rec.Key()), rec.Signed)
		if with != nil {
			return with(tx)
		}
		return nil
	})
	if err != nil {
		return rec, err
	}
	next, _ := current.With(slices.Values([]roster.Record{rec}))
	o.applyLocked(next)
	o.wake()
	return rec, nil
}

// noteStored notes the version of the record that the broker has under a key, 0 if it is none.
func (o *owner) noteStored(key string, seq, version uint64) {
	o.bucketMu.Lock()
	defer o.bucketMu.Unlock()
	if seq >= o.bucket[key].seq {
		o.bucket[key] = stored{seq, version}
		o.sent.Raise()
	}
}

// forgetBucket forgets what the broker has stored after a place in the bucket.
func (o *owner) forgetBucket(after uint64) {
	o.bucketMu.Lock()
	defer o.bucketMu.Unlock()
	maps.DeleteFunc(o.bucket, func(_ string, s stored) bool { return s.seq > after })
}

// published reports whether the broker has a record or a later one, and returns
// a channel that is closed when it may have more.
func (o *owner) published(key string, version uint64) (bool, <-chan struct{}) {
	o.bucketMu.Lock()
	defer o.bucketMu.Unlock()
	return o.bucket[key].version >= version, o.sent.Next()
}

// publishRoster puts each record that the broker lacks, oldest first.
func (o *owner) publishRoster(ctx context.Context, c *broker.Conn, succeeded func()) error {
	return repeat(ctx, o.publish, succeeded, func() error {
		var missing []roster.Record
		err := o.opt.DB.View(func(tx *db.Tx) error {
			for key, version := range o.current().Versions() {
				if ok, _ := o.published(key, version); ok {
					continue
				}
				rec, err := roster.Parse(tx.Get(recordBucket, []byte(key)))
				if err == nil { // else it is newer than this view, and has woken us again
					missing = append(missing, rec)
				}
			}
			return nil
		})
		slices.SortFunc(missing, func(a, b roster.Record) int { return cmp.Compare(a.Version, b.Version) })
		for _, rec := range missing {
			err := o.writeMakingRoom(ctx, c, func() error {
				seq, err := c.Put(ctx, broker.Roster, rec.Key(), o.secret.Wrap(entryLabel(rec.Key()), rec.Signed))
				if err == nil {
					o.noteStored(rec.Key(), seq, rec.Version)
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		return err
	})
}

// provideMailboxes sees that each member has a mailbox of its quota, and a removed one none.
func (o *owner) provideMailboxes(ctx context.Context, c *broker.Conn, succeeded func()) error {
	exists, err := c.Mailboxes(ctx)
	if err != nil {
		return err
	}
	return repeat(ctx, o.provide, succeeded, func() error {
		var errs []error
		for m := range o.current().Members() {
			errs = append(errs, o.provideMailbox(ctx, c, m, exists))
		}
		return cmp.Or(errs...)
	})
}

func (o *owner) provideMailbox(ctx context.Context, c *broker.Conn, m *roster.Member, exists map[identity.ID]bool) error {
	if m.Removed() {
		if !exists[m.ID] {
			return nil
		}
		delete(exists, m.ID)
		return c.RemoveMailbox(ctx, m.ID)
	}
	quota := o.limit.Load().mailbox(m.Quota)
	var made uint64 // asking the broker for thousands of quotas would cost megabytes
	err := o.opt.DB.View(func(tx *db.Tx) error { made = tx.Number(quotaBucket, m.ID[:]); return nil })
	if err != nil || exists[m.ID] && made == uint64(quota) {
		return err
	}
	if err := c.MakeMailbox(ctx, m.ID, quota); err != nil {
		return err
	}
	exists[m.ID] = true
	return o.opt.DB.Update(func(tx *db.Tx) error { tx.PutNumber(quotaBucket, m.ID[:], uint64(quota)); return nil })
}
