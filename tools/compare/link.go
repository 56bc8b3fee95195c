package main

import (
	"context"
	"io"
	"net"
	"sync/atomic"

	"github.com/edged/edged/sim/wire"
)

// A link leads from a port on loopback to a server, with a delay and a
// bandwidth, and counts the bytes of both ways.
type link struct {
	address   string
	out, back counter
	uncounted atomic.Bool // for the connections that are made meanwhile
}

type counter struct{ atomic.Int64 }

func (c *counter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

func (l *link) total() int64 { return l.out.Load() + l.back.Load() }

// count returns the bytes that pass while f runs.
func (l *link) count(f func()) int64 {
	before := l.total()
	f()
	return l.total() - before
}

func (b *bench) link(server string, shape wire.Options) *link {
	network, near := wire.New(shape), must(net.Listen("tcp", "127.0.0.1:0"))
	far, l := must(network.Listen("far")), &link{address: near.Addr().String()}
	go forward(near, l.taps, func() (net.Conn, error) { return network.Dial(context.Background(), "near", "far") })
	go forward(far, noTaps, func() (net.Conn, error) { return net.Dial("tcp", server) })
	b.cleanups = append(b.cleanups, func() {
		_, _ = near.Close(), far.Close()
		network.Close()
	})
	return l
}

func noTaps() (out, back io.Writer) { return io.Discard, io.Discard }

func (l *link) taps() (out, back io.Writer) {
	if l.uncounted.Load() {
		return noTaps()
	}
	return &l.out, &l.back
}

func forward(from net.Listener, taps func() (out, back io.Writer), dial func() (net.Conn, error)) {
	for {
		in, err := from.Accept()
		if err != nil {
			return
		}
		out, err := dial()
		if err != nil {
			_ = in.Close()
			continue
		}
		outTap, backTap := taps()
		go pipe(out, in, outTap)
		go pipe(in, out, backTap)
	}
}

func pipe(to, from net.Conn, tap io.Writer) {
	_, _ = io.Copy(to, io.TeeReader(from, tap))
	_ = to.Close()
}
