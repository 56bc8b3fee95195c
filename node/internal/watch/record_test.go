package watch_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/edged/edged/storage/db"
)

// idle waits until the watches and the queue have nothing to do.
func (s *site) idle() {
	s.Helper()
	s.eventually("all is sent", func() bool {
		waiting := 0
		for _, w := range s.Watcher().List() {
			waiting += w.Waiting
		}
		return waiting == 0 && len(s.Outbox().List()) == 0
	})
}

// chmodAll changes every file's stamp, as a remount does too.
func chmodAll(t *testing.T, dir string, mode os.FileMode) {
	for rel := range contents(dir) {
		check(t, os.Chmod(filepath.Join(dir, rel), mode))
	}
}

func TestTwoFoldersOfOneNameDeliverEachFileOnce(t *testing.T) {
	s := newSite(t, "hub")
	other := s.folder
	other.Path = filepath.Join(t.TempDir(), "photos")
	check(t, errors.Join(os.Mkdir(other.Path, 0o700), os.WriteFile(filepath.Join(other.Path, "a.jpg"), []byte(photo("right")), 0o600)))
	s.write("a.jpg", photo("left"))
	s.watch()
	check(t, s.Watcher().Add(other))
	s.arrive(0, photo("left"), photo("right"))
	s.idle()
	chmodAll(t, s.folder.Path, 0o640)
	chmodAll(t, other.Path, 0o640)
	s.overtake("b.jpg")
	s.idle()
	s.arrive(0, photo("left"), photo("right"), photo("b.jpg"))
}

// shortMemory is a site whose history holds one file of the several in its folder.
func shortMemory(t *testing.T) (s *site, want []string) {
	s = newSite(t, "hub")
	s.opt.Config.HistoryLimit = 1
	s.restart()
	for i := range 5 {
		s.write(fmt.Sprint(i), photo(fmt.Sprint(i)))
		want = append(want, photo(fmt.Sprint(i)))
	}
	s.watch()
	s.arrive(0, want...)
	s.idle()
	return s, want
}

func TestChmodSendsNothingAgainThoughHistoryIsShort(t *testing.T) {
	s, want := shortMemory(t)
	check(t, s.Close())
	chmodAll(t, s.folder.Path, 0o640)
	s.restart()
	s.overtake("a")
	chmodAll(t, s.folder.Path, 0o600)
	s.write("0", photo("X")) // of the same size
	s.overtake("b")
	s.idle()
	s.arrive(0, append(want, photo("a"), photo("b"), photo("X"))...)
}

func TestRecordsOfTheFirstReleaseGainTheirHashes(t *testing.T) {
	s, want := shortMemory(t)
	short := func(text string, n int) []byte {
		sum := sha256.Sum256([]byte(text))
		return sum[:n]
	}
	check(t, s.DB().Update(func(tx *db.Tx) error {
		for rel := range contents(s.folder.Path) {
			var st unix.Stat_t
			if err := unix.Lstat(s.path(rel), &st); err != nil {
				return err
			}
			tx.Put(db.Vital("watch.taken"), append(short(s.folder.Path, 8), short(rel, 12)...), short(fmt.Sprint(st.Size, st.Mtim.Nano(), st.Ctim.Nano()), 8))
		}
		return nil
	}))
	s.restart()
	s.overtake("a")
	s.idle()
	chmodAll(t, s.folder.Path, 0o640)
	s.overtake("b")
	s.idle()
	s.arrive(0, append(want, photo("a"), photo("b"))...)
}

func TestModificationTimesAreKept(t *testing.T) {
	// os.Chtimes ends in 2038 on 32 bits. touch runs before the test turns parallel,
	// since a forked process holds every node's lock for a moment.
	dir := filepath.Join(t.TempDir(), "photos")
	check(t, os.Mkdir(dir, 0o700))
	times := map[string]time.Time{"1970": time.Unix(0, 0), "2040": time.Date(2040, 1, 2, 3, 4, 5, 0, time.UTC)}
	for name, when := range times {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600))
		check(t, exec.Command("touch", "-d", when.UTC().Format(time.RFC3339), filepath.Join(dir, name)).Run())
	}
	s := newSite(t, "hub")
	s.folder.Path = dir
	s.watch()
	s.arrive(0, "1970", "2040")
	for a, err := range s.hubs[0].Inbox().Arrivals(0) {
		if want := times[filepath.Base(a.Name)]; err != nil || !a.ModTime.Equal(want) {
			t.Errorf("%s has the time %v, want %v (%v)", a.Name, a.ModTime, want, err)
		}
	}
}
