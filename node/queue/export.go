package queue

import (
	"context"
	"errors"
	"fmt"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/db"
)

// Export makes an attempt at a transfer over the link that open returns for its
// peer, which someone carries there. Other routes go on trying, and the first receipt counts.
func (q *Queue) Export(ctx context.Context, id string, open func(identity.ID) delivery.Link) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(q.ctx, cancel)()
	return q.do(&command{id: id, interrupt: true, run: func(t *task) error {
		switch err := q.maySend(t.row.Peer); {
		case err != nil:
			return err
		case t.row.State.Failure != "":
			return fmt.Errorf("%w: it has failed: %s", ErrInvalid, t.row.State.Failure)
		case q.opt.Peers.Key(t.row.Peer) == nil:
			return fmt.Errorf("%w: the peer's sealing key has yet to be imported", ErrInvalid)
		}
		session, end := q.opt.Exchange.Carry(open(t.row.Peer))
		defer end()
		err := t.export(ctx, session)
		if errors.Is(err, delivery.ErrCoding) {
			return fmt.Errorf("%w; the next export takes its own bytes", t.learn(err))
		}
		return err
	}})
}

func (t *task) export(ctx context.Context, session *delivery.Session) error {
	t.close() // frames that are kept may need a reference
	defer t.close()
	if next := t.row.State; t.row.previewing() { // a drive takes the original, which other routes must not pay for
		next.Offered, next.Fetched, next.Relayed = true, true, 0
		if err := t.renew(next, t.sender.q.commit); err != nil {
			return err
		}
		t.job.report(Offered, nil)
	}
	a := &t.attempt
	if err := errors.Join(t.open(ctx), t.sender.ids.describe(t.row.State.Transfer, a)); err != nil {
		return err
	}
	a.Joined = func() {}
	a.Turn = func(context.Context, int) (func(), error) { return func() {}, nil }
	a.Progress = func(cost int, _ int64) { t.job.update(func(s *Status) { s.WireBytes += int64(cost) }) }
	out, err := t.outgoing.Send(ctx, session, a)
	if err != nil {
		return err
	}
	next := t.row.State
	next.Exported = out.Relayed
	return t.save(next, t.sender.q.commit)
}

// Find returns the queued job that a peer knows by a transfer ID, or nil.
func (q *Queue) Find(peer identity.ID, id delivery.TransferID) (j *Job, err error) {
	if s := q.running(peer); s != nil {
		err = s.view(func(tx *db.Tx) {
			if r := q.index.find(tx, transferBucket, transferKey(peer, id)); r != nil {
				j = q.jobLocked(s, r)
			}
		})
	}
	return j, err
}
