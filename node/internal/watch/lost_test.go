package watch_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/peers"
)

// startHub starts a hub, which has been closed, on a data folder.
func (s *site) startHub(i int, dir string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(s.T, err)
	hub, err := daemon.New(daemon.Options{Dir: dir, Config: config.Default(), Listener: listener})
	check(s.T, err)
	s.Cleanup(func() { hub.Close() })
	s.hubs[i] = hub
	check(s.T, s.Peers().Update(hub.ID(), func(p *peers.Peer) { p.Address = listener.Addr().String() }))
}

// copyHub returns a copy of the first hub's data folder as it is now.
func (s *site) copyHub() string {
	dir, copied := s.hubs[0].DB().Dir(), filepath.Join(s.TempDir(), "copy")
	check(s.T, errors.Join(s.hubs[0].Close(), os.CopyFS(copied, os.DirFS(dir)), os.Chmod(copied, 0o700)))
	s.startHub(0, dir)
	return copied
}

func TestDeleteTrustsNoOldDelivery(t *testing.T) {
	s := newSite(t, "hub")
	before := s.copyHub()
	s.write("a.jpg", photo("a"))
	s.watch()
	s.arrive(0, photo("a"))
	s.idle()
	check(t, errors.Join(s.Watcher().Remove(s.folder.Path), s.hubs[0].Close()))
	s.folder.Delete = true
	s.watch()
	s.eventually("it waits for the hub", func() bool {
		if len(contents(s.folder.Path)) == 0 {
			t.Fatal("the only copy was deleted")
		}
		return s.Watcher().List()[0].Failing > 0
	})
	s.startHub(0, before)
	s.emptied()
	s.arrive(0, photo("a"))
}

func TestDeleteAfterAnEarlierDeliveryMakesNoSecondCopy(t *testing.T) {
	s := newSite(t, "hub")
	s.write("a.jpg", photo("a"))
	s.watch()
	s.arrive(0, photo("a"))
	s.idle()
	check(t, s.Watcher().Remove(s.folder.Path))
	s.folder.Delete = true
	s.watch()
	s.emptied()
	s.arrive(0, photo("a"))
}

func TestPeerThatWasPutBackIsSentWhatItLost(t *testing.T) {
	t.Parallel()
	for _, remove := range []bool{false, true} {
		t.Run(fmt.Sprint("delete ", remove), func(t *testing.T) {
			s := newSite(t, "hub")
			s.withSettle(100 * time.Millisecond)
			s.folder.Delete = remove
			s.watch()
			s.overtake("kept.jpg")
			before := s.copyHub()
			s.write("lost.pdf", pdfOf("it stays for a while even with --delete"))
			s.arrive(0, photo("kept.jpg"), pdfOf("it stays for a while even with --delete"))
			s.eventually("it is delivered", func() bool { return len(s.Outbox().List()) == 0 })
			check(t, s.hubs[0].Close())
			s.startHub(0, before)
			s.overtake("new.jpg")
			s.arrive(0, photo("kept.jpg"), pdfOf("it stays for a while even with --delete"), photo("new.jpg"))
		})
	}
}

func TestFileWhoseSpoolEntryIsDamagedIsTakenAgain(t *testing.T) {
	t.Parallel()
	content := photo(strings.Repeat("picture ", 10_000))
	for part, fromEnd := range map[string]int{"body": len(content) / 2, "trailer": 40} {
		for _, c := range []struct{ remove, restart bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
			t.Run(fmt.Sprintf("%s %+v", part, c), func(t *testing.T) {
				s := newSite(t, "hub")
				check(t, s.hubs[0].Close())
				s.folder.Delete = c.remove
				s.write("a.jpg", content)
				s.watch()
				s.reports("waiting for hub")
				if c.restart {
					check(t, s.Close())
				}
				spool := filepath.Join(s.opt.Dir, "spool")
				entries := contents(spool)
				for name, entry := range entries {
					damaged := []byte(entry)
					damaged[len(damaged)-fromEnd] ^= 1
					check(t, os.WriteFile(filepath.Join(spool, name), damaged, 0o600))
				}
				if len(entries) != 1 {
					t.Fatalf("the spool has %d files", len(entries))
				}
				if c.restart {
					s.restart()
				}
				s.startHub(0, s.hubs[0].DB().Dir())
				s.arrive(0, content)
				s.idle()
			})
		}
	}
}

func TestFullCardEmptiesItself(t *testing.T) {
	s := newSite(t, "hub")
	s.opt.Config.MinFree = 1 << 60
	s.restart()
	s.folder.Delete = true
	want := s.writePhotos(42)
	s.watch()
	s.emptied()
	s.arrive(0, want...)
}
