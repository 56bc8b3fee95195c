package model

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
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
}

func newCameras(t *testing.T) *cameras {
	c := new(cameras)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if picture, ok := c.pictures.LoadAndDelete(r.URL.Path); ok {
			_, _ = w.Write(picture.([]byte)) // the node may have died
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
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
	m.cameras.pictures.Store(path, f.data)
	time.Sleep(snapshotEvery + time.Second)
	synctest.Wait()
	_, unasked := m.cameras.pictures.LoadAndDelete(path)
	m.tell("%s has been served %v: %t", m.name, f.transfers, !unasked)
	for _, t := range f.transfers {
		t.promised = !unasked && !m.troubled()
	}
}
