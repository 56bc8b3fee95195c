package watch_test

import (
	"os"
	"testing"
	"time"
)

// A deletion is not synced, so a power cut can bring the file back, moved aside.
func TestADeletedFileThatComesBackBesideANewerOneArrivesOnce(t *testing.T) {
	s, taken := newSite(t, "hub"), time.Unix(1e9, 0)
	s.folder.Delete = true
	s.write("a.jpg", photo("old"))
	check(t, os.Chtimes(s.path("a.jpg"), taken, taken))
	s.watch()
	s.arrive(0, photo("old"))
	s.emptied()
	check(t, s.Close())
	s.write(".edged-aside.a.jpg", photo("old"))
	check(t, os.Chtimes(s.path(".edged-aside.a.jpg"), taken, taken))
	s.write("a.jpg", photo("new"))
	s.restart()
	s.emptied()
	s.arrive(0, photo("old"), photo("new"))
}
