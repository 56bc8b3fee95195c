package resume

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"slices"
	"sync"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/sessions"
)

// ErrUnknownTicket ends a handshake that can only be resumed, and cannot be. The
// client then makes a full one.
var ErrUnknownTicket = errors.New("the client's ticket is used up or unknown")

// labelSize is enough that no two peers draw the same label. A label is no secret.
const labelSize = 8

// labels finds the peer that a ticket was issued to.
type labels struct {
	mu     sync.Mutex
	peers  map[string]identity.ID
	latest map[identity.ID]string
}

func readLabels(store *sessions.Store, peers []identity.ID) *labels {
	l := &labels{peers: map[string]identity.ID{}, latest: map[identity.ID]string{}}
	for _, id := range peers {
		if t, state := load(store, id, sessions.ServerTicket); state != nil {
			l.set(id, t.Label)
		}
	}
	return l
}

func (l *labels) set(id identity.ID, label []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.peers, l.latest[id])
	l.peers[string(label)], l.latest[id] = id, string(label)
}

func (l *labels) peer(label []byte) (identity.ID, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	id, ok := l.peers[string(label)]
	return id, ok
}

// Serve makes cfg issue tickets and take them back, once each. It keeps the last
// ticket of each peer. What the client gets is only a random label, and no
// secret, so that no lasting key opens the tickets in recorded handshakes.
// cfg.VerifyConnection runs for a resumed connection too.
func Serve(cfg *tls.Config, store *sessions.Store, peers func() []identity.ID) {
	index := sync.OnceValue(func() *labels { return readLabels(store, peers()) }) // not at the start, since nobody may call
	certificate := &cfg.Certificates[0]
	cfg.Certificates = nil
	cfg.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if !slices.Contains(hello.SupportedCurves, tls.X25519MLKEM768) {
			return nil, ErrUnknownTicket
		}
		return certificate, nil
	}
	cfg.CurvePreferences = []tls.CurveID{tls.X25519MLKEM768, tls.X25519}
	cfg.SessionTicketsDisabled, cfg.Time = false, noClock

	cfg.WrapSession = func(conn tls.ConnectionState, state *tls.SessionState) ([]byte, error) {
		client, err := identity.PeerKey(conn)
		if err != nil {
			return nil, err
		}
		id := client.ID()
		t := ticket{Label: make([]byte, labelSize)}
		_, _ = rand.Read(t.Label) // never fails
		// A full disk must not stop a full handshake, whose ticket is then of no use.
		if err := t.save(store, id, sessions.ServerTicket, state); err != nil && conn.DidResume {
			return nil, err
		}
		index().set(id, t.Label)
		return t.Label, nil
	}
	cfg.UnwrapSession = func(label []byte, _ tls.ConnectionState) (state *tls.SessionState, _ error) {
		if id, ok := index().peer(label); ok {
			if t, held := load(store, id, sessions.ServerTicket); bytes.Equal(t.Label, label) {
				state = held
			}
		}
		return state, nil
	}
}
