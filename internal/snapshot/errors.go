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
	errCut      = errors.New("the camera's answer is cut short")
	errRedirect = errors.New("the camera redirects to another address, or in a circle; watch the final URL")
)

// plain replaces net/http's errors, which quote the URL and what the camera said.
func plain(err error) error {
	network, _ := errors.AsType[*net.OpError](err)
	certificate, _ := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, errRedirect):
		return errRedirect
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the camera gave no picture within %v", Timeout)
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return errCut
	case certificate != nil:
		return fmt.Errorf("the camera's certificate is not trusted: %w", certificate.Err)
	case network != nil:
		return fmt.Errorf("the camera cannot be reached: %w", network.Err)
	}
	return errors.New("the camera's answer is not HTTP")
}
