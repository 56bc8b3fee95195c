package direct

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/node/internal/sessions"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// Limits on the other end of a connection.
const (
	// MaxMessage is the most bytes in one message.
	MaxMessage = 256 << 10
	// MaxHandshakes is how many connections may be waiting to prove who they
	// are. One more closes the oldest, so strangers cannot lock peers out.
	MaxHandshakes = 256
	// MaxSockets is how many connections one peer may have open to a node.
	// One more closes the oldest.
	MaxSockets = 8

	alpn             = "h2"
	maxStreams       = 4 // the exchange, and health checks
	maxHeaderBytes   = 4 << 10
	handshakeTimeout = 30 * time.Second
	shortLived       = time.Minute // a link that drops within this time is expected to do so again

	// window is the most data in flight on a connection: 13 Mbit/s at a round
	// trip of 600 ms.
	window      = 1 << 20
	readBuffer  = 16 << 10
	writeBuffer = 256 << 10 // pooled; every flush ends in a short TLS record
)

// Options are what a Manager is made from. All but Listener, Health and Allowance must be set.
type Options struct {
	Key       *identity.Key
	Peers     *peers.Store
	Sessions  *sessions.Store
	Config    config.Config
	Listener  net.Listener
	Dial      func(ctx context.Context, address string) (net.Conn, error)
	Health    *health.Tracker
	Allowance *allowance.Account
	Log       *slog.Logger

	// Serve is given each new connection, which is closed when it returns.
	Serve func(*Conn)
	// Unreachable is told each time a wanted peer could not be reached.
	Unreachable func(identity.ID, error)
	// Introduce is called for each hello that the node sends.
	Introduce func(peer identity.ID) *peerv1.Introduction
}

// A Manager holds all connections of one node.
type Manager struct {
	opt      Options
	instance uint64 // tells this run of the node from any other
	server   *grpc.Server
	limits   atomic.Pointer[limits] // nil without a bandwidth cap

	ctx  context.Context // Run's, which sets it under mu; nil before
	work errgroup.Group

	mu          sync.Mutex
	remotes     map[identity.ID]*remote
	handshaking []*socket // handshakes under way, oldest first
}

// A remote is what a Manager knows of one peer. Manager.mu guards it.
type remote struct {
	sockets  []*socket // every proved connection, oldest first
	conns    []*Conn   // those that carry an exchange, oldest first
	err      error     // why the last dial failed
	cutShort bool      // the last connection was, so the next is expected to be
	clones   clones

	wanted     bool // someone waits for a connection
	stay       bool // the peer cannot dial us
	dialing    bool // its dial loop runs
	wakeDialer wake.Signal
	hurried    atomic.Bool // its back-off is to start afresh
}

// staysLocked reports whether to keep a connection that has no work.
func (r *remote) staysLocked() bool { return r.stay || r.clones.found || r.clones.reported }

// New returns a Manager that does nothing until Run.
func New(opt Options) (*Manager, error) {
	m := &Manager{
		opt:      opt,
		instance: rand.Uint64() | 1,
		remotes:  map[identity.ID]*remote{},
	}
	m.SetBandwidth(opt.Config.BandwidthLimit)
	if opt.Listener != nil {
		var err error
		if m.server, err = m.newServer(); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// Run accepts connections, and calls each peer once: that tells the peer that we are back, and
// tells us whether it needs us to stay connected. When ctx ends, it closes every connection and
// waits until all calls of Serve have returned.
func (m *Manager) Run(ctx context.Context) error {
	m.mu.Lock()
	m.ctx = ctx
	m.mu.Unlock()
	if m.server != nil {
		m.spawn(func() {
			if err := m.server.Serve(m.opt.Listener); err != nil && ctx.Err() == nil {
				m.opt.Log.Error("no longer accepting connections", "err", err)
			}
		})
	}
	for _, p := range m.opt.Peers.List() {
		m.Want(p.ID)
	}
	<-ctx.Done()

	m.mu.Lock()
	open := slices.Clone(m.handshaking)
	for _, r := range m.remotes {
		open = append(open, r.sockets...)
	}
	m.mu.Unlock()
	closeAll(open)
	if m.server != nil {
		m.server.Stop()
	}
	return m.work.Wait()
}

// spawn runs a function that Run waits for.
func (m *Manager) spawn(f func()) { m.work.Go(func() error { f(); return nil }) }

// Reset closes a peer's connections and starts afresh from what the peer store
// now says of it. That is how eviction and a change of address take effect.
func (m *Manager) Reset(id identity.ID) {
	if _, err := m.opt.Peers.Trusted(id); err != nil {
		if err := m.opt.Sessions.Forget(id); err != nil {
			m.opt.Log.Warn("cannot erase a peer's sessions", "peer", id.Short(), "err", err)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.remoteLocked(id)
	closeAll(r.sockets)
	m.setClonedLocked(id, r, false)
	m.setReportedLocked(id, r, false)
	r.clones.instances = nil
	r.err, r.stay, r.wanted = nil, false, true
	m.startDialingLocked(id, r)
}

// State is how things stand with one peer.
type State struct {
	Connected bool
	Cloned    bool  // two running nodes have its ID
	Err       error // why it could not be reached, if it is not connected
}

// State returns how things stand with a peer.
func (m *Manager) State(id identity.ID) State {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.remotes[id]
	switch {
	case r == nil:
		return State{}
	case len(r.conns) > 0:
		return State{Connected: true, Cloned: r.clones.found}
	}
	return State{Cloned: r.clones.found, Err: r.err}
}

func (m *Manager) remoteLocked(id identity.ID) *remote {
	r := m.remotes[id]
	if r == nil {
		r = &remote{wakeDialer: wake.New()}
		m.remotes[id] = r
	}
	return r
}

// track remembers a socket whose other end has proved to be id, because gRPC
// has no way to close one connection. The peer is checked again under the
// lock, so that an eviction during the handshake cannot miss the socket.
func (m *Manager) track(s *socket, id identity.ID) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.ctx.Err(); err != nil {
		return err
	}
	if _, err := m.opt.Peers.Trusted(id); err != nil {
		return err
	}
	s.identify(id, m.opt.Peers.Meter(id))
	r := m.remoteLocked(id)
	r.sockets = append(slices.DeleteFunc(r.sockets, (*socket).closed), s)
	if len(r.sockets) > MaxSockets {
		r.sockets[0].Close()
	}
	return nil
}

// serve runs a connection whose ends have greeted each other, until it ends.
func (m *Manager) serve(c *Conn) {
	id, r := c.Peer(), c.remote
	m.mu.Lock()
	for _, old := range r.conns {
		// The peer would not have dialled again if that connection worked, as after a new NAT address.
		if !c.dialled && !old.dialled && !c.conflicts(old) {
			old.socket.fail(errReplaced)
			r.cutShort = old.cutShort()
		}
	}
	if r.cutShort {
		c.flight.expectCut()
	}
	r.conns = append(r.conns, c)
	r.wanted, r.err = false, nil
	m.checkInstanceLocked(c)
	m.mu.Unlock()
	m.opt.Log.Debug("connected", "peer", id.Short(), "address", c.socket.RemoteAddr())

	var wg sync.WaitGroup
	wg.Go(c.watch)
	wg.Go(c.sendKeepalives)
	m.opt.Serve(c)
	c.Close()
	wg.Wait()
	cause := context.Cause(c.socket.ctx)
	m.opt.Log.Debug("disconnected", "peer", id.Short(), "cause", cause)

	m.mu.Lock()
	defer m.mu.Unlock()
	r.conns = slices.DeleteFunc(r.conns, func(other *Conn) bool { return other == c })
	r.cutShort = c.cutShort()
	r.sockets = slices.DeleteFunc(r.sockets, (*socket).closed)
	if r.wanted || r.staysLocked() {
		m.startDialingLocked(id, r)
	}
}

func closeAll(sockets []*socket) {
	for _, s := range sockets {
		s.Close()
	}
}
