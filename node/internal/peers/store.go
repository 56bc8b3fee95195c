// Package peers keeps what a node knows of the others: who is paired, their
// sealing keys, their standing, and the traffic with each.
package peers

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/storage/db"
)

// All are keyed by the peer's ID.
var (
	peerBucket  = db.Guarded("peers", distrust)
	keyBucket   = db.Plain("peer keys")
	statsBucket = db.Plain("tallies")
)

// A Store is the peers of one node. It is safe for concurrent use.
type Store struct {
	db      *db.DB
	now     func() time.Time
	changed func(before, after Peer)

	// write is held from reading a record until its successor is stored, so
	// that mu need not be held while the disk works.
	write sync.Mutex

	// mu is never held while the database is used, so a transaction may read the peers.
	mu      sync.RWMutex
	entries map[identity.ID]*entry
}

type entry struct {
	peer      Peer
	abilities uint64
	key       *seal.PublicKey // nil until first needed
	stats     Stats
	meter     Meter

	unsaved      bool  // the stats have changed
	savedTraffic int64 // the meter's sum at the last save
}

// Open reads the peers. now only dates audits for people to read.
func Open(d *db.DB, now func() time.Time) (*Store, error) {
	s := &Store{db: d, now: now, changed: func(_, _ Peer) {}, entries: map[identity.ID]*entry{}}
	err := d.View(func(tx *db.Tx) error {
		for id, record := range tx.Scan(peerBucket, nil) {
			e := new(entry)
			if err := json.Unmarshal(record, &e.peer); err != nil {
				return err
			}
			if err := e.loadStats(tx.Get(statsBucket, id)); err != nil {
				return err
			}
			e.abilities = tx.Number(abilityBucket, id)
			s.entries[e.peer.ID] = e
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading the peers: %w", err)
	}
	return s, nil
}

// OnChange has changed called after each change to a peer, with the zero Peer
// for one that was not there before or is not there after. Call it before any.
func (s *Store) OnChange(changed func(before, after Peer)) { s.changed = changed }

// List returns all peers, by name.
func (s *Store) List() []Peer {
	s.mu.RLock()
	defer s.mu.RUnlock()
	list := make([]Peer, 0, len(s.entries))
	for _, e := range s.entries {
		list = append(list, e.peer)
	}
	slices.SortFunc(list, func(p, q Peer) int { return strings.Compare(p.Name, q.Name) })
	return list
}

// Get returns a peer, evicted or not.
func (s *Store) Get(id identity.ID) (Peer, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if e := s.entries[id]; e != nil {
		return e.peer, nil
	}
	return Peer{}, fmt.Errorf("%w %s: pair with it by `edgectl peer add`", ErrUnknown, id)
}

// Trusted returns a peer that is paired and not evicted.
func (s *Store) Trusted(id identity.ID) (Peer, error) {
	p, err := s.Get(id)
	if p.Listing.Revoked {
		return Peer{}, fmt.Errorf("%w (revoked); only `edgectl fleet reinstate` on the fleet's owner undoes that", ErrEvicted)
	}
	if p.Evicted {
		return Peer{}, fmt.Errorf("%w (%s); `edgectl peer reinstate %s` undoes that", ErrEvicted, p.Reason, p.Name)
	}
	return p, err
}

// Find returns the peer with a name, or with an ID as it is printed.
func (s *Store) Find(nameOrID string) (Peer, error) {
	if p, ok := s.named(nameOrID); ok {
		return p, nil
	}
	if id, err := identity.ParseID(nameOrID); err == nil {
		return s.Get(id)
	}
	return Peer{}, fmt.Errorf("%w %q: see `edgectl peer list`, or pair with it by `edgectl peer add`", ErrUnknown, nameOrID)
}

// named ignores case, as some file systems under an inbox do.
func (s *Store) named(name string) (Peer, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, e := range s.entries {
		if strings.EqualFold(e.peer.Name, name) {
			return e.peer, true
		}
	}
	return Peer{}, false
}

// Add pairs with a new peer.
func (s *Store) Add(p Peer) error {
	p = s.holdIfLost(p)
	return s.change(p.ID, nil, func(old Peer) (Peer, error) {
		if p.ID == s.db.Identity().ID() {
			return p, fmt.Errorf("%w: that is this node's own ID; run `edgectl id` on the other node", ErrInvalid)
		}
		if !old.ID.IsZero() {
			return p, fmt.Errorf("%w: that ID is already paired as %s", ErrExists, old.Name)
		}
		return p, s.check(p)
	})
}

// Update changes a peer. edit must leave the ID alone and not call the Store.
func (s *Store) Update(id identity.ID, edit func(*Peer)) error {
	return s.update(id, nil, edit)
}

// Evict refuses a peer both ways until it is reinstated. Its queue is kept.
func (s *Store) Evict(id identity.ID, reason string) error {
	return s.Update(id, func(p *Peer) {
		if !p.Evicted {
			p.Evicted, p.Reason = true, reason
		}
	})
}

// Reinstate undoes an eviction and forgets the peer's points. Other nodes'
// notices never evict it again.
func (s *Store) Reinstate(id identity.ID) error {
	if p, _ := s.Get(id); p.Listing.Revoked {
		_, err := s.Trusted(id)
		return err
	}
	return s.Update(id, (*Peer).Pardon)
}

// Remove forgets a peer.
func (s *Store) Remove(id identity.ID) error {
	return s.change(id, nil, func(Peer) (Peer, error) {
		_, err := s.Get(id)
		return Peer{}, err
	})
}

func (s *Store) update(id identity.ID, with func(*db.Tx), edit func(*Peer)) error {
	return s.change(id, with, func(Peer) (Peer, error) {
		p, err := s.Get(id)
		if err != nil {
			return p, err
		}
		edit(&p)
		return p, s.check(p)
	})
}

func (s *Store) check(p Peer) error {
	if other, ok := s.named(p.Name); ok && other.ID != p.ID {
		return fmt.Errorf("%w: the name %s is taken by %s; choose another, or remove that peer", ErrExists, other.Name, other.ID)
	}
	return p.validate()
}

// change replaces a peer's record, in one commit with the writes of with, and
// then tells of it. The zero Peer stands for no record.
func (s *Store) change(id identity.ID, with func(*db.Tx), replace func(old Peer) (Peer, error)) error {
	s.write.Lock()
	before, _ := s.Get(id)
	after, err := replace(before)
	if err == nil {
		err = s.store(id, after, with)
	}
	s.write.Unlock()
	if err == nil && after != before {
		s.changed(before, after)
	}
	return err
}

func (s *Store) store(id identity.ID, p Peer, with func(*db.Tx)) error {
	record, err := json.Marshal(p)
	if err != nil {
		return err
	}
	err = s.db.Update(func(tx *db.Tx) error {
		if with != nil {
			with(tx)
		}
		if !p.ID.IsZero() {
			tx.Put(peerBucket, id[:], record)
			return nil
		}
		for _, bucket := range []db.Bucket{peerBucket, keyBucket, abilityBucket, statsBucket} {
			tx.Delete(bucket, id[:])
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("storing the peer: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch e := s.entries[id]; {
	case p.ID.IsZero():
		delete(s.entries, id)
	case e == nil:
		s.entries[id] = &entry{peer: p}
	default:
		e.peer = p
	}
	return nil
}

// edit calls f with a peer's entry, if there is one, under the lock.
func (s *Store) edit(id identity.ID, f func(*entry)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[id]; e != nil {
		f(e)
	}
}
