package model

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// The camera and the first hub each have a proxy at their site, in the episodes that may stop it.
const (
	stopProxy  = "stop or start the proxy"
	proxyHost  = "proxy"
	proxyLogin = "site:secret"
	unproxied  = "c" // is in no_proxy
)

var (
	peerByProxy   = newEffect("a peer was reached through a proxy")
	brokerByProxy = newEffect("the broker was reached through a proxy")
)

func (m *machine) hasProxy() bool { return m.has[stopProxy] && (m.name == "a" || m.name == "b") }

func (m *machine) stopOrStartProxy() {
	if !m.hasProxy() {
		m = m.camera()
	}
	m.proxyStopped.Store(!m.proxyStopped.Load() && m.chance(0.5)) // or else it is back at once
	m.tell("the proxy of %s cuts its tunnels, and stays away: %t", m.name, m.proxyStopped.Load())
	m.net.Cut(m.name)
}

// dial requires that a node uses its proxy for all but what no_proxy lists.
func (m *machine) dial(ctx context.Context, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address)
	if host != proxyHost {
		if m.hasProxy() && host != unproxied {
			m.Errorf("%s dials %s without its proxy", m.name, address)
		}
		return m.dialHost(ctx, host)
	}
	if m.proxyStopped.Load() {
		return nil, errors.New("the connection is refused")
	}
	client, server := net.Pipe()
	t := &tunnel{Conn: client}
	go m.serveConnect(ctx, server, t)
	return t, nil
}

// serveConnect answers one HTTP CONNECT.
func (m *machine) serveConnect(ctx context.Context, conn net.Conn, t *tunnel) {
	defer conn.Close()
	req, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil {
		return // the node has given up
	}
	host, _, _ := net.SplitHostPort(req.Host)
	login := "Basic " + base64.StdEncoding.EncodeToString([]byte(proxyLogin))
	if req.Method != http.MethodConnect || req.Header.Get("Proxy-Authorization") != login || host == unproxied {
		m.Errorf("%s asks its proxy for %s %s, with %v", m.name, req.Method, req.Host, req.Header)
	}
	far, err := m.dialHost(ctx, host)
	if err != nil {
		_, _ = io.WriteString(conn, "HTTP/1.1 502 Bad Gateway\r\n\r\n") // unless the node has given up
		return
	}
	t.far.Store(&far)
	switch _, err = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n"); {
	case err != nil:
		far.Close()
	case host == brokerHost:
		m.done.saw(brokerByProxy)
	default:
		m.done.saw(peerByProxy)
	}
}

// A tunnel leads to the proxy until that has answered, and is then the far connection itself.
// So the proxy holds no bytes, and cuts, partitions and the carrier's bill apply as they do without it.
type tunnel struct {
	net.Conn
	far atomic.Pointer[net.Conn]
}

func (t *tunnel) current() net.Conn {
	if far := t.far.Load(); far != nil {
		return *far
	}
	return t.Conn
}

func (t *tunnel) Read(p []byte) (int, error) {
	if n, err := t.Conn.Read(p); !errors.Is(err, io.EOF) {
		return n, err
	}
	return t.current().Read(p)
}

func (t *tunnel) Write(p []byte) (int, error)         { return t.current().Write(p) }
func (t *tunnel) SetDeadline(at time.Time) error      { return t.current().SetDeadline(at) }
func (t *tunnel) SetReadDeadline(at time.Time) error  { return t.current().SetReadDeadline(at) }
func (t *tunnel) SetWriteDeadline(at time.Time) error { return t.current().SetWriteDeadline(at) }

func (t *tunnel) Close() error {
	t.Conn.Close()
	return t.current().Close()
}
