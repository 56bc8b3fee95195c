// Package snapshot fetches one picture from a camera over HTTP. Its errors hold
// neither the login nor the query, where some cameras want their password.
package snapshot

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/edged/edged/internal/structure"
)

// The limits on one picture, which is held in memory.
const (
	MaxSize = 32 << 20
	Timeout = 30 * time.Second
)

var extensions = map[string]string{"image/jpeg": ".jpg", "image/png": ".png", "image/gif": ".gif", "image/webp": ".webp", "image/bmp": ".bmp"}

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

// Take returns a whole picture, and the extension for its name.
func Take(ctx context.Context, u *url.URL) (picture []byte, extension string, err error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	bare := *u
	bare.User = nil // or net/http would send the password in the clear to a camera that wants a digest
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, bare.String(), nil)
	if err != nil {
		return nil, "", plain(err)
	}
	client := http.Client{Transport: login{u.User}, CheckRedirect: checkRedirect}
	response, err := client.Do(request)
	if err != nil {
		return nil, "", plain(err)
	}
	defer response.Body.Close()
	switch code := response.StatusCode; {
	case code == http.StatusUnauthorized && u.User == nil:
		return nil, "", errors.New("the camera wants a login")
	case code == http.StatusUnauthorized:
		return nil, "", errors.New("the camera refuses the login")
	case code >= 500, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests:
		return nil, "", temporary{fmt.Errorf("the camera answers %d %s", code, http.StatusText(code))}
	case code != http.StatusOK:
		return nil, "", fmt.Errorf("the camera answers %d %s", code, http.StatusText(code))
	}
	return read(response.Body)
}

func read(body io.Reader) (picture []byte, extension string, err error) {
	buffered := bufio.NewReader(body)
	start, err := buffered.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, "", plain(err)
	}
	// Cameras label their error pages as pictures, and the other way round.
	if extension = extensions[http.DetectContentType(start)]; extension == "" {
		return nil, "", errors.New("the camera's answer is not a picture")
	}
	if picture, err = io.ReadAll(io.LimitReader(buffered, MaxSize+1)); err != nil {
		return nil, "", plain(err)
	}
	if len(picture) > MaxSize {
		return nil, "", fmt.Errorf("the camera's picture has more than %d MiB", MaxSize>>20)
	}
	if shape, _ := structure.Of(bytes.NewReader(picture), int64(len(picture))); shape.Kind == structure.Unfinished {
		return nil, "", errCut
	}
	return picture, extension, nil
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	if first := via[0].URL; next.URL.Scheme != first.Scheme || next.URL.Host != first.Host || len(via) > 5 {
		return errRedirect
	}
	return nil
}

// transport uses no proxy, which would see the password.
var transport = &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}
