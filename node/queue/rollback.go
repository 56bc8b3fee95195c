package queue

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
)

// A peer counts the files that it has had from us, and each receipt has its
// place in that count. If the count goes back, the peer's data folder was put
// back from a copy, and the files after that place may be gone.

const rolledBack = "the peer was put back from a copy or a backup, and may no longer have it; send the file again"

// progressBucket holds a progress by the peer's ID.
var progressBucket = db.Kept("delivery progress")

type progress struct {
	Highest    inbox.Mark          `json:"highest"`    // in any receipt
	Unreported delivery.TransferID `json:"unreported"` // see transferIDs
}

func readProgress(tx *db.Tx, peer identity.ID) (p progress) {
	_ = json.Unmarshal(tx.Get(progressBucket, peer[:]), &p) // there may be none
	return p
}

func noteProgress(tx *db.Tx, peer identity.ID, m inbox.Mark, unreported delivery.TransferID) {
	p := readProgress(tx, peer)
	if p.Unreported = unreported; m.Count > p.Highest.Count {
		p.Highest = m
	}
	tx.Put(progressBucket, peer[:], mustJSON(p))
}

// check compares the history with what the peer said when a session began.
// Until that is done, the history makes no file needless.
func (s *sender) check(session *delivery.Session) {
	if has, ok := session.Received(); ok {
		if err := s.rollBack(has, func([]*past) bool { return true }); err != nil {
			s.q.opt.Log.Warn("cannot record what a peer has lost", "peer", s.peer.Short(), "err", err)
			s.checkAt = time.Now().Add(s.q.opt.Config.RetryMax)
			return
		}
	}
	s.checked.Store(session)
}

// checkReceipt does the same over a relay, where receipts are all there is.
// They may come out of order, so only a place that is used twice counts.
func (s *sender) checkReceipt(m inbox.Mark) error {
	if m.Count == 0 {
		return nil
	}
	return s.rollBack(inbox.Mark{Run: m.Run, Count: m.Count - 1}, func(later []*past) bool {
		return slices.ContainsFunc(later, func(p *past) bool { return p.Mark.Count == m.Count })
	})
}

// rollBack lists as lost what other runs of the peer took after a mark, if sure
// finds that they are.
func (s *sender) rollBack(has inbox.Mark, sure func(later []*past) bool) error {
	q := s.q
	var later []*past
	err := q.opt.DB.View(func(tx *db.Tx) (err error) {
		if highest := readProgress(tx, s.peer).Highest; highest.Count > has.Count && highest.Run != has.Run {
			later, err = deliveriesAfter(tx, s.peer, has)
		}
		return err
	})
	if err != nil || len(later) == 0 || !sure(later) {
		return err
	}
	q.opt.Log.Warn("a peer was put back from a copy, and has lost files", "peer", s.peer.Short(), "files", len(later))
	defer q.lost.Raise()
	defer s.review.Raise()
	for page := range slices.Chunk(later, pageSize) {
		err := q.commit(func(tx *db.Tx) {
			for _, p := range page {
				q.markLost(tx, p)
			}
		})
		if err != nil {
			return err
		}
	}
	return q.commit(func(tx *db.Tx) {
		p := readProgress(tx, s.peer)
		p.Highest = has
		tx.Put(progressBucket, s.peer[:], mustJSON(p))
	})
}

func deliveriesAfter(tx *db.Tx, peer identity.ID, has inbox.Mark) (later []*past, err error) {
	id, before := []byte(peer.String()), 0
	for key, value := range tx.Backward(historyBucket) {
		if !bytes.Contains(value, id) {
			continue // far quicker than parsing
		}
		p, err := parsePast(value)
		if err != nil {
			return nil, err
		}
		p.number, p.receipt = binary.BigEndian.Uint64(key), nil
		switch {
		case p.Peer != peer || p.Lost || p.Mark.Run == has.Run:
		case p.Mark.Count > has.Count:
			later, before = append(later, p), 0
		case before == 16*delivery.MaxInFlight: // receipts are never that far out of order
			return later, nil
		default:
			before++
		}
	}
	return later, nil
}

// markLost keeps a delivery's receipt, but no longer takes it that the peer has the file.
func (q *Queue) markLost(tx *db.Tx, p *past) {
	value := tx.Get(historyBucket, numberKey(p.number))
	stored, err := parsePast(value)
	if err != nil || stored.Lost {
		return
	}
	stored.Lost = true
	tx.Put(historyBucket, numberKey(p.number), stored.encode())
	name := stored.name()
	latest := tx.Number(sentBucket, value[:sentKeySize]) == p.number
	forgetSent(tx, value, p.number)
	if queued := q.index.find(tx, nameBucket, q.index.nameKey(p.Peer, name, p.SHA256)); latest && queued == nil {
		q.index.put(tx, &row{
			ID: fmt.Sprintf("lost-%016x", p.number), Peer: p.Peer, Name: name, Size: p.Size, SHA256: p.SHA256, Queued: p.Time.UnixNano(),
			State: jobState{Lost: true, Failure: rolledBack},
		})
	}
}
