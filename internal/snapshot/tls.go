package snapshot

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

// ParsePin returns a certificate's SHA-256 in lower case, without the colons that openssl and browsers show.
func ParsePin(pin string) (string, error) {
	sum, err := hex.DecodeString(strings.NewReplacer(":", "", " ", "").Replace(pin))
	if err != nil || len(sum) != sha256.Size {
		return "", errors.New("a pin is the SHA-256 of the camera's certificate, in 64 hex digits")
	}
	return hex.EncodeToString(sum), nil
}

// A CertificateError says that a camera was not asked, since nothing vouches for it.
type CertificateError struct {
	Fingerprint string
	why         string
}

func (e *CertificateError) Error() string {
	return fmt.Sprintf("the camera's certificate %s; if it is the camera's own, watch it with --pin %s", e.why, e.Fingerprint)
}

func dialTLS(pin string) func(ctx context.Context, network, address string) (net.Conn, error) {
	if pin != "" {
		return pinned(pin).DialContext
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(tls.Dialer).DialContext(ctx, network, address)
		if failed, ok := errors.AsType[*net.OpError](err); err == nil || ok && failed.Op == "dial" {
			return conn, err
		}
		// An old camera fails before it shows its certificate. No certificate matches this pin.
		_, probeErr := pinned("").DialContext(ctx, network, address)
		seen, ok := errors.AsType[*CertificateError](probeErr)
		if !ok {
			return nil, err
		}
		seen.why = "comes with a TLS that is too old to trust it by"
		if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			seen.why = fmt.Sprintf("is not trusted (%v)", untrusted.Err)
		}
		return nil, seen
	}
}

// pinned accepts one certificate, whatever its names and dates, and any TLS that its camera may be stuck with.
func pinned(pin string) *tls.Dialer {
	config := &tls.Config{MinVersion: tls.VersionTLS10, InsecureSkipVerify: true, VerifyConnection: func(s tls.ConnectionState) error {
		if found := fmt.Sprintf("%x", sha256.Sum256(s.PeerCertificates[0].Raw)); found != pin {
			return &CertificateError{found, "is not the one that is pinned"}
		}
		return nil
	}}
	for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
		config.CipherSuites = append(config.CipherSuites, suite.ID)
	}
	return &tls.Dialer{Config: config}
}
