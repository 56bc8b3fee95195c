package notice

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/peers"
	"github.com/edged/edged/node/trust"
	"github.com/edged/edged/storage/db"
)

// bucket has the latest notice of each signer, this node included, by ID.
var bucket = db.Vital("notices")

// Options are what a Store is made from. All must be set.
type Options struct {
	DB       *db.DB
	Peers    *peers.Store
	Exchange *delivery.Exchange
	Want     func(identity.ID) // asks for a link to a peer
	Retry    time.Duration     // the first wait before something that failed is tried again
	Log      *slog.Logger

	Published func()      // is told that this node's notice has changed
	Witness   func() bool // reports whether this node is itself one of the named witnesses
}

// A Store holds a node's own notice and those of its peers, and acts on them.
type Store struct {
	opt  Options
	self identity.ID

	ctx     context.Context
	stop    context.CancelFunc
	wg      sync.WaitGroup
	changed wake.Signal // the peer store has news

	// work is held while notices are stored or weighed, so that mu need not be
	// held while the disk works.
	work sync.Mutex

	mu      sync.Mutex
	notices map[identity.ID]Notice
	errands map[identity.ID]*errand
}

// Open reads the stored notices. Nothing is done about them until Start.
func Open(opt Options) (*Store, error) {
	b := &Store{
		opt: opt, self: opt.DB.Identity().ID(), changed: wake.New(),
		notices: map[identity.ID]Notice{}, errands: map[identity.ID]*errand{},
	}
	err := opt.DB.View(func(tx *db.Tx) error {
		for key, signed := range tx.Scan(bucket, nil) {
			id, err := identity.IDFromBytes(key)
			if err == nil {
				b.notices[id], err = Parse(signed, id)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading the eviction notices: %w", err)
	}
	b.ctx, b.stop = context.WithCancel(context.Background())
	return b, nil
}

// Start begins to follow the peer store, with whatever a crash left undone.
func (b *Store) Start() {
	b.wg.Go(func() {
		for b.ctx.Err() == nil {
			var retry <-chan time.Time
			if err := b.review(); err != nil {
				b.opt.Log.Warn("cannot store an eviction notice or its outcome", "err", err)
				retry = time.After(b.opt.Retry)
			}
			select {
			case <-b.changed:
			case <-retry:
			case <-b.ctx.Done():
			}
		}
	})
}

// Close stops the Store. Peers that have not confirmed are told after the next Start.
func (b *Store) Close() {
	b.mu.Lock()
	b.stop()
	b.mu.Unlock()
	b.wg.Wait()
}

// PeerChanged tells the Store that the peer store has news. It returns at once.
func (b *Store) PeerChanged() { b.changed.Raise() }

// Together weighs no notice while change runs. Whoever names several witnesses
// uses it, since the first of them alone would be a quorum.
func (b *Store) Together(change func() error) error {
	b.work.Lock()
	defer b.work.Unlock()
	return change()
}

// review brings the Store in line with the peer store.
func (b *Store) review() error {
	b.work.Lock()
	defer b.work.Unlock()
	own := b.notice(b.self)
	if caught := b.caught(own.Accusations); !slices.Equal(caught, own.Accusations) {
		if err := b.publish(own.Serial+1, caught); err != nil {
			return err
		}
	}
	if err := b.forgetUnpaired(); err != nil {
		return err
	}
	return b.weigh()
}

// caught updates this node's accusations. One outlasts the pairing, since
// removing a cheater is no pardon.
func (b *Store) caught(before []Accusation) []Accusation {
	isCaught := func(p peers.Peer) bool { return p.Evicted && p.Points >= trust.EvictAt }
	list := slices.DeleteFunc(slices.Clone(before), func(a Accusation) bool {
		p, err := b.opt.Peers.Get(a.Accused)
		return err == nil && !isCaught(p)
	})
	for _, p := range b.opt.Peers.List() {
		if !isCaught(p) || slices.ContainsFunc(list, func(a Accusation) bool { return a.Accused == p.ID }) {
			continue
		}
		if len(list) == maxAccusations { // the oldest against a former peer makes room
			i := slices.IndexFunc(list, func(a Accusation) bool { return !b.paired(a.Accused) })
			if i < 0 {
				break
			}
			list = slices.Delete(list, i, i+1)
		}
		list = append(list, Accusation{p.ID, strings.ToValidUTF8(p.Reason[:min(len(p.Reason), maxReason)], "")})
	}
	return list
}

func (b *Store) paired(id identity.ID) bool {
	_, err := b.opt.Peers.Get(id)
	return err == nil
}

// publish replaces this node's notice, and has every peer told. It needs b.work.
func (b *Store) publish(serial uint64, accusations []Accusation) error {
	own, err := Sign(b.opt.DB.Identity(), serial, accusations)
	if err == nil {
		err = b.store(own)
	}
	if err != nil {
		return err
	}
	b.opt.Published()
	for _, p := range b.opt.Peers.List() {
		b.Linked(p.ID)
	}
	return nil
}

func (b *Store) forgetUnpaired() error {
	for _, n := range b.all() {
		if n.Accuser != b.self && !b.paired(n.Accuser) {
			if err := b.store(Notice{Accuser: n.Accuser}); err != nil {
				return err
			}
		}
	}
	return nil
}

// store keeps n as its signer's latest, or forgets the signer if n is not signed.
func (b *Store) store(n Notice) error {
	err := b.opt.DB.Update(func(tx *db.Tx) error {
		if n.Signed == nil {
			tx.Delete(bucket, n.Accuser[:])
		} else {
			tx.Put(bucket, n.Accuser[:], n.Signed)
		}
		return nil
	})
	if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.notices[n.Accuser] = n; n.Signed == nil {
		delete(b.notices, n.Accuser)
	}
	return nil
}

// Own returns this node's notice as it travels, or nil.
func (b *Store) Own() []byte { return b.notice(b.self).Signed }

func (b *Store) notice(accuser identity.ID) Notice {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.notices[accuser]
}

func (b *Store) all() (list []Notice) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, n := range b.notices {
		list = append(list, n)
	}
	return list
}
