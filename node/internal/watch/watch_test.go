package watch_test

import (
	"errors"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/node/internal/watch"
)

const settle = 30 * time.Millisecond

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A site is a camera's node, its folder, and the nodes that it sends to.
type site struct {
	*testing.T
	*daemon.Node
	opt    daemon.Options
	folder watch.Folder
	hubs   []*daemon.Node
}

// newSite's nodes rely on events unless a test shortens WatchRescan.
func newSite(t *testing.T, hubs ...string) *site {
	t.Parallel()
	return openSite(t, hubs...)
}

func openSite(t *testing.T, hubs ...string) *site {
	s := &site{T: t, folder: watch.Folder{Path: filepath.Join(t.TempDir(), "photos")}}
	check(t, os.Mkdir(s.folder.Path, 0o700))
	s.opt = daemon.Options{Dir: t.TempDir(), Config: config.Default()}
	s.opt.Config.WatchSettle, s.opt.Config.WatchRescan = settle, time.Hour
	s.restart()
	for _, name := range hubs {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		hub, err := daemon.New(daemon.Options{Dir: t.TempDir(), Config: config.Default(), Listener: listener})
		check(t, err)
		t.Cleanup(func() { hub.Close() })
		check(t, hub.Peers().Add(peers.Peer{Name: "cam", ID: s.ID()}))
		check(t, s.Peers().Add(peers.Peer{Name: name, ID: hub.ID(), Address: listener.Addr().String()}))
		s.hubs, s.folder.To = append(s.hubs, hub), append(s.folder.To, hub.ID())
	}
	return s
}

func (s *site) restart() {
	if s.Node != nil {
		check(s.T, s.Close())
	}
	n, err := daemon.New(s.opt)
	check(s.T, err)
	s.Cleanup(func() { n.Close() })
	s.Node = n
}

func (s *site) watch() {
	if s.folder.Managed {
		check(s.T, s.Watcher().SetManaged([]watch.Folder{s.folder}))
	} else {
		check(s.T, s.Watcher().Add(s.folder))
	}
}

func (s *site) path(rel string) string { return filepath.Join(s.folder.Path, rel) }

// write puts a whole file in the folder, however slow the machine is.
func (s *site) write(rel, content string) {
	temp := filepath.Join(filepath.Dir(s.folder.Path), "temp")
	check(s.T, errors.Join(os.MkdirAll(filepath.Dir(s.path(rel)), 0o700), os.WriteFile(temp, []byte(content), 0o600), os.Rename(temp, s.path(rel))))
}

func (s *site) eventually(what string, holds func() bool) {
	s.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			s.Fatalf("waited in vain until %s: %+v", what, s.Watcher().List())
		}
	}
}

func (s *site) reports(problem string) {
	s.Helper()
	s.eventually("it reports "+problem, func() bool { return strings.Contains(s.Watcher().List()[0].Problem, problem) })
}

func contents(dir string) map[string]string {
	all := map[string]string{}
	_ = fs.WalkDir(os.DirFS(dir), ".", func(rel string, _ fs.DirEntry, _ error) error {
		if content, err := os.ReadFile(filepath.Join(dir, rel)); err == nil {
			all[rel] = string(content)
		}
		return nil
	})
	return all
}

// arrive waits until a hub has as many files as wanted, and checks that they are those.
func (s *site) arrive(hub int, want ...string) map[string]string {
	s.Helper()
	var got map[string]string
	s.eventually("the files arrive", func() bool {
		got = contents(s.hubs[hub].Inbox().Dir())
		return len(got) >= len(want)
	})
	if slices.Sort(want); !slices.Equal(slices.Sorted(maps.Values(got)), want) {
		s.Fatalf("hub %d has %q, want %q", hub, got, want)
	}
	return got
}

func (s *site) emptied() {
	s.Helper()
	s.eventually("the folder is empty", func() bool { return len(contents(s.folder.Path)) == 0 })
}

func TestTakesOldAndNewFilesButNoTemporaryOnes(t *testing.T) {
	s := newSite(t, "hub")
	s.write("old/a.jpg", "old")
	for _, name := range []string{".a.jpg.XyZ", "a.jpg.part", "A.TMP", "a.jpg~", ".hidden/a.jpg", "upload.tmp/a.jpg"} {
		s.write(name, "temporary")
	}
	check(t, os.Symlink(filepath.Join(s.opt.Dir, "edged.db"), s.path("link")))
	s.watch()
	s.arrive(0, "old")
	s.write("new/deep/caf\xe9.jpg", "new")
	s.write("b.jpg.part", "renamed")
	check(t, os.Rename(s.path("b.jpg.part"), s.path("b.jpg")))
	if got := s.arrive(0, "old", "new", "renamed"); got["cam/photos/old/a.jpg"] != "old" {
		t.Errorf("stored as %q", got)
	}
}

func TestEachSettledVersionOfASnapshotArrives(t *testing.T) {
	s := newSite(t, "hub")
	s.watch()
	var want []string
	for _, version := range []string{"day", "eve", "day"} {
		// A camera without a clock: the size and the time stay the same.
		s.write("snapshot.jpg", version)
		check(t, os.Chtimes(s.path("snapshot.jpg"), time.Time{}, time.Unix(0, 0)))
		want = append(want, version)
		s.arrive(0, want...)
	}
}

func TestNothingIsSentAgainAfterTheDatabaseWasLost(t *testing.T) {
	s := newSite(t, "hub")
	s.write("a", "a")
	s.watch()
	s.arrive(0, "a")
	s.eventually("all is recorded", func() bool { return s.Watcher().List()[0].Waiting == 0 && len(s.Outbox().List()) == 0 })
	check(t, errors.Join(s.Close(), os.Remove(filepath.Join(s.opt.Dir, "edged.db"))))
	s.write("b", "b")
	s.restart()
	s.eventually("b is delivered", func() bool {
		history, _ := s.Outbox().History(1)
		return len(history) > 0 && len(s.Outbox().List()) == 0
	})
	s.arrive(0, "a", "b")
}

func TestFileThatIsStillOpenIsLeftAlone(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells")
	}
	s := newSite(t, "hub")
	s.watch()
	file, err := os.Create(s.path("slow"))
	check(t, err)
	_, err = file.WriteString("first half,")
	check(t, err)
	s.reports("open for writing")
	_, err = file.WriteString("second half")
	check(t, errors.Join(err, file.Close()))
	s.arrive(0, "first half,second half")
}

// meddle restarts the node so that f runs just before its first change of a kind to a path.
func (s *site) meddle(op durable.Op, within string, f func()) {
	var once sync.Once
	s.opt.FS = faults.New(func(got durable.Op, path string) error {
		if got == op && strings.Contains(path, within) {
			once.Do(f)
		}
		return nil
	})
	s.restart()
}

func TestFileThatChangesWhileItIsCopiedIsNotSentMixed(t *testing.T) {
	s := newSite(t, "hub")
	before, after := strings.Repeat("a", 100_000), strings.Repeat("b", 100_001)
	s.meddle(durable.Write, "/spool/", func() { _ = os.WriteFile(s.path("f"), []byte(after), 0o600) })
	s.write("f", before)
	s.watch()
	s.arrive(0, after)
}

func TestDeleteWaitsForEveryReceipt(t *testing.T) {
	s := newSite(t, "hub", "late")
	s.opt.Config.WatchRescan = settle
	s.restart()
	s.folder.Delete = true
	check(t, s.Peers().Remove(s.hubs[1].ID()))
	if err := s.Watcher().Add(s.folder); !errors.Is(err, peers.ErrUnknown) {
		t.Fatalf("to an unknown peer: %v", err)
	}
	late := peers.Peer{Name: "late", ID: s.hubs[1].ID()}
	check(t, s.Peers().Add(late))
	s.watch()
	check(t, s.Peers().Remove(late.ID))
	long := strings.Repeat("n", 255)
	s.write("day/"+long, "picture")
	s.arrive(0, "picture")
	s.restart()
	s.reports(long)
	if len(contents(s.folder.Path)) != 1 {
		t.Fatal("deleted after one receipt of two")
	}
	late.Address = s.hubs[1].Addr().String()
	check(t, s.Peers().Add(late))
	s.emptied()
	s.arrive(0, "picture")
	s.arrive(1, "picture")
}

func TestDeleteKeepsAFileRewrittenAtTheLastMoment(t *testing.T) {
	s := newSite(t, "hub")
	s.meddle(durable.Rename, ".edged-aside.", func() { _ = os.WriteFile(s.path("snapshot"), []byte("second"), 0o600) })
	s.folder.Delete = true
	s.write("snapshot", "first")
	s.watch()
	s.arrive(0, "first", "second")
	s.emptied()
}

func TestFileLeftAsideByACrashIsSent(t *testing.T) {
	s := newSite(t, "hub")
	s.folder.Delete = true
	s.write(".edged-aside.a.jpg", "aside")
	s.write("a.jpg", "newer")
	s.watch()
	s.arrive(0, "aside", "newer")
	s.emptied()
}

func TestFolderThatGoesAndComesBack(t *testing.T) {
	s := newSite(t, "hub")
	s.opt.Config.WatchRescan = settle
	s.restart()
	s.watch()
	check(t, os.Remove(s.folder.Path))
	s.reports("missing")
	s.write("a", "a")
	s.arrive(0, "a")
}

func TestDataFolderIsNeverSent(t *testing.T) {
	s := newSite(t, "hub")
	check(t, errors.Join(s.Close(), os.Rename(s.opt.Dir, s.path("data"))))
	s.opt.Dir = s.path("data")
	s.restart()
	s.write("a", "a")
	s.watch()
	s.eventually("all is sent", func() bool {
		history, _ := s.Outbox().History(1)
		return len(history) > 0 && s.Watcher().List()[0].Waiting == 0 && len(s.Outbox().List()) == 0
	})
	s.arrive(0, "a")
}

func TestAddAndRemove(t *testing.T) {
	s := newSite(t, "hub")
	s.write("sub/file", "")
	s.watch()
	s.watch()
	to := s.folder.To
	for want, f := range map[string]watch.Folder{
		"absolute":                 {Path: "photos", To: to},
		"no such file":             {Path: s.path("none"), To: to},
		"not a folder":             {Path: s.path("sub/file"), To: to},
		"data folder":              {Path: filepath.Join(s.opt.Dir, "spool"), To: to},
		"name a peer":              {Path: s.path("sub")},
		"needs the fidelity exact": {Path: t.TempDir(), To: to, Delete: true, Quality: codec.Quality{Fidelity: codec.Bounded}},
		"overlaps":                 {Path: s.path("sub"), To: to, Delete: true},
		"watched already":          {Path: s.folder.Path, To: to, Delete: true},
	} {
		if err := s.Watcher().Add(f); !errors.Is(err, watch.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	check(t, s.Watcher().Remove(s.folder.Path+"/"))
	s.restart()
	if err := s.Watcher().Remove(s.folder.Path); !errors.Is(err, watch.ErrNotFound) {
		t.Errorf("removing it again: %v", err)
	}
}
