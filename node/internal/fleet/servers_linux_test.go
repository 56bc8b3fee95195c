package fleet_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/edged/edged/node/internal/fleet"
)

func TestAServerThatRefusesWritesIsReported(t *testing.T) {
	w := newWorld(t, 1)
	w.config.ProgressTimeout /= 5
	camera, hub := w.twoMembers(fleet.Settings{})
	server := w.servers[0]

	// Its files cannot grow for a while, as on a full disk.
	var limit unix.Rlimit
	must(t, unix.Prlimit(server.PID(), unix.RLIMIT_FSIZE, nil, &limit))
	must(t, unix.Prlimit(server.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 20_000, Max: limit.Max}, nil))
	want := map[string][]byte{"a/picture": noise(1, 50_000)}
	camera.send(hub, "picture", want["a/picture"])
	w.owner.reports("edged-1 refuses writes")
	must(t, unix.Prlimit(server.PID(), unix.RLIMIT_FSIZE, &limit, nil))
	camera.reports("restart any whose disk has been full")

	server.Kill()
	server.Start()
	camera.drain()
	hub.holds(want)
	camera.recovers()
	w.owner.recovers()
}
