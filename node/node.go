// Package node runs an edged gateway inside a Go program.
//
// A program opens a data folder with [New], pairs with its peers, and then
// calls [Node.Send] and [Node.Arrivals]. The folder is the same as the edged
// command's, so either can take over from the other, but only the command serves
// the status page. While the node is open, "edgectl --dir DIR" manages all else,
// such as watches and fleets.
//
// The package leaves the process alone: it sets no signal handler, umask or
// memory limit. For that reason a program that watches a camera's HTTPS address
// may need "godebug x509negativeserial=1" in its own go.mod, since Go otherwise
// refuses the factory certificates of many cameras.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/storage/db"
)

// Errors that a program can look for with [errors.Is].
var (
	// ErrClosed says that the node was closed, or has closed itself because
	// its database failed. The next [New] mends the database.
	ErrClosed = errors.New("the node is closed")
	// ErrUnknownPeer says that no peer has a name or an ID.
	ErrUnknownPeer = peers.ErrUnknown
	// ErrEvicted says that this node no longer trusts a peer.
	ErrEvicted = peers.ErrEvicted
	// ErrStillQueued says that [Node.Send] has stopped waiting for a file that is safe in the queue.
	ErrStillQueued = errors.New("the file stays in the queue")
)

// Options say how to open a node. Only Dir is needed. All other settings come
// from the file edged.toml in Dir, if there is one, and have the edged command's defaults.
type Options struct {
	// Dir is the data folder, which holds the node's keys, queue and inbox. New makes it if need be.
	// Keep no files of your own there.
	Dir string
	// Listen is the HOST:PORT where peers connect, such as ":7447". Port 0 picks a free one.
	// If neither this nor edged.toml gives an address, the node opens no port. It
	// then sends and receives over the connections that it dials.
	Listen string
	// Passphrase encrypts the node's keys on disk. The default is the passphrase_file of edged.toml, or none.
	Passphrase []byte
	// Log gets the node's log. By default nothing is printed. "edgectl log" has the latest warnings in any case.
	Log *slog.Logger
}

// A Node is a running gateway. It is safe for concurrent use.
type Node struct {
	daemon *daemon.Node

	life  context.Context // ends with an ErrClosed
	end   context.CancelCauseFunc
	inUse sync.RWMutex // Close waits for the short calls, which hold it to read
	close func() error
}

// New opens a data folder, and starts to send and receive. In a new folder it
// makes the node's identity. Only one node or daemon can have a folder open.
func New(opt Options) (*Node, error) {
	settings, err := opt.settings()
	if err == nil && len(opt.Passphrase) == 0 {
		opt.Passphrase, err = config.ReadPassphrase(settings.PassphraseFile)
	}
	if err != nil {
		return nil, err
	}
	d, err := daemon.NewOnHost(daemon.Options{Dir: opt.Dir, Config: settings, Passphrase: opt.Passphrase, Log: opt.Log, Execute: admin.Execute})
	if errors.Is(err, db.ErrLocked) {
		return nil, fmt.Errorf("%w (%s): stop it, or choose another Options.Dir", db.ErrLocked, opt.Dir)
	} else if err != nil {
		return nil, err
	}
	socket, err := admin.Listen(d.DB().Dir(), settings.GroupAccess)
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	server := admin.NewServer(&admin.Service{Node: d})
	var running sync.WaitGroup
	running.Go(func() { _ = server.Serve(socket) }) // files move without it

	n := &Node{daemon: d}
	n.life, n.end = context.WithCancelCause(context.Background())
	n.close = sync.OnceValue(func() error {
		server.Stop()
		running.Wait() // or the socket of the folder's next node might be removed
		n.inUse.Lock()
		defer n.inUse.Unlock()
		return d.Close()
	})
	go n.closeOnFailure()
	return n, nil
}

// settings lays the options over edged.toml.
func (opt Options) settings() (c config.Config, err error) {
	if opt.Dir == "" {
		return c, errors.New("set Options.Dir to the node's data folder")
	}
	c = config.Default()
	c.Listen = ""
	if c, err = c.InFolder(opt.Dir); err != nil {
		return c, err
	}
	if c.HTTP != "" {
		return c, fmt.Errorf("only the edged command serves the status page; remove http from the edged.toml in %s", opt.Dir)
	}
	if opt.Listen != "" {
		err = c.Set("listen", opt.Listen)
	}
	return c, err
}

func (n *Node) closeOnFailure() {
	select {
	case <-n.daemon.DB().Failed():
		n.end(fmt.Errorf("%w, since its database has failed (%w); open it again, which mends that", ErrClosed, n.daemon.DB().Failure()))
		_ = n.close() // Close returns it
	case <-n.life.Done():
	}
}

// ID returns what peers know the node by. It is public, and stays the same for the life of the data folder.
func (n *Node) ID() string { return n.daemon.ID().String() }

// Addr returns the HOST:PORT where the node listens, or "" if it does not.
func (n *Node) Addr() string {
	if addr := n.daemon.Addr(); addr != nil {
		return addr.String()
	}
	return ""
}

// Close stops the node, and ends the calls that wait with [ErrClosed]. Files
// that are still queued go on their way when the folder is next opened.
func (n *Node) Close() error {
	n.end(ErrClosed)
	return n.close()
}

// whileOpen calls a short function, unless the node is closed.
func (n *Node) whileOpen(call func() error) error {
	n.inUse.RLock()
	defer n.inUse.RUnlock()
	if err := context.Cause(n.life); err != nil {
		return err
	}
	return call()
}
