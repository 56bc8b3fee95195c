// Package delivery carries out transfers: the sender's half, which codes, seals
// and audits, and the receiver's, which opens, rebuilds and signs. It works over
// any Link that moves messages, and leaves it to its caller what to send
// when. docs/protocol.md describes what it says.
package delivery

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/allowance"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/models"
	"github.com/edged/edged/node/peers"
	"github.com/edged/edged/node/preview"
	"github.com/edged/edged/node/references"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
	"github.com/edged/edged/storage/sessions"
	"github.com/edged/edged/storage/spool"
)

// A Link moves messages to and from one peer. It need not be trusted: one that
// loses, repeats or changes messages only makes attempts fail.
type Link interface {
	// Peer is the node at the other end.
	Peer() identity.ID
	// Relayed reports whether messages may wait for the peer to come online.
	// Nothing sent over such a link waits for an answer, and nothing that comes
	// from it is taken to be fresh.
	Relayed() bool
	// Send waits until the link has taken m. It is called concurrently.
	Send(ctx context.Context, m *peerv1.Message) error
	// Receive returns the next message, or an error once the link has ended.
	Receive() (*peerv1.Message, error)
	// Cost is how many bytes m takes on the wire.
	Cost(m *peerv1.Message) int
	// Hold keeps the link from being closed as idle, until release is called.
	Hold() (release func())
	// Close ends the link, and with it Receive and Send.
	Close()

	// Batch is how many bytes a message should hold now.
	Batch() int
	// Unsent is how many bytes Send has taken that have not left.
	Unsent() int64
	// Introduction is what the peer said of itself on connecting, or nil.
	Introduction() *peerv1.Introduction
	// Cloned reports whether the peer's ID may be in use by two nodes at once.
	Cloned() bool
}

// StoreAndForward gives a Link the methods that all relays have in common.
type StoreAndForward struct{}

// Relayed reports true.
func (StoreAndForward) Relayed() bool { return true }

// Batch does not change, since a stored message is not lost to a cut.
func (StoreAndForward) Batch() int { return parcelFill }

// Unsent returns 0, since Send waits until a message is stored.
func (StoreAndForward) Unsent() int64 { return 0 }

// Introduction returns nil, since the peer may be away.
func (StoreAndForward) Introduction() *peerv1.Introduction { return nil }

// Cloned reports false, since only a connection can show that.
func (StoreAndForward) Cloned() bool { return false }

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
	Config    config.Config
	Log       *slog.Logger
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
	// KeyForgotten is told of a sealing key that this node once had, before it was put back
	// from a copy. Its sender will take no key in place of it that has a lower counter.
	KeyForgotten func(counter uint64)
}

// An Exchange is one node's end of all its links.
type Exchange struct {
	opt Options
	on  Handlers
	key *identity.Key

	chains   *chains
	contexts *Contexts

	sent, received *references.Store
	series         series

	// With a single budget, two nodes sending to each other could deadlock.
	sendBudget, receiveBudget           *codec.Budget
	sendFrameMemory, receiveFrameMemory *semaphore.Weighted

	ctx  context.Context
	stop context.CancelFunc
	wg   sync.WaitGroup

	mu       sync.Mutex
	sessions map[identity.ID][]*Session  // oldest first
	open     map[identity.ID]int         // attempts being received
	claims   map[identity.ID][]*incoming // those that may work on their transfers
	learners map[references.Key]*learners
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
		open:               map[identity.ID]int{},
		claims:             map[identity.ID][]*incoming{},
	}
	x.learners, x.series.places = map[references.Key]*learners{}, map[references.Key][]*place{}
	x.sent, x.received = x.openReferences("sent", x.sendBudget), x.openReferences("received", x.receiveBudget)
	x.ctx, x.stop = context.WithCancel(context.Background())
	return x
}

// Start must come before Serve.
func (x *Exchange) Start(on Handlers) {
	x.on = on
	x.wg.Go(func() { x.sent.Run(x.ctx) })
	x.wg.Go(func() { x.received.Run(x.ctx) })
}

// Close closes all links, and waits for the files being received to be
// committed or set aside.
func (x *Exchange) Close() {
	x.mu.Lock()
	x.stop()
	x.mu.Unlock()
	x.wg.Wait()
}

// Serve uses a link both ways until it ends.
func (x *Exchange) Serve(l Link) {
	defer l.Close()
	s := newSession(x, l)
	if !l.Relayed() {
		x.learnAbilities(s.peer, l.Introduction().GetAbilities())
	}
	x.mu.Lock()
	if x.ctx.Err() != nil {
		x.mu.Unlock()
		return
	}
	x.wg.Add(1)
	x.sessions[s.peer] = append(x.sessions[s.peer], s)
	x.mu.Unlock()
	defer x.wg.Done()
	defer context.AfterFunc(x.ctx, l.Close)()

	x.wg.Go(s.sendOutbox)
	x.on.Linked(s)
	err := s.read()

	x.mu.Lock()
	x.sessions[s.peer] = slices.DeleteFunc(x.sessions[s.peer], func(other *Session) bool { return other == s })
	x.mu.Unlock()
	s.end(err)
}

// Receiving reports whether a file of a peer's is on its way in.
func (x *Exchange) Receiving(peer identity.ID) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.open[peer] > 0
}

// Session returns the newest direct session with a peer, else the newest
// relayed one, else nil.
func (x *Exchange) Session(peer identity.ID) (best *Session) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, s := range x.sessions[peer] {
		if best == nil || best.Relayed() || !s.Relayed() {
			best = s
		}
	}
	return best
}
