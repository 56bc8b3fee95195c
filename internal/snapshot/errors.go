package snapshot

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
)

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
	certificate, _ := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, errRedirect):
		return errRedirect
	case errors.Is(err, context.DeadlineExceeded):
		return temporary{fmt.Errorf("the camera gave no picture within %v", Timeout)}
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return errCut
	case certificate != nil:
		return fmt.Errorf("the camera's certificate is not trusted: %w", certificate.Err)
	case network != nil:
		return temporary{fmt.Errorf("the camera cannot be reached: %w", network.Err)}
	}
	return errors.New("the camera's answer is not HTTP")
}
