package db

import (
	"bytes"
	"fmt"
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
		for r, err := range d.Records(history, WithPrefix(prefix)) {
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

func TestRecordsStayWithinTheirKeysBothWays(t *testing.T) {
	d := open(t, t.TempDir(), Options{})
	var all []string
	check(t, d.Update(func(tx *Tx) error {
		for _, prefix := range []string{"a", "a\xff", "b", "\xff"} {
			for i := range PageSize {
				all = append(all, fmt.Sprintf("%s%03d", prefix, i))
				tx.Put(history, []byte(all[len(all)-1]), nil)
			}
		}
		return nil
	}))
	for prefix, pages := range map[string][2]int{"": {0, 4}, "a": {0, 2}, "a\xff": {1, 2}, "\xff": {3, 4}, "c": {}} {
		for _, backward := range []bool{false, true} {
			keys := WithPrefix([]byte(prefix))
			keys.Backward = backward
			var got []string
			for r, err := range d.Records(history, keys) {
				check(t, err)
				got = append(got, string(r.Key))
			}
			if backward {
				slices.Reverse(got)
			}
			if want := all[pages[0]*PageSize : pages[1]*PageSize]; !slices.Equal(got, want) {
				t.Errorf("prefix %q, backward %v: %d records, want %d", prefix, backward, len(got), len(want))
			}
		}
	}
}
