package unattended_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

var siteRecorder = flag.String("record-site", "", "write testdata/site-VERSION.tar.gz with the edged and edgectl in this `folder`, whose name is their version")

// A site is three nodes as one release left them, with all that they were given and wrote. Their keys are public.
//
//	cam/ hub/ away/   the data folders. cam and hub have met; away has only ever had a drive
//	files/            what was sent by hand, in a folder for each fate
//	kept/ lossy/      cam watches these for hub, which has all their files
//	moved/            cam watches this with --delete, for hub and away. Only hub has its files
//	drive/            cam's files for away, and away's receipt for a file of hub's
//	*.backup, *.receipt
//	shown.json        what the release's edgectl listed
type site struct {
	t              *testing.T
	root           string
	cam, hub, away *daemon
}

func newSite(t *testing.T) *site {
	s := &site{t: t, root: tempDir(t)}
	s.cam, s.hub, s.away = newDaemon(t, "cam"), newDaemon(t, "hub"), newDaemon(t, "away")
	for _, d := range s.daemons() {
		d.dir, d.workDir = s.path(d.name), s.root
		check(t, os.Mkdir(d.dir, 0o700))
		d.configure(briskInAnyRelease...)
	}
	return s
}

func (s *site) daemons() []*daemon { return []*daemon{s.cam, s.hub, s.away} }

func (s *site) path(name string) string { return filepath.Join(s.root, name) }

// watchPath names a folder of the site wherever that is unpacked, since a watch stores an absolute path.
func watchPath(name string) string { return "/proc/self/cwd/" + name }

// listings returns the parts of edgectl's lists that an upgrade must keep, by command.
func (d *daemon) listings() map[string][]string {
	d.t.Helper()
	all := map[string][]string{}
	for command, fields := range map[string]string{
		"peer list":        "name id direction coding references",
		"watch list":       "dir to delete fidelity max_error priority newest_first preview tags",
		"queue":            "id name peer bytes sha256 priority tags batch status",
		"queue history":    "id name peer bytes sha256 fidelity wire_bytes stored_as tags batch",
		"inbox":            "seq name peer bytes sha256 fidelity modified tags batch",
		"inbox --previews": "name peer bytes modified state",
		"consumer list":    "name waiting",
	} {
		for _, l := range d.ctl(strings.Fields(command)...) {
			if l["status"] == "waiting" || l["status"] == "sending" {
				l["status"] = "queued"
			}
			var row []string
			for field := range strings.FieldsSeq(fields) {
				row = append(row, fmt.Sprint(field, "=", l[field]))
			}
			all[command] = append(all[command], strings.Join(row, " "))
		}
	}
	return all
}

// consume runs a consumer until it has had last and nothing waits, and returns the names of the files that it was given.
func (d *daemon) consume(name, last string) (names []string) {
	d.t.Helper()
	log := filepath.Join(d.t.TempDir(), "handled")
	write(d.t, log, nil)
	cmd := exec.Command(filepath.Join(d.bin, "edgectl"), "--dir", d.dir, "consume", name, "--", "sh", "-c", `echo "${1#*/inbox/}" >>"$0"`, log)
	check(d.t, cmd.Start())
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // it was killed
	}()
	eventually(d.t, name+" has had "+last, func() bool {
		names = strings.Fields(string(read(d.t, log)))
		return len(names) > 0 && names[len(names)-1] == last && fmt.Sprint(d.ctl("consumer", "list")[0]["waiting"]) == "0"
	})
	return names
}

func TestRecordSite(t *testing.T) {
	if *siteRecorder == "" {
		t.Skip("it runs once for each release, with -record-site")
	}
	s, l := newSite(t), newLedger(t)
	cam, hub, away := s.cam, s.hub, s.away
	put := func(content []byte, name string) string {
		check(t, os.MkdirAll(filepath.Dir(s.path(name)), 0o750))
		write(t, s.path(name), content)
		return s.path(name)
	}
	pictures := func(folder string, count int) string {
		for i := range count {
			put(l.picture(24), fmt.Sprintf("%s/%d.pgm", folder, i))
		}
		return s.path(folder)
	}
	hub.configure(append([]string{`max_file_size = "20 kB"`}, briskInAnyRelease...)...)
	for _, d := range s.daemons() {
		d.bin = *siteRecorder
		d.start()
	}
	for _, pair := range [][2]*daemon{{hub, cam}, {cam, away}, {away, cam}, {hub, away}, {away, hub}} {
		pair[0].ctl("peer", "add", pair[1].name, pair[1].id)
	}
	cam.ctl("peer", "add", "hub", hub.id, hub.link.address())

	// Deliveries, of which a consumer has had the first.
	cam.ctl("send", "--wait", "--to", "hub", "--tag", "trap=7", put(l.picture(32), "files/delivered.pgm"))
	hub.consume("archive", "cam/delivered.pgm")
	cam.ctl("send", "--wait", "--to", "hub", "--batch", pictures("files/study", 3))
	hub.ctl("send", "--wait", "--to", "cam", put(l.noise(100), "files/reply.bin"))
	for _, name := range []string{"delivered.pgm", "study.sha256"} {
		cam.ctl("receipt", "export", cam.find(name, "hub", "queue", "history")["id"].(string), "-o", s.path(name+".receipt"))
	}

	// Three pictures with the same grain, which only a reference can predict. The last is left for the test to send.
	scene := l.picture(128)
	for i := range 3 {
		copy(scene[(i+1)*1000:], l.noise(20))
		if path := put(scene, fmt.Sprintf("files/scene/%d.pgm", i)); i < 2 {
			cam.ctl("send", "--wait", "--to", "hub", path)
		}
	}

	_, _ = cam.try("send", "--wait", "--to", "hub", put(l.noise(20_001), "files/refused.bin")) // it fails
	cam.ctl("send", "--wait", "--to", "hub", "--preview", pictures("files/offered", 2))

	for folder, flags := range map[string]string{
		"kept":  "--to hub --tag site=north",
		"lossy": "--to hub --fidelity bounded --max-error 6 --newest-first",
		"moved": "--to hub --to away --delete --priority low",
	} {
		check(t, os.Mkdir(s.path(folder), 0o750))
		for i := range 2 {
			put(l.png(24), fmt.Sprintf("%s/%d.png", folder, i))
		}
		cam.ctl(append([]string{"watch", "add", watchPath(folder)}, strings.Fields(flags)...)...)
		eventually(t, "hub has signed for "+folder, func() bool {
			return cam.find(folder+"/0.png", "hub", "queue", "history") != nil && cam.find(folder+"/1.png", "hub", "queue", "history") != nil
		})
	}

	// The drive fetches away's key, and then makes half a trip for cam and three quarters of one for hub.
	drive := s.path("drive")
	check(t, os.Mkdir(drive, 0o750))
	away.ctl("export", drive, "--to", "hub")
	away.ctl("export", drive, "--to", "cam")
	hub.ctl("send", "--no-wait", "--to", "away", put(l.picture(24), "files/signed.pgm"))
	hub.ctl("export", drive, "--to", "away")
	away.ctl("import", drive)
	cam.ctl("send", "--no-wait", "--to", "away", pictures("files/carried", 2))
	cam.ctl("export", drive, "--to", "away")

	cam.ctl("send", "--no-wait", "--to", "away", "--priority", "urgent", "--tag", "alarm=yes", put(l.picture(24), "files/urgent.pgm"))
	cam.ctl("send", "--no-wait", "--to", "away", "--batch", pictures("files/series", 8))
	cam.ctl("send", "--no-wait", "--to", "away", "--preview", put(l.picture(24), "files/unoffered.pgm"))
	cam.ctl("send", "--no-wait", "--to", "away", "--to", "hub", pictures("files/both", 4))
	eventually(t, "hub has signed for both/", func() bool {
		return strings.Count(fmt.Sprint(cam.listings()["queue history"]), "name=both/") == 4
	})
	cam.ctl("peer", "set", "hub", "--address", "")

	shown := map[string]map[string][]string{}
	for _, d := range s.daemons() {
		if d == hub { // cam is off, so this request waits
			hub.ctl("fetch", "cam/offered/0.pgm")
		}
		shown[d.name] = d.listings()
		d.ctl("backup", s.path(d.name+".backup"))
		d.signal(syscall.SIGTERM)
		check(t, os.Remove(d.path("edged.toml")))
	}
	text, err := json.MarshalIndent(shown, "", "  ")
	check(t, err)
	put(text, "shown.json")
	// The reserve is 64 MiB of nothing, which a daemon makes again.
	tar(t, "--exclude=reserve", "-czf", "testdata/site-"+filepath.Base(*siteRecorder)+".tar.gz", "--format=posix", "--owner=0", "--group=0", "--numeric-owner", "-C", s.root, ".")
}

// tar keeps what git would not: empty folders, modes, and the times by which a watch knows its files.
func tar(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.Command("tar", args...).CombinedOutput(); err != nil {
		t.Fatalf("tar: %v: %s", err, out)
	}
}

// find returns the line of a list that has a name and a peer, or nil.
func (d *daemon) find(name, peer string, command ...string) line {
	d.t.Helper()
	for _, l := range d.ctl(command...) {
		if l["name"] == name && l["peer"] == peer {
			return l
		}
	}
	return nil
}
