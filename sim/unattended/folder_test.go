package unattended_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// At full size, the events overflow the kernel's queue.
func TestManyFilesDroppedAtOnce(t *testing.T) {
	t.Parallel()
	cam, hub := newPair(t, brisk...)
	l, watched := newLedger(t), t.TempDir()
	cam.ctl("watch", "add", watched, "--to", "hub")
	count, start := scaled(300, 10_000), time.Now()
	for range count {
		l.put(watched, l.noise(2000)).accepted = true
	}
	eventually(t, "all have arrived", func() bool { return hub.holding("inbox") >= count })
	t.Logf("%d files arrived in %v", l.balance(cam, hub), time.Since(start).Round(time.Millisecond))

	// A restart sends none of them again.
	cam.restart()
	l.put(watched, l.noise(2000)).accepted = true
	eventually(t, "one more has arrived", func() bool { return hub.holding("inbox") > 0 })
	l.balance(cam, hub)
}

func TestSlowWriterIsNeverSentHalfDone(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells whether a file is open")
	}
	t.Parallel()
	cam, hub := newPair(t, brisk...)
	l, watched := newLedger(t), t.TempDir()
	cam.ctl("watch", "add", watched, "--to", "hub", "--delete")
	path, content := filepath.Join(watched, "scan.pgm"), l.picture(100)
	l.expect(path, content).accepted = true
	file, err := os.Create(path)
	check(t, err)
	for piece := range slices.Chunk(content, 3000) {
		_, err := file.Write(piece)
		check(t, err)
		cam.restart()
		eventually(t, "the watch has passed the file over", func() bool {
			return strings.Contains(fmt.Sprint(cam.ctl("watch", "list")), "open for writing")
		})
	}
	check(t, file.Close())
	eventually(t, "the file is deleted", func() bool { return len(filesIn(watched)) == 0 })
	l.balance(cam, hub)
}
