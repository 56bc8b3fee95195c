package queue

import (
	"cmp"
	"fmt"
	"time"

	"github.com/edged/edged/storage/db"
)

// A command is an operator's change to one job.
type command struct {
	id        string
	interrupt bool // an attempt under way; if not, that makes the command needless
	hurry     bool // the job is to be tried at once afterwards
	run       func(*task) error
	done      chan error
}

// Retry tries a transfer again now, whether it is waiting or has failed.
func (q *Queue) Retry(id string) error {
	return q.do(&command{id: id, hurry: true, run: func(t *task) error {
		next := t.row.State
		switch {
		case t.row.At.File == "":
			return fmt.Errorf("%w: there is no copy of %q here; send it again, or dismiss it with `edgectl queue cancel`", ErrLost, t.row.Name)
		case next.Failure == "":
			return nil
		}
		next.Failure, next.Lost = "", false
		return t.renew(next, q.commit)
	}})
}

// Cancel takes a transfer out of the queue. The peer may have the file already.
func (q *Queue) Cancel(id string) error {
	return q.do(&command{id: id, interrupt: true, run: func(t *task) error {
		if err := t.withdraw(); err != nil {
			return fmt.Errorf("cancelling the transfer: %w", err)
		}
		return nil
	}})
}

// SetPriority changes the priority of a transfer. If it is under way, it resumes.
func (q *Queue) SetPriority(id string, p Priority) error {
	return q.do(&command{id: id, interrupt: true, run: func(t *task) error {
		next := t.row.State
		next.Priority = &p
		err := t.save(next, q.commit)
		t.job.update(func(s *Status) { s.Priority = t.row.priority() })
		return err
	}})
}

func notFound(id string) error {
	return fmt.Errorf("%w in the queue: %q; see `edgectl queue`", ErrNotFound, id)
}

// do has a job's sender carry out a command, and waits for that.
func (q *Queue) do(c *command) error {
	var r *row
	if err := q.opt.DB.View(func(tx *db.Tx) error { r = q.index.get(tx, c.id); return nil }); r == nil {
		return cmp.Or(err, notFound(c.id))
	}
	s, err := q.sender(r.Peer)
	if err != nil {
		return err
	}
	c.done = make(chan error, 1)
	post(q.ctx, s.commands, c)
	select {
	case err := <-c.done:
		return err
	case <-q.ctx.Done():
		return ErrClosed
	}
}

func (s *sender) takeCommand(c *command) {
	slot, err := s.lookUp(func(tx *db.Tx) *row { return s.q.index.get(tx, c.id) })
	switch {
	case slot == nil:
		c.done <- cmp.Or(err, notFound(c.id))
	case slot.stage == idle:
		slot.commands = append(slot.commands, c)
		s.start(slot, changing, nil)
	case c.interrupt:
		slot.commands = append(slot.commands, c)
		slot.interrupt()
	default:
		c.done <- nil
	}
}

func (s *sender) commandDone(t *task) {
	slot := t.slot
	switch {
	case t.gone:
	case t.command.hurry && t.err == nil && !t.row.State.Offered:
		slot.parked, slot.fresh, slot.failures, slot.notBefore = false, true, 0, time.Time{}
		s.failures, s.asked = 0, false
		if t.row.lane() == relayedLane {
			slot.failures = 1 // which keeps it in the window, since its lane is not being read
		}
		t.job.refresh()
	case t.job.Status().State == Sending:
		status := t.row.status()
		t.job.update(func(s *Status) { s.State, s.Err = status.State, status.Err })
	}
	t.command.done <- t.err
}
