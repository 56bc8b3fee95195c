package inbox

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/edged/edged/storage/db"
)

// ErrSettled says that the sender has itself declared a transfer to be over.
var ErrSettled = errors.New("the sender has declared the transfer settled")

var (
	receipts = db.Vital("inbox.receipts") // Transfer.key → receiptRecord
	floors   = db.Vital("inbox.floors")   // Transfer.series → the lowest unsettled counter
	ranges   = db.Vital("inbox.settled")  // Transfer.key of a settled Range's To → its From
)

// A Receipt is what the inbox tells the sender of a file that it has.
type Receipt struct {
	Body []byte // as given to Commit
	Mark Mark
	Path string // within the sender's folder
}

// A Range is the counters from one up to, but without, another.
type Range struct{ From, To uint64 }

// A receiptRecord holds its arrival too, so that the file can still be put in
// its place after the plain buckets were lost.
type receiptRecord struct {
	Receipt []byte  `json:"receipt"`
	Arrival Arrival `json:"arrival"`
	Mark    Mark    `json:"mark,omitzero"`
}

func (r *receiptRecord) receipt() *Receipt {
	_, path, _ := strings.Cut(r.Arrival.Path, "/")
	return &Receipt{Body: r.Receipt, Mark: r.Mark, Path: path}
}

// Receipt returns the receipt that was committed for t, once its file has
// reached the inbox. It returns nil for a new transfer, or ErrSettled.
func (in *Inbox) Receipt(t Transfer) (*Receipt, error) {
	if err := in.retryLanding(t); err != nil {
		return nil, err
	}
	stored, err := in.storedReceipt(t)
	if stored == nil {
		return nil, err
	}
	return stored.receipt(), nil
}

func (in *Inbox) storedReceipt(t Transfer) (*receiptRecord, error) {
	var stored *receiptRecord
	err := in.db.View(func(tx *db.Tx) error {
		if value := tx.Get(receipts, t.key()); value != nil {
			return json.Unmarshal(value, &stored)
		}
		if t.Counter < tx.Number(floors, t.series()) {
			return ErrSettled
		}
		if r, ok := rangeFrom(tx, t.with(t.Counter+1)); ok && r.From <= t.Counter {
			return ErrSettled
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return stored, nil
}

// rangeFrom returns the first settled range of t's series that ends at or after t.
func rangeFrom(tx *db.Tx, t Transfer) (r Range, ok bool) {
	for key := range tx.From(ranges, t.key()) {
		if to, ok := bytes.CutPrefix(key, t.series()); ok {
			return Range{tx.Number(ranges, key), binary.BigEndian.Uint64(to)}, true
		}
		break
	}
	return r, false
}

// settle records that a sender will not ask for a range of t's series again,
// and forgets its receipts. Ranges that touch become one, and one that reaches
// the floor raises it, so there are no more of them than unsettled transfers.
func (in *Inbox) settle(tx *db.Tx, t Transfer, r Range) {
	floor := tx.Number(floors, t.series())
	if r.To <= max(r.From, floor) {
		return
	}
	for {
		next, ok := rangeFrom(tx, t.with(r.From))
		if !ok || next.From > r.To {
			break
		}
		if next.From <= r.From && r.To <= next.To {
			return
		}
		tx.Delete(ranges, t.with(next.To).key())
		r = Range{min(r.From, next.From), max(r.To, next.To)}
	}
	if r.From <= floor {
		tx.PutNumber(floors, t.series(), r.To)
	} else {
		tx.PutNumber(ranges, t.with(r.To).key(), r.From)
	}
	end := t.with(r.To).key()
	for key := range tx.From(receipts, t.with(r.From).key()) {
		if bytes.Compare(key, end) >= 0 {
			break
		}
		// A staged file without its receipt would be thrown away at the next start.
		if !in.isLanding(t.with(binary.BigEndian.Uint64(key[len(key)-8:]))) {
			tx.Delete(receipts, key)
		}
	}
}

func putJSON(tx *db.Tx, b db.Bucket, key []byte, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encoding a record: %w", err)
	}
	tx.Put(b, key, encoded)
	return nil
}
