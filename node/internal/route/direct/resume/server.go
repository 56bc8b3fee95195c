package resume

import (
	"bytes"
	"crypto/tls"
	"errors"
	"slices"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/sessions"
)

// ErrUnknownTicket ends a handshake that can only be resumed, and cannot be. The
// client then makes a full one.
var ErrUnknownTicket = errors.New("the client's ticket is used up or unknown")

const ticketLabel = "ticket v1"

// Serve makes cfg issue tickets and take them back, once each. It keeps the last
// ticket of each peer. What the client gets is only its own ID, encrypted, and no
// secret, so that no lasting key opens the tickets in recorded handshakes.
// cfg.VerifyConnection runs for a resumed connection too.
func Serve(cfg *tls.Config, store *sessions.Store) {
	key := store.Key()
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
		t := ticket{Label: key.Wrap(ticketLabel, id[:])}
		// A full disk must not stop a full handshake, whose ticket is then of no use.
		if err := t.save(store, id, sessions.ServerTicket, state); err != nil && conn.DidResume {
			return nil, err
		}
		return t.Label, nil
	}
	cfg.UnwrapSession = func(label []byte, _ tls.ConnectionState) (state *tls.SessionState, _ error) {
		plain, _ := key.Unwrap(ticketLabel, label)
		if id, err := identity.IDFromBytes(plain); err == nil {
			if t, held := load(store, id, sessions.ServerTicket); bytes.Equal(t.Label, label) {
				state = held
			}
		}
		return state, nil
	}
}
