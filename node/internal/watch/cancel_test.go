package watch_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/node/internal/hold"
	"github.com/edged/edged/node/internal/outbox"
)

// queueWhileHubIsAway has a.jpg wait for the first hub, and returns its transfer and a function that brings the hub back.
func (s *site) queueWhileHubIsAway() (id string, comeBack func()) {
	dir := s.hubs[0].DB().Dir()
	check(s.T, s.hubs[0].Close())
	s.write("a.jpg", photo("a"))
	s.watch()
	s.eventually("it waits for that hub", func() bool {
		queue := s.Outbox().List()
		at := slices.IndexFunc(queue, func(t outbox.Status) bool { return t.Peer == s.folder.To[0] && t.State == outbox.Waiting })
		if at >= 0 {
			id = queue[at].ID
		}
		return at >= 0 && s.Watcher().List()[0].Failing > 0
	})
	return id, func() { s.startHub(0, dir) }
}

func TestCancelOutlastsARestart(t *testing.T) {
	t.Parallel()
	for _, remove := range []bool{false, true} {
		t.Run(fmt.Sprint("delete ", remove), func(t *testing.T) {
			s := newSite(t, "hub", "other")
			s.folder.Delete = remove
			id, comeBack := s.queueWhileHubIsAway()
			check(t, s.Outbox().Cancel(id))
			s.restart()
			comeBack()
			s.write("b.jpg", photo("b"))
			s.arrive(1, photo("a"), photo("b"))
			_, err := s.Flush(t.Context())
			check(t, err)
			s.arrive(0, photo("b"))
			if contents(s.folder.Path)["a.jpg"] == "" {
				t.Fatal("the file was deleted, though one hub never got it")
			}
			if !remove {
				return
			}
			if len(s.Watcher().Holds(hold.File{Path: s.path("a.jpg")})) == 0 {
				t.Error("another watch could delete the file")
			}
			s.eventually("it is listed as skipped", func() bool { return s.Watcher().List()[0].Skipped == 1 })
			check(t, os.Chtimes(s.path("a.jpg"), time.Time{}, time.Now().Add(-time.Hour)))
			s.emptied()
			s.arrive(0, photo("a"), photo("b"))
		})
	}
}

// After a power cut, the queue may have a file of which the watch has no record.
func TestCancelOfAFileThatIsSettlingAgainLasts(t *testing.T) {
	t.Parallel()
	for _, remove := range []bool{false, true} {
		t.Run(fmt.Sprint("delete ", remove), func(t *testing.T) {
			s := newSite(t, "hub", "other")
			dir := s.hubs[0].DB().Dir()
			check(t, s.hubs[0].Close())
			s.folder.Delete, s.opt.Config.WatchSettle = remove, time.Hour
			s.write("a.jpg", photo("a"))
			s.write("b.jpg", photo("b"))
			s.restart()
			s.watch()
			s.restart()
			for name, content := range map[string]string{"a.jpg": photo("a"), "b.jpg": photo("an earlier b")} {
				jobs, err := s.Outbox().Add(t.Context(), outbox.Request{Name: "photos/" + name, To: s.folder.To[:1], Body: strings.NewReader(content)})
				check(t, err)
				check(t, s.Watcher().Cancel(t.Context(), jobs[0].Status().ID))
			}
			s.opt.Config.WatchSettle = settle
			s.restart()
			s.startHub(0, dir)
			s.arrive(1, photo("a"), photo("b"))
			_, err := s.Flush(t.Context())
			check(t, err)
			s.arrive(0, photo("b"))
			if contents(s.folder.Path)["a.jpg"] == "" {
				t.Error("the file was deleted, though one hub never got it")
			}
		})
	}
}

func TestCancelledFileGoesOnceItsWatchIsMadeAnew(t *testing.T) {
	s := newSite(t, "hub", "other")
	s.folder.Delete, s.folder.To = true, s.folder.To[:1]
	id, _ := s.queueWhileHubIsAway()
	check(t, s.Watcher().Cancel(t.Context(), id))
	s.restart()
	s.folder.To[0] = s.hubs[1].ID()
	check(t, errors.Join(s.Watcher().Remove(s.folder.Path), s.Watcher().Add(s.folder)))
	s.arrive(1, photo("a"))
	s.emptied()
}

func TestCancelOutlastsAChangeOfTheWatch(t *testing.T) {
	t.Parallel()
	for name, to := range map[string][]int{"another hub": {1}, "one more hub": {0, 1}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "hub", "other")
			s.opt.Config.Managed = []string{s.folder.Path}
			s.restart()
			s.folder.Delete, s.folder.To, s.folder.Managed = true, s.folder.To[:1], true
			id, comeBack := s.queueWhileHubIsAway()
			check(t, s.Watcher().Cancel(t.Context(), id))
			comeBack()
			s.folder.To = nil
			for _, hub := range to {
				s.folder.To = append(s.folder.To, s.hubs[hub].ID())
			}
			s.watch()
			s.write("b.jpg", photo("b"))
			s.eventually("a later file has gone", func() bool { return contents(s.folder.Path)["b.jpg"] == "" })
			_, err := s.Flush(t.Context())
			check(t, err)
			for _, hub := range to {
				s.arrive(hub, photo("b"))
			}
			if contents(s.folder.Path)["a.jpg"] == "" {
				t.Error("the cancelled file was deleted")
			}
		})
	}
}

func TestFileOfARemovedPeerGoesWhenItIsPairedAgain(t *testing.T) {
	s := newSite(t, "hub")
	s.folder.Delete = true
	_, comeBack := s.queueWhileHubIsAway()
	hub, err := s.Peers().Get(s.folder.To[0])
	check(t, errors.Join(err, s.RemovePeer(hub.ID, true)))
	s.restart()
	check(t, s.Peers().Add(hub))
	comeBack()
	s.arrive(0, photo("a"))
	s.emptied()
}
