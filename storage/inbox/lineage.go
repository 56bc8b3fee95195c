package inbox

import (
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
)

// lineages holds a storedLineage by the peer's ID. It changes once in a run.
var lineages = db.Plain("inbox.lineages")

// A Lineage says which runs took a peer's latest files. A count alone may rise
// again after a loss, but a run that was lost never comes back.
type Lineage struct {
	Last     Mark // of the last file
	Previous Mark // of the last file that an earlier run took
}

// Includes reports whether the lineage shows that nothing up to a mark has been lost.
func (l Lineage) Includes(m Mark) bool {
	return m.Run == l.Last.Run && m.Count <= l.Last.Count || m.Run == l.Previous.Run && m.Count <= l.Previous.Count
}

type storedLineage struct {
	Epoch    uint64 `json:"epoch"`
	Run      uint32 `json:"run"`
	Previous Mark   `json:"previous"`
}

var lineageJSON db.JSON[storedLineage]

// Lineage returns that of a peer's files.
func (in *Inbox) Lineage(peer identity.ID) (l Lineage, err error) {
	err = in.db.View(func(tx *db.Tx) error { l = in.lineage(tx, peer); return nil })
	return l, err
}

func (in *Inbox) lineage(tx *db.Tx, peer identity.ID) Lineage {
	s, ok := lineageJSON.Decode(tx.Get(lineages, peer[:]))
	// A repair or a restore may have lost any record, so it begins a lineage that no peer knows.
	if !ok || s.Epoch != in.db.Epoch() {
		s = storedLineage{Run: uint32(in.db.Epoch())}
	}
	return Lineage{Mark{s.Run, tx.Number(counts, peer[:])}, s.Previous}
}

// count takes note of a file's mark.
func (in *Inbox) count(tx *db.Tx, peer identity.ID, m Mark) error {
	last := in.lineage(tx, peer).Last
	if m.Count <= last.Count {
		return nil
	}
	tx.PutNumber(counts, peer[:], m.Count)
	if m.Run == last.Run {
		return nil
	}
	return putJSON(tx, lineages, peer[:], storedLineage{in.db.Epoch(), m.Run, last})
}
