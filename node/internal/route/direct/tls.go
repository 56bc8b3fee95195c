package direct

import (
	"crypto/tls"
	"net"
	"slices"
	"sync/atomic"
)

// A tlsConn is what gRPC reads and writes. The handshake is made outside gRPC,
// which would turn its errors into text.
type tlsConn struct {
	net.Conn
	socket  *socket
	backlog *backlog

	answered atomic.Bool           // something has been read since the handshake
	readErr  atomic.Pointer[error] // the first
}

func newTLSConn(c *tls.Conn, s *socket) *tlsConn {
	return &tlsConn{Conn: c, socket: s, backlog: newBacklog()}
}

func (c *tlsConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.answered.Store(true)
	}
	if err != nil {
		failed := err // a copy, so that err stays off the heap
		c.readErr.CompareAndSwap(nil, &failed)
	}
	return n, err
}

// Write goes record by record, so that the backlog sees each one leave.
func (c *tlsConn) Write(p []byte) (written int, err error) {
	for record := range slices.Chunk(p, maxPayload) {
		n, err := c.Conn.Write(record)
		written += n
		if err != nil {
			if !c.answered.Load() {
				// A server that refuses us has hung up, and its alert is still unread.
				_, _ = c.Read(make([]byte, 1))
			}
			return written, err
		}
		c.backlog.wrote(n)
	}
	return written, nil
}

// cause returns what TLS reported underneath an error from gRPC, if anything.
func (c *tlsConn) cause(err error) error {
	if failed := c.readErr.Load(); failed != nil {
		return *failed
	}
	return err
}
