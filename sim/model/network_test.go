package model

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"
)

func (m *machine) address() string {
	if !m.reachable {
		return ""
	}
	return m.name + ":7447"
}

func (m *machine) dialHost(ctx context.Context, host string) (net.Conn, error) {
	blocks := func(end *machine) bool { return end.firewalled.Load() && (end == m || end.name == host) }
	if host != brokerHost && slices.ContainsFunc(m.machines, blocks) {
		return nil, errors.New("a firewall refuses the connection")
	}
	if host == brokerHost {
		time.Sleep(time.Duration(m.broker.distance.Load()))
	}
	conn, err := m.net.Dial(ctx, m.name, host)
	if err != nil {
		return nil, err
	}
	if host == brokerHost {
		conn = newBufferedConn(conn)
	}
	return billedConn{conn, &m.bill}, nil
}

// isolate silences all of the machine's links, until heal is called or the world is calmed.
func (m *machine) isolate() (heal func()) {
	heal = m.net.Partition(m.name)
	m.heals = append(m.heals, heal)
	return heal
}

func (m *machine) part() {
	time.AfterFunc(time.Duration(m.rng.IntN(30))*time.Second, m.isolate())
}

// toggleFirewall leaves the machine only the broker, or gives it its direct links back.
func (m *machine) toggleFirewall() {
	m.firewalled.Store(!m.firewalled.Load())
	m.tell("%s is behind a firewall: %t", m.name, m.firewalled.Load())
	m.net.Cut(m.name)
}

// A bufferedConn never keeps a writer waiting. NATS writes while it holds a
// lock, and simulated time stands still while another goroutine waits for that.
type bufferedConn struct {
	net.Conn
	changed *sync.Cond
	pending []byte
	closed  bool
}

func newBufferedConn(conn net.Conn) *bufferedConn {
	c := &bufferedConn{Conn: conn, changed: sync.NewCond(new(sync.Mutex))}
	go func() {
		defer conn.Close()
		for data := c.next(); data != nil; data = c.next() {
			if _, err := conn.Write(data); err != nil {
				return
			}
		}
	}()
	return c
}

// next waits for what is to be written, and returns nil at the end.
func (c *bufferedConn) next() (data []byte) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for c.pending == nil && !c.closed {
		c.changed.Wait()
	}
	data, c.pending = c.pending, nil
	return data
}

func (c *bufferedConn) Write(p []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	}
	c.pending = append(c.pending, p...)
	c.changed.Signal()
	return len(p), nil
}

// Close ends reading at once, and the connection once all has been written.
func (c *bufferedConn) Close() error {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	c.closed = true
	c.changed.Signal()
	return c.SetReadDeadline(time.Now())
}

func (c *bufferedConn) SetDeadline(t time.Time) error { return c.SetReadDeadline(t) }

func (c *bufferedConn) SetWriteDeadline(time.Time) error { return nil }
