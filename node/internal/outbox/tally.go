package outbox

import (
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/storage/db"
)

var (
	tallyBucket = db.Kept("delivery tally v1")
	tallyKey    = []byte("tally")
	tallyJSON   db.JSON[tally]
)

// Deliveries counts files once for each destination.
type Deliveries struct {
	Files    int64 `json:"files,omitzero"`
	Bytes    int64 `json:"bytes,omitzero"` // of the files
	Previews int64 `json:"previews,omitzero"`
}

// A tally is stored in the commit of each delivery, so a kill neither loses nor repeats one.
type tally struct {
	Total  Deliveries      `json:"total"`
	Month  allowance.Month `json:"month,omitzero"`
	Before Deliveries      `json:"before,omitzero"` // that month
}

// readTally returns the tally as it is in a month. What was delivered before any month was known belongs to the first.
func readTally(tx *db.Tx, month allowance.Month) tally {
	t, _ := tallyJSON.Decode(tx.Get(tallyBucket, tallyKey)) // there may be none yet
	if month != 0 && month != t.Month {
		if t.Month != 0 {
			t.Before = t.Total
		}
		t.Month = month
	}
	return t
}

func (o *Outbox) tally(tx *db.Tx, preview bool, size int64) {
	t := readTally(tx, o.opt.Allowance.Month())
	if preview {
		t.Total.Previews++
	} else {
		t.Total.Files, t.Total.Bytes = t.Total.Files+1, t.Total.Bytes+size
	}
	tx.Put(tallyBucket, tallyKey, tallyJSON.Encode(t))
}

// Tally returns all that was ever delivered, and the part from before the allowance's present month.
func (o *Outbox) Tally(month allowance.Month) (total, before Deliveries, err error) {
	err = o.opt.DB.View(func(tx *db.Tx) error {
		t := readTally(tx, month)
		total, before = t.Total, t.Before
		return nil
	})
	return total, before, err
}
