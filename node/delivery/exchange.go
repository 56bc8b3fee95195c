package delivery

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/models"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/node/internal/sessions"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
	"github.com/edged/edged/storage/preview"
	"github.com/edged/edged/storage/references"
	"github.com/edged/edged/storage/spool"
)

// frameMemory is what the frames of small files may take, each way.
const frameMemory = 4 << 20

// Options are what an Exchange is made from. All must be set.
type Options struct {
	DB        *db.DB // for the node's keys
	Peers     *peers.Store
	Inbox     *inbox.Inbox
	Spool     *spool.Spool
	Models    *models.Store
	Previews  *preview.Store
	Allowance *allowance.Account
	Health    *health.Tracker
	Config    config.Config
	Log       *slog.Logger
	On        Handlers
}

// Handlers are called by a link's reader, which waits for them.
type Handlers struct {
	// Linked is told when a session has begun.
	Linked func(*Session)
	// Reply is given the replies that no attempt is waiting for.
	Reply func(*Reply)
	// Bulletin is given the peers' bulletins.
	Bulletin func(from identity.ID, b *peerv1.Bulletin)
	// Room is told that a peer's file was stored, or refused for lack of room.
	Room func(from identity.ID, enough bool)
	// Outdated is told whether a peer runs a version that is too old.
	Outdated func(peer identity.ID, outdated bool)
	// KeyForgotten is told of a sealing key that this node once had, before it was put back
	// from a copy. Its sender will take no key in place of it that has a lower counter.
	KeyForgotten func(counter uint64)
}

// An Exchange is one node's end of all its links.
type Exchange struct {
	drawings drawings

	opt Options
	key *identity.Key

	chains   *chains
	contexts *Contexts

	sent, received *references.Store
	series         series

	// With a single budget, two nodes sending to each other could deadlock.
	sendBudget, receiveBudget                   *codec.Budget
	sendFrameMemory, receiveFrameMemory         *semaphore.Weighted
	sendShortage, receiveShortage, peerShortage *shortage

	work sync.WaitGroup // on links, and on the files that come over them

	mu             sync.Mutex
	stopped        bool
	sessions       map[identity.ID][]*Session  // oldest first
	open           map[identity.ID]int         // attempts being received
	claims         map[identity.ID][]*incoming // those that may work on their transfers
	outdated       map[identity.ID]time.Time   // when each such peer last showed it
	awaitingDecode map[references.Key]*awaitingDecode
}

// New returns an Exchange without links.
func New(opt Options) *Exchange {
	x := &Exchange{
		opt:                opt,
		key:                opt.DB.Identity(),
		chains:             newChains(opt.DB.Identity().ID(), sessions.New(opt.DB)),
		contexts:           NewContexts(opt.DB),
		sendBudget:         codec.NewBudget(opt.Config.SendMemory),
		receiveBudget:      codec.NewBudget(opt.Config.ReceiveMemory),
		sendFrameMemory:    semaphore.NewWeighted(frameMemory),
		receiveFrameMemory: semaphore.NewWeighted(frameMemory),
		sessions:           map[identity.ID][]*Session{},
		outdated:           map[identity.ID]time.Time{},
		open:               map[identity.ID]int{},
		claims:             map[identity.ID][]*incoming{},
	}
	x.awaitingDecode, x.series.places = map[references.Key]*awaitingDecode{}, map[references.Key][]*place{}
	x.sent, x.received = x.openReferences("sent", x.sendBudget), x.openReferences("received", x.receiveBudget)
	x.sendShortage = x.openShortage("send_memory", opt.Config.SendMemory, health.ShortToSend)
	x.receiveShortage = x.openShortage("receive_memory", opt.Config.ReceiveMemory, health.ShortToReceive)
	x.peerShortage = x.openShortage("peer", 0, health.PeerShort)
	return x
}

// Run saves references until ctx ends. It then waits until the links have ended, and the
// files that were being received are committed or set aside.
func (x *Exchange) Run(ctx context.Context) error {
	var stores errgroup.Group
	for _, store := range []*references.Store{x.sent, x.received} {
		stores.Go(func() error { store.Run(ctx); return nil })
	}
	err := stores.Wait()
	x.mu.Lock()
	x.stopped = true
	x.mu.Unlock()
	x.work.Wait()
	return err
}

// beginWork reports false once Run is ending. Otherwise the caller calls x.work.Done.
func (x *Exchange) beginWork() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.stopped {
		x.work.Add(1)
	}
	return !x.stopped
}

// Serve uses a link both ways, until that ends or ctx does.
func (x *Exchange) Serve(ctx context.Context, l Link) {
	defer l.Close()
	if !x.beginWork() {
		return
	}
	defer x.work.Done()
	defer context.AfterFunc(ctx, l.Close)()
	s := newSession(ctx, x, l)
	if s.AnswersAtOnce() {
		x.learnAbilities(s.peer, s.traits.Introduction.GetAbilities())
	}
	x.mu.Lock()
	x.sessions[s.peer] = append(x.sessions[s.peer], s)
	x.mu.Unlock()

	x.work.Go(s.sendPosted)
	x.opt.On.Linked(s)
	err := s.read()

	x.mu.Lock()
	x.sessions[s.peer] = slices.DeleteFunc(x.sessions[s.peer], func(other *Session) bool { return other == s })
	x.mu.Unlock()
	s.end(err)
}

// Session returns the newest session with a peer, or nil. One that answers at once comes before any other.
func (x *Exchange) Session(peer identity.ID) (best *Session) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, s := range x.sessions[peer] {
		if best == nil || !best.AnswersAtOnce() || s.AnswersAtOnce() {
			best = s
		}
	}
	return best
}
