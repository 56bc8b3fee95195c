package unattended_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/edged/edged/internal/fleettest"
)

// startFleet makes a daemon the owner of a fleet, and runs its server.
func startFleet(t *testing.T, owner *daemon) {
	out := filepath.Join(t.TempDir(), "nats")
	owner.ctl("fleet", "init", owner.name, "--server", fleettest.Addresses(1)[0], "--out", out)
	server, err := fleettest.Command(out, fleettest.ConfigFile(0))
	check(t, err)
	check(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait() // it was killed
	})
}

func enrol(t *testing.T, owner, member *daemon) {
	token := owner.ctl("fleet", "invite", member.name)[0]["token"].(string)
	eventually(t, member.name+" has joined", func() bool {
		_, err := member.try("fleet", "join", token)
		return err == nil
	})
	member.prints(owner.name, "peer", "list")
}

// prints waits until a command's output has some text.
func (d *daemon) prints(text string, command ...string) {
	d.t.Helper()
	eventually(d.t, fmt.Sprint(d.name, command, " prints ", text), func() bool {
		lines, _ := d.try(command...)
		return strings.Contains(fmt.Sprint(lines), text)
	})
}

func TestAFleetOfThePreviousReleaseIsUpgradedOneNodeAtATime(t *testing.T) {
	previous := release(t, previousVariable)
	t.Parallel()
	owner, first, last := newDaemon(t, "owner", briskInAnyRelease...), newDaemon(t, "first", briskInAnyRelease...), newDaemon(t, "last", briskInAnyRelease...)
	owner.bin, last.bin = previous, previous
	owner.start()
	first.start()
	last.start()
	startFleet(t, owner)
	enrol(t, owner, first)
	enrol(t, owner, last)
	first.prints("last", "peer", "list")
	exchangePictures(t, first, owner)
	first.prints("problems:[]", "status")

	// The owner is upgraded with a file queued for a group, of which one member is off.
	last.kill()
	l := newLedger(t)
	l.accept(owner.ctl("send", "--no-wait", "--to", "@default", l.put(t.TempDir(), l.picture(64)).path))
	first.prints("f00000", "inbox")
	owner.bin = bin
	owner.restart()
	last.start()
	l.balance(owner, last)

	file := filepath.Join(t.TempDir(), "settings.toml")
	write(t, file, []byte(`bandwidth_limit = "9 MB/s"`))
	owner.ctl("fleet", "configure", "@default", file, "--wait", "0s")
	owner.prints("map[name:first refusal: state:applied] map[name:last refusal: state:applied]", "fleet", "configure", "@default")
	exchangePictures(t, last, owner)
	owner.ctl("fleet", "revoke", "first")
	last.prints("state:evicted", "peer", "list")

	last.bin = bin
	last.restart()
	last.prints("state:evicted", "peer", "list")
	last.ctl("send", "--wait", "--to", "owner", file)
}

func TestPreviousReleaseRefusesAWatchWhoseExcludeItWouldIgnore(t *testing.T) {
	previous, dir := release(t, previousVariable), t.TempDir()
	t.Parallel()
	owner, old := newDaemon(t, "owner", brisk...), newDaemon(t, "old", append(briskInAnyRelease[:3:3], fmt.Sprintf("managed = [%q]", dir))...)
	old.bin = previous
	owner.start()
	old.start()
	startFleet(t, owner)
	enrol(t, owner, old)
	write(t, filepath.Join(dir, "private"), []byte("private"))
	write(t, filepath.Join(dir, "public"), []byte("public"))
	file := filepath.Join(t.TempDir(), "settings.toml")
	write(t, file, fmt.Appendf(nil, "[[watch]]\npath = %q\nto = 'owner'\nexclude = ['private']", dir))
	_, _ = owner.try("fleet", "configure", "old", file, "--wait", "0s") // it may be refused already
	owner.prints("upgrade this gateway", "fleet", "configure", "old")

	old.bin = bin
	old.restart()
	owner.prints("state:applied", "fleet", "configure", "old")
	old.prints("it is excluded", "watch", "list")
	owner.prints("public", "inbox")
	if owner.holding("inbox") != 1 {
		t.Errorf("the owner has %q", filesIn(owner.path("inbox")))
	}
}
