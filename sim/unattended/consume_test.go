package unattended_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestKilledConsumerMissesNothing(t *testing.T) {
	t.Parallel()
	files, kills := scaled(100, 1000), scaled(10, 100)
	cam, hub := newPair(t, brisk...)
	dir, log := t.TempDir(), filepath.Join(t.TempDir(), "handled")
	for i := range files {
		write(t, filepath.Join(dir, fmt.Sprint(i)), fmt.Appendln(nil, i))
	}
	write(t, log, nil)
	handled := func() []string { return strings.Fields(string(read(t, log))) }
	distinct := func() int { return len(slices.Compact(handled())) }
	cam.ctl("send", dir, "--to", hub.name, "--no-wait")

	random, cut := rand.New(rand.NewPCG(1, 2)), 0
	for i := range kills + 1 {
		// The command reads the file, so one that was deleted too early would be missed.
		cmd := exec.Command(filepath.Join(bin, "edgectl"), "--dir", hub.dir, "consume", "c", "--delete", "--", "cat")
		out, err := os.OpenFile(log, os.O_WRONLY|os.O_APPEND, 0)
		check(t, err)
		cmd.Stdout, cmd.SysProcAttr = out, &syscall.SysProcAttr{Setpgid: true}
		check(t, cmd.Start())
		kill := func() {
			if cmd.ProcessState == nil {
				_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
				_ = cmd.Wait()
				out.Close()
			}
		}
		t.Cleanup(kill)
		if i == kills {
			break
		}
		goal := min(files, distinct()+1+random.IntN(files/kills/2))
		for deadline := time.Now().Add(patience()); distinct() < goal; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the consumer stays at %d files", distinct())
			}
		}
		if i%5 == 4 {
			hub.restart()
		}
		if kill(); distinct() < files {
			cut++
		}
	}
	cam.drain()
	eventually(t, "the inbox is empty", func() bool { return hub.holding("inbox") == 0 })
	inOrder := slices.Compact(handled())
	if len(inOrder) != files || len(slices.Compact(slices.Sorted(slices.Values(inOrder)))) != files {
		t.Errorf("of %d files it handled %v", files, inOrder)
	}
	t.Logf("%d kills, %d of them with files left; %d runs of the command for %d files", kills, cut, len(handled()), files)
}

func TestPreviousReleaseGetsTheFilesOfATaggedBatch(t *testing.T) {
	bothWays(t, func(t *testing.T, cam, hub *daemon) {
		from, to := cam, hub
		if from.bin != bin {
			from, to = hub, cam
		}
		hub.ctl("peer", "add", cam.name, cam.id)
		cam.ctl("peer", "add", hub.name, hub.id, hub.link.address())
		dir := filepath.Join(t.TempDir(), "study")
		check(t, os.Mkdir(dir, 0o700))
		write(t, filepath.Join(dir, "slice"), []byte("slice"))
		sent := from.ctl("send", dir, "--to", to.name, "--batch", "--tag", "a=b", "--wait")
		warnings := map[any]string{"study/slice": "tags did not arrive", "study.sha256": "did not confirm the batch"}
		for _, l := range sent {
			if l["status"] != "delivered" || !strings.Contains(l["warning"].(string), warnings[l["name"]]) {
				t.Errorf("the sender says %v", l)
			}
		}
		if len(sent) != 2 || string(read(t, to.path("inbox/"+from.name+"/study/slice"))) != "slice" {
			t.Errorf("the files did not arrive: %v", sent)
		}
	})
}
