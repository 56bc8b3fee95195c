package unattended_test

import (
	"bytes"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/edged/edged/internal/suite"
)

func TestKillsAtRandomMoments(t *testing.T) {
	cam, hub := newPair(t, brisk...)
	l, sent, watched := newLedger(t), t.TempDir(), t.TempDir()
	cam.ctl("watch", "add", watched, "--to", "hub", "--delete")
	rounds, busy := scaled(10, 200), map[string]int{}
	for range rounds {
		args := []string{"send", "--no-wait", "--to", "hub", l.put(sent, l.picture(64)).path, l.put(sent, l.noise(600_000)).path}
		for range 6 {
			args = append(args, l.put(sent, l.noise(100+l.IntN(50_000))).path)
			l.put(watched, l.noise(100+l.IntN(50_000))).accepted = true
		}
		if l.IntN(8) == 0 {
			hub.ctl("key", "rotate")
		}
		output := make(chan []line)
		go func() {
			lines, _ := cam.try(args...) // its daemon may be killed under it
			output <- lines
		}()

		// The moment goes by the bytes sent, so that it falls within the work on any machine.
		goal, start := hub.link.count()+l.IntN(1_000_000)-100_000, time.Now()
		for hub.link.count() < goal && time.Since(start) < 2*time.Second {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Duration(l.IntN(20_000)) * time.Microsecond)
		victim := []*daemon{cam, hub}[l.IntN(2)]
		victim.kill()
		for _, folder := range []string{"spool", "partial", "staging"} {
			busy[folder] += min(1, victim.holding(folder))
		}
		l.accept(<-output)
		l.collect(hub)
		if l.IntN(4) == 0 { // again, while it recovers
			victim.spawn()
			time.Sleep(time.Duration(l.IntN(50_000)) * time.Microsecond)
			victim.kill()
		}
		victim.start()
	}
	eventually(t, "the watched folder is empty", func() bool { return len(filesIn(watched)) == 0 })
	accepted := l.balance(cam, hub)
	cam.trusts(hub)
	t.Logf("%d rounds, %d files accepted and delivered once; kills that left files in: %v", rounds, accepted, busy)
	if *long && (busy["spool"] == 0 || busy["staging"] == 0 || busy["partial"] == 0) {
		t.Error("the kills missed part of the work")
	}
	if bytes.Contains(append(cam.log(), hub.log()...), []byte("damaged")) {
		t.Error("a kill was taken for damage")
	}
}

// One daemon fails at its first write or sync, then at its second, and so on,
// while a file large enough to have a partial file goes from cam to hub.
func TestFailureAtEachWriteAndSync(t *testing.T) {
	suite.Slow(t)
	t.Parallel()
	kinds := []string{"error", "full", "death"}
	for _, side := range []string{"cam", "hub"} {
		t.Run(side, func(t *testing.T) {
			t.Parallel()
			cam, hub := newPair(t, brisk...)
			victim := map[string]*daemon{"cam": cam, "hub": hub}[side]
			l, dir, injected := newLedger(t), t.TempDir(), 0
			for at, reached := 1, true; reached; at++ {
				reached = false
				for i, how := range kinds {
					// A short run gives each point one kind of failure.
					if (*long || (at+int(*seed))%len(kinds) == i) && failOnce(l, cam, hub, victim, dir, at, how) {
						reached = true
						injected++
					}
				}
			}
			cam.trusts(hub)
			if t.Logf("%d failures injected", injected); injected < 8 {
				t.Error("too few for a file's way through the disk")
			}
		})
	}
}

// failOnce sends one file with a failure at one change, and reports whether that change was reached.
func failOnce(l *ledger, cam, hub, victim *daemon, dir string, at int, how string) bool {
	l.t.Helper()
	from := len(victim.log())
	injected := func() bool { return bytes.Contains(victim.log()[from:], []byte("msg=injected")) }
	victim.restart(fmt.Sprint(failAt, "=", at), failHow+"="+how)
	it := l.put(dir, l.noise(100_000))
	lines, err := cam.try("send", "--no-wait", "--to", "hub", it.path)
	if l.accept(lines); !it.accepted && (victim != cam || !injected()) {
		l.t.Fatalf("refused for no reason: %v", err)
	}
	eventually(l.t, "the file is delivered or held up", func() bool { return cam.holding("spool") == 0 || how != "error" && injected() })
	if how != "error" { // also if it has yet to strike, which it could do at any later write
		l.collect(hub)
		victim.restart()
	}
	l.balance(cam, hub)
	return injected()
}

func TestDamagedDatabasesLoseNothing(t *testing.T) {
	t.Parallel()
	cam, hub := newPair(t, brisk...)
	l, dir := newLedger(t), t.TempDir()
	rogue := newDaemon(t, "rogue")
	rogue.start()
	cam.ctl("peer", "add", "rogue", rogue.id)
	cam.ctl("peer", "evict", "rogue")
	l.accept(cam.ctl("send", "--wait", "--to", "hub", l.put(dir, l.noise(1000)).path))

	// The hub gets the next file, but cam never records its receipt.
	hub.kill()
	cam.drain()
	l.accept(cam.ctl("send", "--no-wait", "--to", "hub", l.put(dir, l.noise(1000)).path))
	cam.restart(failAt+"=1", failHow+"=full")
	hub.start()
	eventually(t, "the second file arrives", func() bool { return hub.holding("inbox") == 2 })
	for _, d := range []*daemon{cam, hub} {
		d.kill()
		database := read(t, d.path("edged.db"))
		copy(database[2*os.Getpagesize():], l.noise(len(database)))
		write(t, d.path("edged.db"), database)
	}
	l.collect(hub)
	hub.start()
	cam.start()
	l.accept(cam.ctl("send", "--wait", "--to", "hub", l.put(dir, l.noise(1000)).path))
	if accepted := l.balance(cam, hub); accepted != 3 {
		t.Errorf("%d files of 3 were accepted", accepted)
	}
	if cam.peer("rogue")["state"] != "evicted" || !bytes.Contains(cam.log(), []byte("edged.db.damaged")) {
		t.Error("the eviction must be kept, and the damage reported")
	}
}
