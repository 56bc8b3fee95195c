package inbox

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/edged/edged/storage/db"
)

// ErrSettled says that the sender has itself declared a transfer to be over.
var ErrSettled = errors.New("the transfer is below the sender's floor")

var (
	receipts = db.Vital("inbox.receipts") // Transfer.key → receiptRecord
	floors   = db.Vital("inbox.floors")   // Transfer.series → the lowest unsettled counter
)

// A receiptRecord holds its arrival too, so that the file can still be put in
// its place after the plain buckets were lost.
type receiptRecord struct {
	Receipt []byte  `json:"receipt"`
	Arrival Arrival `json:"arrival"`
}

// Receipt returns the receipt that was committed for t, once its file has
// reached the inbox. It returns nil for a new transfer, or ErrSettled.
func (in *Inbox) Receipt(t Transfer) ([]byte, error) {
	if l := in.takeOwed(t); l != nil {
		if err := in.land(l); err != nil {
			return nil, err
		}
		return l.Receipt, nil
	}
	stored, err := in.storedReceipt(t)
	if stored == nil {
		return nil, err
	}
	return stored.Receipt, nil
}

func (in *Inbox) storedReceipt(t Transfer) (*receiptRecord, error) {
	var stored *receiptRecord
	err := in.db.View(func(tx *db.Tx) error {
		if t.Counter < tx.Number(floors, t.series()) {
			return ErrSettled
		}
		if value := tx.Get(receipts, t.key()); value != nil {
			return json.Unmarshal(value, &stored)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return stored, nil
}

// raiseFloor forgets the receipts below floor, which their sender will not ask for again.
func raiseFloor(tx *db.Tx, floor Transfer) {
	if floor.Counter <= tx.Number(floors, floor.series()) {
		return
	}
	tx.PutNumber(floors, floor.series(), floor.Counter)
	end := string(floor.key())
	for key := range tx.Scan(receipts, floor.series()) {
		if string(key) >= end {
			break
		}
		tx.Delete(receipts, key)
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
