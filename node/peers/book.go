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
	peerBucket  = db.Vital("peers")
	keyBucket   = db.Plain("peer keys")
	tallyBucket = db.Plain("tallies")
)

// A Book is the peers of one node. It is safe for concurrent use.
type Book struct {
	db      *db.DB
	now     func() time.Time
	changed func(before, after Peer)

	// write is held from reading a record until its successor is stored, so
	// that mu need not be held while the disk works.
	write sync.Mutex

	mu      sync.RWMutex
	entries map[identity.ID]*entry
}

type entry struct {
	peer  Peer
	key   *seal.PublicKey // nil until first needed
	tally Tally
	meter Meter

	unsaved      bool  // the tally has changed
	savedTraffic int64 // the meter's sum at the last save
}

// Open reads the book. changed is called after each change to a peer, with the
// zero Peer for one that was not there before or is not there after. now only
// dates audits for people to read.
func Open(d *db.DB, now func() time.Time, changed func(before, after Peer)) (*Book, error) {
	b := &Book{db: d, now: now, changed: changed, entries: map[identity.ID]*entry{}}
	err := d.View(func(tx *db.Tx) error {
		for id, record := range tx.Scan(peerBucket, nil) {
			e := new(entry)
			if err := json.Unmarshal(record, &e.peer); err != nil {
				return err
			}
			if err := e.loadTally(tx.Get(tallyBucket, id)); err != nil {
				return err
			}
			b.entries[e.peer.ID] = e
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading the peers: %w", err)
	}
	return b, nil
}

// List returns all peers, by name.
func (b *Book) List() []Peer {
	b.mu.RLock()
	defer b.mu.RUnlock()
	list := make([]Peer, 0, len(b.entries))
	for _, e := range b.entries {
		list = append(list, e.peer)
	}
	slices.SortFunc(list, func(p, q Peer) int { return strings.Compare(p.Name, q.Name) })
	return list
}

// Get returns a peer, evicted or not.
func (b *Book) Get(id identity.ID) (Peer, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if e := b.entries[id]; e != nil {
		return e.peer, nil
	}
	return Peer{}, fmt.Errorf("%w %s: pair with it by `edgectl peer add`", ErrUnknown, id)
}

// Trusted returns a peer that is paired and not evicted.
func (b *Book) Trusted(id identity.ID) (Peer, error) {
	p, err := b.Get(id)
	if p.Listing.Revoked {
		return Peer{}, fmt.Errorf("%w (revoked); only `edgectl fleet reinstate` on the fleet's owner undoes that", ErrEvicted)
	}
	if p.Evicted {
		return Peer{}, fmt.Errorf("%w (%s); `edgectl peer reinstate %s` undoes that", ErrEvicted, p.Reason, p.Name)
	}
	return p, err
}

// Find returns the peer with a name, or with an ID as it is printed.
func (b *Book) Find(nameOrID string) (Peer, error) {
	if p, ok := b.named(nameOrID); ok {
		return p, nil
	}
	if id, err := identity.ParseID(nameOrID); err == nil {
		return b.Get(id)
	}
	return Peer{}, fmt.Errorf("%w %q: see `edgectl peer list`, or pair with it by `edgectl peer add`", ErrUnknown, nameOrID)
}

// named ignores case, as some file systems under an inbox do.
func (b *Book) named(name string) (Peer, bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, e := range b.entries {
		if strings.EqualFold(e.peer.Name, name) {
			return e.peer, true
		}
	}
	return Peer{}, false
}

// Add pairs with a new peer.
func (b *Book) Add(p Peer) error {
	return b.change(p.ID, nil, func(old Peer) (Peer, error) {
		if p.ID == b.db.Identity().ID() {
			return p, fmt.Errorf("%w: that is this node's own ID; run `edgectl id` on the other node", ErrInvalid)
		}
		if !old.ID.IsZero() {
			return p, fmt.Errorf("%w: that ID is already paired as %s", ErrExists, old.Name)
		}
		return p, b.check(p)
	})
}

// Update changes a peer. edit must leave the ID alone and not call the Book.
func (b *Book) Update(id identity.ID, edit func(*Peer)) error {
	return b.update(id, nil, edit)
}

// Evict refuses a peer both ways until it is reinstated. Its queue is kept.
func (b *Book) Evict(id identity.ID, reason string) error {
	return b.Update(id, func(p *Peer) {
		if !p.Evicted {
			p.Evicted, p.Reason = true, reason
		}
	})
}

// Reinstate undoes an eviction and forgets the peer's points. Other nodes'
// notices never evict it again.
func (b *Book) Reinstate(id identity.ID) error {
	if p, _ := b.Get(id); p.Listing.Revoked {
		_, err := b.Trusted(id)
		return err
	}
	return b.Update(id, (*Peer).Pardon)
}

// Remove forgets a peer.
func (b *Book) Remove(id identity.ID) error {
	return b.change(id, nil, func(Peer) (Peer, error) {
		_, err := b.Get(id)
		return Peer{}, err
	})
}

func (b *Book) update(id identity.ID, with func(*db.Tx), edit func(*Peer)) error {
	return b.change(id, with, func(Peer) (Peer, error) {
		p, err := b.Get(id)
		if err != nil {
			return p, err
		}
		edit(&p)
		return p, b.check(p)
	})
}

func (b *Book) check(p Peer) error {
	if other, ok := b.named(p.Name); ok && other.ID != p.ID {
		return fmt.Errorf("%w: the name %s is taken by %s; choose another, or remove that peer", ErrExists, other.Name, other.ID)
	}
	return p.validate()
}

// change replaces a peer's record, in one commit with the writes of with, and
// then tells of it. The zero Peer stands for no record.
func (b *Book) change(id identity.ID, with func(*db.Tx), replace func(old Peer) (Peer, error)) error {
	b.write.Lock()
	before, _ := b.Get(id)
	after, err := replace(before)
	if err == nil {
		err = b.store(id, after, with)
	}
	b.write.Unlock()
	if err == nil && after != before {
		b.changed(before, after)
	}
	return err
}

func (b *Book) store(id identity.ID, p Peer, with func(*db.Tx)) error {
	record, err := json.Marshal(p)
	if err != nil {
		return err
	}
	err = b.db.Update(func(tx *db.Tx) error {
		if with != nil {
			with(tx)
		}
		if !p.ID.IsZero() {
			tx.Put(peerBucket, id[:], record)
			return nil
		}
		for _, bucket := range []db.Bucket{peerBucket, keyBucket, tallyBucket} {
			tx.Delete(bucket, id[:])
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("storing the peer: %w", err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := b.entries[id]; {
	case p.ID.IsZero():
		delete(b.entries, id)
	case e == nil:
		b.entries[id] = &entry{peer: p}
	default:
		e.peer = p
	}
	return nil
}

// edit calls f with a peer's entry, if there is one, under the lock.
func (b *Book) edit(id identity.ID, f func(*entry)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.entries[id]; e != nil {
		f(e)
	}
}
