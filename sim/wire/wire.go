// Package wire is a network of named hosts, in memory or on loopback, that can
// be made slow, cut, garbled, split and misrouted. In memory it also works in
// the simulated time of testing/synctest.
package wire

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/test/bufconn"
)

// Options describe every link of a Network. The zero value is a perfect one in memory.
type Options struct {
	Delay     time.Duration // one way
	Bandwidth int64         // bytes a second, each way of each connection; 0 for no limit
	Loopback  bool          // carry connections over TCP on 127.0.0.1
}

// A Network connects hosts. It is safe for concurrent use.
type Network struct {
	opt  Options
	ctx  context.Context
	stop context.CancelFunc
	wg   sync.WaitGroup

	mu        sync.Mutex
	listeners map[string]net.Listener
	diverted  map[string]string
	barriers  []*barrier
	cables    map[*cable]struct{}
}

// A barrier holds up traffic between the hosts that it separates.
type barrier struct {
	separates func(a, b string) bool
	lifted    chan struct{}
}

// New returns a network without hosts. The caller closes it.
func New(opt Options) *Network {
	n := &Network{opt: opt, listeners: map[string]net.Listener{}, diverted: map[string]string{}, cables: map[*cable]struct{}{}}
	n.ctx, n.stop = context.WithCancel(context.Background())
	return n
}

// Close cuts all connections. Nobody may be dialling.
func (n *Network) Close() {
	n.stop()
	n.wg.Wait()
}

// Listen returns where connections to host arrive from now on.
func (n *Network) Listen(host string) (l net.Listener, err error) {
	if !n.opt.Loopback {
		l = bufconn.Listen(2 * chunkSize)
	} else if l, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listeners[host] = l
	return &listener{l, n, host}, nil
}

// A listener leaves the network when it is closed, since the system may give
// its port to another program.
type listener struct {
	net.Listener
	n    *Network
	host string
}

func (l *listener) Close() error {
	l.n.mu.Lock()
	if l.n.listeners[l.host] == l.Listener {
		delete(l.n.listeners, l.host)
	}
	l.n.mu.Unlock()
	return l.Listener.Close()
}

// Dial connects one host to another. Across a partition it waits, as TCP does.
func (n *Network) Dial(ctx context.Context, from, to string) (net.Conn, error) {
	if err := n.awaitPath(ctx, from, to); err != nil {
		return nil, err
	}
	if err := Sleep(ctx, 2*n.opt.Delay); err != nil {
		return nil, err
	}
	n.mu.Lock()
	if other, ok := n.diverted[to]; ok {
		to = other
	}
	l := n.listeners[to]
	n.mu.Unlock()

	var far net.Conn
	var err error
	switch l := l.(type) {
	case nil:
		err = fmt.Errorf("nothing listens at %s", to)
	case *bufconn.Listener:
		far, err = l.DialContext(ctx)
	default:
		far, err = new(net.Dialer).DialContext(ctx, "tcp", l.Addr().String())
	}
	if err != nil {
		return nil, err
	}
	return n.lay(from, to, far), nil
}

// Cut breaks a host's connections, with whatever is in flight on them.
func (n *Network) Cut(host string) {
	n.eachCable(host, func(c *cable) { c.cut() })
}

// Garble flips a bit of the next data on each of a host's connections.
// The end that gets it is no longer heard, until it hangs up.
func (n *Network) Garble(host string) {
	n.eachCable(host, func(c *cable) { c.garble.Store(true) })
}

func (n *Network) eachCable(host string, do func(*cable)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.cables {
		if c.from == host || c.to == host {
			do(c)
		}
	}
}

// Partition parts some hosts from all others, until heal is called. Nobody is
// told: connections stay open and fall silent.
func (n *Network) Partition(hosts ...string) (heal func()) {
	return n.raise(func(a, b string) bool { return slices.Contains(hosts, a) != slices.Contains(hosts, b) })
}

// Pause parts every host from every other, until resume is called.
func (n *Network) Pause() (resume func()) {
	return n.raise(func(string, string) bool { return true })
}

func (n *Network) raise(separates func(a, b string) bool) (lift func()) {
	b := &barrier{separates, make(chan struct{})}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.barriers = append(n.barriers, b)
	return sync.OnceFunc(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.barriers = slices.DeleteFunc(n.barriers, func(other *barrier) bool { return other == b })
		close(b.lifted)
	})
}

func (n *Network) awaitPath(ctx context.Context, a, b string) error {
	for {
		n.mu.Lock()
		var lifted chan struct{}
		for _, barrier := range n.barriers {
			if barrier.separates(a, b) {
				lifted = barrier.lifted
			}
		}
		n.mu.Unlock()
		if lifted == nil {
			return nil
		}
		select {
		case <-lifted:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Divert sends new connections for host to another, until undo is called.
func (n *Network) Divert(host, to string) (undo func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.diverted[host] = to
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.diverted, host)
	}
}

// Sleep waits for d, or for ctx to end.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
