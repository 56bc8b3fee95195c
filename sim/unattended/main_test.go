// Package unattended_test runs real edged and edgectl processes through what a
// gateway meets when nobody is there: kills, failing disks, cut links and wild clocks.
//
// By default each test is short. -long runs them at full size:
//
//	go test ./sim/unattended -v -timeout 1h -long
//
// testdata holds data folders, backups and receipts as each release wrote them. The tests open
// them, and deliver what they have queued. To add a release, put its edged and edgectl in a
// folder that is named after its version, and run:
//
//	go test ./sim/unattended -run TestRecordSite -record-site FOLDER
package unattended_test

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/internal/fleettest"
	"github.com/edged/edged/internal/suite"
	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/config"
	node "github.com/edged/edged/node/daemon"
)

var (
	long = suite.Long
	seed = flag.Uint64("seed", 1, "picks the files, and the moments of the kills")

	bin string // holds edged and edgectl
)

// scaled returns short, or full under -long.
func scaled(short, full int) int {
	if *long {
		return full
	}
	return short
}

// The environment of a rigged daemon.
const (
	riggedDir = "RIGGED_DIR"   // its data folder
	failAt    = "RIGGED_AT"    // the number of the change that fails, counted from the end of its start
	failHow   = "RIGGED_HOW"   // "error", "full" or "death"
	clockFile = "RIGGED_CLOCK" // holds the seconds since 1970 that its clock shows
)

func TestMain(m *testing.M) {
	fleettest.Main()
	var err error
	if dir := os.Getenv(riggedDir); dir != "" {
		err = serveRigged(dir)
	} else if bin, err = os.MkdirTemp("", "edged"); err == nil {
		build := exec.Command("go", "build", "-ldflags=-s -w", "-o", bin, "../../cmd/edged", "../../cmd/edgectl")
		build.Stderr = os.Stderr
		if err = errors.Join(os.Chmod(bin, 0o755), build.Run()); err == nil { // a daemon may run as another user
			suite.Run(m)
		}
		os.RemoveAll(bin)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// serveRigged is edged with the disk and the clock that its environment asks for.
// The real one has no way to be given either.
func serveRigged(dir string) error {
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	settings, err := config.Load(filepath.Join(dir, "edged.toml"))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", settings.Listen)
	if err != nil {
		return err
	}
	var started atomic.Bool
	var changes atomic.Int64
	at, _ := strconv.ParseInt(os.Getenv(failAt), 10, 64)
	fault := func(op durable.Op, path string) error {
		if at == 0 || !started.Load() {
			return nil
		}
		n, how := changes.Add(1), os.Getenv(failHow)
		if n == at {
			log.Info("injected", "op", op, "path", path)
		}
		switch {
		case n == at && how == "error":
			return syscall.EIO
		case n >= at && how == "full":
			return syscall.ENOSPC
		case n >= at && how == "death":
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
		return nil
	}
	now := func() time.Time {
		text, _ := os.ReadFile(os.Getenv(clockFile))
		seconds, _ := strconv.ParseInt(string(text), 10, 64)
		return time.Unix(seconds, 0)
	}
	n, err := node.New(node.Options{Dir: dir, Config: settings, Listener: listener, FS: faults.New(fault), Now: now, Log: log})
	if err != nil {
		return err
	}
	socket, err := admin.Listen(dir, false)
	if err != nil {
		return err
	}
	started.Store(true)
	log.Info("started", "id", n.ID(), "listen", n.Addr())
	return admin.NewServer(&admin.Service{Node: n}).Serve(socket)
}
