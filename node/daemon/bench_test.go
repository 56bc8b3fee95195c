package daemon_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
)

// overLoopback returns a function that delivers a file between two nodes on real
// sockets, and returns how to wait for its receipt.
func overLoopback(b *testing.B, raw bool) func(name string, body io.Reader) (wait func() error) {
	var nodes [2]*daemon.Node
	for i := range nodes {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(b, err)
		nodes[i], err = daemon.New(daemon.Options{Dir: b.TempDir(), Config: config.Default(), Listener: l})
		must(b, err)
		b.Cleanup(func() { nodes[i].Close() })
	}
	from, to := nodes[0], nodes[1]
	must(b, to.Peers().Add(peers.Peer{Name: "from", ID: from.ID()}))
	must(b, from.Peers().Add(peers.Peer{Name: "to", ID: to.ID(), Address: to.Addr().String(), Raw: raw}))
	return func(name string, body io.Reader) func() error {
		jobs, err := from.Outbox().Add(b.Context(), outbox.Request{Name: name, Body: body, To: []identity.ID{to.ID()}, Again: true})
		return func() error {
			if err != nil {
				return err
			}
			if s, err := jobs[0].Wait(b.Context()); s.State != outbox.Delivered {
				return fmt.Errorf("%s is %v: %s: %w", name, s.State, s.Err, err)
			}
			return nil
		}
	}
}

func usage(b *testing.B) (u syscall.Rusage) {
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &u))
	return u
}

func cpuTime(b *testing.B) time.Duration {
	u := usage(b)
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

// BenchmarkSmallFiles delivers 1,000 files of 25 KB with coding off, and has
// rsync --fsync copy the same files.
func BenchmarkSmallFiles(b *testing.B) {
	rsync, err := exec.LookPath("rsync")
	if err != nil {
		b.Skip("rsync is not installed")
	}
	source, files := b.TempDir(), make([][]byte, 1000)
	for i := range files {
		files[i] = noise(byte(i), 25_000)
		must(b, os.WriteFile(filepath.Join(source, fmt.Sprint(i)), files[i], 0o600))
	}
	send := overLoopback(b, true)
	var ours, theirs, ourCPU, theirCPU time.Duration
	for round := 0; b.Loop(); round++ {
		start, startCPU := time.Now(), cpuTime(b)
		var adding, waiting errgroup.Group
		adding.SetLimit(16)
		for i, content := range files {
			adding.Go(func() error {
				waiting.Go(send(fmt.Sprintf("%d/%d", round, i), bytes.NewReader(content)))
				return nil
			})
		}
		must(b, adding.Wait())
		must(b, waiting.Wait())
		ours, ourCPU = ours+time.Since(start), ourCPU+cpuTime(b)-startCPU

		start = time.Now()
		peer := exec.Command(rsync, "-a", "--fsync", source+"/", b.TempDir())
		must(b, peer.Run())
		theirs, theirCPU = theirs+time.Since(start), theirCPU+peer.ProcessState.UserTime()+peer.ProcessState.SystemTime()
	}
	b.ReportMetric(ours.Seconds()/theirs.Seconds(), "×rsync")
	b.ReportMetric(ours.Seconds()/float64(b.N), "s")
	b.ReportMetric(ourCPU.Seconds()/float64(b.N), "cpu-s")
	b.ReportMetric(theirs.Seconds()/float64(b.N), "rsync-s")
	b.ReportMetric(theirCPU.Seconds()/float64(b.N), "rsync-cpu-s")
}

// BenchmarkLargeFile delivers 2 GB. Run it alone: it reports the peak memory of
// the process, which holds both nodes.
func BenchmarkLargeFile(b *testing.B) {
	const size = 2_000_000_000
	send := overLoopback(b, false)
	b.SetBytes(size)
	start := cpuTime(b)
	for b.Loop() {
		must(b, send("large", io.LimitReader(rand.NewChaCha8([32]byte{}), size))())
	}
	peak := float64(usage(b).Maxrss)
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	b.ReportMetric(peak/1e6, "peak-MB")
	b.ReportMetric((cpuTime(b)-start).Seconds()/float64(b.N), "cpu-s")
}
