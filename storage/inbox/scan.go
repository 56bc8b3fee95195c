package inbox

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"

	"github.com/edged/edged/storage/db"
)

// pageSize is how many records one transaction reads, since the database cannot grow while one is open.
const pageSize = 256

type record struct{ key, value []byte }

// A keyRange is the keys from one up to, but without, another. A nil end is no limit.
type keyRange struct {
	start, end []byte
	backward   bool
}

// withPrefix needs a prefix that is empty or ends in a byte below 0xff.
func withPrefix(prefix string) keyRange {
	r := keyRange{start: []byte(prefix)}
	if prefix != "" {
		r.end = []byte(prefix)
		r.end[len(r.end)-1]++
	}
	return r
}

// scan yields a bucket's records. No transaction is open while the loop's body runs.
func (in *Inbox) scan(b db.Bucket, r keyRange) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		for left := r; ; {
			page, err := in.readPage(b, left)
			if err != nil {
				yield(record{}, err)
				return
			}
			for _, rec := range page {
				if !yield(rec, nil) {
					return
				}
			}
			switch {
			case len(page) < pageSize:
				return
			case left.backward:
				left.end = page[pageSize-1].key
			default:
				left.start = slices.Concat(page[pageSize-1].key, []byte{0})
			}
		}
	}
}

func (in *Inbox) readPage(b db.Bucket, r keyRange) (page []record, err error) {
	err = in.db.View(func(tx *db.Tx) error {
		records := tx.From(b, r.start)
		if r.backward {
			records = tx.Below(b, r.end)
		}
		for key, value := range records {
			if bytes.Compare(key, r.start) < 0 || r.end != nil && bytes.Compare(key, r.end) >= 0 {
				break
			}
			if page = append(page, record{key, value}); len(page) == pageSize {
				break
			}
		}
		return nil
	})
	return page, err
}

// scanArrivals is scan for a bucket of arrivals. It passes over those whose JSON
// lacks some text, which costs far less than decoding them.
func (in *Inbox) scanArrivals(b db.Bucket, r keyRange, text []byte) iter.Seq2[Arrival, error] {
	return func(yield func(Arrival, error) bool) {
		for rec, err := range in.scan(b, r) {
			var a Arrival
			if err == nil {
				if !bytes.Contains(rec.value, text) {
					continue
				}
				err = json.Unmarshal(rec.value, &a)
			}
			if !yield(a, err) || err != nil {
				return
			}
		}
	}
}

// filter yields the arrivals that keep picks, and any error.
func filter(all iter.Seq2[Arrival, error], keep func(Arrival) bool) iter.Seq2[Arrival, error] {
	return func(yield func(Arrival, error) bool) {
		for a, err := range all {
			if (err != nil || keep(a)) && !yield(a, err) {
				return
			}
		}
	}
}
