package db

import (
	"bytes"
	"slices"
	"testing"
)

func TestPagedScansVisitEachRecordOfTheirPrefixOnce(t *testing.T) {
	for _, records := range []int{0, 1, PageSize, 2*PageSize + 1} {
		d, prefix := open(t, t.TempDir(), Options{}), []byte("b")
		var want [][]byte
		check(t, d.Update(func(tx *Tx) error {
			tx.Put(history, []byte("a"), nil)
			tx.Put(history, []byte("c"), nil)
			for i := range records {
				want = append(want, slices.Concat(prefix, numberKey(i)))
				tx.Put(history, want[i], nil)
			}
			return nil
		}))
		var read, swept [][]byte
		for r, err := range d.Records(history, prefix, nil) {
			check(t, err)
			read = append(read, r.Key)
		}
		check(t, d.Sweep(history, prefix, func(tx *Tx, key, _ []byte) {
			swept = append(swept, key)
			tx.Delete(history, key)
		}))
		if left := contents(t, d, history); !slices.EqualFunc(read, want, bytes.Equal) || !slices.EqualFunc(swept, want, bytes.Equal) || len(left) != 2 {
			t.Errorf("of %d records, %d were read and %d swept, and %d are left in all", records, len(read), len(swept), len(left))
		}
	}
}
