// Package proxy connects through a site's proxy, by HTTP CONNECT or SOCKS5. The
// proxy looks names up, and sees only TLS. No error holds its password.
package proxy

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"

	netproxy "golang.org/x/net/proxy"
)

// Parse reads a proxy's URL.
func Parse(s string) (*url.URL, error) {
	// A "/", "?" or "#" in a password ends the host early, and leaves the rest behind it.
	u, err := url.Parse(s)
	if err != nil || !slices.Contains([]string{"http", "socks5", "socks5h"}, u.Scheme) || u.Hostname() == "" || u.Port() == "" ||
		len(u.Path) > 1 || u.RawQuery+u.Fragment != "" {
		return nil, errors.New(`write "http://HOST:PORT" or "socks5://HOST:PORT", with USER:PASSWORD@ before the host if need be; escape special characters in those, as %23 for "#"`)
	}
	return u, nil
}

// A DialFunc connects to an address.
type DialFunc func(ctx context.Context, address string) (net.Conn, error)

// TCP is the system's DialFunc.
func TCP(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// Dial implements netproxy.Dialer.
func (d DialFunc) Dial(_, address string) (net.Conn, error) { return d(context.Background(), address) }

// DialContext implements netproxy.ContextDialer.
func (d DialFunc) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	return d(ctx, address)
}

// Through makes dial connect through the proxy at proxyURL, unless that is empty.
// direct lists the hosts, "*.domains" and networks to connect to without it.
func Through(dial DialFunc, proxyURL string, direct []string) DialFunc {
	if proxyURL == "" {
		return dial
	}
	return func(ctx context.Context, address string) (net.Conn, error) {
		u, err := Parse(proxyURL)
		if err != nil {
			return nil, fmt.Errorf("the proxy's URL: %w", err)
		}
		perHost := netproxy.NewPerHost(DialFunc(tunnel{u, dial}.open), dial)
		for _, hosts := range direct {
			perHost.AddFromString(hosts)
		}
		return perHost.DialContext(ctx, "tcp", address)
	}
}

type tunnel struct {
	url  *url.URL
	dial DialFunc
}

// open returns the TCP connection itself, so that its options can be set. Its
// errors wrap nothing, or a proxy that is down would be taken for a peer that is.
func (t tunnel) open(ctx context.Context, address string) (net.Conn, error) {
	conn, err := t.dial(ctx, t.url.Host)
	if err != nil {
		return nil, fmt.Errorf("the proxy %s cannot be reached: %s", t.url.Host, err.Error())
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	if t.url.Scheme == "http" {
		err = t.connect(conn, address)
	} else {
		err = t.socks(conn, address)
	}
	if !stop() {
		err = errors.New("no answer came")
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("the proxy %s does not connect: %s", t.url.Host, err.Error())
	}
	return conn, nil
}

func (t tunnel) connect(conn net.Conn, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{"User-Agent": {"edged"}}}
	if password, _ := t.url.User.Password(); t.url.User != nil {
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(t.url.User.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// The buffer swallows nothing of the tunnel, since in TLS the client speaks first.
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, 64<<10)), request) //nolint:bodyclose // Its body is the tunnel.
	if err != nil {
		return errors.New("its answer is not HTTP")
	}
	switch code := response.StatusCode; {
	case code/100 == 2:
		return nil
	case code == http.StatusProxyAuthRequired, code == http.StatusUnauthorized:
		return errors.New("it wants another user or password; only Basic logins are known")
	case code == http.StatusForbidden:
		return errors.New("it forbids that address; many allow only port 443")
	default:
		return fmt.Errorf("it answers %d %s", code, http.StatusText(code))
	}
}

func (t tunnel) socks(conn net.Conn, address string) error {
	dialer, err := netproxy.FromURL(t.url, DialFunc(func(context.Context, string) (net.Conn, error) { return conn, nil }))
	if err == nil {
		_, err = dialer.Dial("tcp", address)
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Err
	}
	return err
}
