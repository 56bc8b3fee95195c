package watch_test

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/watch"
)

func (s *site) lists(want map[string]watch.State) {
	s.Helper()
	s.eventually("the files are listed", func() bool {
		w, got := s.Watcher().List()[0], map[string]watch.State{}
		for _, file := range w.Files {
			got[file.Name] = file.State
		}
		return maps.Equal(got, want) && w.Failing+w.Settling+w.Skipped == len(want)
	})
}

func TestListsWhatIsSettlingOrSkipped(t *testing.T) {
	s := newSite(t, "hub")
	s.withSettle(time.Second)
	s.write("a.part", "temporary")
	check(t, os.Symlink("/", s.path("old link")))
	s.watch()
	s.lists(map[string]watch.State{"a.part": watch.Skipped, "old link": watch.Skipped})
	check(t, errors.Join(os.Symlink("a.part", s.path("link")), unix.Mkfifo(s.path("pipe"), 0o600), os.Remove(s.path("old link"))))
	s.write("empty", "")
	s.lists(map[string]watch.State{"a.part": watch.Skipped, "link": watch.Skipped, "pipe": watch.Skipped, "empty": watch.Settling})
}

func TestListsTransfersThatFailOrAreStuck(t *testing.T) {
	for name, remove := range map[string]bool{"keep": false, "delete": true} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "hub")
			check(t, s.hubs[0].Close())
			s.folder.Delete = remove
			s.write("a.jpg", photo("a"))
			s.watch()
			s.lists(map[string]watch.State{"a.jpg": watch.Failing})
			s.reports("a.jpg: waiting for hub")
		})
	}
}

func TestHealthIsToldOfAFileThatCannotBeSent(t *testing.T) {
	s := newSite(t, "hub")
	s.opt.Config.MaxFileSize = 10
	s.restart()
	s.write("large", strings.Repeat("a", 11))
	s.watch()
	unwell := func() bool {
		return slices.ContainsFunc(s.Health().List(), func(p health.Problem) bool { return p.Key == "watch:"+s.folder.Path })
	}
	s.eventually("health knows", unwell)
	s.reports("too large")
	check(t, os.Remove(s.path("large")))
	s.eventually("all is well", func() bool { return !unwell() })
}
