package db

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
)

var (
	grants = Guarded("grants", func(key, _ []byte) ([]byte, string) { return []byte("held"), "check " + string(key) })
	proofs = Kept("proofs")
	lookup = Derived("lookup")
)

func remove(d *DB, b Bucket, key string) error {
	return d.Update(func(tx *Tx) error { tx.Delete(b, []byte(key)); return nil })
}

// spoil changes a byte of each occurrence of text in a file.
func spoil(t *testing.T, path, text string) {
	t.Helper()
	content := read(t, path)
	if !bytes.Contains(content, []byte(text)) {
		t.Fatalf("%s does not hold %q", path, text)
	}
	check(t, os.WriteFile(path, bytes.ReplaceAll(content, []byte(text), []byte("\xff"+text[1:])), 0o600))
}

// evicting returns a closed database in which grant a was revoked and b deleted, between other commits.
func evicting(t *testing.T) *DB {
	t.Helper()
	d := open(t, t.TempDir(), Options{})
	check(t, errors.Join(
		put(d, grants, "a", "trusted"), put(d, grants, "b", "trusted"), put(d, peers, "x", "unrelated"),
		put(d, grants, "a", "evicted"), remove(d, grants, "b"), put(d, grants, "c", "added last"),
		put(d, history, "1", "first delivery"), put(d, history, "2", "second delivery"), put(d, lookup, "1", ""), d.Close()))
	return d
}

func TestRepairSalvagesFromBothFiles(t *testing.T) {
	sound := map[string]string{"a": "evicted", "c": "added last"}
	for name, c := range map[string]struct {
		inFile, inCopy string
		want           map[string]string
		says           string
	}{
		"a history record and the eviction's block":  {"first delivery", "evicted", sound, "in: history"},
		"a history record and the copy's keys":       {"first delivery", "secrets", sound, "in: history"},
		"a history record and the copy's first line": {"first delivery", "edged records", sound, "in: history"},
		"the eviction and an unrelated block":        {"evicted", "unrelated", sound, "no record was lost"},
		"the keys and an unrelated block":            {"secrets", "unrelated", sound, "no record was lost"},
		"the eviction in both":                       {"evicted", "evicted", map[string]string{"a": "held", "c": "added last"}, "in: grants; check a"},
		"a bucket's name and an unrelated block":     {"vital/grants", "unrelated", sound, ""},
	} {
		t.Run(name, func(t *testing.T) {
			old := evicting(t)
			spoil(t, old.path(dbFile), c.inFile)
			spoil(t, old.path(copyFile), c.inCopy)
			check(t, open(t, old.dir, Options{}).Close())
			d := open(t, old.dir, Options{})
			if got := contents(t, d, grants); !maps.Equal(got, c.want) || contents(t, d, peers)["x"] != "unrelated" {
				t.Errorf("got %v", got)
			}
			if contents(t, d, history)["2"] != "second delivery" || len(contents(t, d, lookup)) != 0 {
				t.Error("want the intact history, and no derived record")
			}
			if said := d.Repaired(); said == "" || !strings.HasSuffix(said, c.says) {
				t.Errorf("the report is %q", said)
			}
			if check(t, d.DismissRepair()); d.Repaired() != "" {
				t.Error("the report cannot be dismissed")
			}
		})
	}
}

func TestCopyThatMissedAnEvictionIsNotTrusted(t *testing.T) {
	full := false
	d := open(t, t.TempDir(), Options{FS: faults.New(func(op durable.Op, path string) error {
		if full && op == durable.Write && strings.HasPrefix(filepath.Base(path), copyFile) {
			return syscall.ENOSPC
		}
		return nil
	})})
	check(t, put(d, grants, "a", "trusted"))
	full = true
	check(t, errors.Join(put(d, grants, "a", "evicted"), d.Close(), os.Remove(d.path(dbFile))))
	if got := contents(t, open(t, d.dir, Options{}), grants)["a"]; got != "held" {
		t.Errorf("got %q", got)
	}
}

func TestCopyThatIsCutShortIsNotTrustedWithoutItsDatabase(t *testing.T) {
	old := open(t, t.TempDir(), Options{})
	check(t, put(old, grants, "a", "trusted"))
	before := len(read(t, old.path(copyFile)))
	check(t, put(old, grants, "a", "evicted"))
	content := read(t, old.path(copyFile))
	check(t, old.Close())
	for _, size := range []int{before + 1, before + headerSize, len(content) - 1} {
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, copyFile), content[:size], 0o600))
		if got := contents(t, open(t, dir, Options{}), grants)["a"]; got != "held" {
			t.Errorf("with %d bytes of the eviction, the peer is %q", size-before, got)
		}
	}
}

// Random changes, and then random damage to both files.
func TestRepairNeverRevivesOrLosesInSilence(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	old := open(t, t.TempDir(), Options{})
	model := map[Bucket]map[string]string{grants: {}, peers: {}, history: {}}
	for step := range 60 {
		b := []Bucket{grants, peers, history}[random.IntN(3)]
		check(t, old.Update(func(tx *Tx) error {
			for range 12 {
				key := fmt.Sprint(random.IntN(80))
				if random.IntN(4) == 0 {
					tx.Delete(b, []byte(key))
					delete(model[b], key)
				} else {
					model[b][key] = strings.Repeat(fmt.Sprint(step, "."), 50)
					tx.Put(b, []byte(key), []byte(model[b][key]))
				}
			}
			return nil
		}))
	}
	check(t, old.Close())
	files := map[string][]byte{dbFile: read(t, old.path(dbFile)), copyFile: read(t, old.path(copyFile))}
	held := 0
	for round := range 150 {
		dir := t.TempDir()
		for _, name := range []string{dbFile, copyFile} {
			content := bytes.Clone(files[name])
			used := len(bytes.TrimRight(content, "\x00"))
			for range 1 + random.IntN(6) {
				switch at := random.IntN(used); random.IntN(3) {
				case 0:
					content[at] ^= 1 << random.IntN(8)
				case 1:
					content[min(at&^4095+random.IntN(64), used-1)] ^= 1 << random.IntN(8)
				default:
					clear(content[at&^511 : min(at&^511+512<<random.IntN(4), used)])
				}
			}
			check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		}
		d, err := Open(dir, Options{})
		if err != nil {
			if !strings.Contains(err.Error(), "keys are lost") {
				t.Fatalf("round %d: %v", round, err)
			}
			continue
		}
		for b, want := range model {
			got := contents(t, d, b)
			for key, value := range got {
				if b == grants && value == "held" {
					held++
					got[key] = want[key]
					maps.DeleteFunc(got, func(_, v string) bool { return v == "" })
				} else if b == grants && value != want[key] {
					t.Errorf("round %d: grant %s came back out of date", round, key)
				}
			}
			if !maps.Equal(got, want) && !d.Incomplete(b) {
				t.Errorf("round %d: %s differs, and the report is %q", round, b.name, d.Repaired())
			}
		}
		check(t, d.Close())
	}
	if held == 0 {
		t.Error("no damage left a grant in doubt")
	}
}

func TestDamagedPageCostsOnlyItsOwnRecords(t *testing.T) {
	old := open(t, t.TempDir(), Options{})
	const records, perPage = 200, 4096 / 200
	for _, deleting := range []bool{false, true} {
		check(t, old.Update(func(tx *Tx) error {
			for i := range records + 50 {
				if key := fmt.Appendf(nil, "%03d", i); !deleting {
					tx.Put(history, key, make([]byte, 200))
				} else if i%5 == 0 {
					tx.Delete(history, key)
				}
			}
			return nil
		}))
	}
	want := contents(t, old, history)
	check(t, errors.Join(put(old, peers, "last", ""), old.Close()))
	sound, copied := read(t, old.path(dbFile)), read(t, old.path(copyFile))
	for at := 0; at < len(bytes.TrimRight(sound, "\x00")); at += os.Getpagesize() {
		dir, damaged := t.TempDir(), bytes.Clone(sound)
		clear(damaged[at : at+min(os.Getpagesize(), 4096)])
		check(t, errors.Join(os.WriteFile(filepath.Join(dir, dbFile), damaged, 0o600), os.WriteFile(filepath.Join(dir, copyFile), copied, 0o600)))
		d := open(t, dir, Options{})
		got := contents(t, d, history)
		revived := slices.ContainsFunc(slices.Collect(maps.Keys(got)), func(key string) bool { return want[key] == "" })
		if len(got) < records-perPage*os.Getpagesize()/4096 || revived {
			t.Errorf("zeros at %d leave %d of %d records; a deleted one is back: %v", at, len(got), records, revived)
		}
		check(t, d.Close())
	}
}

func TestRepairWithoutRoomKeepsTheVitalRecords(t *testing.T) {
	old := evicting(t)
	spoil(t, old.path(dbFile), "first delivery")
	tries := 0
	d := open(t, old.dir, Options{FS: faults.New(func(op durable.Op, path string) error {
		if op == durable.Write && filepath.Base(path) == dbFile+durable.TempSuffix {
			if tries++; tries == 1 {
				return syscall.ENOSPC
			}
		}
		return nil
	})})
	if contents(t, d, grants)["a"] != "evicted" || !d.Incomplete(history) || !strings.Contains(d.Repaired(), "no room") {
		t.Errorf("the report is %q", d.Repaired())
	}
}

func TestBackupHoldsKeptBucketsAndLetsCommitsGoOn(t *testing.T) {
	old := open(t, t.TempDir(), Options{})
	const records = 3000
	check(t, old.Update(func(tx *Tx) error {
		for range records {
			tx.Put(proofs, fmt.Append(nil, tx.NextSequence(proofs)), make([]byte, 1000))
		}
		tx.Put(history, []byte("a"), nil)
		return nil
	}))
	var backup bytes.Buffer
	check(t, old.Backup(writerFunc(func(p []byte) (int, error) {
		if len(p) > 2*batchSize {
			t.Errorf("%d bytes were in memory at once", len(p))
		}
		// Growing the file would wait for ever for an open transaction.
		check(t, put(old, history, fmt.Sprint(backup.Len()), strings.Repeat("x", 2<<20)))
		return backup.Write(p)
	})))
	dir := t.TempDir()
	_, err := Restore(dir, &backup, Options{})
	check(t, err)
	d := open(t, dir, Options{})
	if !maps.Equal(contents(t, d, proofs), contents(t, old, proofs)) || len(contents(t, d, history)) != 0 {
		t.Error("want the kept bucket, and not the plain one")
	}
	check(t, d.Update(func(tx *Tx) error {
		if n := tx.NextSequence(proofs); n != records+1 {
			t.Errorf("the sequence goes on at %d", n)
		}
		return nil
	}))
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestLostSequenceGoesOnFromTheHighestKey(t *testing.T) {
	d := open(t, t.TempDir(), Options{})
	check(t, put(d, proofs, "\x00\x00\x00\x00\x00\x00\x00\x07", ""))
	check(t, d.Update(func(tx *Tx) error {
		if n := tx.NextSequence(proofs); n != 8 {
			t.Errorf("got %d", n)
		}
		return nil
	}))
}
