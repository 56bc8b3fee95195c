package inbox

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/edged/edged/storage/db"
)

// image returns a function that puts a closed inbox's database back as a disk
// image does: in the same inode, and with the id file as it was.
func image(t *testing.T, dir string) (putBack func()) {
	saved := files(t, dir)
	return func() {
		for name := range files(t, dir) {
			if _, ok := saved[name]; !ok {
				check(t, os.Remove(filepath.Join(dir, name)))
			}
		}
		for name, content := range saved {
			if name != "id" {
				check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
			}
		}
	}
}

func TestReaderMissesNothingWhenADiskImageIsPutBack(t *testing.T) {
	for seed := range uint64(8) {
		random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		in, r := open(t, dir, nil, Options{}), &reader{names: map[uint64]string{}}
		counter := uint64(0)
		arrive := func(n int) (names []string) {
			for range n {
				counter++
				names = append(names, fmt.Sprint("f", counter))
				check(t, receive(in, counter, counter, names[len(names)-1], "x"))
			}
			return names
		}
		r.expect(t, in, arrive(int(seed%3))...)
		putBack := image(t, dir) // while it runs, as a snapshot is made
		r.expect(t, in, arrive(2)...)
		for range 3 {
			check(t, in.db.Close())
			putBack()
			in = open(t, dir, nil, Options{})
			names := arrive(1 + random.IntN(4))
			for range random.IntN(3) {
				in = restart(t, in, false)
				names = append(names, arrive(random.IntN(3))...)
			}
			r.expect(t, in, names...)
		}
	}
}

func TestOldSkipsBecomeOneAndNoReaderMissesAFile(t *testing.T) {
	in := open(t, t.TempDir(), nil, Options{})
	var given []uint64
	for i := range uint64(3) {
		in = restart(t, in, false)
		check(t, receive(in, i, i, fmt.Sprint(i), "x"))
		given = append(given, in.Last())
	}
	_, err := in.Remove("cam/0")
	check(t, err)
	// Each turn stands for a run that has received a file.
	check(t, in.db.Update(func(tx *db.Tx) error {
		for range maxSkips + 10 {
			in.mustSkip = true
			tx.PutNumber(counters, lastKey, in.nextSeqLocked())
			in.saveSkip(tx)
		}
		return nil
	}))
	if in = restart(t, in, false); len(in.skips) != maxSkips {
		t.Errorf("%d skips are stored", len(in.skips))
	}
	for since, want := range map[uint64]uint64{given[0]: 0, given[1]: given[1], given[1] + 1: 0, in.Last(): in.Last(), in.Last() - 2: 0} {
		if got := in.Resume(since); got != want {
			t.Errorf("a reader at %d goes on from %d, want %d", since, got, want)
		}
	}
}
