// Package relay carries messages between members that have no direct link. Each
// member has a mailbox at the broker, and a link to a peer is that peer's mailbox
// one way and our own the other. The two need never be online together.
//
// Delivery trusts no link, so the relay guards only against waste: it seals each
// envelope under the fleet's secret, so that the broker cannot make one up, drops
// repeats, and reports gaps at once.
package relay

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/fleet/roster"
	"github.com/edged/edged/node/internal/peers"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// Options are what a Relay is made from. All must be set.
type Options struct {
	Self   identity.ID
	Secret seal.Secret // the fleet's
	Peers  *peers.Store
	Config config.Config
	Log    *slog.Logger

	FS       *durable.FS
	CacheDir string // for envelopes that take several runs to read

	// Roster returns the roster in force, and a channel that is closed when another is.
	Roster func() (*roster.Roster, <-chan struct{})
	// Report is told why the broker takes nothing for a peer, and nil when it takes something.
	Report func(task string, err error)
	// Forget is told that nothing more is being tried for that peer.
	Forget func(task string)
	// Bulletin is given the members' bulletins, and when the broker stored each.
	Bulletin func(from identity.ID, b *peerv1.Bulletin, stored time.Time)
	// Room returns how many bytes of ordinary files this node's allowance has room for.
	Room func() int64
	// Serve uses a link until it ends.
	Serve func(delivery.Link)
	// Direct reports whether there is a direct link to a peer.
	Direct func(identity.ID) bool
}

// A Relay is one member's end of all its relayed links. A link exists only while it is in use.
type Relay struct {
	opt     Options
	ctx     context.Context
	wg      sync.WaitGroup
	mailbox *mailbox

	mu        sync.Mutex
	conn      *broker.Conn   // nil while there is none
	connected wake.Broadcast // raised by the next connection
	links     map[identity.ID]*link
	wanted    map[identity.ID]bool // links to open on the next connection
}

// New returns a Relay whose links end with ctx.
func New(ctx context.Context, opt Options) *Relay {
	r := &Relay{
		opt: opt, ctx: ctx,
		links: map[identity.ID]*link{}, wanted: map[identity.ID]bool{},
	}
	r.mailbox = newMailbox(r)
	return r
}

// Wait returns when all links have ended. Call it once the Relay's context has.
func (r *Relay) Wait() {
	r.mu.Lock()
	clear(r.wanted) // taking the lock also waits for a link that is being opened
	r.mu.Unlock()
	r.wg.Wait()
}

// DropCache deletes the envelopes on disk. Call it after Wait.
func (r *Relay) DropCache() { r.mailbox.cache.discard(math.MaxUint64) }

// Use sends over c for as long as that lasts.
func (r *Relay) Use(c *broker.Conn) {
	r.mu.Lock()
	r.conn = c
	r.connected.Raise()
	r.mu.Unlock()
	r.OpenWanted()
}

// OpenWanted opens each link that was wanted and can now be had. Call it after a
// change of the roster, since a peer may be wanted just before that admits it.
func (r *Relay) OpenWanted() {
	members, _ := r.opt.Roster()
	r.mu.Lock()
	defer r.mu.Unlock()
	for peer := range r.wanted {
		if r.onlineLocked() && members.Active(peer) {
			r.linkLocked(peer)
			delete(r.wanted, peer)
		}
	}
}

// connection returns the connection or nil, and a channel that the next one closes.
func (r *Relay) connection() (*broker.Conn, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.onlineLocked() {
		return nil, r.connected.Next()
	}
	return r.conn, r.connected.Next()
}

func (r *Relay) onlineLocked() bool { return r.conn != nil && r.conn.Context().Err() == nil }

// Want opens a link to a peer as soon as it is a member and the broker is
// there. It does not wait, and reports whether that is now.
func (r *Relay) Want(peer identity.ID) bool {
	r.mu.Lock()
	r.wanted[peer] = true
	r.mu.Unlock()
	r.OpenWanted()
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.wanted[peer]
}

// Holds reports whether files of ours may still be waiting in a peer's mailbox.
func (r *Relay) Holds(ctx context.Context, peer identity.ID) bool {
	c, _ := r.connection()
	if c == nil {
		return true
	}
	holds, err := c.Holds(ctx, r.opt.Self, peer, broker.Files)
	return holds || err != nil
}

// linkLocked returns the link to a peer, which it opens if need be.
func (r *Relay) linkLocked(peer identity.ID) *link {
	if l := r.links[peer]; l != nil && l.ctx.Err() == nil {
		return l
	}
	l := newLinkLocked(r, peer)
	if r.ctx.Err() != nil {
		return l // and it has ended
	}
	r.links[peer] = l
	r.wg.Go(func() {
		r.opt.Serve(l)
		l.Close()
		r.opt.Forget(l.task)
		r.mu.Lock()
		defer r.mu.Unlock()
		l.idle.Stop()
		if r.links[peer] == l {
			delete(r.links, peer)
		}
	})
	return l
}

// envelopeLabel ties an envelope to its two ends.
func envelopeLabel(from, to identity.ID) string { return "letter v1 " + from.String() + to.String() }
