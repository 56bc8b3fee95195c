package message

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/peers"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

// Options are what a Service is made from. All must be set.
type Options struct {
	DB       *db.DB
	Peers    *peers.Store
	Exchange *delivery.Exchange
	Want     func(identity.ID) // asks for a link to a peer
	Retry    time.Duration     // the first wait before a message is sent again
	Log      *slog.Logger
}

// A Relay stores bulletins for nodes that have no link with this one, and need not be its peers.
type Relay interface {
	// Member reports whether the relay serves a node.
	Member(id identity.ID) bool
	// Post leaves a bulletin for a node. A repeat is left out while the first may still be there.
	Post(ctx context.Context, to identity.ID, b *peerv1.Bulletin, repeat bool) error
	// Replace leaves a bulletin in place of the last one, if the relay has such a place for that node.
	Replace(ctx context.Context, to identity.ID, b *peerv1.Bulletin) error
}

// A Service sends and receives the messages of all topics. Call Open and
// SetRelay before any link is served. The rest is safe for concurrent use.
type Service struct {
	opt   Options
	self  identity.ID
	boxes []*Box
	relay Relay

	news wake.Signal // unstarted has grown

	mu        sync.Mutex // guards the maps of all boxes, and these
	sending   map[identity.ID]int
	unstarted []func(context.Context) // senders that Run is to start
}

// New returns a Service without topics.
func New(opt Options) *Service {
	return &Service{opt: opt, self: opt.DB.Identity().ID(), news: wake.New(), sending: map[identity.ID]int{}}
}

// SetRelay names the route to take where there is no direct link. It must be called.
func (s *Service) SetRelay(r Relay) { s.relay = r }

// Run sends until ctx ends. Messages are still stored after that, and what is
// not confirmed is sent after the next start.
func (s *Service) Run(ctx context.Context) error {
	var senders sync.WaitGroup
	defer senders.Wait()
	for {
		select {
		case <-s.news:
		case <-ctx.Done():
			return nil
		}
		s.mu.Lock()
		for _, send := range s.unstarted {
			senders.Go(func() { send(ctx) })
		}
		s.unstarted = nil
		s.mu.Unlock()
	}
}

// Linked sends a peer what waits for it, now that there is a link.
func (s *Service) Linked(peer identity.ID) {
	for _, b := range s.boxes {
		b.resume(peer)
	}
}

// Sending reports whether something is about to be handed to a route for a node.
func (s *Service) Sending(to identity.ID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.boxes {
		if p := b.pending[to]; p != nil && (p.due || p.confirm != nil) {
			return true
		}
	}
	return s.sending[to] > 0
}

func (s *Service) sent(to identity.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sending[to]--; s.sending[to] == 0 {
		delete(s.sending, to)
	}
}

// RelayConnected sends what waits for any node, now that the relay is there.
func (s *Service) RelayConnected() {
	for _, b := range s.boxes {
		if b.Mode != Public {
			for _, to := range b.listeners() {
				b.resume(to)
			}
		}
	}
}

// RosterChanged takes up the messages that were put aside while their nodes were revoked.
func (s *Service) RosterChanged() {
	for _, b := range s.boxes {
		for _, to := range b.listeners() {
			s.mu.Lock()
			putAside := b.Mode == Addressed && b.pending[to] == nil
			s.mu.Unlock()
			if putAside {
				b.resume(to)
			}
		}
	}
}

// Take acts on a bulletin from a direct link.
func (s *Service) Take(from identity.ID, b *peerv1.Bulletin) { s.take(from, b, time.Time{}) }

// TakeRelayed acts on a bulletin that the relay stored at some time, by its own clock.
func (s *Service) TakeRelayed(from identity.ID, b *peerv1.Bulletin, stored time.Time) {
	s.take(from, b, stored)
}

func (s *Service) take(from identity.ID, bulletin *peerv1.Bulletin, stored time.Time) {
	for _, b := range s.boxes {
		var err error
		switch bulletin.GetTopic() {
		case b.Topic.Bulletin():
			err = b.take(from, bulletin.GetBody(), stored)
		case b.Topic.Held():
			err = b.takeConfirmation(from, bulletin.GetBody())
		}
		if err != nil {
			s.opt.Log.Warn("refused a message", "topic", b.Topic, "peer", from.Short(), "err", err)
		}
	}
}
