package unattended_test

import (
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/edged/edged/node/admin"
)

func TestSystemdIsToldOnceTheAdminSocketWorksAndThenThatAllIsWell(t *testing.T) {
	path := filepath.Join(tempDir(t), "notify")
	systemd, err := net.ListenPacket("unixgram", path)
	check(t, err)
	defer systemd.Close()
	check(t, systemd.SetDeadline(time.Now().Add(patience())))
	t.Setenv("NOTIFY_SOCKET", path)
	t.Setenv("WATCHDOG_USEC", "30000")

	d := newDaemon(t, "gw")
	d.spawn()
	hears := func(want string) {
		message := make([]byte, 64)
		n, _, err := systemd.ReadFrom(message)
		if check(t, err); string(message[:n]) != want {
			t.Errorf("it said %q, want %q", message[:n], want)
		}
	}
	hears("READY=1")
	conn, err := admin.Dial(t.Context(), d.dir)
	check(t, err)
	conn.Close()
	hears("WATCHDOG=1")
	hears("WATCHDOG=1")
}

func TestOnceExitsAsAFlushDoes(t *testing.T) {
	t.Parallel()
	cam, hub := newPair(t, brisk...)
	folder := tempDir(t)
	cam.ctl("watch", "add", folder, "--to", hub.name)
	cam.signal(syscall.SIGTERM)
	once := func(timeout time.Duration) (string, error) {
		out, err := exec.Command(filepath.Join(bin, "edged"), "--dir", cam.dir, "--once", "--timeout", timeout.String()).CombinedOutput()
		return string(out), err
	}
	write(t, filepath.Join(folder, "1"), []byte("a picture"))
	if out, err := once(patience()); err != nil || !strings.Contains(out, "It is safe to switch off.") || hub.holding("inbox") != 1 {
		t.Errorf("%d files arrived (%v): %s", hub.holding("inbox"), err, out)
	}
	hub.kill()
	if out, err := once(time.Second); err == nil || !strings.Contains(out, "edged: not finished after 1s: ") {
		t.Errorf("without the hub (%v): %s", err, out)
	}
}
