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

func TestPreviousReleaseExchangesTagsBatchesAndPreviews(t *testing.T) {
	bothWays(t, func(t *testing.T, cam, hub *daemon) {
		hub.ctl("peer", "add", cam.name, cam.id)
		cam.ctl("peer", "add", hub.name, hub.id, hub.link.address())
		l, dir := newLedger(t), filepath.Join(t.TempDir(), "study")
		picture := l.put(t.TempDir(), l.picture(64))
		picture.accepted = true
		cam.ctl("send", picture.path, "--to", hub.name, "--preview", "--wait")
		hub.prints("name:f00000", "inbox", "--previews")
		hub.ctl("fetch", "cam/f00000")
		l.balance(cam, hub)

		check(t, os.Mkdir(dir, 0o700))
		write(t, filepath.Join(dir, "slice"), []byte("slice"))
		cam.ctl("send", dir, "--to", hub.name, "--batch", "--tag", "a=b", "--wait")
		if batches := hub.ctl("inbox", "--batches"); len(batches) != 1 || fmt.Sprint(batches[0]["tags"]) != "map[a:b]" {
			t.Errorf("the batches are %v", batches)
		}
		if string(read(t, hub.path("inbox/cam/study/slice"))) != "slice" {
			t.Error("the file differs")
		}
	})
}
