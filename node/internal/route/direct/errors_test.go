package direct

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/sim/wire"
)

func TestFailedConnectionIsExplained(t *testing.T) {
	website := httptest.NewTLSServer(http.NotFoundHandler())
	website.Close()
	tests := []struct {
		name   string
		answer func(net.Conn) // nil for a hub that has not paired with the camera
		want   string
	}{
		{"unpaired", nil, "refuses this node"},
		{"SSH", func(c net.Conn) {
			_, _ = io.WriteString(c, "SSH-2.0-OpenSSH_9.2\r\n")
			_, _ = io.Copy(io.Discard, c)
		}, "is not edged:"},
		{"HTTPS", func(c net.Conn) { _ = tls.Server(c, website.TLS).Handshake() }, "is not edged:"},
		{"silent", func(c net.Conn) { _, _ = io.Copy(io.Discard, c) }, "never answered"},
		{"dropped", func(c net.Conn) { _, _ = c.Read(make([]byte, 100)) }, "dropped"},
	}
	for _, test := range tests {
		simulate(t, wire.Options{Delay: time.Millisecond}, func(t *testing.T, network *wire.Network) {
			hub := newHub(t, network)
			if test.answer == nil {
				hub.start()
			} else {
				listener, err := hub.listen()
				must(t, err)
				defer listener.Close()
				go func() {
					if c, err := listener.Accept(); err == nil {
						test.answer(c)
						c.Close()
					}
				}()
			}
			camera := newCamera(t, network, "camera", identity.Generate(), hub)
			camera.start()
			within(t, time.Minute, "the dial fails", func() bool { return camera.State(hub.id()).Err != nil })
			if got := camera.State(hub.id()).Err.Error(); !strings.Contains(got, test.want) || strings.Contains(got, "rpc") || strings.Contains(got, "tls:") {
				t.Errorf("%s: %q, want %q in plain words", test.name, got, test.want)
			}
		})
	}
}

func TestNameThatOnlyMulticastDNSKnowsIsExplained(t *testing.T) {
	for name, multicast := range map[string]bool{"raspberrypi.local": true, "PI.LOCAL.": true, "local.example.com": false} {
		err := &dialError{name + ":7447", &net.OpError{Op: "dial", Err: &net.DNSError{Name: name, IsNotFound: true}}}
		if strings.Contains(err.Error(), "multicast") != multicast {
			t.Errorf("%s: %v", name, err)
		}
	}
}
