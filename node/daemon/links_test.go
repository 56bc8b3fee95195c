package daemon_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/delivery"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// A meddler changes what a node receives and sends. Either function may be nil.
type meddler struct {
	delivery.Link
	in      func(*peerv1.Message) []*peerv1.Message
	out     func(*peerv1.Message) *peerv1.Message // nil drops it
	pending []*peerv1.Message
}

func meddling(in func(*peerv1.Message) []*peerv1.Message, out func(*peerv1.Message) *peerv1.Message) option {
	return func(g *gateway) {
		g.opt.Wrap = func(l delivery.Link) delivery.Link { return &meddler{Link: l, in: in, out: out} }
	}
}

func (l *meddler) Traits() delivery.Traits {
	traits := l.Link.Traits()
	if traits.Stream != nil {
		traits.Stream = steadyStream{traits.Stream}
	}
	return traits
}

// A steadyStream keeps the parcels of a file the same from run to run.
type steadyStream struct{ delivery.Stream }

func (steadyStream) MessageSize() int { return 160 << 10 }

func (l *meddler) Receive() (*peerv1.Message, error) {
	for len(l.pending) == 0 {
		m, err := l.Link.Receive()
		if err != nil || l.in == nil {
			return m, err
		}
		l.pending = l.in(m)
	}
	m := l.pending[0]
	l.pending = l.pending[1:]
	return m, nil
}

func (l *meddler) Send(ctx context.Context, m *peerv1.Message) error {
	if l.out != nil {
		if m = l.out(m); m == nil {
			return nil
		}
	}
	return l.Link.Send(ctx, m)
}

// losingReplies drops a node's answers while lose is set.
func losingReplies(lose *atomic.Bool) option {
	return meddling(nil, func(m *peerv1.Message) *peerv1.Message {
		if m.GetReply() != nil && lose.Load() {
			return nil
		}
		return m
	})
}

// A replayer records the parcels that a node gets, and gives it them all once more when told to.
type replayer struct {
	again atomic.Bool
	seen  []*peerv1.Message
}

func (r *replayer) option() option {
	return meddling(func(m *peerv1.Message) []*peerv1.Message {
		if m.GetParcel() == nil {
			return []*peerv1.Message{m}
		}
		if r.again.Swap(false) {
			return append([]*peerv1.Message{m}, r.seen...)
		}
		r.seen = append(r.seen, proto.CloneOf(m))
		return []*peerv1.Message{m}
	}, nil)
}

// A relay keeps each node's messages until it takes them.
type relay struct {
	mu    sync.Mutex
	boxes map[identity.ID]chan *peerv1.Message
}

func (r *relay) box(id identity.ID) chan *peerv1.Message {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.boxes == nil {
		r.boxes = map[identity.ID]chan *peerv1.Message{}
	}
	if r.boxes[id] == nil {
		r.boxes[id] = make(chan *peerv1.Message, 1000)
	}
	return r.boxes[id]
}

// attach gives g a link to peer, until g stops.
func (r *relay) attach(g, peer *gateway) {
	closed := make(chan struct{})
	go g.Serve(&relayLink{peer.id, r.box(g.id), r.box(peer.id), closed, sync.OnceFunc(func() { close(closed) })})
}

type relayLink struct {
	peer    identity.ID
	in, out chan *peerv1.Message
	closed  chan struct{}
	close   func()
}

func (l *relayLink) Peer() identity.ID          { return l.peer }
func (l *relayLink) Cost(m *peerv1.Message) int { return proto.Size(m) }
func (l *relayLink) Hold() func()               { return func() {} }
func (l *relayLink) Close()                     { l.close() }

func (l *relayLink) Traits() delivery.Traits { return delivery.Traits{KeepsOrder: true, Metered: true} }

func (l *relayLink) Send(_ context.Context, m *peerv1.Message) error {
	l.out <- m
	return nil
}

func (l *relayLink) Receive() (*peerv1.Message, error) {
	select {
	case m := <-l.in:
		return m, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// A slowConn has a rate and a delay in each direction, and can be cut.
type slowConn struct {
	net.Conn // the near end of a pipe
	close    func()
}

type path struct {
	bytesPerSecond int
	delay          time.Duration // one way
	// fate is asked about each packet that the dialling end sends.
	fate func(size int) error
}

var (
	errCut    = errors.New("cut")    // both ends see the connection end
	errSilent = errors.New("silent") // the packet vanishes
)

func (p path) shape(far net.Conn) net.Conn {
	near, middle := net.Pipe()
	done := make(chan struct{})
	closeAll := sync.OnceFunc(func() { close(done); near.Close(); middle.Close(); far.Close() })
	carry := func(to, from net.Conn, fate func(int) error) {
		type packet struct {
			data []byte
			due  time.Time
		}
		flight := make(chan packet, 4096)
		wait := func(until time.Time) bool {
			select {
			case <-time.After(time.Until(until)):
				return true
			case <-done:
				return false
			}
		}
		go func() {
			defer closeAll()
			for pk := range flight {
				if !wait(pk.due) {
					return
				}
				if _, err := to.Write(pk.data); err != nil {
					return
				}
			}
		}()
		defer close(flight)
		for {
			data := make([]byte, 8<<10)
			n, err := from.Read(data)
			if err == nil && fate != nil {
				err = fate(n)
			}
			if errors.Is(err, errSilent) {
				continue
			}
			if err != nil || !wait(time.Now().Add(time.Duration(n)*time.Second/time.Duration(p.bytesPerSecond))) {
				return
			}
			flight <- packet{data[:n], time.Now().Add(p.delay)}
		}
	}
	go carry(far, middle, p.fate)
	go carry(middle, far, nil)
	return &slowConn{near, closeAll}
}

func (c *slowConn) Close() error {
	c.close()
	return nil
}

// over returns a gateway behind NAT that reaches a hub over p, and is connected.
func (w *world) over(p path, options ...option) (gw, hub *gateway) {
	w.setShape(p.shape)
	gw, hub = w.gateway("a", behindNAT), w.gateway("b", options...)
	pair(hub, gw)
	delivered(w.t, gw.send(hub, "first", nil))
	return gw, hub
}
