package queue

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
)

var (
	// historyBucket holds each delivery by its number: its key in
	// sentBucket, its JSON, a newline, and its receipt.
	historyBucket = db.Plain("history")
	// sentBucket holds the number of the last delivery to each peer of each
	// name, and of each name with each content.
	sentBucket = db.Plain("sent")
)

// A key with a content begins with that of its name alone, so that a delivery
// rewrites one page of the bucket and not two.
const (
	nameKeySize = 12
	sentKeySize = 2 * nameKeySize
)

// A past is a delivery as the history keeps it.
type past struct {
	Status
	SHA256   []byte `json:"sha256"`
	MaxError int    `json:"max_error,omitzero"`
	receipt  []byte
}

func (p *past) status() Status {
	s := p.Status
	s.State, s.Progress = Delivered, 1
	copy(s.SHA256[:], p.SHA256)
	return s
}

func parsePast(value []byte) (*past, error) {
	text, receipt, _ := bytes.Cut(value[sentKeySize:], []byte("\n"))
	p := &past{receipt: receipt}
	return p, json.Unmarshal(text, p)
}

// sentKey stands for a name with one content, or with any if sha is nil.
func sentKey(peer identity.ID, name, sha []byte) []byte {
	sum := sha256.Sum256(slices.Concat(peer[:], name))
	return append(sum[:nameKeySize], sha[:min(len(sha), sentKeySize-nameKeySize)]...)
}

func numberKey(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// remember adds a delivery to the history, and drops the oldest. History is
// limited by count, because a gateway's clock says nothing about age.
func (q *Queue) remember(tx *db.Tx, s Status, maxError int, receipt []byte) {
	s.Time = s.Time.UTC()
	n := tx.NextSequence(historyBucket)
	sent := sentKey(s.Peer, []byte(s.Name), s.SHA256[:])
	text := mustJSON(past{Status: s, SHA256: s.SHA256[:], MaxError: maxError})
	tx.Put(historyBucket, numberKey(n), slices.Concat(sent, text, []byte("\n"), receipt))
	tx.PutNumber(sentBucket, sent, n)
	tx.PutNumber(sentBucket, sent[:nameKeySize], n)

	dropped := 0
	for key, value := range tx.Scan(historyBucket, nil) {
		old := binary.BigEndian.Uint64(key)
		// A lowered limit is reached a little at a time, to keep commits small.
		if dropped++; n-old < uint64(q.opt.Config.HistoryLimit) || dropped > 16 {
			break
		}
		tx.Delete(historyBucket, key)
		for _, sent := range [][]byte{value[:sentKeySize], value[:nameKeySize]} {
			if tx.Number(sentBucket, sent) == old {
				tx.Delete(sentBucket, sent)
			}
		}
	}
}

// lastDelivery returns nil if it finds none, for then the file is sent.
func (q *Queue) lastDelivery(sent []byte) (p *past) {
	err := q.opt.DB.View(func(tx *db.Tx) (err error) {
		if value := tx.Get(historyBucket, numberKey(tx.Number(sentBucket, sent))); value != nil {
			p, err = parsePast(value)
		}
		return err
	})
	if err != nil {
		return nil
	}
	return p
}

// History returns up to limit deliveries, the latest first.
func (q *Queue) History(limit int) (list []Status, err error) {
	err = q.opt.DB.View(func(tx *db.Tx) error {
		for _, value := range tx.Backward(historyBucket) {
			if len(list) >= limit {
				break
			}
			p, err := parsePast(value)
			if err != nil {
				return err
			}
			list = append(list, p.status())
		}
		return nil
	})
	return list, err
}

// Receipt returns the receipt of a delivery, for delivery.VerifyReceipt.
func (q *Queue) Receipt(id string) (receipt []byte, err error) {
	err = q.opt.DB.View(func(tx *db.Tx) error {
		for _, value := range tx.Backward(historyBucket) {
			if !bytes.Contains(value, []byte(id)) {
				continue // far quicker than parsing
			}
			p, err := parsePast(value)
			if err != nil || p.ID == id {
				receipt = p.receipt
				return err
			}
		}
		return fmt.Errorf("%w in the history: %q", ErrNotFound, id)
	})
	return receipt, err
}
