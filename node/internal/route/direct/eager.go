package direct

import (
	"bytes"
	"net"
	"slices"
)

// HTTP/2's framing, from RFC 9113.
const (
	prefaceSize   = 24
	headersFrame  = 1
	emptySettings = "\x00\x00\x00\x04\x00\x00\x00\x00\x00"
	settingsAck   = "\x00\x00\x00\x04\x01\x00\x00\x00\x00"
)

// An eagerConn lets a gRPC client send its request right behind its preface, as RFC 9113,
// section 3.4, allows. gRPC would first wait a round trip for the server's settings. So it
// is given empty ones at once, and takes the server's own as an update.
type eagerConn struct {
	net.Conn
	settings *bytes.Buffer

	opening      []byte // All up to the request leaves in one packet.
	opened       bool
	acknowledged bool // the server's own settings have been
}

func newEagerConn(c net.Conn) *eagerConn {
	return &eagerConn{Conn: c, settings: bytes.NewBufferString(emptySettings)}
}

func (c *eagerConn) Read(p []byte) (int, error) {
	if c.settings.Len() > 0 {
		return c.settings.Read(p)
	}
	return c.Conn.Read(p)
}

func (c *eagerConn) Write(p []byte) (int, error) {
	out := p
	switch {
	case !c.opened:
		c.opening = append(c.opening, p...)
		if c.opened = hasHeaders(c.opening); !c.opened {
			return len(p), nil
		}
		out = c.opening
	case !c.acknowledged: // The server expects one acknowledgement, and has had that of the empty settings.
		out, c.acknowledged = bytes.CutPrefix(p, []byte(settingsAck))
	}
	if _, err := c.Conn.Write(out); err != nil {
		return 0, err
	}
	return len(p), nil
}

func hasHeaders(opening []byte) bool {
	for at := prefaceSize; at+frameHeader <= len(opening); {
		frame := opening[at:]
		if frame[3] == headersFrame {
			return true
		}
		at += frameHeader + int(frame[0])<<16 + int(frame[1])<<8 + int(frame[2])
	}
	return false
}

// A patientConn keeps a gRPC server's first write, which is its settings, for the second, which
// acknowledges the client's. That saves a TLS record and a packet. It costs no round trip,
// since every client sends its settings right behind its handshake.
type patientConn struct {
	net.Conn
	settings []byte
	began    bool
}

func (c *patientConn) Write(p []byte) (int, error) {
	if !c.began {
		c.settings, c.began = bytes.Clone(p), true
		return len(p), nil
	}
	out := p
	if c.settings != nil {
		out, c.settings = slices.Concat(c.settings, p), nil
	}
	if _, err := c.Conn.Write(out); err != nil {
		return 0, err
	}
	return len(p), nil
}
