package db

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// A report says what repairs have cost since the operator last dismissed one.
type report struct {
	Incomplete []string `json:"incomplete,omitempty"` // buckets that may have lost records or changes
	Advice     []string `json:"advice,omitempty"`
}

// maxAdvice is how many pieces of advice are shown.
const maxAdvice = 10

func parseReport(value []byte) (r report) {
	_ = json.Unmarshal(value, &r) // none is an empty one
	return r
}

func (r *report) add(advice string) {
	if advice != "" && !slices.Contains(r.Advice, advice) {
		r.Advice = append(r.Advice, advice)
	}
}

func (r *report) record() record {
	value, _ := json.Marshal(r) // strings always encode
	return record{nodeBucket, reportKey, value}
}

func (r *report) String() string {
	parts := []string{"no record was lost"}
	if len(r.Incomplete) > 0 {
		names := make([]string, len(r.Incomplete))
		for i, name := range r.Incomplete {
			_, names[i], _ = strings.Cut(name, "/")
		}
		parts[0] = "records may be missing or out of date in: " + strings.Join(names, ", ")
	} else if len(r.Advice) > 0 {
		parts = nil
	}
	parts = append(parts, r.Advice[:min(len(r.Advice), maxAdvice)]...)
	if more := len(r.Advice) - maxAdvice; more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, "; ")
}

func (d *DB) storedReport() (value []byte) {
	_ = d.View(func(tx *Tx) error { // a failure shows through Failed
		value = tx.Get(nodeBucket, reportKey)
		return nil
	})
	return value
}

// Repaired says what repairs have cost since the last DismissRepair, or "" if there was none.
func (d *DB) Repaired() string {
	value := d.storedReport()
	if value == nil {
		return ""
	}
	r := parseReport(value)
	return r.String()
}

// Incomplete reports whether Repaired names a bucket.
func (d *DB) Incomplete(b Bucket) bool {
	return slices.Contains(parseReport(d.storedReport()).Incomplete, b.name)
}

// DismissRepair forgets what Repaired says.
func (d *DB) DismissRepair() error {
	return d.Update(func(tx *Tx) error {
		tx.Delete(nodeBucket, reportKey)
		return nil
	})
}
