package queue

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
)

var (
	// historyBucket holds each delivery by its number: its key in
	// sentBucket, its JSON, a newline, and its receipt.
	historyBucket = db.Kept("history")
	// sentBucket holds the number of the last delivery to each peer of each
	// name, and of each name with each content.
	sentBucket = db.Kept("sent")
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
	RawName     []byte     `json:"raw_name,omitzero"` // if it is not UTF-8
	SHA256      []byte     `json:"sha256"`
	MaxError    int        `json:"max_error,omitzero"`
	Fingerprint []byte     `json:"fingerprint,omitzero"`
	Modified    *int64     `json:"modified,omitzero"`
	Mark        inbox.Mark `json:"mark,omitzero"`
	Lost        bool       `json:"lost,omitzero"` // by the peer, since

	number  uint64
	receipt []byte
}

func (p *past) name() []byte {
	if p.RawName != nil {
		return p.RawName
	}
	return []byte(p.Name)
}

func (p *past) status() Status {
	s := p.Status
	s.State, s.Progress, s.StoredAs = Delivered, 1, cmp.Or(s.StoredAs, s.Name)
	copy(s.SHA256[:], p.SHA256)
	return s
}

// skipped is the status of a request that the delivery has met already.
func (p *past) skipped(name []byte) Status {
	s := p.status()
	s.Name, s.Skipped, s.Attempts, s.WireBytes = string(name), true, 0, 0
	return s
}

func (p *past) encode() []byte {
	return slices.Concat(sentKey(p.Peer, p.name(), p.SHA256), mustJSON(p), []byte("\n"), p.receipt)
}

func parsePast(value []byte) (*past, error) {
	text, receipt, _ := bytes.Cut(value[min(len(value), sentKeySize):], []byte("\n"))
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
func (q *Queue) remember(tx *db.Tx, p *past) {
	p.Time, p.SHA256 = p.Time.UTC(), p.Status.SHA256[:]
	if !utf8.ValidString(p.Name) {
		p.RawName = []byte(p.Name)
	}
	if p.StoredAs == p.Name {
		p.StoredAs = ""
	}
	n, value := tx.NextSequence(historyBucket), p.encode()
	sent := value[:sentKeySize]
	tx.Put(historyBucket, numberKey(n), value)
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
		forgetSent(tx, value, old)
	}
}

// forgetSent removes what leads to the delivery with a value and a number.
func forgetSent(tx *db.Tx, value []byte, n uint64) {
	for _, sent := range [][]byte{value[:sentKeySize], value[:nameKeySize]} {
		if tx.Number(sentBucket, sent) == n {
			tx.Delete(sentBucket, sent)
		}
	}
}

// findDelivery returns nil if it finds none, for then the file is sent.
func findDelivery(tx *db.Tx, sent []byte) *past {
	n := tx.Number(sentBucket, sent)
	value := tx.Get(historyBucket, numberKey(n))
	if p, err := parsePast(value); err == nil && bytes.HasPrefix(value, sent) && !p.Lost {
		p.number = n
		return p
	}
	return nil
}

func (q *Queue) lastDelivery(sent []byte) (p *past) {
	if q.opt.DB.View(func(tx *db.Tx) error { p = findDelivery(tx, sent); return nil }) != nil {
		return nil
	}
	return p
}

// NextDelivery returns a number for Request.NewFrom that is above that of every delivery so far, or 0 if it cannot tell.
func (q *Queue) NextDelivery() uint64 {
	var last uint64
	err := q.opt.DB.View(func(tx *db.Tx) error {
		for key := range tx.Backward(historyBucket) {
			last = binary.BigEndian.Uint64(key)
			break
		}
		return nil
	})
	if err != nil {
		return 0
	}
	return last + 1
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
