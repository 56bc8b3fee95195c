package watch_test

import (
	"fmt"
	"os"
	"runtime"
	"testing"
)

func (s *site) writePhotos(n int) (all []string) {
	for i := range n {
		all = append(all, photo(fmt.Sprint(i)))
		s.write(fmt.Sprintf("%d/%d.jpg", i%3, i), all[i])
	}
	return all
}

func TestBacklogLargerThanTheWindowGoesPastFilesThatWait(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells whether a file is open")
	}
	s := newSite(t, "hub")
	for i := range 40 {
		open, err := os.Create(s.path(fmt.Sprint("open", i)))
		check(t, err)
		t.Cleanup(func() { open.Close() })
	}
	want := s.writePhotos(60)
	s.watch()
	s.arrive(0, want...)
}

func TestPeerThatIsAwayHoldsFewJobsAndNoOtherPeerUp(t *testing.T) {
	s := newSite(t, "hub", "away")
	check(t, s.hubs[1].Close())
	s.folder.Delete = true
	want := s.writePhotos(80)
	s.watch()
	s.arrive(0, want...)
	s.eventually("only a few are queued", func() bool { return len(s.Outbox().List()) <= 16 })
	if left := len(contents(s.folder.Path)); left != len(want) {
		t.Fatalf("%d files are left", left)
	}
	s.startHub(1, s.hubs[1].DB().Dir())
	s.emptied()
	s.arrive(0, want...)
	s.arrive(1, want...)
}
