package identity

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"time"
)

// A PinError says that another node answered than the one that was dialled.
type PinError struct{ Want, Got ID }

func (e *PinError) Error() string {
	return fmt.Sprintf("the node at that address is %s, not %s: check the peer's address and ID", e.Got, e.Want)
}

// ServerTLS returns a configuration that accepts the clients for which allow
// returns nil. allow runs before the client has proved that it holds the key,
// so it must change no state.
func (k *Key) ServerTLS(allow func(ID) error) (*tls.Config, error) {
	return k.pinnedTLS(allow)
}

// ClientTLS returns a configuration that accepts only the server named by want.
func (k *Key) ClientTLS(want ID) (*tls.Config, error) {
	return k.pinnedTLS(func(got ID) error {
		if got != want {
			return &PinError{Want: want, Got: got}
		}
		return nil
	})
}

// PeerKey returns the key of the other end. It is proved once the handshake is complete.
func PeerKey(state tls.ConnectionState) (PublicKey, error) {
	if len(state.PeerCertificates) != 1 {
		return PublicKey{}, errors.New("the other end is not an edged node: it must show exactly one certificate")
	}
	key, ok := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	if !ok {
		return PublicKey{}, errors.New("the other end is not an edged node: its key is not Ed25519")
	}
	return ParsePublicKey(key)
}

func (k *Key) pinnedTLS(allow func(ID) error) (*tls.Config, error) {
	// The certificate only carries the key. It has no names or extensions, which
	// would cost bytes in every handshake, and nobody reads its dates.
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Unix(0, 0),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, k.private().Public(), k.private())
	if err != nil {
		return nil, fmt.Errorf("making the node's certificate: %w", err)
	}
	return &tls.Config{
		Certificates:                []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: k.private()}},
		MinVersion:                  tls.VersionTLS13,
		CurvePreferences:            []tls.CurveID{tls.X25519MLKEM768},
		ClientAuth:                  tls.RequireAnyClientCert,
		SessionTicketsDisabled:      true, // the default tickets would all open under one key
		DynamicRecordSizingDisabled: true,
		InsecureSkipVerify:          true, //nolint:gosec // VerifyConnection pins the key instead.
		VerifyConnection: func(state tls.ConnectionState) error {
			if !state.DidResume && state.CurveID != tls.X25519MLKEM768 {
				return errors.New("a full handshake needs the hybrid key exchange")
			}
			key, err := PeerKey(state)
			if err != nil {
				return err
			}
			return allow(key.ID())
		},
	}, nil
}
