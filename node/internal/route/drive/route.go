// Package drive makes a removable drive one more route between two peers. This is
// the daemon's end, which deals in messages. edgectl stores those on the drive.
package drive

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// recordOverhead is what a message takes on a drive beyond its own bytes: a length, a nonce and a tag.
const recordOverhead = 4 + 24 + 16

var errMalformed = errors.New("a message on the drive is malformed")

// A link is a delivery.Link for one file of the drive.
type link struct {
	peer    identity.ID
	write   func(message []byte) error
	receive func() (*peerv1.Message, error)

	writing sync.Mutex
	held    sync.WaitGroup
}

func (l *link) Peer() identity.ID                 { return l.peer }
func (l *link) Traits() delivery.Traits           { return delivery.Traits{} }
func (l *link) Receive() (*peerv1.Message, error) { return l.receive() }
func (l *link) Cost(m *peerv1.Message) int        { return proto.Size(m) + recordOverhead }
func (l *link) Close()                            {}

func (l *link) Hold() (release func()) {
	l.held.Add(1)
	return l.held.Done
}

func (l *link) Send(_ context.Context, m *peerv1.Message) error {
	message, err := proto.Marshal(m)
	if err != nil {
		return err
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.write(message)
}

// A Route moves a node's transfers to and from drives.
type Route struct {
	Peers    *peers.Store
	Exchange *delivery.Exchange
	Outbox   *outbox.Outbox
}

// KeyMessage returns what a peer needs before it can export to this node.
func (r Route) KeyMessage() ([]byte, error) { return proto.Marshal(r.Exchange.KeyMessage()) }

// Export gives write the messages of a queued transfer.
func (r Route) Export(ctx context.Context, id string, write func(message []byte) error) error {
	return r.Outbox.Export(ctx, id, func(peer identity.ID) delivery.Link { return &link{peer: peer, write: write} })
}

// Imported is what came of one file of the drive.
type Imported struct {
	// These are set if it held a peer's file.
	delivery.Taken
	Answers [][]byte // to carry back
	// Job is set if it held the answer to a queued transfer.
	Job *outbox.Job
}

// Import acts on the messages that read gives before io.EOF.
func (r Route) Import(ctx context.Context, peer identity.ID, read func() ([]byte, error)) (out Imported, err error) {
	if _, err := r.Peers.Trusted(peer); err != nil {
		return out, err
	}
	l, file := &link{peer: peer}, false
	l.write = func(message []byte) error {
		out.Answers = append(out.Answers, message)
		return nil
	}
	l.receive = func() (*peerv1.Message, error) {
		var m *peerv1.Message
		if m, err = next(read); err != nil {
			return nil, err
		}
		file = file || m.GetParcel() != nil
		if id := cmp.Or(m.GetReply().GetTransfer(), m.GetAbort().GetTransfer()); id != nil {
			out.Job, err = r.Outbox.Find(peer, delivery.TransferID{Epoch: id.GetEpoch(), Counter: id.GetCounter()})
		}
		return m, err
	}
	if taken := r.Exchange.TakeCarried(ctx, l, l.held.Wait); file {
		out.Taken = taken
	}
	if !errors.Is(err, io.EOF) {
		return out, cmp.Or(err, outbox.ErrClosed)
	}
	if out.Job != nil {
		r.Outbox.AuditNow(out.Job)
	}
	for out.Job != nil && r.Outbox.Auditing(peer) {
		select {
		case <-out.Job.Done():
			return out, nil
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return out, ctx.Err()
		}
	}
	return out, nil
}

// next returns the next message that belongs on a drive.
func next(read func() ([]byte, error)) (*peerv1.Message, error) {
	for {
		message, err := read()
		if err != nil {
			return nil, err
		}
		m := new(peerv1.Message)
		if err := proto.Unmarshal(message, m); err != nil {
			return nil, errMalformed
		}
		if m.GetParcel() != nil || m.GetReply() != nil || m.GetAbort() != nil || m.GetKey() != nil {
			return m, nil
		}
	}
}
