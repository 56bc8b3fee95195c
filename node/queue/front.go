package queue

import (
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
)

// Front returns the first n transfers of each of a peer's lanes: the small and
// the large of each priority, the relayed, the failed, the lost and the offered.
// It reads no others.
func (q *Queue) Front(peer identity.ID, n int) (front []Status, err error) {
	var rows []*row
	err = q.opt.DB.View(func(tx *db.Tx) error {
		for l := range offeredLane + 1 {
			end := len(rows) + n
			for _, id := range tx.Scan(laneBucket, lanePrefix(peer, l)) {
				if len(rows) == end {
					break
				}
				if r := q.index.get(tx, string(id)); r != nil {
					rows = append(rows, r)
				}
			}
		}
		return nil
	})
	for _, r := range rows {
		if s, ok := q.statusOf(r); ok {
			front = append(front, s)
		}
	}
	return front, err
}
