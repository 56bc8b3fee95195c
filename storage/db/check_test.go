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
	"testing"
	"testing/synctest"

	"github.com/edged/edged/internal/durable"
)

// large returns a closed database that is checked in slices of two pages, and what each of two buckets holds.
func large(t *testing.T) (*DB, map[string]string) {
	t.Helper()
	before, leavesBefore := minSlice, manyLeaves
	minSlice = 2 * int64(os.Getpagesize())
	t.Cleanup(func() { minSlice, manyLeaves = before, leavesBefore })
	d, all := open(t, t.TempDir(), Options{}), map[string]string{}
	check(t, d.Update(func(tx *Tx) error {
		for i := range 120 {
			// Long keys make for three levels.
			key := fmt.Sprintf("%03d%s", i, strings.Repeat("k", os.Getpagesize()/10))
			all[key] = fmt.Sprintf("<%d>", i)
			tx.Put(peers, []byte(key), []byte(all[key]))
			tx.Put(history, []byte(key), []byte(all[key]))
		}
		return nil
	}))
	check(t, d.Close())
	return d, all
}

// startsUntil restarts a database until done reports true, and returns it open.
func startsUntil(t *testing.T, dir string, done func(*DB) bool) *DB {
	t.Helper()
	for range maxSlices {
		d := open(t, dir, Options{})
		if done(d) {
			return d
		}
		check(t, d.Close())
	}
	t.Fatalf("the damage is not found in %d starts", maxSlices)
	return nil
}

func TestAStartWritesNothingUntilItsFirstCommit(t *testing.T) {
	small, _ := filled(t)
	big, _ := large(t)
	for _, old := range []*DB{small, big} {
		var ops []durable.Op
		d := open(t, old.dir, Options{FS: &durable.FS{Intercept: func(c *durable.Change, apply func() error) error {
			if c.Op != durable.Create && c.Op != durable.Allocate {
				ops = append(ops, c.Op)
			}
			return apply()
		}}})
		d.PutLater(history, []byte("a"), []byte("later"))
		check(t, d.Update(func(*Tx) error { return nil }))
		check(t, errors.Join(put(d, history, "b", "now"), d.Sync(), d.Close()))
		if want := []durable.Op{durable.SyncDir, durable.Commit, durable.Write, durable.Sync}; !slices.Equal(ops, want) {
			t.Errorf("a run with one update did %v, want %v", ops, want)
		}
		if again := open(t, old.dir, Options{}); again.Run() != old.Run()+2 || contents(t, again, history)["a"] != "later" {
			t.Error("the commit lacks the run or the deferred record")
		}
	}
}

func TestSlicesFindDamageThatNobodyReads(t *testing.T) {
	for _, value := range []string{"<0>", "<61>", "<119>"} {
		old, want := large(t)
		spoil(t, old.path(dbFile), value)
		d := startsUntil(t, old.dir, func(d *DB) bool { return d.Repaired() != "" })
		if !maps.Equal(contents(t, d, peers), want) || len(contents(t, d, history)) != len(want)-1 {
			t.Errorf("damage to %s has cost more than one plain record", value)
		}
		check(t, d.Close())

		spoil(t, old.path(copyFile), value)
		check(t, startsUntil(t, old.dir, func(*DB) bool { return bytes.Contains(read(t, old.path(copyFile)), []byte(value)) }).Close())
	}
}

func TestALongRunChecksTheRest(t *testing.T) {
	old, _ := large(t)
	spoil(t, old.path(dbFile), "<90>")
	synctest.Test(t, func(t *testing.T) {
		d := open(t, old.dir, Options{})
		if d.Repaired() != "" {
			t.Fatal("the start has read it all")
		}
		check(t, d.Check(t.Context()))
		<-d.Failed()
		check(t, d.Close())
		if open(t, old.dir, Options{}).Repaired() == "" {
			t.Error("the next start has not repaired it")
		}
	})
}

// Whatever is done to a page that the start passes over, a read or a write gets
// the right answer or ErrDamaged, and the next start repairs it.
func TestUncheckedDamageNeverGivesAWrongAnswer(t *testing.T) {
	old, want := large(t)
	keys, random := slices.Sorted(maps.Keys(want)), rand.New(rand.NewPCG(7, 8))
	sound, copied, size := read(t, old.path(dbFile)), read(t, old.path(copyFile)), os.Getpagesize()
	uses := []func(tx *Tx) bool{
		func(tx *Tx) bool {
			return !slices.ContainsFunc(keys, func(key string) bool { return string(tx.Get(peers, []byte(key))) != want[key] })
		},
		func(tx *Tx) (ok bool) {
			var got []string
			for key := range tx.Scan(peers, nil) {
				got = append(got, string(key))
			}
			return slices.Equal(got, keys)
		},
		func(tx *Tx) bool {
			var got []string
			for key := range tx.Backward(peers) {
				got = slices.Insert(got, 0, string(key))
			}
			return slices.Equal(got, keys)
		},
	}
	met := 0
	for at := 2 * size; at < len(bytes.TrimRight(sound, "\x00")); at += size {
		damaged := bytes.Clone(sound)
		switch page := damaged[at : at+size]; {
		case native.Uint16(page[8:]) == branchPage && random.IntN(2) == 0: // a ring
			native.PutUint64(page[pageHeaderSize+8:], uint64(at/size))
		case random.IntN(2) == 0: // hides the last element
			native.PutUint16(page[10:], native.Uint16(page[10:])-1)
		default: // changes the first key
			page[min(pageHeaderSize+elementSize*int(native.Uint16(page[10:])), size-1)] ^= 4
		}
		dir := t.TempDir()
		check(t, errors.Join(os.WriteFile(filepath.Join(dir, dbFile), damaged, 0o600), os.WriteFile(filepath.Join(dir, copyFile), copied, 0o600)))
		d := open(t, dir, Options{})
		right := false
		manyLeaves = []int{0, 3, len(keys)}[random.IntN(3)]
		err := d.View(func(tx *Tx) error { right = uses[random.IntN(len(uses))](tx); return nil })
		if err == nil && !right || err != nil && !errors.Is(err, ErrDamaged) {
			t.Fatalf("page %d: a wrong answer, with the error %v", at/size, err)
		}
		if check(t, d.Close()); err != nil {
			met++
			d = open(t, dir, Options{})
			if !maps.Equal(contents(t, d, peers), want) || d.Repaired() == "" {
				t.Errorf("page %d: the next start has not repaired it", at/size)
			}
			check(t, d.Close())
		}
	}
	if met < 10 {
		t.Errorf("only %d reads met damage", met)
	}
}

// Commits move, split and merge pages while they are being checked one by one.
func TestSoundPagesAreNeverTakenForDamaged(t *testing.T) {
	old, want := large(t)
	random := rand.New(rand.NewPCG(9, 10))
	for run := range 12 {
		manyLeaves = []int{0, 3, len(want)}[run%3]
		d := open(t, old.dir, Options{})
		if !d.checkedInPart {
			t.Fatal("the start has read it all")
		}
		for range 8 {
			check(t, d.Update(func(tx *Tx) error {
				from, deleting := random.IntN(120), random.IntN(3) == 0
				for i := range random.IntN(20) {
					if key := fmt.Sprintf("%03d%s", from+i, strings.Repeat("k", os.Getpagesize()/10)); deleting {
						tx.Delete(history, []byte(key))
						delete(want, key)
					} else {
						want[key] = strings.Repeat("v", random.IntN(900))
						tx.Put(history, []byte(key), []byte(want[key]))
					}
				}
				return nil
			}))
		}
		if !maps.Equal(contents(t, d, history), want) {
			t.Error("the records differ from the model")
		}
		check(t, d.Close())
	}
}

func TestALargeDatabaseThatIsOlderThanItsCopyIsRepaired(t *testing.T) {
	old, _ := large(t)
	earlier := read(t, old.path(dbFile))
	d := open(t, old.dir, Options{})
	check(t, errors.Join(put(d, grants, "a", "evicted"), d.Close(), os.WriteFile(old.path(dbFile), earlier, 0o600)))
	if contents(t, open(t, old.dir, Options{}), grants)["a"] != "evicted" {
		t.Error("the later commit is lost")
	}
}

func TestRecordsMoveToTheirNewBucketOnceInAFolderOrABackup(t *testing.T) {
	before := Kept("before")
	after := Vital("after").Formerly(before)
	old := open(t, t.TempDir(), Options{})
	var backup bytes.Buffer
	check(t, errors.Join(put(old, before, "a", "b"), remove(old, nodeBucket, string(migratedKey)), old.Backup(&backup), old.Close()))
	restored := t.TempDir()
	_, err := Restore(restored, &backup, Options{})
	check(t, err)
	for _, dir := range []string{old.dir, restored} {
		d := open(t, dir, Options{})
		if contents(t, d, after)["a"] != "b" || len(contents(t, d, before)) != 0 {
			t.Error("the record has not moved")
		}
		check(t, errors.Join(put(d, before, "c", "d"), d.Close()))
		if len(contents(t, open(t, dir, Options{}), after)) != 1 {
			t.Error("a later start has moved records again")
		}
	}
}
