package unattended_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/edged/edged/storage/db"
)

func TestLinkCutAtNinetyPercent(t *testing.T) {
	t.Parallel()
	const size = 10_000_000
	cam, hub := newPair(t, brisk...)
	l, dir := newLedger(t), t.TempDir()
	for name, killed := range map[string][]*daemon{"no restart": nil, "both killed": {cam, hub}} {
		before := hub.link.count()
		hub.link.with(func() { hub.link.downAt = before + size*9/10 })
		l.accept(cam.ctl("send", "--no-wait", "--to", "hub", l.put(dir, l.noise(size)).path))
		eventually(t, "the link is cut", func() bool { return hub.link.count() >= before+size*9/10 })
		if hub.holding("inbox") > 0 {
			t.Fatal("the file arrived before the cut")
		}
		for _, d := range killed {
			d.restart()
		}
		hub.link.with(func() { hub.link.downAt = 0 })
		l.balance(cam, hub)
		extra := 100 * float64(hub.link.count()-before-size) / size
		if t.Logf("%s: %.1f%% more bytes than the file has", name, extra); extra > 15 {
			t.Error("the limit is 15%")
		}
	}
}

func TestWildClocksExpireNothing(t *testing.T) {
	t.Parallel()
	cam, hub := newPair(t, append([]string{`inbox_retention = "1GB"`}, brisk...)...)
	l, dir, watched := newLedger(t), t.TempDir(), t.TempDir()
	clocks := map[*daemon]string{cam: filepath.Join(dir, "cam's clock"), hub: filepath.Join(dir, "hub's clock")}
	set := func(d *daemon, year int) {
		write(t, clocks[d], strconv.AppendInt(nil, time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC).Unix(), 10))
	}
	cam.restart(clockFile + "=" + clocks[cam])
	cam.ctl("watch", "add", watched, "--to", "hub", "--delete")
	years := []int{1970, 2060, 1999, 2300, 1970}
	for i, year := range years {
		// Files are queued under one date, and delivered under another.
		hub.kill()
		set(cam, year)
		l.accept(cam.ctl("send", "--no-wait", "--to", "hub", l.put(dir, l.picture(48)).path))
		l.put(watched, fmt.Appendf(nil, "\xff\xd8\xff\xd9%s", make([]byte, i))).accepted = true
		set(cam, years[(i+1)%len(years)])
		set(hub, years[(i+2)%len(years)])
		if i%2 == 0 {
			cam.restart(clockFile + "=" + clocks[cam])
		}
		hub.start(clockFile + "=" + clocks[hub])
		eventually(t, "the watched folder is empty", func() bool { return len(filesIn(watched)) == 0 })
		cam.drain()
	}
	listed, remembered := len(hub.ctl("inbox")), len(cam.ctl("queue", "history"))
	if accepted := l.balance(cam, hub); accepted != 2*len(years) || listed != accepted || remembered != accepted {
		t.Errorf("of %d files, %d were accepted, %d are listed and %d remembered", 2*len(years), accepted, listed, remembered)
	}
	cam.trusts(hub)
	hub.trusts(cam)
}

func TestNoPlainBytesOrKeysOnWireSpoolOrLogs(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "passphrase"), []byte("correct horse"))
	cam, hub := newPair(t, append([]string{`log_level = "debug"`, fmt.Sprintf("passphrase_file = %q", filepath.Join(dir, "passphrase"))}, brisk...)...)
	l := newLedger(t)
	hub.kill()
	hub.link.with(func() { hub.link.recording = []byte{} })
	secrets := map[string][]byte{"the passphrase": []byte("correct horse")}
	for name, content := range map[string][]byte{"noise": l.noise(200_000), "a picture": l.picture(128)} {
		l.accept(cam.ctl("send", "--no-wait", "--to", "hub", l.put(dir, content).path))
		for at := 0; at < len(content)-18; at += len(content) / 7 {
			secrets[fmt.Sprint(name, " at ", at)] = content[at : at+18]
		}
	}
	places := map[string][]byte{}
	for _, path := range filesIn(cam.dir) {
		places[path+" while queued"] = read(t, path)
	}
	hub.start()
	eventually(t, "the files arrive", func() bool { return cam.holding("spool") == 0 })
	arrived := filesIn(hub.path("inbox"))
	control := append(read(t, arrived[0]), read(t, arrived[1])...)
	l.balance(cam, hub)

	for _, d := range []*daemon{cam, hub} {
		d.kill()
		places[d.name+"'s log"] = d.log()
		for _, path := range filesIn(d.dir) {
			places[path] = read(t, path)
		}
		keys, err := db.Open(d.dir, db.Options{Passphrase: []byte("correct horse")})
		check(t, err)
		for name, key := range map[string][32]byte{"identity": keys.Identity().Seed(), "store": keys.StoreKey().Reveal(), "sealing": keys.SealKey().Seed().Reveal()} {
			secrets[d.name+"'s "+name+" key"] = key[:]
		}
		check(t, keys.Close())
	}
	hub.link.with(func() { places["the wire"] = hub.link.recording })
	if len(places["the wire"]) < 200_000 || !shows(control, secrets["noise at 0"]) {
		t.Fatal("the search would find nothing")
	}
	for place, content := range places {
		for name, secret := range secrets {
			if shows(content, secret) {
				t.Errorf("%s shows %s", place, name)
			}
		}
	}
}

// shows reports whether content holds secret as it is, in hexadecimal or in base 64.
func shows(content, secret []byte) bool {
	forms := [][]byte{secret, hex.AppendEncode(nil, secret)}
	for skip := range 3 { // base 64 depends on where the secret starts
		forms = append(forms, base64.StdEncoding.AppendEncode(nil, secret[skip:skip+9]))
	}
	for _, form := range forms {
		if bytes.Contains(content, form) {
			return true
		}
	}
	return false
}
