package delivery

import (
	"sync"
	"sync/atomic"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/node/internal/sessions"
)

// maxReserve is the most keys that one write to the card reserves, and so the most that a restart skips.
const maxReserve = 64

// chains are the sender's side of shared contexts: one for each peer.
//
// The card must hold no key that has been used. So before a key is used, a later
// one is stored over it, and the keys between them exist in memory alone.
type chains struct {
	self  identity.ID
	store *sessions.Store

	mu    sync.Mutex
	peers map[identity.ID]*peerChain
}

type peerChain struct {
	mu       sync.Mutex
	chain    *seal.Chain // nil if there is none
	context  *sharedContext
	reserved int // the index of the key on the card
	reserve  int // how many keys the last write reserved
}

// A sharedContext is what attempts know of the context that they are sealed under.
type sharedContext struct {
	id            seal.ContextID
	encapsulation []byte
	confirmed     atomic.Bool // the receiver has stored it
}

// A chainKey is one attempt's place in a shared context.
type chainKey struct {
	*sharedContext
	index uint32
	salt  []byte
}

func newChains(self identity.ID, store *sessions.Store) *chains {
	return &chains{self: self, store: store, peers: map[identity.ID]*peerChain{}}
}

// lock returns a peer's chain, which it reads from the card at first. The caller unlocks it.
func (cs *chains) lock(peer identity.ID) *peerChain {
	cs.mu.Lock()
	p, known := cs.peers[peer]
	if !known {
		p = new(peerChain)
		cs.peers[peer] = p
		p.mu.Lock()
	}
	cs.mu.Unlock()
	if known {
		p.mu.Lock()
	} else if stored := cs.store.Get(peer, sessions.Context); len(stored) > 0 {
		if chain, err := seal.ParseChain(stored[1:]); err == nil { // or else a new one is made
			p.useLocked(chain)
			p.context.confirmed.Store(stored[0] == 1)
		}
	}
	return p
}

func (p *peerChain) useLocked(chain *seal.Chain) {
	enc := chain.Encapsulation()
	p.chain, p.reserved, p.context = chain, chain.Index(), &sharedContext{id: seal.IDOf(enc), encapsulation: enc}
}

// next starts an attempt under the peer's context, which it makes if need be.
func (cs *chains) next(to *seal.PublicKey, transfer TransferID) (chainKey, *seal.Sender, error) {
	peer := to.Owner().ID()
	p := cs.lock(peer)
	defer p.mu.Unlock()
	renew := func() error {
		chain, err := seal.NewChain(to, cs.self)
		if err == nil {
			p.useLocked(chain)
		}
		return err
	}
	if p.chain == nil || p.chain.Index() >= seal.ChainLength || !p.chain.SealsTo(to) {
		if err := renew(); err != nil {
			return chainKey{}, nil, err
		}
	}
	if p.chain.Index() == p.reserved {
		// A gateway that wakes for one file skips no key, and a busy one seldom writes.
		p.reserve = min(max(1, 4*p.reserve), maxReserve)
		p.reserved = min(p.reserved+p.reserve, seal.ChainLength)
		if cs.saveLocked(peer, p) != nil {
			// The card may still hold this key. A full or failing disk must not
			// stop sending, so go on with a context that the card never sees.
			if err := renew(); err != nil {
				p.chain = nil
				return chainKey{}, nil, err
			}
			p.reserved = seal.ChainLength
		}
	}
	k := chainKey{sharedContext: p.context, index: uint32(p.chain.Index())}
	var sender *seal.Sender
	k.salt, sender = p.chain.Next(transfer.bytes())
	return k, sender, nil
}

func (cs *chains) saveLocked(peer identity.ID, p *peerChain) error {
	confirmed := byte(0)
	if p.context.confirmed.Load() {
		confirmed = 1
	}
	return cs.store.Put(peer, sessions.Context, append([]byte{confirmed}, p.chain.Reveal(p.reserved)...))
}

// confirm notes that the peer has stored a context.
func (cs *chains) confirm(peer identity.ID, id seal.ContextID) {
	p := cs.lock(peer)
	defer p.mu.Unlock()
	if p.chain != nil && p.context.id == id && !p.context.confirmed.Swap(true) {
		_ = cs.saveLocked(peer, p) // or else the encapsulation is sent once more after a restart
	}
}

// drop gives up a context that the peer cannot open.
func (cs *chains) drop(peer identity.ID, id seal.ContextID) {
	p := cs.lock(peer)
	defer p.mu.Unlock()
	if p.chain != nil && p.context.id == id {
		p.chain = nil
		_ = cs.store.Erase(peer, sessions.Context) // or else the peer says so again after a restart
	}
}

func (cs *chains) forget(peer identity.ID) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.peers, peer)
}
