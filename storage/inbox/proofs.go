package inbox

import (
	"encoding/binary"
	"slices"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
)

// A receipt goes as soon as its sender has settled the transfer. A proof stays
// for much longer, for a sender that has forgotten the delivery.
var (
	proofs     = db.Plain("inbox.proofs")      // a peer's ID and a fingerprint → proofHead, path, proof; and see memberKey
	proofOrder = db.Plain("inbox.proof order") // a rising number → a key of proofs
	counts     = db.Vital("inbox.counts")      // a peer's ID → the files that have come from it
)

// A Mark is a place in the files that have come from one peer.
type Mark struct {
	Run   uint32 `json:"run"` // random, and new at each start
	Count uint64 `json:"count"`
}

type proofHead struct {
	Mark           Mark
	Epoch, Counter uint64
	PathLength     uint16
}

// Mark returns how many files have come from a peer. It goes back only if the
// data folder does.
func (in *Inbox) Mark(peer identity.ID) (Mark, error) {
	m := Mark{Run: in.run}
	err := in.db.View(func(tx *db.Tx) error {
		m.Count = tx.Number(counts, peer[:])
		return nil
	})
	return m, err
}

// Earlier returns the proof, as its Body, of a file that came from a peer with a
// fingerprint, or nil. The file may have left the inbox since.
func (in *Inbox) Earlier(peer identity.ID, fingerprint []byte) (*Receipt, error) {
	// A landing that failed early has stored no proof yet, and would make a second copy later.
	if t, owed := in.findUnlanded(peer, fingerprint); owed {
		if err := in.retryLanding(t); err != nil {
			return nil, err
		}
	}
	var value []byte
	err := in.db.View(func(tx *db.Tx) error {
		value = tx.Get(proofs, slices.Concat(peer[:], fingerprint))
		return nil
	})
	if value == nil {
		return nil, err
	}
	var head proofHead
	n, err := binary.Decode(value, binary.BigEndian, &head)
	if err != nil {
		return nil, err
	}
	if err := in.retryLanding(Transfer{peer, head.Epoch, head.Counter}); err != nil {
		return nil, err
	}
	path, proof := value[n:][:head.PathLength], value[n:][head.PathLength:]
	return &Receipt{Body: proof, Mark: head.Mark, Path: string(path)}, nil
}

// record stores all that a delivery leaves in the database, but for the index.
func (in *Inbox) record(tx *db.Tx, l *landing) error {
	t := l.transfer
	if l.Mark == (Mark{}) {
		l.Mark = Mark{in.run, tx.Number(counts, t.Peer[:]) + 1}
	}
	if err := in.count(tx, t.Peer, l.Mark); err != nil {
		return err
	}
	for _, r := range l.settled {
		in.settle(tx, t, r)
	}
	if l.fingerprint != nil {
		path := l.receipt().Path
		value, err := binary.Append(nil, binary.BigEndian, proofHead{l.Mark, t.Epoch, t.Counter, uint16(len(path))})
		if err != nil {
			return err
		}
		in.putProof(tx, slices.Concat(t.Peer[:], l.fingerprint), slices.Concat(value, []byte(path), l.proof))
	}
	if a := l.Arrival; a.Batch == Member {
		in.putProof(tx, memberKey(a.Peer, a.Name, a.SHA256), seqKey(a.Seq))
	}
	return putJSON(tx, receipts, t.key(), l.receiptRecord)
}

func (in *Inbox) putProof(tx *db.Tx, key, value []byte) {
	tx.Put(proofs, key, value)
	tx.Append(proofOrder, key, in.opts.Proofs, func(_ uint64, oldest []byte) { tx.Delete(proofs, oldest) })
}
