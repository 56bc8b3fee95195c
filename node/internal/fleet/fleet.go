package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/control/message"
	"github.com/edged/edged/node/internal/control/notice"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/fleet/roster"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/node/internal/sessions"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	"github.com/edged/edged/storage/db"
)

// Errors that callers may want to tell apart.
var (
	ErrNoFleet  = errors.New("this node is in no fleet; start one with `edgectl fleet init`, or join one with `edgectl fleet join`")
	ErrInFleet  = errors.New("this node is in a fleet already; see `edgectl fleet status`, or leave it with `edgectl fleet leave`")
	ErrNotOwner = errors.New("only the fleet's owner can do that; run it on the node where `edgectl fleet init` was run")
	ErrUnknown  = errors.New("not on the roster")
	ErrRefused  = errors.New("the fleet's owner refused")
	ErrInvalid  = errors.New("invalid request")
)

var (
	stateBucket  = db.Vital("fleet")
	recordBucket = db.Vital("fleet roster")  // signed records, by their keys
	noticeBucket = db.Plain("fleet notices") // signed notices, by signer
	cursorBucket = db.Derived("fleet cursor")
	quotaBucket  = db.Derived("fleet quotas") // of the mailboxes as the owner last made them
	// The owner's unused invitations, by number.
	inviteBucket = db.Guarded("fleet invites", func(_, _ []byte) ([]byte, string) {
		return nil, "an invitation may have been used, so it is void: make a new one"
	})

	membershipKey = []byte("membership v1")
	epochKey      = []byte("epoch") // of the database, when the owner last signed a record
	cursorKey     = []byte("roster")
	publishedKey  = []byte("published key") // in cursorBucket
	rereadKey     = []byte("reread")        // likewise: the time of the roster's last entry when it was last read again

	limitKey, limitChangesKey = []byte("server limit"), []byte("server limit changes")
)

// Options are what a Fleet is made from. All must be set.
type Options struct {
	DB       *db.DB
	Health   *health.Tracker
	Peers    *peers.Store
	Messages *message.Service
	Notices  *notice.Store
	Config   config.Config
	Log      *slog.Logger
	Now      func() time.Time // the wall clock, which shows a suspension

	Board string // the serial number of the machine, or empty

	// Reported says whether a member has ever sent this node its health.
	Reported func(identity.ID) bool
	// Renamed is called in the commit in which the owner of a fleet renames a member.
	Renamed func(tx *db.Tx, fleet identity.ID, from, to string) error

	// Dial connects to a server, and counts the connection's bytes.
	Dial func(ctx context.Context, address string, meter *peers.Meter) (net.Conn, error)
	// Date is told now and then what the broker's clock says.
	Date func(time.Time)
	// WantsDate reports whether that is worth some bytes at this connection.
	WantsDate func() bool

	// These are as in relay.Options.
	Serve  func(delivery.Link)
	Direct func(identity.ID) bool
	Room   func() int64
	// Auditing reports whether any of a peer's answers has yet to be acted on.
	Auditing func(identity.ID) bool
}

// A Fleet is a node's part in a fleet, if it has one. It is safe for concurrent use.
type Fleet struct {
	opt     Options
	traffic peers.Meter

	entered chan *member  // a membership for Run to work on
	stopped chan struct{} // closed when Run has done with them

	change sync.Mutex             // held while joining or leaving
	member atomic.Pointer[member] // nil outside a fleet

	changed wake.Broadcast // raised when the roster is replaced

	instance uint64 // random, for this run
	joining  atomic.Pointer[joining]
	joinNow  wake.Signal
}

// Open reads what is stored of the node's fleet. Nothing connects until Run.
func Open(opt Options) (*Fleet, error) {
	f := &Fleet{opt: opt, entered: make(chan *member, 1), stopped: make(chan struct{}), instance: rand.Uint64(), joinNow: wake.New()}
	if opt.Config.JoinTokenFile != "" {
		f.joining.Store(&joining{errJoining, true})
	}
	if err := cmp.Or(f.load(), f.checkBoard()); err != nil {
		return nil, fmt.Errorf("reading the fleet: %w", err)
	}
	opt.Messages.SetRelay(f)
	return f, nil
}

func (f *Fleet) load() error {
	return f.opt.DB.View(func(tx *db.Tx) error {
		wrapped := tx.Get(stateBucket, membershipKey)
		if wrapped == nil {
			return nil
		}
		plain, err := f.opt.DB.StoreKey().Unwrap(string(membershipKey), wrapped)
		if err != nil {
			return err
		}
		ms := new(fleetv1.Membership)
		if err := proto.Unmarshal(plain, ms); err != nil {
			return err
		}
		m, err := newMember(f, ms, tx)
		if err != nil {
			return err
		}
		f.member.Store(m)
		f.changed.Raise()
		select {
		case f.entered <- m:
		case <-f.stopped:
		}
		return nil
	})
}

// enterLocked stores a membership with its invitation, or with the first records of its roster, and starts work on it.
func (f *Fleet) enterLocked(ms *fleetv1.Membership, invite uint64, records ...roster.Record) (*member, error) {
	plain, err := proto.Marshal(ms)
	if err != nil {
		return nil, err
	}
	err = f.opt.DB.Update(func(tx *db.Tx) error {
		tx.Put(stateBucket, membershipKey, f.opt.DB.StoreKey().Wrap(string(membershipKey), plain))
		tx.PutNumber(stateBucket, epochKey, f.opt.DB.Epoch())
		tx.Put(joinBucket, inviteKey(invite), []byte{1})
		tx.Put(boardBucket, boardKey, []byte(f.opt.Board))
		for _, rec := range records {
			tx.Put(recordBucket, []byte(rec.Key()), rec.Signed)
		}
		return nil
	})
	if err == nil {
		err = f.load()
	}
	if err != nil {
		return nil, err
	}
	f.joinNow.Raise() // so that it stops trying
	return f.member.Load(), nil
}

// Run stays connected to the broker whenever the node is in a fleet, until ctx ends.
func (f *Fleet) Run(ctx context.Context) error {
	var joiner sync.WaitGroup
	defer joiner.Wait()
	if f.opt.Config.JoinTokenFile != "" {
		joiner.Go(func() { f.autoJoin(ctx) })
	}
	for {
		select {
		case m := <-f.entered:
			m.run(ctx)
		case <-ctx.Done():
			close(f.stopped)
			f.change.Lock() // which waits for a Join or a Leave
			defer f.change.Unlock()
			return nil
		}
	}
}

// Leave forgets the fleet, and the peers that its roster brought. Only force
// makes the owner leave, since its key is then lost.
func (f *Fleet) Leave(force bool) error {
	f.change.Lock()
	defer f.change.Unlock()
	m := f.member.Load()
	switch {
	case m == nil:
		return ErrNoFleet
	case m.owner != nil && !force:
		return fmt.Errorf("%w: this node holds the owner's key, and without it nobody can change the roster again; give --force to leave all the same", ErrInvalid)
	}
	m.stop()
	select {
	case <-m.done:
	case <-f.stopped:
	}
	f.opt.Health.ClearAll(health.Fleet)
	m.write.Lock()
	defer m.write.Unlock()
	err := m.updatePeers(new(roster.Roster))
	if err == nil {
		err = f.opt.DB.Update(func(tx *db.Tx) error {
			for _, bucket := range []db.Bucket{stateBucket, recordBucket, inviteBucket, noticeBucket, cursorBucket, quotaBucket} {
				for key := range tx.Scan(bucket, nil) {
					tx.Delete(bucket, key)
				}
			}
			return nil
		})
	}
	if err != nil {
		return fmt.Errorf("leaving the fleet: %w; run the command again", err)
	}
	m.relay.DropCache()
	f.member.Store(nil)
	f.changed.Raise()
	return nil
}

func (f *Fleet) dialer(servers []string, serverID identity.ID) broker.Dialer {
	return broker.Dialer{
		Servers: servers, ServerID: serverID, Sessions: sessions.New(f.opt.DB), Config: f.opt.Config, Log: f.opt.Log, Date: f.opt.Date,
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			return f.opt.Dial(ctx, address, &f.traffic)
		},
	}
}

// Announce has the node's sealing key and eviction notice published, after a change to either.
func (f *Fleet) Announce() {
	if m := f.member.Load(); m != nil {
		m.announce.Raise()
	}
}

// PeerChanged has the roster applied to a peer that the operator added or removed.
func (f *Fleet) PeerChanged(before, after peers.Peer) {
	if m := f.member.Load(); m != nil && before.ID != after.ID && !before.Listing.Paired && !after.Listing.Paired {
		m.relist.Raise()
	}
}

// Reaches reports whether the relay takes files for a peer now.
func (f *Fleet) Reaches(peer identity.ID) bool {
	m := f.member.Load()
	if m == nil {
		return false
	}
	connected, _ := m.state()
	return connected && m.current().Active(peer)
}

// Want asks for a relayed link to a peer, and reports whether there will be one at once.
func (f *Fleet) Want(peer identity.ID) bool {
	m := f.member.Load()
	return m != nil && m.relay.Want(peer)
}

// Holds reports whether files of ours may still be waiting for a peer at the broker. Only the broker can say no.
func (f *Fleet) Holds(ctx context.Context, peer identity.ID) bool {
	m := f.member.Load()
	return m == nil || m.relay.Holds(ctx, peer)
}

// Roster returns the roster in force, which is empty outside a fleet, and a
// channel that is closed when another is.
func (f *Fleet) Roster() (*roster.Roster, <-chan struct{}) {
	changed := f.changed.Next()
	if m := f.member.Load(); m != nil {
		return m.current(), changed
	}
	return noRoster, changed
}

// noRoster is one pointer, since callers tell a change by comparing those.
var noRoster = new(roster.Roster)

// Hurry has the broker dialled without waiting out a back-off.
func (f *Fleet) Hurry() {
	if j := f.joining.Load(); j != nil && !errors.Is(j.err, errJoining) && f.joining.CompareAndSwap(j, &joining{errJoining, true}) {
		f.joinNow.Raise()
	}
	if m := f.member.Load(); m != nil {
		if connected, _ := m.state(); !connected {
			m.redial.Raise()
		}
	}
}

// Collected reports whether nothing waits for this node at a broker, as far as it can see now.
func (f *Fleet) Collected() bool {
	m := f.member.Load()
	return m == nil || m.relay.Collected()
}

// Witness reports whether the roster names this node as a witness.
func (f *Fleet) Witness() bool {
	m := f.member.Load()
	return m != nil && m.current().Witness(m.self)
}

// Group returns the members of a group that this node may send to.
func (f *Fleet) Group(name string) (ids []identity.ID, err error) {
	m := f.member.Load()
	if m == nil {
		return nil, ErrNoFleet
	}
	members, exists := m.current(), false
	for other := range members.Members() {
		if !slices.Contains(other.Groups, name) {
			continue
		}
		exists = true
		if p, err := f.opt.Peers.Trusted(other.ID); err == nil && p.Direction.Sends() {
			ids = append(ids, other.ID)
		}
	}
	switch {
	case !exists:
		return nil, fmt.Errorf("the group %q is %w; `edgectl fleet list` shows the groups", name, ErrUnknown)
	case len(ids) == 0:
		return nil, fmt.Errorf("%w: the group %q has no member that this node may send to; `edgectl fleet status` shows the rules", ErrInvalid, name)
	}
	slices.SortFunc(ids, func(a, b identity.ID) int { return slices.Compare(a[:], b[:]) })
	return ids, nil
}

// Status is how things stand with a node's fleet.
type Status struct {
	ID        identity.ID // of the owner's key
	Owner     bool        // this node has that key
	Servers   []string
	Connected bool
	Problem   error // what keeps the node from the broker, or from its work there

	BytesIn, BytesOut int64 // with the broker, since the node started

	Roster   *roster.Roster
	Accusers map[identity.ID][]identity.ID // by the accused
}

// Status returns how things stand.
func (f *Fleet) Status() (Status, error) {
	m := f.member.Load()
	if _, err := f.Joining(); m == nil && err != nil {
		return Status{}, notYetError{err}
	} else if m == nil {
		return Status{}, ErrNoFleet
	}
	s := Status{
		ID: m.ownerKey.ID(), Owner: m.owner != nil, Servers: m.dialer.Servers,
		BytesIn: f.traffic.In.Load(), BytesOut: f.traffic.Out.Load(),
		Roster: m.current(), Accusers: map[identity.ID][]identity.ID{},
	}
	s.Connected, s.Problem = m.state()
	notices, err := m.notices()
	for _, n := range notices {
		for _, a := range n.Accusations {
			s.Accusers[a.Accused] = append(s.Accusers[a.Accused], n.Accuser)
		}
	}
	return s, err
}
