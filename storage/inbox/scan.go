package inbox

import (
	"bytes"
	"encoding/json"
	"iter"

	"github.com/edged/edged/storage/db"
)

// scanArrivals yields the arrivals in a bucket. It passes over those whose JSON
// lacks some text, which costs far less than decoding them.
func (in *Inbox) scanArrivals(b db.Bucket, r db.Keys, text []byte) iter.Seq2[Arrival, error] {
	return func(yield func(Arrival, error) bool) {
		for rec, err := range in.db.Records(b, r) {
			var a Arrival
			if err == nil {
				if !bytes.Contains(rec.Value, text) {
					continue
				}
				err = json.Unmarshal(rec.Value, &a)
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
