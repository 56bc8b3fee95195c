package peers

import (
	"encoding/json"
	"fmt"
	"math"
)

const reasonRepaired = "a repair of the database lost its standing"

// distrust evicts a peer whose record may be out of date: it may have been evicted or removed since.
func distrust(_, record []byte) (safe []byte, advice string) {
	var p Peer
	if json.Unmarshal(record, &p) != nil {
		return nil, ""
	}
	p.Listing.Pardons = math.MaxUint32 // the fleet's earlier pardons must not undo this
	if !p.Evicted {
		p.Evicted, p.Reason = true, reasonRepaired
		advice = fmt.Sprintf("%s is evicted until you run `edgectl peer reinstate %[1]s`, since its standing was lost", p.Name)
	}
	safe, _ = json.Marshal(p) // it has just been decoded
	return safe, advice
}

// holdIfLost evicts a peer that the fleet's roster brings while a repair may
// have lost peers, since its record may have been one of an evicted peer.
func (s *Store) holdIfLost(p Peer) Peer {
	if p.Listing.Paired && !p.Evicted && s.db.Incomplete(peerBucket) {
		p.Evicted, p.Reason = true, reasonRepaired
	}
	return p
}
