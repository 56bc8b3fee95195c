package fleet

import (
	"bytes"
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/fleet/roster"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/node/internal/route/relay"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	"github.com/edged/edged/storage/db"
)

const (
	connecting = "connecting to the broker"
	reading    = "reading the roster"

	// unloggedFailures is how often a task may fail in a row before that is logged.
	unloggedFailures = 4
)

// A member holds the state and the goroutines of a node that is in a fleet.
type member struct {
	opt      Options
	self     identity.ID
	ownerKey identity.PublicKey
	secret   seal.Secret
	since    uint64 // no roster older than this is believed
	dialer   broker.Dialer
	login    broker.Login
	traffic  *peers.Meter // with the broker

	checks    rosterChecks
	firstFile rosterWaits // holds up the first files that come in a run

	owner    *owner // nil unless this node is the owner
	follower *follower
	relay    *relay.Relay

	ctx  context.Context // ends when the node leaves the fleet, or stops
	stop context.CancelFunc
	done chan struct{} // closed when run has returned

	announce wake.Signal // our key or our notice has changed
	redial   wake.Signal // someone is waiting, so the broker is dialled without more delay
	recheck  wake.Signal // a file is waiting, so the roster is asked for once
	relist   wake.Signal // the peer store may differ from the roster

	// write is held from reading the roster until its successor is in force.
	write sync.Mutex

	mu        sync.Mutex
	roster    *roster.Roster
	changed   *wake.Broadcast // the Fleet's
	connected bool
	problems  map[string]error // by task
}

// derive returns an independent seed for each purpose.
func derive(from *identity.Key, purpose string) broker.Seed {
	secret := from.Seed()
	seed, err := hkdf.Key(sha256.New, secret[:], nil, "edged fleet v1 "+purpose, len(broker.Seed{}))
	if err != nil {
		panic(err) // only for a far longer key
	}
	return broker.Seed(seed)
}

// loginKey returns the key with which a node logs in to a fleet's broker.
func loginKey(node *identity.Key, fleet identity.ID) *identity.Key {
	return identity.FromSeed(derive(node, "login "+fleet.String()))
}

func newMember(f *Fleet, ms *fleetv1.Membership, tx *db.Tx) (*member, error) {
	ownerKey, keyErr := identity.ParsePublicKey(ms.GetOwner())
	serverID, idErr := identity.IDFromBytes(ms.GetServerId())
	if keyErr != nil || idErr != nil || len(ms.GetSecret()) != seal.SecretSize {
		return nil, errors.New("the membership is malformed")
	}
	var records []roster.Record
	for _, signed := range tx.Scan(recordBucket, nil) {
		rec, err := roster.Parse(signed)
		if err != nil {
			return nil, err
		}
		records = append(records, rec)
	}
	key := f.opt.DB.Identity()
	m := &member{
		opt: f.opt, self: key.ID(), ownerKey: ownerKey, since: ms.GetSince(),
		secret:   seal.SecretFrom([seal.SecretSize]byte(ms.GetSecret())),
		dialer:   f.dialer(ms.GetServers(), serverID),
		login:    broker.Login{Name: key.ID().String(), JWT: ms.GetJwt(), Seed: loginKey(key, ownerKey.ID()).Seed()},
		announce: wake.New(), relist: wake.New(), redial: wake.New(), recheck: wake.New(), traffic: &f.traffic,
		done: make(chan struct{}), changed: &f.changed, problems: map[string]error{},
	}
	m.roster, _ = new(roster.Roster).With(slices.Values(records))
	if seed := ms.GetOwnerSeed(); len(seed) == len(broker.Seed{}) {
		m.owner = newOwner(m, identity.FromSeed(broker.Seed(seed)), tx)
		var err error
		if m.login, err = m.owner.authority.Owner(); err != nil {
			return nil, err
		}
	}
	m.follower = newFollower(m, tx)
	m.ctx, m.stop = context.WithCancel(context.Background())
	m.relay = relay.New(m.ctx, relay.Options{
		Self: m.self, Secret: m.secret, Peers: f.opt.Peers, Config: f.opt.Config, Log: f.opt.Log,
		FS: f.opt.DB.FS(), CacheDir: filepath.Join(f.opt.DB.Dir(), "mailbox"),
		Roster: m.watch, Report: m.report, Forget: m.forget, Room: f.opt.Room, Bulletin: f.opt.Messages.TakeRelayed, Serve: f.opt.Serve, Direct: f.opt.Direct,
	})
	return m, nil
}

// run does the member's work until ctx ends, or the node leaves the fleet.
func (m *member) run(ctx context.Context) {
	defer close(m.done)
	defer context.AfterFunc(ctx, m.stop)()
	var tasks sync.WaitGroup
	tasks.Go(func() { m.supervise(m.ctx, "applying the roster", m.syncPeers) })
	m.supervise(m.ctx, connecting, m.connect)
	tasks.Wait()
	m.relay.Wait()
}

// watch returns the roster in force, and a channel that is closed when another is.
func (m *member) watch() (*roster.Roster, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.roster, m.changed.Next()
}

func (m *member) current() *roster.Roster {
	r, _ := m.watch()
	return r
}

func (m *member) setConnected(connected bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.connected = connected
}

// connect makes one connection to the broker, and does all work over it.
func (m *member) connect(ctx context.Context, succeeded func()) error {
	defer m.checks.failed(time.Now())
	c, err := m.dialer.Connect(ctx, m.login)
	if err != nil {
		return err
	}
	succeeded()
	m.opt.Log.Debug("connected to the fleet's broker")
	m.setConnected(true)
	defer m.setConnected(false)
	m.checks.use(c)

	ctx = c.Context()
	var tasks sync.WaitGroup
	defer tasks.Wait()
	start := func(name string, run func(context.Context, *broker.Conn, func()) error) {
		tasks.Go(func() {
			m.supervise(ctx, name, func(ctx context.Context, succeeded func()) error { return run(ctx, c, succeeded) })
		})
	}
	// All else waits for the roster, which may bring a revocation.
	caughtUp := make(chan struct{})
	first := sync.OnceFunc(func() { close(caughtUp) })
	start(reading, func(ctx context.Context, c *broker.Conn, succeeded func()) error {
		defer func(began time.Time) {
			if !c.Closed() { // a try on a dead connection says nothing about the broker
				m.checks.failed(began)
			}
		}(time.Now())
		return m.follower.follow(ctx, c, func(problem error) {
			select {
			case <-m.recheck: // which this answers
			default:
			}
			m.checks.passed(m.opt.Now())
			if problem == nil {
				succeeded()
			}
			m.report(reading, problem)
			if m.current().Version() > 0 {
				first()
			}
		})
	})
	select {
	case <-caughtUp:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	m.relay.Use(c)
	m.opt.Messages.RelayConnected()
	start("publishing this node's key", m.publishOwn)
	start("collecting relayed files", m.relay.Collect)
	start("clearing the mailbox", func(ctx context.Context, c *broker.Conn, succeeded func()) error {
		return m.relay.Sweep(ctx, c, m.opt.Auditing, succeeded)
	})
	if o := m.owner; o != nil {
		start("publishing the roster", o.publishRoster)
		start("revoking logins", o.revokeLogins)
		start("asking the servers", o.watchServers)
		start("reading the members' health", o.readReports)
		start("making mailboxes", o.provideMailboxes)
		start("admitting gateways", o.answerJoins)
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

// publishOwn sees that the broker has this node's sealing key and its notice.
func (m *member) publishOwn(ctx context.Context, c *broker.Conn, succeeded func()) error {
	return repeat(ctx, m.announce, succeeded, func() error {
		err := m.publishKey(ctx, c)
		own := m.opt.Notices.Own()
		if err != nil || own == nil {
			return err
		}
		name := broker.NoticePrefix + m.self.String()
		held, err := c.Get(ctx, broker.Roster, name)
		if err != nil {
			return err
		}
		if held, _ = m.secret.Unwrap(entryLabel(name), held); !bytes.Equal(held, own) {
			_, err = c.Put(ctx, broker.Roster, name, m.secret.Wrap(entryLabel(name), own))
		}
		return err
	})
}

// publishKey gives the broker this node's sealing key. It does not ask first,
// which would cost as much at every connection. It remembers what it gave, until
// the follower finds that the broker has lost entries.
func (m *member) publishKey(ctx context.Context, c *broker.Conn) error {
	key := m.opt.DB.SealKey().Public().Bytes()
	sum := sha256.Sum256(key)
	var given []byte
	if err := m.opt.DB.View(func(tx *db.Tx) error { given = tx.Get(cursorBucket, publishedKey); return nil }); err != nil || bytes.Equal(given, sum[:]) {
		return err
	}
	if _, err := c.Put(ctx, broker.Keys, m.self.String(), key); err != nil {
		return err
	}
	return m.opt.DB.Update(func(tx *db.Tx) error { tx.Put(cursorBucket, publishedKey, sum[:]); return nil })
}

// entryLabel is what an entry of the roster's bucket is sealed under.
func entryLabel(key string) string { return "roster entry v1 " + key }
