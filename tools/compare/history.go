package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"
)

// A cardCost is what one run of the daemon takes.
type cardCost struct {
	syncs                   int
	read, fromCard, written int64
	cpu                     time.Duration
}

// history is what a wake costs the card, at first and after many files.
func (b *bench) history() {
	const many, rounds = 100_000, 5
	pictures := files(b.sequence("meter-water-lit"))
	header("One run of `edged --once`", "syncs", "MB read", "MB from a cold card", "MB written", "processor seconds")
	// The first rounds fill the references and the sessions. The last is traced, which slows it.
	measure := func(name string, d *daemon, folder string) {
		var cost cardCost
		for round := range rounds {
			if folder != "" {
				check(os.WriteFile(filepath.Join(folder, filepath.Base(pictures[0])), must(os.ReadFile(pictures[0])), 0o600))
				pictures = pictures[1:]
			}
			if round < rounds-1 {
				cost = d.costOfOnce()
			} else {
				cost.syncs = d.syncsOfOnce()
			}
		}
		if folder != "" { // which has to be listed
			cost.fromCard += must(os.Stat(folder)).Size()
		}
		row("%s | %d | %.1f | %.1f | %.2f | %.2f", name, cost.syncs, float64(cost.read)/1e6, float64(cost.fromCard)/1e6, float64(cost.written)/1e6, cost.cpu.Seconds())
	}
	watching := func(flags ...string) (camera, hub *daemon, folder string) {
		camera, hub, folder = b.daemon(`allowance = "5 GB"`), b.daemon(), b.folder()
		hub.ctl("peer", "add", "sender", camera.ID)
		camera.ctl("peer", "add", "receiver", hub.ID, hub.Listen)
		camera.ctl(append([]string{"watch", "add", folder, "--to", "receiver"}, flags...)...)
		camera.stop()
		return camera, hub, folder
	}

	camera, hub, folder := watching("--delete", "--newest-first")
	measure("a picture, as in the camera guide", camera, folder)
	hub.stop()
	measure("its hub", hub, "")

	camera, hub, folder = watching()
	measure("a picture, without `--delete`", camera, folder)
	for i := range many {
		check(os.WriteFile(filepath.Join(folder, fmt.Sprintf("20270101-%06d.txt", i)), fmt.Append(nil, i), 0o600))
	}
	run(filepath.Join(b.work, "edged"), append(camera.onceArgs(), "--timeout", "1h")...)
	measure(fmt.Sprintf("the same, with %d files sent and still in the folder", many), camera, folder)
	hub.stop()
	measure(fmt.Sprintf("its hub, with %d arrivals", many), hub, "")
}

// costOfOnce first drops the database from the kernel's cache, so that its mapped pages count too.
func (d *daemon) costOfOnce() cardCost {
	for _, name := range []string{"edged.db", "edged.copy"} {
		run("dd", "if="+filepath.Join(d.dir, name), "iflag=nocache", "count=0")
	}
	// A process's counts include those of the children that it has waited for.
	counts := func() (read, fromCard, written int64) {
		text := must(os.ReadFile("/proc/self/io"))
		field := func(name string) int64 {
			return must(strconv.ParseInt(string(regexp.MustCompile(name + `: (\d+)`).FindSubmatch(text)[1]), 10, 64))
		}
		return field("rchar"), field("read_bytes"), field("wchar")
	}
	read, fromCard, written := counts()
	var c cardCost
	_, c.cpu = run(filepath.Join(d.b.work, "edged"), d.onceArgs()...)
	c.read, c.fromCard, c.written = counts()
	c.read, c.fromCard, c.written = c.read-read, c.fromCard-fromCard, c.written-written
	return c
}

func (d *daemon) syncsOfOnce() int {
	trace := filepath.Join(d.b.folder(), "trace")
	run("strace", append([]string{"-f", "-o", trace, "-e", "trace=fsync,fdatasync", filepath.Join(d.b.work, "edged")}, d.onceArgs()...)...)
	return bytes.Count(must(os.ReadFile(trace)), []byte("sync("))
}
