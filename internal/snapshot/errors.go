package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
)

// ErrLogin says that the camera was given a password, and may count that as a failed attempt.
var ErrLogin = errors.New("the camera refuses the login")

var (
	errCut      = temporary{errors.New("the camera's answer is cut short")}
	errRedirect = errors.New("the camera redirects to another address, or in a circle; watch the final URL")
)

type temporary struct{ error }

// Temporary reports whether an error of Take is one that a camera gives while it starts or is busy.
// A refused login is not, since many cameras lock an account that is tried too often.
func Temporary(err error) bool {
	_, ok := errors.AsType[temporary](err)
	return ok
}

// plain replaces net/http's errors, which quote the URL and what the camera said.
func plain(err error) error {
	network, _ := errors.AsType[*net.OpError](err)
	certificate, _ := errors.AsType[*CertificateError](err)
	switch {
	case errors.Is(err, errRedirect):
		return errRedirect
	case errors.Is(err, context.DeadlineExceeded):
		return temporary{fmt.Errorf("the camera gave no picture within %v", Timeout)}
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return errCut
	case certificate != nil:
		return certificate
	case network != nil && network.Op == "remote error":
		return fmt.Errorf("the camera refuses the TLS handshake: %w", network.Err)
	case network != nil:
		return temporary{fmt.Errorf("the camera cannot be reached: %w", network.Err)}
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	// What the camera said follows the cause, after a colon or in quotes.
	cause := err.Error()
	for _, prefix := range []string{"net/http: ", "http: ", "tls: ", "multipart: "} {
		cause = strings.TrimPrefix(cause, prefix)
	}
	return fmt.Errorf("the camera's answer is not HTTP that can be read: %s", strings.TrimSpace(cause[:strings.IndexAny(cause+":", `:;"[`)]))
}
