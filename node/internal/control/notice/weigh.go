package notice

import (
	"fmt"
	"strings"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/trust"
	"github.com/edged/edged/node/internal/peers"
)

// A Case is what other peers' notices say of one peer.
type Case struct {
	Charges   []Charge // by the accuser's name
	Witnesses int      // how many the operator has named
}

// A Charge is one peer's accusation of another.
type Charge struct {
	Accuser peers.Peer
	Reason  string // in the accuser's words
}

// Counts reports whether the charge goes towards the quorum.
func (c Charge) Counts() bool { return c.Accuser.Witness && !c.Accuser.Evicted }

// Quorum is how many charges it takes to evict. Evicted witnesses stay in the
// total, or each eviction would make the next one easier.
func (c Case) Quorum() int { return trust.Quorum(c.Witnesses) }

// Against returns the case against a peer.
func (s *Store) Against(id identity.ID) (c Case) {
	if s.opt.Witness() {
		c.Witnesses++ // or a fleet's witnesses would need a smaller quorum than its other members
	}
	for _, p := range s.opt.Peers.List() {
		if p.Witness {
			c.Witnesses++
		}
		if a, ok := s.notice(p.ID).against(id); ok {
			c.Charges = append(c.Charges, Charge{p, a.Reason})
		}
	}
	return c
}

// weighLocked evicts each peer against which there is a quorum.
func (s *Store) weighLocked() error {
	accused := map[identity.ID]bool{}
	for _, m := range s.box.All() {
		for _, a := range s.notice(m.From).Accusations {
			accused[a.Accused] = true
		}
	}
	spared := func(p peers.Peer) bool { return p.Evicted || p.Reinstated }
	for id := range accused {
		if p, err := s.opt.Peers.Get(id); err != nil || spared(p) {
			continue
		}
		c := s.Against(id)
		var names []string
		for _, charge := range c.Charges {
			if charge.Counts() {
				names = append(names, charge.Accuser.Name)
			}
		}
		if len(names) < c.Quorum() {
			continue
		}
		err := s.opt.Peers.Update(id, func(p *peers.Peer) {
			if !spared(*p) {
				p.Evicted = true
				p.Reason = fmt.Sprintf("notices from %d of %d witnesses: %s", len(names), c.Witnesses, strings.Join(names, ", "))
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
