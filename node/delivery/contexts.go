package delivery

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

const (
	// keptContexts is how many of a sender's contexts are stored. Older ones
	// serve files that wait in a relay, and clones.
	keptContexts = 4
	// cachedContexts is how many, of all senders, are ready in memory, at under 2 KB each.
	cachedContexts = 512
)

// contextBucket holds a storedContext and its encapsulation, by sender and context ID.
var contextBucket = db.Plain("contexts v1")

var (
	errRetiredKey     = errors.New("it is sealed to a key that this node no longer has")
	errUnknownContext = errors.New("it is sealed under a context that this node does not have")
)

// A storedContext holds no secret. Only the sealing key opens it, so retiring the key retires it too.
type storedContext struct {
	Serial     uint64 // orders one sender's contexts
	KeyCounter uint64
	Sender     identity.PublicKey
}

type contextName struct {
	sender identity.ID
	id     seal.ContextID
}

func (n contextName) key() []byte { return binary.BigEndian.AppendUint64(n.sender[:], uint64(n.id)) }

// An openContext is a shared context that is ready for use.
type openContext struct {
	*seal.Context
	storedContext
	encapsulationHash []byte
	stored            bool // it will outlast a restart
}

// Contexts are a node's means of opening attempts: its sealing keys, and the
// shared contexts of its senders. They are safe for concurrent use.
type Contexts struct {
	db *db.DB

	mu     sync.Mutex
	cache  map[contextName]*openContext
	single map[identity.ID]keyUse // attempts with a key exchange of their own, in this run
}

// NewContexts returns the contexts in a database.
func NewContexts(d *db.DB) *Contexts {
	return &Contexts{db: d, cache: map[contextName]*openContext{}, single: map[identity.ID]keyUse{}}
}

// Open joins the attempt that opening begins, with the first thing that is sealed
// in it. It returns the parts that follow the header there. A sender's attempts
// must be opened in their order, since one may bring the context for the next.
func (cs *Contexts) Open(from identity.ID, opening *peerv1.Opening, sealed []byte) (*Opener, []*peerv1.Part, error) {
	key := cs.db.SealKeyFor(opening.GetKeyCounter())
	if key == nil {
		return nil, nil, errRetiredKey
	}
	if opening.GetSalt() == nil {
		o, err := openSingle(key, from, opening, sealed)
		if err == nil {
			cs.countSingle(from, opening.GetKeyCounter())
		}
		return o, nil, err
	}

	name, enc := contextName{from, contextID(opening)}, opening.GetEncapsulation()
	c := cs.find(name, key)
	fresh := c == nil
	if fresh {
		if enc == nil {
			return nil, nil, errUnknownContext
		}
		var err error
		if c, err = newOpenContext(key, from, storedContext{KeyCounter: opening.GetKeyCounter()}, enc); err != nil {
			return nil, nil, err
		}
	}
	o, parts, err := openShared(c, Scope{From: from, To: key.Public().Owner().ID()}, opening, sealed)
	if err != nil {
		return nil, nil, err
	}
	if enc != nil && !c.stored { // the sender's signature on the header has vouched for it
		vouched := *c
		vouched.Sender = o.sender
		vouched.stored = cs.store(name, vouched.storedContext, enc) == nil // a full disk costs the sender a new context
		c = cs.remember(name, &vouched)
	}
	if enc != nil && c.stored {
		o.storedContext = name.id
	}
	return o, parts, nil
}

// contextID returns 0 for an attempt with a key exchange of its own.
func contextID(opening *peerv1.Opening) seal.ContextID {
	if opening.GetSalt() != nil && opening.GetEncapsulation() != nil {
		return seal.IDOf(opening.GetEncapsulation())
	}
	return seal.ContextID(opening.GetContext())
}

func newOpenContext(key *seal.PrivateKey, from identity.ID, s storedContext, enc []byte) (*openContext, error) {
	context, err := seal.NewContext(key, from, enc)
	return &openContext{Context: context, storedContext: s, encapsulationHash: sum256(enc)}, err
}

// find returns nil if there is no such context under the key.
func (cs *Contexts) find(name contextName, key *seal.PrivateKey) *openContext {
	cs.mu.Lock()
	c := cs.cache[name]
	cs.mu.Unlock()
	if c != nil && c.KeyCounter == key.Public().Counter() {
		return c
	}
	var record []byte
	_ = cs.db.View(func(tx *db.Tx) error { // one that cannot be read is unknown
		record = tx.Get(contextBucket, name.key())
		return nil
	})
	var s storedContext
	n, err := binary.Decode(record, binary.BigEndian, &s)
	if err != nil || s.KeyCounter != key.Public().Counter() {
		return nil
	}
	if c, err = newOpenContext(key, name.sender, s, record[n:]); err != nil {
		return nil
	}
	c.stored = true
	return cs.remember(name, c)
}

func (cs *Contexts) remember(name contextName, c *openContext) *openContext {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for other, held := range cs.cache {
		if len(cs.cache) >= cachedContexts || cs.db.SealKeyFor(held.KeyCounter) == nil {
			delete(cs.cache, other)
		}
	}
	cs.cache[name] = c
	return c
}

// store keeps a new context in place of the sender's oldest.
func (cs *Contexts) store(name contextName, s storedContext, enc []byte) error {
	return cs.db.Update(func(tx *db.Tx) error {
		type held struct {
			key    []byte
			serial uint64
		}
		var all []held
		for key, record := range tx.Scan(contextBucket, name.sender[:]) {
			var other storedContext
			_, _ = binary.Decode(record, binary.BigEndian, &other) // or else it counts as the oldest
			all, s.Serial = append(all, held{key, other.Serial}), max(s.Serial, other.Serial+1)
		}
		slices.SortFunc(all, func(a, b held) int { return cmp.Compare(a.serial, b.serial) })
		for _, old := range all[:max(0, len(all)-keptContexts+1)] {
			tx.Delete(contextBucket, old.key)
		}
		record, err := binary.Append(nil, binary.BigEndian, s)
		tx.Put(contextBucket, name.key(), append(record, enc...))
		addKeyUse(tx, name.sender, keyUse{s.KeyCounter, 1})
		return err
	})
}

// forget drops all that is kept for a sender.
func (cs *Contexts) forget(sender identity.ID) error {
	cs.mu.Lock()
	delete(cs.single, sender)
	for name := range cs.cache {
		if name.sender == sender {
			delete(cs.cache, name)
		}
	}
	cs.mu.Unlock()
	return cs.db.Update(func(tx *db.Tx) error {
		for key := range tx.Scan(contextBucket, sender[:]) {
			tx.Delete(contextBucket, key)
		}
		tx.Delete(keyUseBucket, sender[:])
		return nil
	})
}

// Forget drops the contexts that are shared with a peer that has been removed.
func (x *Exchange) Forget(peer identity.ID) {
	x.chains.forget(peer)
	if err := x.contexts.forget(peer); err != nil {
		x.opt.Log.Warn("cannot drop a removed peer's contexts", "peer", peer.Short(), "err", err)
	}
}
