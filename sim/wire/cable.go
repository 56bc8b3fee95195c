package wire

import (
	"context"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"
)

const (
	chunkSize = 8 << 10
	inFlight  = 128 // chunks, each way
)

// A cable carries one connection, and is where its faults happen.
type cable struct {
	from, to string
	ctx      context.Context
	cut      context.CancelFunc
	garble   atomic.Bool
}

// A chunk is data on its way.
type chunk struct {
	data []byte
	due  time.Time
}

// lay puts a cable in front of far, and returns its near end.
func (n *Network) lay(from, to string, far net.Conn) net.Conn {
	near, inner := net.Pipe()
	c := &cable{from: from, to: to}
	c.ctx, c.cut = context.WithCancel(n.ctx)
	n.mu.Lock()
	n.cables[c] = struct{}{}
	n.mu.Unlock()
	var heard [2]context.Context
	var mute [2]context.CancelFunc
	for i := range heard {
		heard[i], mute[i] = context.WithCancel(c.ctx)
	}
	for i, ends := range [][2]net.Conn{{inner, far}, {far, inner}} {
		chunks := make(chan chunk, inFlight)
		n.wg.Go(func() { n.take(heard[i], ends[0], chunks) })
		n.wg.Go(func() { n.give(c, chunks, ends[1], mute[1-i]) })
	}
	n.wg.Go(func() {
		<-c.ctx.Done()
		inner.Close()
		far.Close()
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.cables, c)
	})
	return near
}

// take reads from one end, no faster than the bandwidth allows. Once heard
// has ended, what that end writes is lost.
func (n *Network) take(heard context.Context, src net.Conn, chunks chan<- chunk) {
	defer close(chunks)
	size, bandwidth := int64(chunkSize), n.opt.Bandwidth
	if bandwidth > 0 {
		size = min(size, bandwidth/10+1) // so that a slow link still shows progress
	}
	buf := make([]byte, size)
	var sent time.Time // when the last chunk has left
	for {
		got, err := src.Read(buf)
		if err != nil {
			return
		}
		// Without this slack, each late timer would be lost bandwidth.
		const slack = 5 * time.Millisecond
		if now := time.Now(); sent.Before(now) {
			sent = now
		}
		if bandwidth > 0 {
			sent = sent.Add(time.Duration(got) * time.Second / time.Duration(bandwidth))
		}
		select {
		case chunks <- chunk{slices.Clone(buf[:got]), sent.Add(n.opt.Delay)}:
		case <-heard.Done():
		}
		if Sleep(heard, time.Until(sent)-slack) != nil {
			_, _ = io.Copy(io.Discard, src) // until it hangs up
			return
		}
	}
}

// give writes each chunk to the other end when it is due, and then hangs up.
func (n *Network) give(c *cable, chunks <-chan chunk, dst net.Conn, muteDst func()) {
	defer c.cut()
	for next := range chunks {
		if Sleep(c.ctx, time.Until(next.due)) != nil || n.awaitPath(c.ctx, c.from, c.to) != nil {
			return
		}
		if c.garble.Swap(false) {
			next.data[len(next.data)/2] ^= 1
			// TLS answers with an alert, and waits on a mutex if a write is under way.
			// Simulated time stands still for a mutex, so that write must end at once.
			muteDst()
		}
		if _, err := dst.Write(next.data); err != nil {
			return
		}
	}
	_ = n.awaitPath(c.ctx, c.from, c.to) // nor does a hang-up cross a partition
}
