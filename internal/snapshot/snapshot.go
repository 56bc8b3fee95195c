// Package snapshot fetches one picture from a camera over HTTP. Its errors hold
// neither the login nor the query, where some cameras want their password.
package snapshot

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// The limits on one picture.
const (
	MaxSize = 32 << 20
	Timeout = 30 * time.Second
)

// IsURL reports whether an argument names a camera and not a folder.
func IsURL(s string) bool {
	scheme, _, found := strings.Cut(s, "://")
	return found && !strings.Contains(scheme, "/")
}

// Parse reads a camera's URL.
func Parse(s string) (*url.URL, error) {
	u, err := url.Parse(s)
	switch {
	// A "/", "?" or "#" in a password ends the host early, and leaves the "@" behind it.
	case err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.Fragment, "@") || u.Path == "" && strings.Contains(u.RawQuery, "@"):
		return nil, errors.New("the camera's URL is malformed; give a password with special characters by --password-file")
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("a camera's URL must start with http:// or https://")
	}
	return u, nil
}

// ParseNew is Parse for a URL that a person has just written. It refuses what would not reach the camera as written.
func ParseNew(s string) (*url.URL, error) {
	u, err := Parse(s)
	if _, query, _ := strings.Cut(s, "?"); err == nil && strings.ContainsAny(query, "# ") {
		return nil, errors.New(`in the query of a camera's URL, write "#" as %23 and a space as %20`)
	}
	return u, err
}

// Public returns the part of a URL that may be shown.
func Public(u *url.URL) string { return u.Scheme + "://" + u.Host + u.EscapedPath() }

// Shown returns a folder's path as it is, and a camera's URL without its secrets.
func Shown(path string) string {
	if !IsURL(path) {
		return path
	}
	if u, err := Parse(path); err == nil {
		return Public(u)
	}
	return "a malformed URL"
}

// Take returns a whole picture. pin is empty, or as ParsePin gives it. store keeps
// what it reads wherever it likes, since a picture need not fit in memory.
func Take(ctx context.Context, u *url.URL, pin string, store func(io.Reader) (*io.SectionReader, error)) (Picture, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	bare := *u
	bare.User = nil // or net/http would send the password in the clear to a camera that wants a digest
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, bare.String(), nil)
	if err != nil {
		return Picture{}, plain(err)
	}
	// It uses no proxy, which would see the password.
	l := &login{user: u.User, transport: &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10, DialTLSContext: dialTLS(pin)}}
	response, err := (&http.Client{Transport: l, CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		return Picture{}, plain(err)
	}
	defer response.Body.Close()
	gaveSecret := l.sent || u.RawQuery != ""
	switch code := response.StatusCode; {
	case code == http.StatusUnauthorized && u.User != nil && !l.sent:
		return Picture{}, errors.New("the camera wants a kind of login other than Basic or the digests of RFC 7616, so none was sent")
	case (code == http.StatusUnauthorized || code == http.StatusForbidden) && gaveSecret:
		return Picture{}, fmt.Errorf("%w (%d %s)", ErrLogin, code, http.StatusText(code))
	case code == http.StatusUnauthorized:
		return Picture{}, errors.New("the camera wants a login")
	case code >= 500, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests:
		return Picture{}, temporary{fmt.Errorf("the camera answers %d %s", code, http.StatusText(code))}
	case code != http.StatusOK:
		return Picture{}, fmt.Errorf("the camera answers %d %s", code, http.StatusText(code))
	}
	body := bufio.NewReader(response.Body)
	if strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "multipart/") {
		if body, err = firstFrame(body); err != nil {
			return Picture{}, plain(err)
		}
	}
	return read(body, gaveSecret, cancel, store)
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	if first := via[0].URL; next.URL.Scheme != first.Scheme || next.URL.Host != first.Host || len(via) > 5 {
		return errRedirect
	}
	return nil
}
