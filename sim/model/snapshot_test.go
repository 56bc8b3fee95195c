package model

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const snapshotEvery = 4 * time.Second

var snapshotArrived = newEffect("pictures arrived from a snapshot URL", "serve a snapshot")

// cameras is an HTTP server on loopback that gives each picture out once. It
// runs in real time, and simulated time stands still while a node waits for it.
type cameras struct {
	url      string
	pictures sync.Map // by the URL's path

	// A request of a node that has died may still be on its way. Only later connections get a picture.
	accepted, stale atomic.Int64
}

type connectionNumber struct{}

func newCameras(t *testing.T) *cameras {
	c := new(cameras)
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
	server.Start()
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

// show has a picture given to the next request that is made from now on.
func (c *cameras) show(path string, picture []byte) {
	// Connections are accepted in order, so this answer comes after all earlier ones have their numbers.
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	if response, err := client.Get(c.url); err == nil {
		response.Body.Close()
	}
	c.stale.Store(c.accepted.Load())
	c.pictures.Store(path, picture)
}

// serveSnapshot has the machine's camera answer the next request with a picture.
func (m *machine) serveSnapshot() {
	path := fmt.Sprintf("/%d/%s.jpg", m.seed, m.name)
	i := slices.IndexFunc(m.folders, func(f *folder) bool { return f.kind == cameraURL })
	if i < 0 {
		i = len(m.folders)
		m.folders = append(m.folders, &folder{kind: cameraURL, path: m.cameras.url + path, target: m.chooseTarget()})
		m.addWatches()
	}
	f := m.newFileOf("jpg", m.folders[i].target)
	f.snapshot = true
	m.cameras.show(path, f.data)
	time.Sleep(snapshotEvery + time.Second)
	synctest.Wait()
	_, unasked := m.cameras.pictures.LoadAndDelete(path)
	m.tell("%s has been served %v: %t", m.name, f.transfers, !unasked)
	for _, t := range f.transfers {
		t.promised = !unasked && !m.troubled()
	}
}
