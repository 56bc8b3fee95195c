package watch_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/node/internal/watch"
)

// wake starts the node after change, flushes and stops it, and returns how many files its hub has then.
func (s *site) wake(change func()) int {
	s.Helper()
	check(s.T, s.Close())
	change()
	s.restart()
	flushed, err := s.Flush(s.Context())
	if err != nil || len(flushed.Waiting) > 0 {
		s.Fatalf("%+v (%v)", flushed, err)
	}
	check(s.T, s.Close())
	return len(contents(s.hubs[0].Inbox().Dir()))
}

func TestAStartPassesOverSentFilesButMissesNoChangeForGood(t *testing.T) {
	defer watch.ShortPages()()
	s, name := openSite(t, "hub"), func(i int) string { return fmt.Sprintf("%d/%03d", i%2, i) }
	overwrite := func(content string, files ...int) {
		for _, i := range files {
			check(t, os.WriteFile(s.path(name(i)), fmt.Append(nil, content, i), 0o600))
		}
	}
	const files, pages = 100, 5
	s.watch()
	want := 0
	// Files that settle together are taken in any order.
	for _, group := range [][2]int{{0, 1}, {1, 20}, {20, 40}, {40, 60}, {60, 80}, {80, files - 1}, {files - 1, files}} {
		want = s.wake(func() {
			for i := group[0]; i < group[1]; i++ {
				s.write(name(i), name(i))
			}
		})
	}

	// A new file, one that was renamed over, and the first and the last, which a camera would write over.
	got := s.wake(func() {
		s.write("1/new", "new")
		s.write(name(33), "renamed over")
		overwrite("at an end ", 0, files-1)
		check(t, os.Remove(s.path(name(50))))
	})
	if want += 4; got != want || want != files+4 {
		t.Fatalf("the hub has %d files, want %d", got, want)
	}
	// These may have the same inodes again.
	if got, want = s.wake(func() { overwrite("again ", 50, files-1); s.write("last", "last") }), want+3; got != want {
		t.Fatalf("the hub has %d files, want %d", got, want)
	}

	got, want = s.wake(func() { overwrite("in the middle ", 10, 30, 52, 70, 90) }), want+pages
	if got >= want-1 {
		t.Error("a start has looked at nearly every file")
	}
	for starts := 1; got < want; starts++ {
		if got = s.wake(func() {}); starts > 8 {
			t.Fatalf("%d changes are missed", want-got)
		}
	}
}

func TestManyChangedFilesMakeAStartLookAtAll(t *testing.T) {
	defer watch.ShortPages()()
	s := openSite(t, "hub")
	const files = 7 * 20
	for i := range files {
		s.write(fmt.Sprint(i), "old")
	}
	s.watch()
	s.wake(func() {})
	got := s.wake(func() {
		for i := range files {
			check(t, os.WriteFile(s.path(fmt.Sprint(i)), []byte("changed"), 0o600))
		}
	})
	if got != 2*files {
		t.Errorf("the hub has %d files, want %d", got, 2*files)
	}
}

func TestFilesThatWaitToBeDeletedAreNotSpooledAgain(t *testing.T) {
	s := newSite(t, "hub")
	var spooled atomic.Int32
	s.opt.FS = &durable.FS{Intercept: func(c *durable.Change, apply func() error) error {
		if c.Op == durable.Create && filepath.Base(filepath.Dir(c.Path)) == "spool" {
			spooled.Add(1)
		}
		return apply()
	}}
	var away atomic.Bool
	away.Store(true)
	s.opt.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		if away.Load() {
			return nil, errors.New("away")
		}
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	s.restart()
	content := []string{strings.Repeat("a", 100<<10), strings.Repeat("b", 100<<10)}
	s.write("a", content[0])
	s.write("b", content[1])
	s.folder.Delete = true
	s.watch()
	s.eventually("both are queued", func() bool { return s.Outbox().Totals()[s.hubs[0].ID()].Files == 2 })
	check(t, s.Close())
	s.restart()
	s.eventually("the watch has looked at both", func() bool { return len(s.Watcher().Unsettled(t.Context(), time.Now())) == 0 })
	away.Store(false)
	_, err := s.Flush(t.Context())
	check(t, err)
	s.arrive(0, content...)
	s.emptied()
	if n := spooled.Load(); n != 2 {
		t.Errorf("2 files were copied to the spool %d times", n)
	}
}
