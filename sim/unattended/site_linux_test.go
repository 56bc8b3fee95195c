package unattended_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// eachSite runs a test on a fresh copy of each release's site. No daemon runs yet.
func eachSite(t *testing.T, test func(t *testing.T, s *site)) {
	t.Parallel()
	archives, _ := filepath.Glob("testdata/site-*.tar.gz")
	if len(archives) == 0 {
		t.Fatal("testdata has no site")
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			s := newSite(t)
			tar(t, "-xzf", archive, "--no-same-owner", "-C", s.root)
			for _, d := range s.daemons() {
				d.id = strings.TrimSpace(string(read(t, d.path("id"))))
			}
			test(t, s)
		})
	}
}

// showsAsBefore compares a daemon's lists with the release's: those named, or all.
func (s *site) showsAsBefore(d *daemon, commands ...string) {
	s.t.Helper()
	var shown map[string]map[string][]string
	check(s.t, json.Unmarshal(read(s.t, s.path("shown.json")), &shown))
	got := d.listings()
	// After any restart, a watch looks at its files again, and one that deletes may ask hub to sign anew.
	got["queue"] = slices.DeleteFunc(got["queue"], func(row string) bool {
		return strings.HasSuffix(row, "status=settling") || strings.Contains(row, "name=moved/") && strings.Contains(row, "peer=hub")
	})
	for command, want := range shown[d.name] {
		if (commands == nil || slices.Contains(commands, command)) && !slices.Equal(got[command], want) {
			s.t.Errorf("%s: %s shows\n%s\nwant\n%s", d.name, command, strings.Join(got[command], "\n"), strings.Join(want, "\n"))
		}
	}
}

// receives waits until the files that match the patterns have come from cam, and compares them.
func (s *site) receives(d *daemon, patterns ...string) {
	s.t.Helper()
	for _, pattern := range patterns {
		names, _ := fs.Glob(os.DirFS(s.path("files")), pattern)
		if len(names) == 0 {
			s.t.Fatalf("the site has no %s", pattern)
		}
		for _, name := range names {
			eventually(s.t, d.name+" has "+name, func() bool { return d.find(name, "cam", "inbox") != nil })
			if !bytes.Equal(read(s.t, d.path("inbox/cam/"+name)), read(s.t, s.path("files/"+name))) {
				s.t.Errorf("%s differs at %s", name, d.name)
			}
		}
	}
}

// awayReceivesItsBacklog gives cam a link to away, and checks that each queued file arrives once.
func (s *site) awayReceivesItsBacklog() {
	s.t.Helper()
	moved := map[string][]byte{"0.png": read(s.t, s.path("moved/0.png")), "1.png": read(s.t, s.path("moved/1.png"))}
	s.cam.ctl("peer", "set", "away", "--address", s.away.link.address())
	s.receives(s.away, "urgent.pgm", "series/*", "carried/*", "both/*")
	s.away.prints("name:series.sha256", "inbox", "--batches")
	s.away.prints("name:unoffered.pgm", "inbox", "--previews")
	for name, content := range moved {
		s.away.prints("name:moved/"+name, "inbox")
		if !bytes.Equal(read(s.t, s.away.path("inbox/cam/moved/"+name)), content) {
			s.t.Errorf("moved/%s differs", name)
		}
	}
	if urgent := s.away.find("urgent.pgm", "cam", "inbox"); fmt.Sprint(urgent["tags"]) != "map[alarm:yes]" {
		s.t.Errorf("the urgent file arrived as %v", urgent)
	}
	if got := filesIn(s.away.path("inbox/cam")); len(got) != 18 {
		s.t.Errorf("away has %d files, want 18: %v", len(got), got)
	}
}

func TestSiteOfEachReleaseShowsWhatItDid(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		for _, d := range s.daemons() {
			for range 2 { // the first start may migrate
				d.restart()
				s.showsAsBefore(d)
			}
		}
		for name, original := range map[string]string{"delivered.pgm": "files/delivered.pgm", "study.sha256": "files/study"} {
			s.hub.ctl("receipt", "verify", s.path(name+".receipt"), s.path(original), "--signer", s.hub.id)
			s.cam.ctl("receipt", "export", s.cam.find(name, "hub", "queue", "history")["id"].(string), "-o", s.path("exported"))
			if !bytes.Equal(read(t, s.path("exported")), read(t, s.path(name+".receipt"))) {
				t.Errorf("the receipt for %s has changed", name)
			}
			check(t, os.Remove(s.path("exported")))
		}
	})
}

func TestSiteOfEachReleaseGoesOnWhereItStopped(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		cam, hub := s.cam, s.hub
		had := hub.holding("inbox")
		for _, d := range s.daemons() {
			d.start()
		}
		hub.link.with(func() { hub.link.recording = []byte{} })
		cam.ctl("peer", "set", "hub", "--address", hub.link.address())

		// The picture costs 9 kB without the stored reference, and 1.2 kB more without the stored context.
		if sent := cam.ctl("send", "--wait", "--to", "hub", s.path("files/scene/2.pgm"))[0]; sent["wire_bytes"].(float64) > 1100 || sent["attempts"] != 1.0 {
			t.Errorf("the next picture of a known scene went as %v", sent)
		}
		var hello int // the length of the first TLS record
		if hub.link.with(func() { hello = int(binary.BigEndian.Uint16(hub.link.recording[3:])) }); hello > 1000 {
			t.Errorf("a ClientHello of %d bytes resumes no session", hello)
		}
		if sent := cam.ctl("send", "--wait", "--to", "hub", s.path("files/delivered.pgm"))[0]; sent["skipped"] != true {
			t.Errorf("cam has forgotten a delivery: %v", sent)
		}

		s.receives(hub, "offered/0.pgm") // it was asked for before the upgrade
		if cam.find("offered/1.pgm", "hub", "queue")["status"] != "offered" || cam.find("refused.bin", "hub", "queue")["status"] != "failed" {
			t.Errorf("the queue is %v", cam.ctl("queue"))
		}
		hub.ctl("fetch", "cam/offered/1.pgm")
		cam.ctl("queue", "retry", "--to", "hub")
		s.receives(hub, "offered/1.pgm", "refused.bin")

		if len(filesIn(s.path("moved"))) != 2 {
			t.Fatal("a file was deleted before away had it")
		}
		s.awayReceivesItsBacklog()
		s.away.ctl("fetch", "cam/unoffered.pgm")
		s.receives(s.away, "unoffered.pgm")
		eventually(t, "the watch has deleted what both have", func() bool { return len(filesIn(s.path("moved"))) == 0 })

		l := newLedger(t)
		for folder, fidelity := range map[string]string{"kept": "exact", "lossy": "bounded"} {
			write(t, s.path(folder+"/new.png"), l.png(24))
			hub.prints("name:"+folder+"/new.png", "inbox")
			if got := hub.find(folder+"/new.png", "cam", "inbox"); got["fidelity"] != fidelity || len(filesIn(s.path(folder))) != 3 {
				t.Errorf("the watch on %s sent %v, and left %v", folder, got, filesIn(s.path(folder)))
			}
		}
		cam.drain()
		arrivals := hub.ctl("inbox")
		if len(arrivals) != had+6 || hub.holding("inbox") != had+6 || hub.holding("previews") != 0 {
			t.Errorf("want 6 files more than %d, and no previews: %v", had, filesIn(hub.dir))
		}
		var want []string
		for _, a := range arrivals[1:] {
			want = append(want, "cam/"+a["name"].(string))
		}
		if got := hub.consume("archive", want[len(want)-1]); !slices.Equal(got, want) {
			t.Errorf("the consumer was given %v, want %v", got, want)
		}
		cam.trusts(hub)
		cam.trusts(s.away)
	})
}

func TestSiteOfEachReleaseDeliversFromItsSpoolAndSecondCopy(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		check(t, os.Remove(s.cam.path("edged.db")))
		s.cam.start()
		s.away.start()
		s.showsAsBefore(s.cam, "peer list", "watch list")
		s.awayReceivesItsBacklog()
	})
}

func TestBackupsOfEachReleaseAreRestored(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		for _, d := range s.daemons() {
			check(t, os.RemoveAll(d.dir))
			d.ctl("restore", s.path(d.name+".backup"))
			d.configure(brisk...)
			d.start()
			s.showsAsBefore(d, "peer list", "watch list", "queue history")
		}
		// A backup holds no files, so those that were queued are listed as lost.
		for _, lost := range []line{s.cam.find("urgent.pgm", "away", "queue"), s.cam.find("offered/1.pgm", "hub", "queue"), s.hub.find("signed.pgm", "away", "queue")} {
			if lost["status"] != "failed" {
				t.Errorf("a file that is gone shows as %v", lost)
			}
		}
		s.hub.prints("name:archive", "consumer", "list")
		s.cam.exportsReceipt()
	})
}

func TestDriveOfEachReleaseIsImported(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		for _, d := range s.daemons() {
			d.start()
		}
		s.hub.ctl("import", s.path("drive"))
		s.hub.drain()
		s.hub.prints("name:signed.pgm", "queue", "history")

		s.away.ctl("import", s.path("drive"))
		s.receives(s.away, "carried/*")
		s.cam.ctl("import", s.path("drive"))
		for _, name := range []string{"carried/0.pgm", "carried/1.pgm", "moved/0.png", "moved/1.png"} {
			if s.cam.find(name, "away", "queue", "history") == nil {
				t.Errorf("cam has no receipt for %s", name)
			}
		}
	})
}
