package outbox

import (
	"bytes"
	"cmp"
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

// progressBucket holds a progress by the peer's ID.
var progressBucket = db.Kept("delivery progress")

type progress struct {
	Highest inbox.Mark `json:"highest"` // in any receipt
	// Later is the first transfer that began after that receipt had come.
	Later delivery.TransferID `json:"later,omitzero"`
	// Seen is the latest mark of the peer's lineage, in which each offer has its preview.
	Seen       inbox.Mark          `json:"seen,omitzero"`
	Unreported delivery.TransferID `json:"unreported"` // see transferIDs
}

var progressJSON db.JSON[progress]

func readProgress(tx *db.Tx, peer identity.ID) progress {
	p, _ := progressJSON.Decode(tx.Get(progressBucket, peer[:])) // there may be none
	return p
}

func noteProgress(tx *db.Tx, peer identity.ID, m inbox.Mark, unreported, upcoming delivery.TransferID) {
	p := readProgress(tx, peer)
	p.Unreported = unreported
	if m.Count > p.Highest.Count {
		p.Highest, p.Later = m, upcoming
	}
	if m.Count > p.Seen.Count {
		p.Seen = m
	}
	tx.Put(progressBucket, peer[:], progressJSON.Encode(p))
}

// compareCount compares the history with what the peer said when a session began.
// The sender skips a file that its history lists only after the peer has shown,
// on this connection, that it has lost nothing. Over a relay it says no such thing.
func (s *sender) compareCount(session *delivery.Session) {
	if has, told := session.Received(); told {
		err := cmp.Or(s.compareLastRun(session.Lineage(), has.Run), s.rollBack(has, func(progress, []*deliveryRecord) bool { return true }))
		if err = cmp.Or(err, s.compareLineage(session.Lineage(), has.Run)); err != nil {
			s.outbox.opt.Log.Warn("cannot record what a peer has lost", "peer", s.peer.Short(), "err", err)
			s.compareAt = time.Now().Add(s.outbox.opt.Config.RetryMax)
			return
		}
		s.intact.Store(session)
	}
	s.compared = session
}

// compareLastRun finds a loss that the count hides, because the peer has since taken files
// whose receipts never came. Its last run that took any shows where the count stood before.
func (s *sender) compareLastRun(l inbox.Lineage, present uint32) error {
	if l.Previous == (inbox.Mark{}) { // no run has taken a file since the lineage began
		return nil
	}
	return s.rollBack(inbox.Mark{Run: l.Last.Run, Count: l.Previous.Count}, func(p progress, later []*deliveryRecord) bool {
		return len(later) > 0 && p.Highest.Run != present // which may have given receipts since its hello
	})
}

// isIntact reports whether the peer is linked, and has shown that it has lost nothing.
func (s *sender) isIntact() bool {
	session := s.intact.Load()
	return session != nil && !session.Ended()
}

// compareReceipt does the same over a relay, where receipts are all there is. They may come out of
// order, so a low place counts only if it is used twice, or its transfer began after a higher one.
func (s *sender) compareReceipt(id delivery.TransferID, m inbox.Mark, l inbox.Lineage) error {
	if m.Count == 0 {
		return nil
	}
	has := inbox.Mark{Run: m.Run, Count: m.Count - 1}
	if l.Last.Run == m.Run {
		has.Count = min(has.Count, l.Previous.Count) // where that run began
	}
	return s.rollBack(has, func(p progress, later []*deliveryRecord) bool {
		return m.Count <= p.Highest.Count && id.Epoch == p.Later.Epoch && id.Counter >= p.Later.Counter ||
			slices.ContainsFunc(later, func(d *deliveryRecord) bool { return d.Mark.Count <= m.Count })
	})
}

// rollBack takes back the deliveries that other runs of the peer took after a mark,
// if sure finds that they are lost.
func (s *sender) rollBack(has inbox.Mark, sure func(p progress, later []*deliveryRecord) bool) error {
	o := s.outbox
	var later []*deliveryRecord
	var p progress
	err := o.opt.DB.View(func(tx *db.Tx) (err error) {
		if p = readProgress(tx, s.peer); isAfter(p.Highest, has) {
			later, err = deliveriesAfter(tx, s.peer, has)
		}
		return err
	})
	later, highest := withoutDescendants(later, has)
	if err != nil || !isAfter(p.Highest, has) || !sure(p, later) {
		return err
	}
	o.opt.Log.Warn("a peer was put back from a copy, and has lost files", "peer", s.peer.Short(), "files", len(later))
	// The history is changed last, so that a crash makes the next run do it all again.
	if err := s.applyToLanes(peerPutBack{s.peer, has}, offeredLane, keptLane); err != nil {
		return err
	}
	for page := range slices.Chunk(later, db.PageSize) {
		if err := s.takeBack(page); err != nil {
			return err
		}
	}
	return s.changeProgress(func(p *progress) { p.Highest = highest })
}

// withoutDescendants leaves out the deliveries to runs that went on from a mark's run, since
// their receipts may have overtaken the mark. It also returns the highest mark that stands.
func withoutDescendants(deliveries []*deliveryRecord, has inbox.Mark) (others []*deliveryRecord, highest inbox.Mark) {
	slices.SortStableFunc(deliveries, func(a, b *deliveryRecord) int { return cmp.Compare(a.Mark.Count, b.Mark.Count) })
	descends, highest := map[uint32]bool{has.Run: true}, has
	for _, d := range deliveries {
		if descends[d.Mark.Run] || d.RunBefore != 0 && descends[d.RunBefore] {
			descends[d.Mark.Run], highest = true, d.Mark
		} else {
			others = append(others, d)
		}
	}
	return others, highest
}

// compareLineage asks the peer about each offer, unless it has gone on from the last receipt.
// That finds what the count hides: it may have risen again, or have outlasted a repair.
// run is the peer's run that stated l, which may have taken more files since.
func (s *sender) compareLineage(l inbox.Lineage, run uint32) error {
	if l == (inbox.Lineage{}) {
		return nil
	}
	o, queue := s.outbox, s.totals()
	var seen inbox.Mark
	err := o.opt.DB.View(func(tx *db.Tx) error { seen = readProgress(tx, s.peer).Seen; return nil })
	switch isNew := (seen == inbox.Mark{}); {
	case err != nil:
	case l.Last.Count > seen.Count+uint64(queue.Files), isNew && queue.offeredFiles > 0: // this node has forgotten receipts
		err = o.doubtOffers()
	case isNew, seen.Run == run, seen.Run == l.Last.Run, l.Includes(seen):
		return nil
	default:
		err = s.doubt(l)
	}
	if err != nil {
		return err
	}
	return s.changeProgress(func(p *progress) { p.Seen = l.Last })
}

// doubtOffers asks about all offers, after a sign that this node has lost records. It may have sent or dropped any of them.
func (o *Outbox) doubtOffers() (err error) {
	for _, s := range o.allSenders() {
		err = cmp.Or(err, s.doubt(inbox.Lineage{}))
	}
	return err
}

// doubt asks about the offers that a lineage does not include.
func (s *sender) doubt(l inbox.Lineage) error {
	if offers := s.totals().offeredFiles; offers > 0 {
		s.outbox.opt.Log.Info("asking a peer which previews it has, since one side may have lost records", "peer", s.peer.Short(), "offers", offers)
	}
	return s.applyToLanes(peerInDoubt{s.peer, l}, offeredLane, keptLane)
}

func (s *sender) changeProgress(change func(*progress)) error {
	return s.outbox.commit(func(tx *db.Tx) {
		p := readProgress(tx, s.peer)
		change(&p)
		tx.Put(progressBucket, s.peer[:], progressJSON.Encode(p))
	})
}

// isAfter reports whether an earlier run of a peer gave a mark beyond what the peer has now.
func isAfter(m, has inbox.Mark) bool { return m.Count > has.Count && m.Run != has.Run }

func deliveriesAfter(tx *db.Tx, peer identity.ID, has inbox.Mark) (later []*deliveryRecord, err error) {
	id, before := []byte(peer.String()), 0
	for key, value := range tx.Backward(historyBucket) {
		if !bytes.Contains(value, id) {
			continue // far quicker than parsing
		}
		d, err := parseDelivery(key, value)
		if err != nil {
			return nil, err
		}
		switch d.receipt = nil; {
		case d.Peer != peer || d.isDiscard() || d.Lost || d.Mark.Run == has.Run:
		case d.Mark.Count > has.Count:
			later, before = append(later, d), 0
		case before == 16*delivery.MaxInFlight: // receipts are never that far out of order
			return later, nil
		default:
			before++
		}
	}
	return later, nil
}

// takeBack lists the files among some deliveries as lost.
func (s *sender) takeBack(deliveries []*deliveryRecord) error {
	o := s.outbox
	var gone []entry
	err := o.commit(func(tx *db.Tx) {
		for _, d := range deliveries {
			if wasLatest := markLost(tx, d.number); wasLatest && o.index.named(tx, d.Peer, d.name(), d.SHA256) == nil {
				e, fx := step(d.entry(), peerPutBack{peer: s.peer})
				if o.index.put(tx, e); fx.has(withdrawOffer) { // the copy of the peer may list its preview
					putWithdrawn(tx, s.peer, d.ID)
				}
				gone = append(gone, e)
			}
		}
	})
	for _, e := range gone { // even after an error, since the commit may have been made
		if j, _ := o.find(e.ID); j != nil {
			s.count(e, +1)
			o.feed.publish(j)
		}
	}
	o.opt.Withdrew(s.peer)
	o.lost.Raise()
	s.review.Raise()
	return err
}

// markLost keeps a delivery's receipt, but no longer takes it that the peer has
// the file. It reports whether that was the file's latest delivery.
func markLost(tx *db.Tx, number uint64) (wasLatest bool) {
	key := numberKey(number)
	value := tx.Get(historyBucket, key)
	d, err := parseDelivery(key, value)
	if err != nil || d.Lost {
		return false
	}
	d.Lost = true
	tx.Put(historyBucket, key, d.encode())
	wasLatest = tx.Number(sentBucket, value[:sentKeySize]) == number
	forgetSent(tx, value, number)
	return wasLatest
}

// entry returns what is left of the entry that was delivered.
func (d *deliveryRecord) entry() entry {
	return entry{
		ID: fmt.Sprintf("lost-%016x", d.number), Name: d.name(), Size: d.Size, SHA256: d.SHA256, Queued: d.Time.UnixNano(), Via: d.Group, Preview: d.Offered,
		state: state{Phase: delivered, Peer: d.Peer},
	}
}
