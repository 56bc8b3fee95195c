package watch_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/node/internal/watch"
)

func TestRefusedPasswordIsTriedSeldomAlsoOverRestarts(t *testing.T) {
	s, picture := newSite(t, "hub"), grayJPEG(t)
	s.opt.Config.WatchSettle = time.Minute // so that no wait ends during the test
	s.restart()
	var wrong atomic.Int32
	camera := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, sent := r.BasicAuth(); given == password {
			_, _ = w.Write(picture)
			return
		} else if sent {
			wrong.Add(1)
		}
		w.Header().Set("WWW-Authenticate", "Basic")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer camera.Close()
	address := strings.Replace(camera.URL, "//", "//admin:wrong@", 1)
	s.watchCamera(address, 100*time.Millisecond)
	var tries []int32
	for range 10 {
		s.reports("refuses the login")
		tries = append(tries, wrong.Load())
		s.restart()
	}
	if want := []int32{1, 2, 3, 3, 3, 3, 3, 3, 4, 4}; !slices.Equal(tries, want) {
		t.Errorf("after each start it has tried %v times, want %v", tries, want)
	}
	check(t, s.Watcher().Remove(address))
	s.watchCamera(strings.Replace(address, "wrong", password, 1), time.Hour)
	s.eventually("the right password is tried at once", func() bool { return len(s.pictures()) > 0 })
}

func TestFrozenCameraIsAProblemAlsoOnAGatewayThatSleeps(t *testing.T) {
	s, picture := newSite(t, "hub"), grayJPEG(t)
	var asked atomic.Int32
	camera := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		n := asked.Add(1)
		_, _ = w.Write(slices.Concat(picture[:2], []byte{0xff, 0xfe, 0, 3, byte(n)}, picture[2:], make([]byte, n/11))) // a comment with the time
	}))
	defer camera.Close()
	s.watchCamera(camera.URL, time.Hour)
	for wake := 1; wake <= 11; wake++ {
		_, err := s.Flush(t.Context())
		check(t, err)
		if frozen := strings.Contains(fmt.Sprint(s.Health().List()), "no longer change"); frozen != (wake == 10) || len(s.pictures()) != wake {
			t.Errorf("after %d wakes, %d pictures have arrived, and the problems are %v", wake, len(s.pictures()), s.Health().List())
		}
		s.restart()
	}
}

func TestPinIsShownToTheOwnerAndThenTrusted(t *testing.T) {
	s, picture := newSite(t, "hub"), grayJPEG(t)
	camera := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(picture) }))
	defer camera.Close()
	s.opt.Config.Managed = []string{camera.URL}
	s.restart()
	pin := fmt.Sprintf("%x", sha256.Sum256(camera.Certificate().Raw))
	set := func(pin string) {
		f, err := watch.Spec{Path: camera.URL, To: []string{"hub"}, Every: time.Hour, Pin: pin}.Parse()
		check(t, err)
		check(t, s.Watcher().SetManaged([]watch.Folder{f}))
	}
	set("")
	s.eventually("a problem has the fingerprint", func() bool { return strings.Contains(fmt.Sprint(s.Health().List()), pin) })
	set(strings.ToUpper(pin))
	s.eventually("a picture arrives", func() bool { return len(s.pictures()) == 1 })
}

// It is not parallel, since it counts what the whole process allocates.
func TestLargeSnapshotIsTakenAndKeptInLittleMemory(t *testing.T) {
	s := openSite(t, "hub")
	picture := append(grayJPEG(t), make([]byte, 8<<20)...)
	camera := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(picture) }))
	defer camera.Close()
	hub, err := s.Peers().Get(s.hubs[0].ID())
	check(t, err)
	check(t, s.Peers().Update(hub.ID, func(p *peers.Peer) { p.Direction = peers.ReceiveOnly }))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	s.watchCamera(camera.URL, time.Hour)
	s.reports("are kept")
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 6<<20 {
		t.Errorf("it allocated %d MiB for a picture of 8", used>>20)
	}
	check(t, s.Peers().Update(hub.ID, func(p *peers.Peer) { p.Direction = hub.Direction }))
	s.eventually("it arrives", func() bool { return slices.Contains(slices.Collect(maps.Values(s.pictures())), string(picture)) })
}
