package main

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/edged/edged/sim/wire"
)

// A link leads from a port on loopback to a server, with a delay and a
// bandwidth, and counts the bytes of both ways.
type link struct {
	address   string
	out, back atomic.Int64
	packets   atomic.Int64 // of the connections that have ended
	open      atomic.Int64

	// These apply to the connections that are made meanwhile.
	uncounted atomic.Bool
	distant   atomic.Bool // a round trip takes longTrip
}

const (
	// longTrip dwarfs all else that a wake waits for, so that its time counts its round trips.
	longTrip = 3 * time.Second
	// The packets of IPv4 and TCP with timestamps, on a mobile network.
	packetHeader, segmentSize = 52, 1400
)

func (l *link) total() int64 { return l.out.Load() + l.back.Load() }

// billed is total with the packets' headers. It waits until the connections have ended.
func (l *link) billed() int64 {
	awaitTrue("the link is idle", func() bool { return l.open.Load() == 0 })
	return l.total() + packetHeader*l.packets.Load()
}

// count returns the bytes that pass while f runs.
func (l *link) count(f func()) int64 {
	before := l.total()
	f()
	return l.total() - before
}

func (b *bench) link(server string, shape wire.Options) *link {
	near := must((&net.ListenConfig{Control: limitSegments}).Listen(context.Background(), "tcp", "127.0.0.1:0"))
	l, networks := &link{address: near.Addr().String()}, map[bool]*wire.Network{false: wire.New(shape), true: wire.New(wire.Options{Delay: longTrip / 2})}
	for _, network := range networks {
		far := must(network.Listen("far"))
		go forward(far, splice, func() (net.Conn, error) { return net.Dial("tcp", server) })
		b.cleanups = append(b.cleanups, func() { _ = far.Close(); network.Close() })
	}
	go forward(near, l.carry, func() (net.Conn, error) { return networks[l.distant.Load()].Dial(context.Background(), "near", "far") })
	b.cleanups = append(b.cleanups, func() { _ = near.Close() })
	return l
}

func limitSegments(_, _ string, c syscall.RawConn) error {
	return c.Control(func(fd uintptr) {
		check(syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, segmentSize))
	})
}

func forward(from net.Listener, carry func(in, out net.Conn), dial func() (net.Conn, error)) {
	for {
		in, err := from.Accept()
		if err != nil {
			return
		}
		if out, err := dial(); err != nil {
			_ = in.Close()
		} else {
			go carry(in, out)
		}
	}
}

func (l *link) carry(in, out net.Conn) {
	if l.uncounted.Load() {
		splice(in, out)
		return
	}
	l.open.Add(1)
	splice(&tapped{TCPConn: in.(*net.TCPConn), link: l}, out)
}

func splice(a, b net.Conn) {
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from}) // the wrappers keep io.Copy to Read and Write
		_ = to.Close()
	}
	go pipe(a, b)
	pipe(b, a)
}

// A tapped is the socket that a link's client is connected to.
type tapped struct {
	*net.TCPConn
	link *link
}

func (c *tapped) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	c.link.out.Add(int64(n))
	return n, err
}

func (c *tapped) Write(p []byte) (int, error) {
	c.link.back.Add(int64(len(p)))
	return c.TCPConn.Write(p)
}

func (c *tapped) Close() error {
	// Loopback acknowledges a whole burst at once. A real link acknowledges every second packet.
	const openAndClose = 3 + 4
	check(must(c.SyscallConn()).Control(func(fd uintptr) { c.link.packets.Add(dataPacketsOn(int(fd))*3/2 + openAndClose) }))
	c.link.open.Add(-1)
	return c.TCPConn.Close()
}
