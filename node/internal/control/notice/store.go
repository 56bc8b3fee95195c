package notice

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/trust"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/node/internal/control/message"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/storage/db"
)

// bucket has the latest notice of each signer, this node included, by ID.
var bucket = db.Vital("notices")

// Options are what a Store is made from. All must be set.
type Options struct {
	DB       *db.DB
	Peers    *peers.Store
	Messages *message.Service
	Config   config.Config
	Log      *slog.Logger

	Announce func()      // is called when this node's notice has changed
	Witness  func() bool // reports whether this node is itself a named witness
}

// A Store holds a node's own notice and those of its peers, and acts on them.
type Store struct {
	opt  Options
	self identity.ID

	changed wake.Signal // the peer store has news, or a notice has come

	box  *message.Box
	work sync.Mutex // held while notices are weighed
}

// Open reads the stored notices. Nothing is done about them until Run.
func Open(opt Options) (s *Store, err error) {
	s = &Store{opt: opt, self: opt.DB.Identity().ID(), changed: wake.New()}
	s.box, err = opt.Messages.Open(message.Spec{
		Topic: Topic, Mode: message.Public, Bucket: bucket,
		Check: s.check, Taken: s.take, Signed: opt.Announce,
	})
	return s, err
}

// Run finishes what a crash left undone, and follows the peer store until ctx ends.
func (s *Store) Run(ctx context.Context) error {
	retry := backoff.Backoff{First: s.opt.Config.RetryMin, Limit: s.opt.Config.RetryMax}
	for {
		err := s.review()
		if err != nil {
			s.opt.Log.Warn("cannot store an eviction notice or its outcome", "err", err)
		}
		select {
		case <-s.changed:
		case <-retry.After(err):
		case <-ctx.Done():
			return nil
		}
	}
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
	if ownAccusations := s.ownAccusations(own.Accusations); !slices.Equal(ownAccusations, own.Accusations) {
		if err := s.box.Send(identity.ID{}, content(ownAccusations)); err != nil {
			return err
		}
	}
	if err := s.box.Prune(s.paired); err != nil {
		return err
	}
	return s.weighLocked()
}

// ownAccusations updates this node's accusations. One outlasts the pairing, since
// removing a cheater is no pardon.
func (s *Store) ownAccusations(before []Accusation) []Accusation {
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

func (s *Store) check(m message.Message) error {
	_, untrusted := s.opt.Peers.Trusted(m.From)
	_, malformed := decode(m)
	return cmp.Or(untrusted, malformed)
}

func (s *Store) take(old, m message.Message, _ time.Time) {
	before, _ := decode(old) // both have passed check
	after, _ := decode(m)
	accuser, _ := s.opt.Peers.Get(after.Accuser)
	for _, a := range after.Accusations {
		_, known := before.against(a.Accused)
		if p, err := s.opt.Peers.Get(a.Accused); err == nil && !known {
			s.opt.Log.Warn("a peer is accused", "peer", p.Name, "by", accuser.Name, "reason", a.Reason)
		}
	}
	s.changed.Raise()
}

// Own returns this node's notice as it travels, or nil.
func (s *Store) Own() []byte { return s.box.Held(s.self).Signed }

// notice returns a node's latest notice, which may be none.
func (s *Store) notice(accuser identity.ID) Notice {
	n, _ := decode(s.box.Held(accuser)) // it has passed check
	return n
}
