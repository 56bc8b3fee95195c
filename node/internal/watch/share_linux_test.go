package watch_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/edged/edged/node/internal/watch"
)

// inOwnMounts runs the test again in a mount namespace of its own, and reports whether this is that run.
func inOwnMounts(t *testing.T) bool {
	const inside = "EDGED_TEST_OWN_MOUNTS"
	if os.Getenv(inside) != "" {
		return true
	}
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), inside+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	switch out, err := cmd.CombinedOutput(); {
	case cmd.ProcessState == nil:
		t.Skip("no namespaces here:", err)
	case err != nil:
		t.Fatalf("%v\n%s", err, out)
	case strings.Contains(string(out), "--- SKIP"):
		t.Skip(string(out))
	}
	return false
}

// hang covers a folder with a FUSE mount whose server never answers.
func hang(t *testing.T, dir string) (end func()) {
	server, err := syscall.Open("/dev/fuse", syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err == nil {
		err = syscall.Mount("share", dir, "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", server))
	}
	if err != nil {
		t.Skip("no FUSE here:", err)
	}
	return func() {
		check(t, syscall.Unmount(dir, syscall.MNT_DETACH))
		check(t, syscall.Close(server))
	}
}

func (s *site) returns(what string, f func()) {
	done := make(chan struct{})
	go func() { defer close(done); f() }()
	select {
	case <-done:
	case <-time.After(40 * time.Second):
		fmt.Println("a share that hangs keeps this from returning:", what)
		os.Exit(1) // the cleanups would hang too
	}
}

func TestShareThatHangsIsReportedAndHoldsUpNothingElse(t *testing.T) {
	if !inOwnMounts(t) {
		return
	}
	watch.Impatient()
	s := newSite(t, "hub")
	s.opt.Config.WatchRescan = settle
	mount, local := filepath.Dir(s.folder.Path), filepath.Join(t.TempDir(), "local")
	s.opt.Config.Managed = []string{filepath.Join(mount, "managed"), local}
	s.restart()
	check(t, os.Mkdir(local, 0o700))
	manage := func() {
		to := []string{"hub"}
		check(t, s.Watcher().SetManaged([]watch.Folder{{Path: s.opt.Config.Managed[0], Targets: to}, {Path: local, Targets: to}}))
	}
	reported := func() bool {
		for _, w := range s.Watcher().List() {
			if w.Path == s.folder.Path && strings.Contains(w.Problem, "does not answer") {
				return strings.Contains(fmt.Sprint(s.Health().List()), w.Path+" does not answer")
			}
		}
		return false
	}
	s.folder.Delete = true
	s.watch()
	s.write("a", photo("a"))
	s.emptied()
	s.write("b.part", photo("b"))

	end := hang(t, mount)
	s.eventually("the hang is reported", reported)
	s.returns("a stop", func() { _ = s.Close() })
	s.returns("a start", s.restart)
	s.returns("the owner's settings", manage)
	s.returns("watch add", func() {
		if err := s.Watcher().Add(watch.Folder{Path: filepath.Join(mount, "other"), To: s.folder.To}); !strings.Contains(fmt.Sprint(err), "does not answer") {
			t.Errorf("adding a folder on the share: %v", err)
		}
	})
	check(t, os.WriteFile(filepath.Join(local, "c"), []byte(photo("c")), 0o600))
	s.returns("a flush", func() { _, _ = s.Flush(t.Context()) })
	s.arrive(0, photo("a"), photo("c"))
	s.eventually("the hang is reported after the start", reported)
	s.returns("a change of settings", func() { _ = s.Watcher().SetManaged(nil) })

	end()
	check(t, os.Rename(s.path("b.part"), s.path("b")))
	s.emptied()
	s.arrive(0, photo("a"), photo("b"), photo("c"))
	s.eventually("the report ends", func() bool { return len(s.Health().List()) == 0 && s.Watcher().List()[0].Problem == "" })
}

func TestWatchOnABindMountOfTheInboxHoldsItsFiles(t *testing.T) {
	if !inOwnMounts(t) {
		return
	}
	s, bound := newMesh(t, 3), t.TempDir()
	hub := s.hubs[1]
	check(t, syscall.Mount(hub.Inbox().Dir(), bound, "", syscall.MS_BIND, ""))
	t.Cleanup(func() { check(t, syscall.Unmount(bound, syscall.MNT_DETACH)) })
	check(t, os.Mkdir(filepath.Join(bound, "n0"), 0o700))
	check(t, hub.Watcher().Add(watch.Folder{Path: filepath.Join(bound, "n0"), Targets: []string{"n2"}}))
	check(t, hub.Peers().Remove(s.hubs[2].ID()))
	s.write("a.jpg", photo("a"))
	check(t, s.hubs[0].Watcher().Add(watch.Folder{Path: s.folder.Path, Targets: []string{"n1"}}))
	s.arrive(1, photo("a"))
	if holds, err := hub.Inbox().HoldsOn("n0"); err != nil || holds["the watch on "+filepath.Join(bound, "n0")] != 1 {
		t.Errorf("the holds are %v (%v)", holds, err)
	}
}
