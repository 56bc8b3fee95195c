package watch_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/node/internal/watch"
)

// newMesh returns a site whose hubs are all paired with each other, as n0, n1 and so on.
func newMesh(t *testing.T, size int) *site {
	s := newSite(t)
	cfg := config.Default()
	cfg.WatchSettle = settle
	for range size {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		n, err := daemon.New(daemon.Options{Dir: t.TempDir(), Config: cfg, Listener: listener})
		check(t, err)
		t.Cleanup(func() { n.Close() })
		s.hubs = append(s.hubs, n)
	}
	for _, n := range s.hubs {
		for i, other := range s.hubs {
			if other != n {
				check(t, n.Peers().Add(peers.Peer{Name: fmt.Sprint("n", i), ID: other.ID(), Address: other.Addr().String()}))
			}
		}
	}
	return s
}

// forward makes one hub watch a folder of its inbox for another.
func (s *site) forward(from, to int, folder string, remove bool) {
	dir := filepath.Join(s.hubs[from].Inbox().Dir(), folder)
	check(s.T, os.MkdirAll(dir, 0o700))
	check(s.T, s.hubs[from].Watcher().Add(watch.Folder{Path: dir, To: []identity.ID{s.hubs[to].ID()}, Delete: remove}))
}

func (s *site) copies() (each []int) {
	for _, n := range s.hubs {
		each = append(each, len(contents(n.Inbox().Dir())))
	}
	return each
}

func TestFileDoesNotGoRoundForEver(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		size    int
		remove  bool
		subdirs bool // each watches only inbox/PEER/photos, so that the name stays the same
		want    []int
	}{
		{2, false, false, []int{0, 1}},
		{2, true, false, []int{0, 1}},
		{3, false, false, []int{1, 1, 1}},
		{3, true, false, []int{1, 0, 0}},
		{3, true, true, []int{1, 0, 0}},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			s := newMesh(t, c.size)
			for i := range c.size {
				folder := ""
				if c.subdirs {
					folder = fmt.Sprintf("n%d/photos", (i+c.size-1)%c.size)
				}
				s.forward(i, (i+1)%c.size, folder, c.remove)
			}
			s.write("a.jpg", photo("a"))
			check(t, s.hubs[0].Watcher().Add(watch.Folder{Path: s.folder.Path, To: []identity.ID{s.hubs[1].ID()}, Delete: c.remove}))
			s.stops(c.want...)
		})
	}
}

// stops waits until a hub has declined to forward a file, and each has so many.
func (s *site) stops(want ...int) {
	s.Helper()
	s.eventually("the file stops", func() bool {
		if slices.Max(s.copies()) > 2 {
			s.Fatalf("the nodes have %v copies", s.copies())
		}
		return slices.Equal(s.copies(), want) && slices.ContainsFunc(s.hubs, func(n *daemon.Node) bool {
			return slices.ContainsFunc(n.Watcher().List(), func(w watch.Status) bool { return w.Skipped > 0 })
		})
	})
}

// The other two stand for daemons that forward whatever arrives.
func TestOneNodeStopsARing(t *testing.T) {
	s := newMesh(t, 3)
	s.forward(1, 2, "", false)
	send := func(from int, name string) {
		_, err := s.hubs[from].Outbox().Add(t.Context(), outbox.Request{Name: name, Body: strings.NewReader("a"), To: []identity.ID{s.hubs[(from+1)%3].ID()}})
		check(t, err)
	}
	send(0, "a.txt")
	s.arrive(2, "a")
	send(0, "inbox/n2/inbox/n1/inbox/n0/a~7.txt")
	s.stops(0, 2, 1)
}

func TestChainForwardsEveryFile(t *testing.T) {
	s := newMesh(t, 4)
	s.forward(1, 2, "", true)
	s.forward(2, 3, "", true)
	check(t, s.hubs[0].Watcher().Add(watch.Folder{Path: s.folder.Path, To: []identity.ID{s.hubs[1].ID()}}))
	var want []string
	for _, name := range []string{"a.jpg", "b.jpg", "later/a.jpg"} {
		s.write(name, photo("a scene that does not change"))
		want = append(want, photo("a scene that does not change"))
		s.arrive(3, want...)
	}
}

func TestFileThatAProgramPutsInTheInboxGoesToThePeer(t *testing.T) {
	s := newMesh(t, 2)
	s.forward(1, 0, "n0", false)
	check(t, os.WriteFile(filepath.Join(s.hubs[1].Inbox().Dir(), "n0", "result.jpg"), []byte(photo("result")), 0o600))
	s.arrive(0, photo("result"))
}
