package unattended_test

import (
	"net"
	"path/filepath"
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
