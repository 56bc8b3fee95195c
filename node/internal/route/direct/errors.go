package direct

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/edged/edged/crypto/identity"
)

// ErrNoAddress says that a peer can be reached only when it connects to us.
var ErrNoAddress = errors.New("the peer has no address here, so it must connect to this node")

// Why a connection ended.
var (
	errClosed   = errors.New("the connection was closed")
	errStalled  = errors.New("the connection stopped making progress")
	errIdle     = errors.New("the connection was idle")
	errReplaced = errors.New("the peer connected again")
	errDropped  = errors.New("the connection broke: the link dropped, or the peer stopped")
	errTooLarge = errors.New("the connection was closed, because a message was over the size limit")
)

// A dialError says that nothing answered at a peer's address.
type dialError struct {
	address string
	err     error
}

func (e *dialError) Error() string {
	cause := e.err.Error()
	lookup, _ := errors.AsType[*net.DNSError](e.err)
	switch {
	case lookup != nil && strings.HasSuffix(strings.ToLower(strings.TrimSuffix(lookup.Name, ".")), ".local"):
		cause = "edged does not look up .local names by multicast DNS; give the peer's IP address, or a name in DNS or /etc/hosts"
	case lookup != nil && lookup.IsNotFound:
		cause = "no such host is known"
	case lookup != nil:
		cause = "its name cannot be looked up: " + lookup.Err
	case errors.Is(e.err, syscall.ECONNREFUSED):
		cause = "connection refused, so edged is not running there or listens on another port"
	case errors.Is(e.err, syscall.ENETUNREACH), errors.Is(e.err, syscall.EHOSTUNREACH):
		cause = "no route leads there, so it or the network is down"
	case os.IsTimeout(e.err):
		cause = "no answer came, so it is off, out of reach or behind a firewall"
	}
	return fmt.Sprintf("cannot connect to %s: %s", e.address, cause)
}

func (e *dialError) Unwrap() error { return e.err }

// streamError replaces gRPC's text, which tells an operator nothing.
func streamError(err error) error {
	if status.Code(err) == codes.ResourceExhausted {
		return errTooLarge
	}
	return errDropped
}

// TLS alerts, from RFC 8446, section 6.
const (
	errBadRecordMAC   = tls.AlertError(20)
	errBadCertificate = tls.AlertError(42)
)

// isAlert compares texts, because crypto/tls does not export the type of the
// alerts that it sends and receives.
func isAlert(err error, alert tls.AlertError) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Err.Error() == alert.Error()
}

// handshakeError says in an operator's words why there was no exchange of hellos over s.
func (m *Manager) handshakeError(address string, s *socket, err error) error {
	if wrong, ok := errors.AsType[*identity.PinError](err); ok {
		return fmt.Errorf("%s: %w", address, wrong)
	}
	switch {
	case isAlert(err, errBadCertificate):
		return fmt.Errorf("the peer at %s refuses this node: see that its `edgectl peer list` has %s, not evicted", address, m.opt.Key.ID())
	case errors.Is(context.Cause(s.ctx), errStalled) && s.received.Load() == 0:
		return fmt.Errorf("%s took the connection but never answered: the link is very poor, or that port is not edged's", address)
	case s.ioFailed.Load(), s.closed(), errors.Is(err, io.EOF), isAlert(err, errBadRecordMAC):
		return fmt.Errorf("the link to %s dropped while connecting; edged tries again", address)
	}
	return fmt.Errorf("what answers at %s is not edged: check the address and port with `edgectl peer show`", address)
}
