package sim

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/sim/cheat"
	"github.com/edged/edged/sim/pages"
)

// A Node is a daemon that can be stopped and started again. Its name is also
// its host on the wires.
type Node struct {
	Name string
	ID   identity.ID
	Dir  string
	// BehindNAT keeps the node's address from those that pair with it.
	BehindNAT bool

	network  *Network
	wrappers []cheat.Wrapper
	life     atomic.Pointer[life]
}

// A life is a node from one start to its stop.
type life struct {
	*daemon.Node
	over atomic.Bool
}

// Add starts a node. The first of its wrappers is nearest to the wire. Add is
// not safe for concurrent use.
func (w *Network) Add(name string, wrappers ...cheat.Wrapper) (*Node, error) {
	n := &Node{Name: name, Dir: filepath.Join(w.dir, name), network: w, wrappers: wrappers}
	if err := n.Start(); err != nil {
		return nil, err
	}
	n.ID = n.Daemon().ID()
	w.nodes = append(w.nodes, n)
	return n, nil
}

// Daemon returns the running node, or the one that ran last.
func (n *Node) Daemon() *daemon.Node { return n.life.Load().Node }

// Start starts a stopped node on its data folder.
func (n *Node) Start() error {
	w := n.network
	listener, err := w.Listen(n.Name)
	if err != nil {
		return err
	}
	l, started := new(life), make(chan struct{})
	defer close(started)
	l.Node, err = daemon.New(daemon.Options{
		Dir: n.Dir, Config: w.Config, Listener: listener, Log: w.Log.With("node", n.Name),
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			if slices.Contains(w.Outside, address) {
				return new(net.Dialer).DialContext(ctx, "tcp", address)
			}
			host, _, _ := net.SplitHostPort(address) // the peer store has checked it
			return w.Dial(ctx, n.Name, host)
		},
		Wrap: func(link delivery.Link) delivery.Link {
			<-started
			for _, wrapper := range n.wrappers {
				link = wrapper.Wrap(l.Node, link)
			}
			return link
		},
	})
	if err != nil {
		return fmt.Errorf("starting %s: %w", n.Name, err)
	}
	n.life.Store(l)
	return nil
}

// Stop cuts the node off, with whatever is in flight, and shuts it down.
func (n *Node) Stop() error {
	l := n.life.Load()
	l.over.Store(true)
	n.network.Cut(n.Name)
	return l.Close()
}

// Restart stops the node and starts it again.
func (n *Node) Restart() error {
	if err := n.Stop(); err != nil {
		return err
	}
	return n.Start()
}

// Know adds other to n's peers.
func (n *Node) Know(other *Node, witness bool) error {
	p := daemon.Peer{Name: other.Name, ID: other.ID, Witness: witness}
	if !other.BehindNAT {
		p.Address = other.Name + ":7447"
	}
	return n.Daemon().Peers().Add(p)
}

// Pair makes two nodes know each other.
func Pair(a, b *Node) error { return cmp.Or(a.Know(b, false), b.Know(a, false)) }

// Peer returns what n knows of other: the zero Peer if they are not paired.
func (n *Node) Peer(other *Node) daemon.Peer {
	p, _ := n.Daemon().Peers().Get(other.ID)
	return p
}

// estranged reports whether either of two nodes has evicted the other.
func estranged(a, b *Node) bool { return a.Peer(b).Evicted || b.Peer(a).Evicted }

// Stats returns n's record of its dealings with other.
func (n *Node) Stats(other *Node) daemon.PeerStats { return n.Daemon().Peers().Stats(other.ID) }

// A Parcel is a file and how to send it.
type Parcel struct {
	pages.File
	codec.Quality
}

// Send queues a file, and returns once n has accepted it. If n is stopped, it
// waits for the next start.
func (n *Node) Send(ctx context.Context, to *Node, p Parcel) error {
	for {
		l := n.life.Load()
		_, err := l.Outbox().Add(ctx, daemon.Request{
			Name: p.Name, Body: bytes.NewReader(p.Data), To: []identity.ID{to.ID}, Quality: p.Quality,
		})
		if err == nil || !l.over.Load() {
			return err
		}
		if err := Await(ctx, func() bool { return n.life.Load() != l }); err != nil {
			return err
		}
	}
}

// Deliver sends a file, and waits until it is delivered or one end has evicted
// the other, for which it returns daemon.ErrEvicted. No other file may be on its
// way from n to that peer.
func (n *Node) Deliver(ctx context.Context, to *Node, p Parcel) error {
	before := n.Stats(to).Files
	delivered := func() bool { return n.Stats(to).Files > before }
	if err := n.Send(ctx, to, p); err != nil {
		return err
	}
	if err := Await(ctx, func() bool { return delivered() || estranged(n, to) }); err != nil || delivered() {
		return err
	}
	return daemon.ErrEvicted
}

// Inbox reads n's inbox from the disk, as another program would. Its paths are SENDER/NAME.
func (n *Node) Inbox() fs.FS { return os.DirFS(filepath.Join(n.Dir, "inbox")) }
