package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/edged/edged/node/internal/outbox"
)

// Send delivers a file to a peer, or to each member of a fleet's "@group". It
// returns nil once the peer has stored the identical file, and its signed
// receipt has passed the audit. The name may have folders, with forward slashes.
// The file's modification time is not sent.
//
// Send first copies body into the queue, and then waits for as long as the peer is away.
// If after that copy ctx ends, the node closes or it stops trusting the peer, the error
// is also an [ErrStillQueued], and the node goes on trying, even after a restart.
// A Read of body that blocks holds up both Send and [Node.Close].
//
// It is safe to repeat a Send. If the content is that of the last Send of this
// name to this peer, it waits for the same delivery and makes no second one.
func (n *Node) Send(ctx context.Context, peer, name string, body io.Reader) error {
	if body == nil {
		return errors.New("the file's body is nil")
	}
	request := outbox.Request{Name: name, Body: body, Latest: true}
	err := n.whileOpen(func() error {
		to, err := n.daemon.Targets().ResolveAll([]string{peer})
		request.To, request.Via = to.To, to.Via
		return n.explainUnknown(peer, err)
	})
	if err != nil {
		return err
	}
	jobs, err := n.daemon.Outbox().Add(ctx, request)
	if err != nil {
		return cmp.Or(context.Cause(n.life), ctx.Err(), err)
	}
	for _, job := range jobs {
		err = errors.Join(err, n.await(ctx, job))
	}
	return err
}

// await returns the verdict on a job, or why there is none to wait for.
func (n *Node) await(ctx context.Context, job *outbox.Job) error {
	for {
		peersChanged := n.daemon.PeersChanged()
		_, untrusted := n.daemon.Peers().Trusted(job.Status().Peer)
		s := job.Status() // after that, since an unpairing first cancels the peer's jobs
		switch stop := cmp.Or(untrusted, context.Cause(n.life), ctx.Err()); {
		case s.State == outbox.Delivered:
			return nil
		case s.State.Final():
			return fmt.Errorf("%q was not delivered to %s: %w", s.Name, s.PeerName, cmp.Or(untrusted, errors.New(s.Err)))
		case stop != nil && untrusted == nil && s.Err != "":
			return fmt.Errorf("%q has not reached %s (%s): %w; %w", s.Name, s.PeerName, s.Err, stop, ErrStillQueued)
		case stop != nil:
			return fmt.Errorf("%q has not reached %s: %w; %w", s.Name, s.PeerName, stop, ErrStillQueued)
		}
		select {
		case <-job.Done():
		case <-peersChanged:
		case <-n.life.Done():
		case <-ctx.Done():
		}
	}
}
