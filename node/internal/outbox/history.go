package outbox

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
	nameKeySize    = 12
	contentKeySize = 12
	sentKeySize    = nameKeySize + contentKeySize
)

// A deliveryRecord is a delivery as the history keeps it.
type deliveryRecord struct {
	Status
	RawName     []byte     `json:"raw_name,omitzero"` // if it is not UTF-8
	SHA256      []byte     `json:"sha256"`
	MaxError    int        `json:"max_error,omitzero"`
	Fingerprint []byte     `json:"fingerprint,omitzero"`
	Modified    *int64     `json:"modified,omitzero"`
	Stamp       uint32     `json:"stamp,omitzero"`
	Group       Via        `json:"via,omitzero"`
	Mark        inbox.Mark `json:"mark,omitzero"`
	RunBefore   uint32     `json:"run_before,omitzero"` // the peer's run that Mark's run went on from, if a relayed receipt said so
	Offered     bool       `json:"offered,omitzero"`    // a preview came before it
	Preview     bool       `json:"preview,omitzero"`    // then it has only the entry's ID, and is not listed
	Lost        bool       `json:"lost,omitzero"`       // by the peer, since
	Discarded   string     `json:"discarded,omitzero"`  // why the original never went; then it has no receipt, and is not listed

	number  uint64
	receipt []byte
}

func (e entry) discardRecord() *deliveryRecord {
	return &deliveryRecord{Status: e.status(), Modified: e.Modified, Stamp: e.Stamp, Group: e.Via, Discarded: e.Cause}
}

func (d *deliveryRecord) isDiscard() bool { return d != nil && d.Discarded != "" }

func (d *deliveryRecord) name() []byte {
	if d.RawName != nil {
		return d.RawName
	}
	return []byte(d.Name)
}

func (d *deliveryRecord) status() Status {
	s := d.Status
	s.State, s.Progress, s.StoredAs, s.Via = Delivered, 1, cmp.Or(s.StoredAs, s.Name), d.Group
	copy(s.SHA256[:], d.SHA256)
	if d.isDiscard() {
		s.State, s.Err, s.Progress, s.StoredAs = Discarded, d.Discarded, 0, ""
	}
	return s
}

// skipped is the status of an entry that the delivery has made needless.
func (d *deliveryRecord) skipped(e entry) Status {
	s := d.status()
	s.ID, s.Name, s.Skipped, s.Attempts, s.WireBytes = e.ID, string(e.Name), true, 0, 0
	if d.ID != e.ID {
		s.Earlier = d.ID
	}
	return s
}

func (d *deliveryRecord) encode() []byte {
	return slices.Concat(sentKey(d.Peer, d.name(), d.SHA256), mustJSON(d), []byte("\n"), d.receipt)
}

func parseDelivery(key, value []byte) (*deliveryRecord, error) {
	text, receipt, _ := bytes.Cut(value[min(len(value), sentKeySize):], []byte("\n"))
	d := &deliveryRecord{number: binary.BigEndian.Uint64(key), receipt: receipt}
	return d, json.Unmarshal(text, d)
}

// sentKey stands for a name with one content, or with any if sha is nil.
func sentKey(peer identity.ID, name, sha []byte) []byte {
	sum := sha256.Sum256(slices.Concat(peer[:], name))
	return append(sum[:nameKeySize], sha[:min(len(sha), contentKeySize)]...)
}

func numberKey(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// remember adds a delivery to the history, and drops the oldest. History is
// limited by count, because a gateway's clock says nothing about age.
func (o *Outbox) remember(tx *db.Tx, d *deliveryRecord) {
	d.Time, d.SHA256 = d.Time.UTC(), d.Status.SHA256[:]
	if !utf8.ValidString(d.Name) {
		d.RawName = []byte(d.Name)
	}
	if d.StoredAs == d.Name {
		d.StoredAs = ""
	}
	value := d.encode()
	d.number = tx.Append(historyBucket, value, o.opt.Config.HistoryLimit, func(n uint64, oldest []byte) { forgetSent(tx, oldest, n) })
	if !d.Preview {
		tx.PutNumber(sentBucket, value[:sentKeySize], d.number)
		tx.PutNumber(sentBucket, value[:nameKeySize], d.number)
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
func findDelivery(tx *db.Tx, sent []byte) *deliveryRecord {
	key := numberKey(tx.Number(sentBucket, sent))
	value := tx.Get(historyBucket, key)
	if !bytes.HasPrefix(value, sent) {
		return nil
	}
	if d, err := parseDelivery(key, value); err == nil && !d.Lost {
		return d
	}
	return nil
}

// lastDelivery returns that of an entry's file to its peer, or nil.
func (o *Outbox) lastDelivery(e entry) (d *deliveryRecord) {
	if o.opt.DB.View(func(tx *db.Tx) error { d = findDelivery(tx, sentKey(e.Peer, e.Name, e.SHA256)); return nil }) != nil || d.isDiscard() {
		return nil
	}
	return d
}

// NextDelivery returns a number for Request.NewFrom that is above that of every delivery so far, or 0 if it cannot tell.
func (o *Outbox) NextDelivery() uint64 {
	var last uint64
	err := o.opt.DB.View(func(tx *db.Tx) error {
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
func (o *Outbox) History(limit int) (list []Status, err error) {
	err = o.opt.DB.View(func(tx *db.Tx) error {
		for key, value := range tx.Backward(historyBucket) {
			if len(list) >= limit {
				break
			}
			d, err := parseDelivery(key, value)
			if err != nil {
				return err
			}
			if !d.Preview && !d.isDiscard() {
				list = append(list, d.status())
			}
		}
		return nil
	})
	return list, err
}

// historyFrom returns a page of deliveries from a number on.
func (o *Outbox) historyFrom(number uint64) (page []*deliveryRecord, err error) {
	err = o.opt.DB.View(func(tx *db.Tx) error {
		for key, value := range tx.Page(historyBucket, nil, numberKey(number-1)) {
			d, err := parseDelivery(key, value)
			if page = append(page, d); err != nil {
				return err
			}
		}
		return nil
	})
	return page, err
}

// Receipt returns the receipt of a delivery, for delivery.VerifyReceipt.
func (o *Outbox) Receipt(id string) (receipt []byte, err error) {
	err = o.opt.DB.View(func(tx *db.Tx) error {
		for key, value := range tx.Backward(historyBucket) {
			if !bytes.Contains(value, []byte(id)) {
				continue // far quicker than parsing
			}
			d, err := parseDelivery(key, value)
			if err != nil || d.ID == id && !d.Preview && !d.isDiscard() {
				receipt = d.receipt
				return err
			}
		}
		return fmt.Errorf("%w in the history: %q", ErrNotFound, id)
	})
	return receipt, err
}
