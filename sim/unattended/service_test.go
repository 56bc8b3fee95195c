package unattended_test

import (
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/edged/edged/node/admin"
)

func TestSystemdIsToldOnceTheAdminSocketWorks(t *testing.T) {
	path := filepath.Join(tempDir(t), "notify")
	systemd, err := net.ListenPacket("unixgram", path)
	check(t, err)
	defer systemd.Close()
	check(t, systemd.SetDeadline(time.Now().Add(patience())))
	t.Setenv("NOTIFY_SOCKET", path)

	d := newDaemon(t, "gw")
	d.spawn()
	message := make([]byte, 64)
	n, _, err := systemd.ReadFrom(message)
	check(t, err)
	if string(message[:n]) != "READY=1" {
		t.Errorf("it said %q", message[:n])
	}
	conn, err := admin.Dial(t.Context(), d.dir)
	check(t, err)
	conn.Close()
}
