package model

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const snapshotEvery = 4 * time.Second

var (
	snapshotArrived = newEffect("pictures arrived from a snapshot URL")
	pinnedAsked     = newEffect("a camera on HTTPS was trusted by its pin")
)

// A webcam is an HTTP server on loopback that gives each picture out once. It
// runs in real time, and simulated time stands still while a node waits for it.
type webcam struct {
	url      string
	pin      string   // if it has a certificate
	pictures sync.Map // by the URL's path

	// A request of a node that has died may still be on its way. Only later connections get a picture.
	accepted, stale atomic.Int64
}

type connectionNumber struct{}

func newWebcam(t *testing.T, https bool) *webcam {
	c := new(webcam)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Context().Value(connectionNumber{}).(int64) > c.stale.Load() {
			if picture, ok := c.pictures.LoadAndDelete(r.URL.Path); ok {
				_, _ = w.Write(picture.([]byte)) // the node may have died
				return
			}
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, connectionNumber{}, c.accepted.Add(1))
	}
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // for the requests of show
	if https {
		server.StartTLS()
		c.pin = fmt.Sprintf("%x", sha256.Sum256(server.Certificate().Raw))
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

// show has a picture given to the next request that is made from now on.
func (c *webcam) show(path string, picture []byte) {
	// Connections are accepted in order, so this answer comes after all earlier ones have their numbers.
	// A server on HTTPS answers too, that it wants TLS.
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	if response, err := client.Get(strings.Replace(c.url, "https:", "http:", 1)); err == nil {
		response.Body.Close()
	}
	c.stale.Store(c.accepted.Load())
	c.pictures.Store(path, picture)
}

// serveSnapshot has the machine's camera answer the next request with a picture.
func (m *machine) serveSnapshot() {
	path := fmt.Sprintf("/%d/%s.jpg", m.seed, m.name)
	cam := m.webcams[(int(m.seed%2)+int(m.name[0]))%2]
	i := slices.IndexFunc(m.folders, func(f *folder) bool { return f.kind == cameraURL })
	if i < 0 {
		i = len(m.folders)
		m.folders = append(m.folders, &folder{kind: cameraURL, path: cam.url + path, pin: cam.pin, target: m.chooseTarget()})
		m.addWatches()
	}
	f := m.newFileOf("jpg", m.folders[i].target)
	f.snapshot = true
	cam.show(path, f.data)
	time.Sleep(snapshotEvery + time.Second)
	synctest.Wait()
	_, unasked := cam.pictures.LoadAndDelete(path)
	m.tell("%s has been served %v: %t", m.name, f.transfers, !unasked)
	if cam.pin != "" && !unasked {
		m.done.saw(pinnedAsked)
	} else if cam.pin != "" && !m.down() {
		for _, w := range m.watches() {
			if m.folders[i].is(w) && strings.Contains(w.Error, cam.pin) {
				m.Fatalf("%s does not trust the camera that it has pinned: %v", m.name, w)
			}
		}
	}
	for _, t := range f.transfers {
		t.promised = !unasked && !m.troubled()
	}
}
