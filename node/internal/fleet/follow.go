package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"strings"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/control/notice"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/fleet/roster"
	"github.com/edged/edged/storage/db"
)

var (
	errIncomplete = errors.New("the broker lacks a record of the roster, or has an outdated one; the owner's edged mends that when it connects")
	errReread     = errors.New("the roster must be read from its start")
)

// A follower reads the roster's bucket. It belongs to one goroutine at a time.
type follower struct {
	m        *member
	cursor   broker.Cursor
	saved    broker.Cursor // as the database has it
	caughtUp func(problem error)

	// What has been read and is not yet stored.
	records map[string]roster.Record
	notices map[identity.ID]notice.Notice

	wasReset  bool // the bucket has been read from its start since the cursor was saved
	announced bool // the last entry came as news, so the owner may be about to put more
	following bool // it has caught up on this connection
}

func newFollower(m *member, tx *db.Tx) *follower {
	f := &follower{m: m, records: map[string]roster.Record{}, notices: map[identity.ID]notice.Notice{}}
	if m.owner == nil { // the owner reads it all, to see what needs mending
		_ = json.Unmarshal(tx.Get(cursorBucket, cursorKey), &f.cursor) // without a cursor, a member reads it all too
		f.saved = f.cursor
	}
	return f
}

func (f *follower) follow(ctx context.Context, c *broker.Conn, caughtUp func(problem error)) error {
	if f.m.owner != nil {
		if err := c.MakeBuckets(ctx); err != nil {
			return err
		}
		// The cursor cannot show that a broker was put back to before a record which it has not passed.
		f.m.owner.forgetBucket(f.cursor.Seq)
	}
	f.caughtUp, f.following = caughtUp, false
	source := broker.Roster.Source()
	if f.m.owner == nil && !f.m.opt.WantsDate() {
		source = source.GlancedAtBy(f.m.self)
	}
	source.Recheck = f.m.recheck
	err := c.Follow(ctx, source, &f.cursor, f)
	if errors.Is(err, errReread) {
		f.cursor = broker.Cursor{}
		return f.follow(ctx, c, caughtUp)
	}
	return err
}

// Reset implements broker.Reader.
func (f *follower) Reset() {
	f.wasReset = true
	if f.m.owner != nil {
		f.m.owner.forgetBucket(0)
	}
}

// Take implements broker.Reader.
func (f *follower) Take(_ context.Context, e broker.Entry) error {
	f.announced = f.following
	signed, err := f.m.secret.Unwrap(entryLabel(e.Key), e.Value)
	if signer, ok := strings.CutPrefix(e.Key, broker.NoticePrefix); ok {
		if err == nil {
			err = f.takeNotice(signer, signed)
		}
	} else {
		var rec roster.Record
		if err == nil {
			rec, err = f.takeRecord(signed)
		}
		if f.m.owner != nil {
			f.m.owner.noteStored(e.Key, e.Seq, rec.Version)
		}
	}
	if err != nil {
		f.m.opt.Log.Warn("refused an entry of the fleet's roster", "key", e.Key, "err", err)
	}
	return nil
}

func (f *follower) takeRecord(signed []byte) (roster.Record, error) {
	rec, err := roster.Verify(f.m.ownerKey, signed)
	if err != nil {
		return roster.Record{}, err
	}
	switch held := max(f.m.current().Held(rec), f.records[rec.Key()].Version); {
	case rec.Version < held && f.m.owner == nil: // the owner may have signed a later one since it put this
		return rec, errors.New("a later version of it is known")
	case rec.Version > held:
		f.records[rec.Key()] = rec
	}
	return rec, nil
}

func (f *follower) takeNotice(signer string, signed []byte) error {
	id, err := identity.ParseID(signer)
	if err != nil {
		return err
	}
	n, err := notice.Parse(signed, id)
	if err == nil && n.Serial > f.notices[id].Serial {
		f.notices[id] = n
	}
	return err
}

// CaughtUp implements broker.Reader. It puts what has been read into force.
func (f *follower) CaughtUp() error {
	m := f.m
	defer func() { f.following, f.announced = true, false }()
	if m.owner != nil {
		defer m.owner.wake()
	}
	m.write.Lock()
	defer m.write.Unlock()
	current := m.current()
	next, whole := current, true
	if len(f.records) > 0 {
		next, whole = current.With(maps.Values(f.records))
	}
	if !whole || next.Version() < m.since {
		return f.incomplete()
	}
	if f.cursor == f.saved && !f.wasReset { // most wakes find nothing, and need not write
		f.caughtUp(nil)
		return nil
	}
	var news []notice.Notice
	err := m.opt.DB.Update(func(tx *db.Tx) error {
		for key, rec := range f.records {
			if rec.Version > current.Held(rec) { // the owner may have signed a later one meanwhile
				tx.Put(recordBucket, []byte(key), rec.Signed)
			}
		}
		news = storeNotices(tx, next, f.notices)
		if f.wasReset { // the broker may have lost this node's key too
			tx.Delete(cursorBucket, publishedKey)
		}
		cursor, err := json.Marshal(f.cursor)
		tx.Put(cursorBucket, cursorKey, cursor)
		return err
	})
	if err != nil {
		return err
	}
	if f.wasReset {
		m.announce.Raise()
	}
	f.saved, f.wasReset = f.cursor, false
	// Fresh maps, since emptied ones would stay as large as the whole fleet.
	f.records, f.notices = map[string]roster.Record{}, map[identity.ID]notice.Notice{}
	if next != current || len(news) > 0 {
		m.applyLocked(next)
		m.warn(news)
	}
	f.caughtUp(nil)
	return nil
}

// incomplete keeps to the roster in force. Unless the owner is publishing just
// now, the missing record may lie before the cursor, so the whole bucket is read
// again: once for each state of the bucket, however often the node starts.
func (f *follower) incomplete() error {
	if !f.announced && !f.wasReset {
		var rereadAt uint64
		err := f.m.opt.DB.Update(func(tx *db.Tx) error {
			if rereadAt = tx.Number(cursorBucket, rereadKey); rereadAt != uint64(f.cursor.Stored) {
				tx.PutNumber(cursorBucket, rereadKey, uint64(f.cursor.Stored))
			}
			return nil
		})
		if err == nil && rereadAt != uint64(f.cursor.Stored) {
			return errReread
		}
	}
	f.caughtUp(errIncomplete)
	return nil
}
