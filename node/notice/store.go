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
}

// A Store holds a node's own notice and those of its peers, and acts on them.
type Store struct {
	opt  Options
	self identity.ID

	published func() // see Start
	witness   func() bool

	ctx     context.Context
	stop    context.CancelFunc
	wg      sync.WaitGroup
	changed wake.Signal // the peer store has news

	// work is held while notices are stored or weighed, so that mu need not be
	// held while the disk works.
	work sync.Mutex

	mu      sync.Mutex
	notices map[identity.ID]Notice
	pending map[identity.ID]*pending
}

// Open reads the stored notices. Nothing is done about them until Start.
func Open(opt Options) (*Store, error) {
	s := &Store{
		opt: opt, self: opt.DB.Identity().ID(), changed: wake.New(),
		notices: map[identity.ID]Notice{}, pending: map[identity.ID]*pending{},
	}
	err := opt.DB.View(func(tx *db.Tx) error {
		for key, signed := range tx.Scan(bucket, nil) {
			id, err := identity.IDFromBytes(key)
			if err == nil {
				s.notices[id], err = Parse(signed, id)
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
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// Start finishes what a crash left undone, and follows the peer store. It must
// come before any link is served. published is called when this node's notice has
// changed, and witness reports whether this node is itself a named witness.
func (s *Store) Start(published func(), witness func() bool) {
	s.published, s.witness = published, witness
	s.wg.Go(func() {
		for s.ctx.Err() == nil {
			var retry <-chan time.Time
			if err := s.review(); err != nil {
				s.opt.Log.Warn("cannot store an eviction notice or its outcome", "err", err)
				retry = time.After(s.opt.Retry)
			}
			select {
			case <-s.changed:
			case <-retry:
			case <-s.ctx.Done():
			}
		}
	})
}

// Close stops the Store. Peers that have not confirmed are told after the next Start.
func (s *Store) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.wg.Wait()
}

// PeerChanged tells the Store that the peer store has news. It returns at once.
func (s *Store) PeerChanged() { s.changed.Raise() }

// Together weighs no notice while change runs. Whoever names several witnesses
// uses it, since the first of them alone would be a quorum.
func (s *Store) Together(change func() error) error {
	s.work.Lock()
	defer s.work.Unlock()
	return change()
}

// review brings the Store in line with the peer store.
func (s *Store) review() error {
	s.work.Lock()
	defer s.work.Unlock()
	own := s.notice(s.self)
	if caught := s.caught(own.Accusations); !slices.Equal(caught, own.Accusations) {
		if err := s.publishLocked(own.Serial+1, caught); err != nil {
			return err
		}
	}
	if err := s.forgetUnpaired(); err != nil {
		return err
	}
	return s.weighLocked()
}

// caught updates this node's accusations. One outlasts the pairing, since
// removing a cheater is no pardon.
func (s *Store) caught(before []Accusation) []Accusation {
	isCaught := func(p peers.Peer) bool { return p.Evicted && p.Points >= trust.EvictAt }
	list := slices.DeleteFunc(slices.Clone(before), func(a Accusation) bool {
		p, err := s.opt.Peers.Get(a.Accused)
		return err == nil && !isCaught(p)
	})
	for _, p := range s.opt.Peers.List() {
		if !isCaught(p) || slices.ContainsFunc(list, func(a Accusation) bool { return a.Accused == p.ID }) {
			continue
		}
		if len(list) == maxAccusations { // the oldest against a former peer makes room
			i := slices.IndexFunc(list, func(a Accusation) bool { return !s.paired(a.Accused) })
			if i < 0 {
				break
			}
			list = slices.Delete(list, i, i+1)
		}
		list = append(list, Accusation{p.ID, strings.ToValidUTF8(p.Reason[:min(len(p.Reason), maxReason)], "")})
	}
	return list
}

func (s *Store) paired(id identity.ID) bool {
	_, err := s.opt.Peers.Get(id)
	return err == nil
}

// publishLocked replaces this node's notice, and has every peer told.
func (s *Store) publishLocked(serial uint64, accusations []Accusation) error {
	own, err := Sign(s.opt.DB.Identity(), serial, accusations)
	if err == nil {
		err = s.store(own)
	}
	if err != nil {
		return err
	}
	s.published()
	for _, p := range s.opt.Peers.List() {
		s.Linked(p.ID)
	}
	return nil
}

func (s *Store) forgetUnpaired() error {
	for _, n := range s.all() {
		if n.Accuser != s.self && !s.paired(n.Accuser) {
			if err := s.store(Notice{Accuser: n.Accuser}); err != nil {
				return err
			}
		}
	}
	return nil
}

// store keeps n as its signer's latest, or forgets the signer if n is not signed.
func (s *Store) store(n Notice) error {
	err := s.opt.DB.Update(func(tx *db.Tx) error {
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
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.notices[n.Accuser] = n; n.Signed == nil {
		delete(s.notices, n.Accuser)
	}
	return nil
}

// Own returns this node's notice as it travels, or nil.
func (s *Store) Own() []byte { return s.notice(s.self).Signed }

func (s *Store) notice(accuser identity.ID) Notice {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.notices[accuser]
}

func (s *Store) all() (list []Notice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.notices {
		list = append(list, n)
	}
	return list
}
