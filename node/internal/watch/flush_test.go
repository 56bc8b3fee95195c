package watch_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"
)

func TestFlushAsksACameraAgainUnlessItRefuses(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		first    http.HandlerFunc
		pictures int
	}{
		"busy":      {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }, 1},
		"hangs up":  {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, 1},
		"refuses":   {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }, 0},
		"forbidden": {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s, picture := newSite(t, "hub"), grayJPEG(t)
			var asked atomic.Int32
			camera := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if asked.Add(1) == 1 {
					c.first(w, r)
				} else {
					_, _ = w.Write(picture)
				}
			}))
			defer camera.Close()
			s.watchCamera(camera.URL, time.Hour)
			flushed, err := s.Flush(t.Context())
			if err != nil || len(flushed.Waiting) > 0 || len(flushed.Left) != 1-c.pictures || len(s.pictures()) != c.pictures || int(asked.Load()) != 1+c.pictures {
				t.Errorf("%d pictures arrived after %d requests: %+v (%v)", len(s.pictures()), asked.Load(), flushed, err)
			}
		})
	}
}

func TestFlushWaitsForACameraThatComesUpLate(t *testing.T) {
	s, picture := newSite(t, "hub"), grayJPEG(t)
	camera := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(picture) }))
	defer camera.Close()
	s.watchCamera("http://"+camera.Listener.Addr().String(), time.Hour)
	conn, err := camera.Listener.Accept() // Closing the port instead would let another test take it.
	check(t, err)
	check(t, conn.(*net.TCPConn).SetLinger(0))
	check(t, conn.Close())
	camera.Start()
	if flushed, err := s.Flush(t.Context()); err != nil || len(flushed.Waiting)+len(flushed.Left) > 0 || len(s.pictures()) != 1 {
		t.Errorf("%d pictures arrived by %+v (%v)", len(s.pictures()), flushed, err)
	}
}
