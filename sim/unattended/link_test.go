package unattended_test

import (
	"net"
	"sync"
	"testing"
)

// A link relays TCP on loopback to one daemon, and counts, records and cuts what passes.
type link struct {
	listener net.Listener

	mu        sync.Mutex
	target    string        // empty while the link is down
	bytes     int           // both ways
	downAt    int           // the count at which the link goes down, or 0
	stall     chan struct{} // if set, a link that is down keeps its sockets open until this is closed
	recording []byte        // nil unless asked for
	conns     []*net.TCPConn
}

func newLink(t *testing.T) *link {
	t.Helper()
	// Keepalives of its own would be counted as the daemons'.
	listener, err := (&net.ListenConfig{KeepAlive: -1}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	l := &link{listener: listener}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			l.connect(near)
		}
	}()
	return l
}

func (l *link) address() string { return l.listener.Addr().String() }

// with calls f with the link's fields locked.
func (l *link) with(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *link) lead(target string) { l.with(func() { l.target = target }) }

func (l *link) count() (n int) {
	l.with(func() { n = l.bytes })
	return n
}

func (l *link) connect(near net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.target == "" {
		near.Close()
		return
	}
	far, err := (&net.Dialer{KeepAlive: -1}).Dial("tcp", l.target)
	if err != nil {
		near.Close()
		return
	}
	l.conns = append(l.conns, near.(*net.TCPConn), far.(*net.TCPConn))
	go l.relay(far, near)
	go l.relay(near, far)
}

func (l *link) relay(to, from net.Conn) {
	defer to.Close()
	defer from.Close()
	buf := make([]byte, 16<<10)
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		if !l.pass(buf[:n]) {
			var stall chan struct{}
			if l.with(func() { stall = l.stall }); stall != nil {
				<-stall
			}
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}

func (l *link) pass(p []byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bytes += len(p)
	if l.recording != nil {
		l.recording = append(l.recording, p...)
	}
	return l.downAt == 0 || l.bytes < l.downAt
}
