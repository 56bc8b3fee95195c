package direct

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/node/internal/sessions"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/sim/wire"
	"github.com/edged/edged/storage/db"
)

// simulate runs a test in simulated time, on a network in memory.
func simulate(t *testing.T, opt wire.Options, test func(*testing.T, *wire.Network)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		network := wire.New(opt)
		t.Cleanup(network.Close)
		test(t, network)
	})
}

// A host is a Manager that can be stopped and started again.
type host struct {
	*Manager
	t       *testing.T
	name    string
	Close   func()
	opt     Options
	listen  func() (net.Listener, error) // nil behind NAT
	arrived chan *peerv1.Message         // the first few that are not Key messages

	bulkBytes atomic.Int64 // in Key messages
	readOnly  atomic.Bool  // its disk takes no writes

	mu   sync.Mutex
	last *Conn
}

func newHost(t *testing.T, network *wire.Network, name string, key *identity.Key) *host {
	h := &host{t: t, name: name, arrived: make(chan *peerv1.Message, 8)}
	d, err := db.Open(t.TempDir(), db.Options{FS: faults.New(h.fault)})
	must(t, err)
	t.Cleanup(func() { d.Close() })
	store, err := peers.Open(d, time.Now)
	must(t, err)
	store.OnChange(func(before, after peers.Peer) {
		if h.Manager != nil {
			h.Reset(before.ID)
		}
	})
	h.opt = Options{
		Key: key, Peers: store, Sessions: sessions.New(d), Config: config.Default(), Log: slog.New(slog.DiscardHandler),
		Dial: func(ctx context.Context, address string) (net.Conn, error) { return network.Dial(ctx, name, address) },
	}
	return h
}

// newHub returns a host that listens at hub:1 once it is started.
func newHub(t *testing.T, network *wire.Network) *host {
	hub := newHost(t, network, "hub", identity.Generate())
	hub.listen = func() (net.Listener, error) { return network.Listen("hub:1") }
	return hub
}

// newCamera returns a host behind NAT that knows the hub.
func newCamera(t *testing.T, network *wire.Network, name string, key *identity.Key, hub *host) *host {
	camera := newHost(t, network, name, key)
	must(t, camera.opt.Peers.Add(peers.Peer{Name: "hub", ID: hub.id(), Address: "hub:1"}))
	return camera
}

// startPair returns a camera that is connected to a hub.
func startPair(t *testing.T, network *wire.Network) (camera, hub *host) {
	hub = newHub(t, network)
	camera = newCamera(t, network, "camera", identity.Generate(), hub)
	must(t, hub.opt.Peers.Add(peers.Peer{Name: "camera", ID: camera.id()}))
	hub.start()
	camera.start()
	camera.conn()
	hub.conn()
	return camera, hub
}

func (h *host) id() identity.ID { return h.opt.Key.ID() }

func (h *host) start() {
	var err error
	if h.listen != nil {
		h.opt.Listener, err = h.listen()
		must(h.t, err)
	}
	h.opt.Health = new(health.Tracker)
	h.opt.Serve, h.opt.Unreachable = h.serve, func(identity.ID, error) {}
	h.opt.Introduce = func(identity.ID) *peerv1.Introduction { return nil }
	h.Manager, err = New(h.opt)
	must(h.t, err)
	ctx, cancel := context.WithCancel(h.t.Context())
	m, ended := h.Manager, make(chan error)
	go func() { ended <- m.Run(ctx) }()
	h.Close = sync.OnceFunc(func() {
		cancel()
		must(h.t, <-ended)
	})
	h.t.Cleanup(h.Close)
}

func (h *host) fault(durable.Op, string) error {
	if h.readOnly.Load() {
		return syscall.EROFS
	}
	return nil
}

func (h *host) serve(c *Conn) {
	h.mu.Lock()
	h.last = c
	h.mu.Unlock()
	for {
		m, err := c.Receive()
		if err != nil {
			return
		}
		h.bulkBytes.Add(int64(len(m.GetKey())))
		if m.GetKey() == nil {
			select {
			case h.arrived <- m:
			default:
			}
		}
	}
}

// conn waits until the latest connection is an open one, and returns it.
func (h *host) conn() (c *Conn) {
	h.t.Helper()
	within(h.t, time.Minute, h.name+" is connected", func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		c = h.last
		return c != nil && !c.socket.closed()
	})
	return c
}

func within(t *testing.T, limit time.Duration, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > limit {
			t.Fatalf("%v passed waiting until %s", limit, what)
		}
	}
}

// bulk is a message of about n bytes that a host drops.
func bulk(n int) *peerv1.Message {
	return &peerv1.Message{Body: &peerv1.Message_Key{Key: make([]byte, n)}}
}

// marker is a small message that shows in host.arrived.
func marker() *peerv1.Message {
	return &peerv1.Message{Body: &peerv1.Message_KeyRequest{KeyRequest: &peerv1.KeyRequest{}}}
}

// flood sends as the queue does, until n bytes are accepted or the connection ends. It returns their cost.
func flood(c *Conn, n int) (cost int) {
	defer c.Hold()()
	for cost < n {
		m := bulk(c.MessageSize())
		if c.Send(context.Background(), m) != nil {
			break
		}
		cost += c.Cost(m)
	}
	return cost
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
