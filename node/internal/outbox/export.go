package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/db"
)

// Export makes an attempt at a transfer over the link that open returns for its
// peer, which someone carries there. Other routes go on trying, and the first receipt counts.
func (o *Outbox) Export(ctx context.Context, id string, open func(identity.ID) delivery.Link) error {
	if err := o.enter(); err != nil {
		return err
	}
	defer o.wg.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(o.ctx, cancel)()

	j, err := o.find(id)
	if err != nil {
		return err
	}
	if err := o.checkExport(j.entry()); err != nil {
		return err
	}
	if err := j.apply(export{}); err != nil {
		return err
	}
	t := &task{job: j, entry: j.entry()}
	if t.sender, err = o.sender(t.entry.Peer); err != nil {
		return err
	}
	session, end := o.opt.Exchange.Carry(open(t.entry.Peer))
	defer end()
	if err = t.export(ctx, session); errors.Is(err, delivery.ErrCoding) {
		return fmt.Errorf("%w; the next export takes its own bytes", t.fail(err))
	} else if errors.Is(err, delivery.ErrOwnCopy) {
		err = cmp.Or(t.fail(err), err) // no other route may ever read an original that is on offer
	}
	if err != nil && j.entry().hasLeft() {
		return notFound(id)
	}
	return err
}

func (o *Outbox) checkExport(e entry) error {
	switch err := o.maySend(e.Peer); {
	case err != nil:
		return err
	case e.Phase == failed || e.Phase == lost:
		return fmt.Errorf("%w: it has failed: %s", ErrInvalid, e.Cause)
	case o.opt.Peers.Key(e.Peer) == nil:
		return fmt.Errorf("%w: the peer's sealing key has yet to be imported", ErrInvalid)
	}
	return nil
}

func (t *task) export(ctx context.Context, session *delivery.Session) error {
	defer t.close()
	a := &delivery.Attempt{
		Coding:   t.sender.outbox.coding(t.entry),
		Joined:   func() {},
		Turn:     func(context.Context, int) (func(), error) { return func() {}, nil },
		Progress: func(cost int, _ int64) { t.job.note(func(a *attempts) { a.wireBytes += int64(cost) }) },
	}
	if err := errors.Join(t.open(ctx), t.sender.ids.describe(t.entry.Transfer, a)); err != nil {
		return err
	}
	out, err := t.outgoing.Send(ctx, session, a)
	if err != nil {
		return err
	}
	return t.report(driveTook{out.Relayed})
}

// AuditNow stops an attempt that keeps a job's reply waiting, as one on a dead connection would for long.
func (o *Outbox) AuditNow(j *Job) {
	o.ask(j.entry().Peer, func(s *sender) {
		if slot := s.byID[j.id]; slot != nil && slot.hasReply && (slot.stage == writing || slot.stage == awaiting) {
			slot.interrupt()
		}
	})
}

// Find returns the queued job that a peer knows by a transfer ID, or nil.
func (o *Outbox) Find(peer identity.ID, id delivery.TransferID) (*Job, error) {
	return o.readJob(func(tx *db.Tx) *entry { return o.index.find(tx, transferBucket, transferKey(peer, id)) })
}
