package unattended_test

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

var record = flag.String("record", "", "write this version's data folders to testdata/`NAME`")

// Each folder in testdata holds two data folders as one version left them, and
// the files that they were given. cam has a passphrase, has delivered
// delivered.pgm to hub, and has queued.pgm and the folder small in its spool,
// where some of those share a file. Their keys are public.
func TestDataFoldersOfEachVersionStillDeliver(t *testing.T) {
	t.Parallel()
	if *record != "" {
		recordFolders(t, filepath.Join("testdata", *record))
	}
	versions, _ := filepath.Glob("testdata/v*")
	if len(versions) == 0 {
		t.Fatal("testdata is empty")
	}
	for _, version := range versions {
		for _, lose := range []string{"edged.copy", "edged.db"} {
			t.Run(filepath.Base(version)+" without "+lose, func(t *testing.T) {
				cam, hub := goldenPair(t, version)
				for _, d := range []*daemon{hub, cam} {
					check(t, os.CopyFS(d.dir, os.DirFS(filepath.Join(version, d.name))))
					check(t, os.Remove(d.path(lose)))
					d.id = strings.TrimSpace(string(read(t, d.path("id"))))
					d.start()
				}
				cam.ctl("peer", "set", "hub", "--address", hub.link.address())
				cam.drain()
				names, _ := fs.Glob(os.DirFS(version), "small/*")
				names = append(names, "delivered.pgm", "queued.pgm")
				for _, name := range names {
					if !bytes.Equal(read(t, hub.path("inbox/cam/"+name)), read(t, filepath.Join(version, name))) {
						t.Errorf("%s differs", name)
					}
				}
				if listed := hub.ctl("inbox"); len(listed) != len(names) {
					t.Errorf("the inbox lists %v", listed)
				}
				if lose != "edged.db" && cam.ctl("send", "--wait", "--to", "hub", filepath.Join(version, "delivered.pgm"))[0]["skipped"] != true {
					t.Error("cam has forgotten what it delivered")
				}
			})
		}
	}
}

func goldenPair(t *testing.T, version string) (cam, hub *daemon) {
	t.Helper()
	passphrase, err := filepath.Abs(filepath.Join(version, "passphrase"))
	check(t, err)
	return newDaemon(t, "cam", fmt.Sprintf("passphrase_file = %q", passphrase)), newDaemon(t, "hub")
}

func recordFolders(t *testing.T, version string) {
	t.Helper()
	const smallFiles = 8
	small, l := filepath.Join(version, "small"), newLedger(t)
	check(t, os.MkdirAll(small, 0o750))
	for range smallFiles {
		l.put(small, l.picture(8))
	}
	for name, content := range map[string][]byte{"passphrase": []byte("golden\n"), "delivered.pgm": l.picture(32), "queued.pgm": l.picture(260)} {
		write(t, filepath.Join(version, name), content)
	}
	cam, hub := goldenPair(t, version)
	cam.start()
	hub.start()
	hub.ctl("peer", "add", "cam", cam.id)
	cam.ctl("peer", "add", "hub", hub.id, hub.link.address())
	cam.ctl("send", "--wait", "--to", "hub", filepath.Join(version, "delivered.pgm"))
	hub.signal(syscall.SIGTERM)
	cam.ctl("peer", "set", "hub", "--address", "")
	cam.ctl("send", "--no-wait", "--to", "hub", filepath.Join(version, "queued.pgm"), small)
	cam.signal(syscall.SIGTERM)
	if cam.holding("spool") > smallFiles {
		t.Fatal("no entries happened to share a file: record again")
	}
	for _, d := range []*daemon{cam, hub} {
		check(t, os.Remove(d.path("edged.toml")))
		check(t, os.CopyFS(filepath.Join(version, d.name), os.DirFS(d.dir)))
	}
}
