package db

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/edged/edged/internal/durable/faults"
)

// filled returns a closed database with records on many pages, and its peers.
func filled(t *testing.T) (*DB, map[string]string) {
	t.Helper()
	d := open(t, t.TempDir(), Options{})
	for round := range 3 {
		check(t, d.Update(func(tx *Tx) error {
			for i := range 30 {
				key := fmt.Appendf(nil, "%d-%d", i, round)
				tx.Put(peers, key, bytes.Repeat(key, 20))
				tx.Put(history, key, bytes.Repeat(key, 20))
			}
			return nil
		}))
	}
	all := contents(t, d, peers)
	check(t, d.Close())
	return d, all
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	b, err := os.ReadFile(path)
	check(t, err)
	return b
}

func TestAnyDamageKeepsKeysAndVitalRecords(t *testing.T) {
	old, want := filled(t)
	sound, copied := read(t, old.path(dbFile)), read(t, old.path(copyFile))
	random := rand.New(rand.NewPCG(3, 4))
	const pageSize = 4096
	used := len(bytes.TrimRight(sound, "\x00"))
	cases := map[string][]byte{"empty": {}, "one page": sound[:pageSize], "half": sound[:used/2], "text": []byte("not a database")}
	for at := 0; at < used; at += pageSize {
		zeroed, noisy, flipped := bytes.Clone(sound), bytes.Clone(sound), bytes.Clone(sound)
		clear(zeroed[at : at+pageSize])
		for i := 16; i < pageSize; i++ { // all but the page's header
			noisy[at+i] = byte(random.Uint32())
		}
		flipped[at+random.IntN(80)] ^= 1 << random.IntN(8)
		cases[fmt.Sprint("zeros at ", at)], cases[fmt.Sprint("noise at ", at)], cases[fmt.Sprint("bit in ", at)] = zeroed, noisy, flipped
		endless, ring := bytes.Clone(sound), bytes.Clone(sound)
		endless[at+pageHeaderSize-1] = 0x70
		cases[fmt.Sprint("endless page at ", at)] = endless
		if binary.NativeEndian.Uint16(sound[at+8:]) == 1 { // a branch
			binary.NativeEndian.PutUint64(ring[at+pageHeaderSize+8:], uint64(at/pageSize))
			cases[fmt.Sprint("ring at ", at)] = ring
		}
	}
	rebuilt := 0
	for name, damaged := range cases {
		dir := t.TempDir()
		check(t, errors.Join(os.WriteFile(filepath.Join(dir, dbFile), damaged, 0o600), os.WriteFile(filepath.Join(dir, copyFile), copied, 0o600)))
		d, err := Open(dir, Options{})
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if d.Identity().ID() != old.Identity().ID() || !maps.Equal(contents(t, d, peers), want) {
			t.Errorf("%s: the identity or the peers changed", name)
		}
		if d.Epoch() != old.Epoch() {
			rebuilt++
			if !bytes.Equal(read(t, d.path(damagedFile)), damaged) {
				t.Errorf("%s: the damaged file was not set aside", name)
			}
		} else if !maps.Equal(contents(t, d, history), want) {
			t.Errorf("%s: the damage went unnoticed", name)
		}
		check(t, errors.Join(put(d, peers, "new", ""), d.Close()))
	}
	if rebuilt < len(cases)/4 {
		t.Errorf("only %d of %d cases did damage", rebuilt, len(cases))
	}
}

func TestDamageWhileRunningIsReported(t *testing.T) {
	old, _ := filled(t)
	d := open(t, old.dir, Options{})
	file, err := os.OpenFile(d.path(dbFile), os.O_WRONLY, 0)
	check(t, err)
	defer file.Close()
	_, err = file.Write(bytes.ReplaceAll(read(t, d.path(dbFile)), []byte("7-17-17-1"), []byte("7-17-18-1")))
	check(t, err)
	if err := put(d, peers, "7-1", "x"); !errors.Is(err, ErrDamaged) {
		t.Fatalf("got %v", err)
	}
	<-d.Failed()
}

func TestIdentityIsNeverSilentlyReplaced(t *testing.T) {
	for name, spoil := range map[string]func(string) error{
		"removed": os.Remove,
		"emptied": func(path string) error { return os.Truncate(path, 0) },
		"cut":     func(path string) error { return os.Truncate(path, 100) },
	} {
		old, _ := filled(t)
		check(t, errors.Join(spoil(old.path(dbFile)), spoil(old.path(copyFile))))
		for range 2 {
			if _, err := Open(old.dir, Options{}); err == nil || !strings.Contains(err.Error(), "restore a backup") {
				t.Errorf("both files %s: %v", name, err)
			}
		}
	}
}

func TestNewerDatabaseIsLeftAlone(t *testing.T) {
	d := open(t, t.TempDir(), Options{})
	check(t, errors.Join(put(d, nodeBucket, string(versionKey), string(rune(formatVersion+1))), d.Close()))
	if _, err := Open(d.dir, Options{}); !errors.Is(err, errNewer) {
		t.Errorf("got %v", err)
	}
}

func TestFailureAtEachWriteOfARepair(t *testing.T) {
	faults.Each(t, func(t *testing.T, p *faults.Plan) {
		old := open(t, t.TempDir(), Options{})
		check(t, errors.Join(put(old, peers, "a", "b"), old.Close(), os.Truncate(old.path(dbFile), 5000)))
		p.Arm()
		if d, err := Open(old.dir, Options{FS: p.FS}); err == nil {
			check(t, d.Close())
		}
		d := open(t, old.dir, Options{})
		if d.Identity().ID() != old.Identity().ID() || contents(t, d, peers)["a"] != "b" || d.Epoch() == old.Epoch() {
			t.Error("want the same identity and peers, and a new epoch")
		}
	})
}

func TestRestore(t *testing.T) {
	old, want := filled(t)
	old = open(t, old.dir, Options{})
	var backup bytes.Buffer
	check(t, old.Backup(&backup))
	later, err := old.Rotate()
	check(t, err)
	restore := func(dir string, content []byte) error {
		_, err := Restore(dir, bytes.NewReader(content), Options{})
		return err
	}
	if err := restore(old.dir, backup.Bytes()); !errors.Is(err, ErrLocked) {
		t.Errorf("under a running daemon: %v", err)
	}
	check(t, old.Close())

	for _, dir := range []string{filepath.Join(t.TempDir(), "new"), old.dir} {
		check(t, restore(dir, backup.Bytes()))
		d := open(t, dir, Options{})
		if d.Identity().ID() != old.Identity().ID() || !maps.Equal(contents(t, d, peers), want) {
			t.Error("the identity or the peers changed")
		}
		if d.Epoch() == old.Epoch() || d.SealKey().Public().Counter() <= later.Public().Counter() {
			t.Error("want a new epoch, and a sealing key that peers take for newer")
		}
	}
	other, _ := filled(t)
	if err := restore(other.dir, backup.Bytes()); err == nil || !strings.Contains(err.Error(), other.Identity().ID().String()) {
		t.Errorf("over another node: %v", err)
	}
	for _, bad := range [][]byte{nil, []byte("hello"), backup.Bytes()[:backup.Len()-1], bytes.Replace(backup.Bytes(), []byte("7-1"), []byte("8-1"), 1)} {
		if err := restore(t.TempDir(), bad); err == nil {
			t.Errorf("restored %d damaged bytes", len(bad))
		}
	}
}

// revealing returns the files in d's folder in which its identity key can be found.
func revealing(t *testing.T, d *DB) (names []string) {
	t.Helper()
	seed := d.Identity().Seed()
	files, err := os.ReadDir(d.dir)
	check(t, err)
	for _, file := range files {
		content := read(t, d.path(file.Name()))
		if bytes.Contains(content, seed[:]) || bytes.Contains(content, base64.StdEncoding.AppendEncode(nil, seed[:30])) {
			names = append(names, file.Name())
		}
	}
	return names
}

func TestPassphrase(t *testing.T) {
	old, want := filled(t)
	check(t, os.Link(old.path(dbFile), old.path(damagedFile)))
	if names := revealing(t, old); len(names) != 3 {
		t.Fatalf("without a passphrase, the key is in %v", names)
	}
	locked := Options{Passphrase: []byte("correct horse")}
	check(t, open(t, old.dir, locked).Close())
	if names := revealing(t, old); names != nil {
		t.Errorf("the key is still in %v", names)
	}
	for _, wrong := range []string{"", "battery staple"} {
		if _, err := Open(old.dir, Options{Passphrase: []byte(wrong)}); !errors.Is(err, ErrPassphrase) {
			t.Errorf("with %q: %v", wrong, err)
		}
	}
	check(t, ChangePassphrase(old.dir, nil, locked))
	d := open(t, old.dir, Options{})
	if d.Identity().ID() != old.Identity().ID() || !maps.Equal(contents(t, d, history), want) {
		t.Error("the identity or the history changed")
	}
}
