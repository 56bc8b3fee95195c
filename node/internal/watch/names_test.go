package watch_test

import (
	"errors"
	"maps"
	"testing"

	"github.com/edged/edged/node/internal/watch"
)

func TestWhatSystemsKeepAndWhatIsExcludedIsNeitherSentNorDeleted(t *testing.T) {
	s := newSite(t, "hub")
	s.folder.Delete, s.folder.Exclude = true, []string{"*.thm", "MISC/", "/top.txt", "a/*/b", "**/cache/**", "[!a-z]x"}
	stays, goes := map[string]string{}, map[string]string{}
	for _, name := range []string{
		"Thumbs.db", "a/THUMBS.DB", "desktop.ini", "$RECYCLE.BIN/S-1/$R1.jpg", "RECYCLER/1.jpg", "System Volume Information/IndexerVolumeGuid",
		"FOUND.000/FILE0000.CHK", "a/@eaDir/1.jpg/SYNOPHOTO_THUMB_M.jpg", "#recycle/1.jpg", "#snapshot/x/1.jpg", "@Recycle/1.jpg",
		"Icon\r", "__MACOSX/1.jpg", "1.jpg:Zone.Identifier", "LOST.DIR/1",
		"DCIM/1.THM", "DCIM/misc/1.jpg", "top.txt", "a/1/b/2.jpg", "x/y/cache/z/1.jpg", "1x",
	} {
		stays[name] = name
		s.write(name, name)
	}
	for _, name := range []string{"1.jpg", "recycled/1.jpg", "@home/#1.jpg", "12:00.jpg", "DCIM/top.txt", "z/a/1/b", "thm", "ax"} {
		goes["photos/"+name] = name
		s.write(name, name)
	}
	s.watch()
	s.eventually("only what is left alone is there", func() bool {
		return s.Watcher().List()[0].Waiting == 0 && len(contents(s.folder.Path)) <= len(stays)
	})
	if left := contents(s.folder.Path); !maps.Equal(left, stays) || !maps.Equal(s.pictures(), goes) {
		t.Errorf("%q is left, and %q has arrived", left, s.pictures())
	}
}

func TestPinsAndGlobsThatCannotWorkAreRefused(t *testing.T) {
	const pin = "AB:" + "00000000000000000000000000000000000000000000000000000000000000"
	for _, spec := range []watch.Spec{
		{Path: "/srv", Exclude: []string{"[a"}}, {Path: "/srv", Exclude: []string{""}}, {Path: "/srv", Exclude: []string{"/srv/a"}},
		{Path: "/srv", Pin: pin}, {Path: "http://cam/", Every: 1e9, Pin: pin}, {Path: "https://cam/", Every: 1e9, Pin: pin[3:]},
		{Path: "https://cam/", Every: 1e9, Exclude: []string{"a"}},
	} {
		spec.To = []string{"hub"}
		if _, err := spec.Parse(); !errors.Is(err, watch.ErrInvalid) {
			t.Errorf("%+v: %v", spec, err)
		}
	}
}
