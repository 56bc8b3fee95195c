package outbox

import (
	"crypto/sha256"
	"testing"

	"github.com/edged/edged/storage/db"
)

func TestStrayKeysAreDroppedAndNoOthers(t *testing.T) {
	d, err := db.Open(t.TempDir(), db.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	l := &loader{Outbox: &Outbox{opt: Options{DB: d}, index: index{d.StoreKey()}}}
	named := func(name string, counter uint64) entry {
		e := makeEntry(plain{Phase: queued, Order: counter})
		e.ID, e.Name, e.SHA256, e.Transfer.Counter = name+"-0", []byte(name), make([]byte, sha256.Size), counter
		return e
	}
	whole, gone, keyless := named("whole", 1), named("gone", 2), named("keyless", 3)
	// A repair has lost one entry, and the keys of another. So there are as many keys as the entries call for.
	err = l.commit(func(tx *db.Tx) {
		for _, e := range []entry{whole, gone, keyless} {
			l.index.put(tx, e)
		}
		tx.Delete(entryBucket, []byte(gone.ID))
		l.index.unlist(tx, keyless, true)
	})
	if err == nil {
		_, _, err = l.count()
	}
	if err != nil {
		t.Fatal(err)
	}
	for b, want := range l.index.keys(whole) {
		if err := l.dropStrayKeys(b); err != nil {
			t.Fatal(err)
		}
		left := 0
		for r, err := range d.Records(b, db.Keys{}) {
			if left++; err != nil || string(r.Value) != whole.ID {
				t.Errorf("%v has a key that leads to %q: %v", b, r.Value, err)
			}
		}
		if left != len(want) {
			t.Errorf("%v has %d keys, want %d", b, left, len(want))
		}
	}
}
