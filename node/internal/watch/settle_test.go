package watch_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// photo is a whole JPEG, as far as its structure goes.
func photo(text string) string { return "\xff\xd8\xff\xda\x00\x02" + text + "\xff\xd9" }

// tiffOf is a valid TIFF in which each page is one strip.
func tiffOf(pages ...string) string {
	b := []byte("II*\x00\x08\x00\x00\x00")
	for i, page := range pages {
		strip, next := uint32(len(b)+30), uint32(len(b)+30+len(page))
		if i == len(pages)-1 {
			next = 0
		}
		b = append(b, 2, 0)
		for _, word := range []uint32{273 | 4<<16, 1, strip, 279 | 4<<16, 1, uint32(len(page)), next} {
			b = binary.LittleEndian.AppendUint32(b, word)
		}
		b = append(b, page...)
	}
	return string(b)
}

func pdfOf(pages ...string) string {
	return "%PDF-1.4\n1 0 obj " + strings.Join(pages, "\n%%EOF\n2 0 obj ") + "\n%%EOF\n"
}

func (s *site) withSettle(d time.Duration) {
	s.opt.Config.WatchSettle = d
	s.restart()
}

func (s *site) inbox() map[string]string { return contents(s.hubs[0].Inbox().Dir()) }

// overtake sends a photo through the folder. Files that were there before it have then had their turn.
func (s *site) overtake(name string) {
	s.Helper()
	s.write(name, photo(name))
	s.eventually(name+" arrives", func() bool { return s.inbox()["cam/photos/"+name] != "" })
	if s.folder.Delete {
		s.eventually(name+" is deleted", func() bool { return contents(s.folder.Path)[name] == "" })
	}
}

// inTime skips a test that the machine has held up until a wait of two dozen settles was rightly over.
func (s *site) inTime(start time.Time) {
	if time.Since(start) >= 24*s.opt.Config.WatchSettle {
		s.Skip("the machine stalled")
	}
}

// scanned is the first pages of a document, or its first bytes.
type scanned struct{ part, whole string }

func cut(whole string) scanned { return scanned{whole[:len(whole)-5], whole} }

func TestUnfinishedFilesWaitForTheirWriter(t *testing.T) {
	s := newSite(t, "hub")
	s.withSettle(200 * time.Millisecond)
	dicom := strings.Repeat("\x00", 128) + "DICM\x02\x00\x10\x00UI\x12\x001.2.840.10008.1.2\x00" + "\xe0\x7f\x10\x00\x08\x00\x00\x00" + "12345678"
	files := map[string]scanned{
		"a.jpg": cut(photo("picture")), "a.tif": cut(tiffOf("one", "page two")), "a.pdf": cut(pdfOf("one")), "a.dcm": cut(dicom),
		"a.pgm": cut("P5 4 2 255\n12345678"), "a.webp": cut("RIFF\x0c\x00\x00\x00WEBP12345678"),
		"empty": {"", photo("empty")}, "zeros": {strings.Repeat("\x00", 5000), photo("zeros")},
	}
	for name, file := range files {
		s.write(name, file.part)
	}
	s.folder.Delete = true
	start := time.Now()
	s.watch()
	s.overtake("1.jpg")
	s.overtake("2.jpg")
	left, sent := contents(s.folder.Path), s.inbox()
	want := []string{photo("1.jpg"), photo("2.jpg")}
	for name, file := range files {
		s.write(name, file.whole)
		want = append(want, file.whole)
	}
	if s.inTime(start); len(left) != len(files) || len(sent) != 2 {
		t.Fatalf("left %q, sent %q", left, sent)
	}
	s.arrive(0, want...)
}

// The first pause is longer than a feeder's, so one page may go ahead. No other part does.
func TestDocumentThatIsValidAfterEachPageDoesNotGoPageByPage(t *testing.T) {
	t.Parallel()
	for name, of := range map[string]func(...string) string{"a.pdf": pdfOf, "a.tif": tiffOf, "a.log": func(pages ...string) string { return strings.Join(pages, "\n") }} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "hub")
			s.withSettle(100 * time.Millisecond)
			s.folder.Delete = true
			s.watch()
			pages := []string{"one", "two", "three", "four"}
			start := time.Now()
			s.write(name, of(pages[0]))
			s.arrive(0, of(pages[0]))
			want := []string{of(pages[0]), of(pages...)}
			for n := 2; n <= len(pages); n++ {
				s.overtake(fmt.Sprint(n))
				s.overtake(fmt.Sprint(-n))
				want = append(want, photo(fmt.Sprint(n)), photo(fmt.Sprint(-n)))
				there, written := contents(s.folder.Path)[name] != "", time.Now()
				s.write(name, of(pages[:n]...))
				if s.inTime(start); !there {
					t.Fatalf("deleted before page %d", n)
				}
				start = written
			}
			s.arrive(0, want...)
		})
	}
}

func TestDamagedFilesAreSentInTheEndAndDeletedMuchLater(t *testing.T) {
	s := newSite(t, "hub")
	const settle = 4 * time.Millisecond
	s.withSettle(settle)
	s.folder.Delete = true
	start, cutPhoto := time.Now(), cut(photo("picture")).part
	s.write("cut.jpg", cutPhoto)
	s.write("empty", "")
	s.watch()
	s.arrive(0, cutPhoto, "")
	s.eventually("one is deleted", func() bool { return len(contents(s.folder.Path)) < 2 })
	if waited := time.Since(start); waited < 720*settle {
		t.Errorf("deleted after only %v", waited)
	}
	s.emptied()
}

func TestLongWaitsEndThoughNoRunIsThatLong(t *testing.T) {
	s := newSite(t, "hub")
	s.withSettle(10 * time.Millisecond)
	s.folder.Delete = true
	s.write("a.pdf", pdfOf("one"))
	s.watch()
	s.arrive(0, pdfOf("one"))
	s.eventually("it is deleted", func() bool {
		time.Sleep(300 * time.Millisecond) // a quarter of the wait
		s.restart()
		return len(contents(s.folder.Path)) == 0
	})
	s.arrive(0, pdfOf("one"))
}

func TestWholePhotoWithMoreAfterItGoesAsSoonAsAnyOther(t *testing.T) {
	s := newSite(t, "hub")
	s.withSettle(200 * time.Millisecond)
	s.write("padded.jpg", photo("a")+strings.Repeat("\x00", 2048))
	s.write("motion.jpg", photo("b")+"\x00\x00\x00\x10ftyp"+strings.Repeat("video", 1000))
	s.watch()
	s.overtake("1.jpg")
	s.overtake("2.jpg")
	if got := s.inbox(); len(got) != 4 {
		t.Errorf("only %q arrived", slices.Sorted(maps.Keys(got)))
	}
}

func TestSnapshotThatIsNeverStillIsSent(t *testing.T) {
	t.Parallel()
	for name, of := range map[string]func(string) string{
		"latest.jpg": photo, "latest.tif": func(text string) string { return tiffOf(text) },
		"latest.raw": func(text string) string { return text }, "unmarked.jpg": func(text string) string { return strings.TrimSuffix(photo(text), "\xff\xd9") },
	} {
		for _, inPlace := range []bool{false, true} {
			t.Run(fmt.Sprint(name, inPlace), func(t *testing.T) {
				s := newSite(t, "hub")
				s.withSettle(50 * time.Millisecond)
				s.watch()
				written := map[string]bool{}
				s.eventually("two versions arrive", func() bool {
					version := of(fmt.Sprintf("frame %06d", len(written)))
					if written[version] = true; inPlace {
						check(t, os.WriteFile(s.path(name), []byte(version), 0o600))
					} else {
						s.write(name, version)
					}
					return len(s.inbox()) >= 2
				})
				for _, content := range s.inbox() {
					if !written[content] {
						t.Errorf("%q arrived", content)
					}
				}
			})
		}
	}
}

func TestRenamedFolderKeepsItsEvents(t *testing.T) {
	s := newSite(t, "hub")
	check(t, os.MkdirAll(s.path("new/deep"), 0o700))
	s.watch()
	s.overtake("0.jpg")
	from := "new"
	for _, to := range []string{"done", "again", "new"} {
		check(t, os.Rename(s.path(from), s.path(to)))
		s.overtake(to + ".jpg")
		for _, name := range []string{to + "/a.jpg", to + "/deep/b.jpg"} {
			s.overtake(name)
			check(t, os.Remove(s.path(name)))
		}
		from = to
	}
}
