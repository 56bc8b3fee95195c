package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/peers"
	"github.com/edged/edged/node/trust"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/spool"
)

var errFalseReceipt = errors.New("the peer signed a false receipt")

// A task is one piece of work on a job: an attempt, an audit or a command. It
// runs in a goroutine of its own, and nothing else changes the job meanwhile.
type task struct {
	sender *sender
	slot   *slot // for the sender alone to look at
	job    *Job

	session *delivery.Session
	writing *writeLimits // of that session
	attempt delivery.Attempt
	reply   *delivery.Reply
	command *command

	// These go back to the sender.
	row          row
	outgoing     *delivery.Outgoing
	furthest     int64
	gone         bool // the job has left the queue
	stillRelayed bool
	lacksModel   bool
	err          error
}

// send makes an attempt, and stores what came of it. It returns nil if the file
// was delivered or relayed.
func (t *task) send(ctx context.Context) error {
	s, a, id := t.sender, &t.attempt, t.row.State.Transfer
	defer a.Joined()
	t.job.update(func(s *Status) { s.State, s.Err, s.Attempts = Sending, "", s.Attempts+1 })
	if t.row.Had == hadIfKept && s.checked.Load() == t.session {
		if earlier := s.q.lastDelivery(sentKey(s.peer, t.row.Name, t.row.SHA256)); earlier.meets(t.row.Quality) {
			return t.skip(earlier)
		}
	}
	if t.session.Relayed() && t.row.State.Relayed != 0 {
		a.Joined() // others need not wait for the relay's answer
		if t.stillRelayed = s.q.opt.Relay.Holds(ctx, s.peer); t.stillRelayed {
			return nil // the peer has yet to collect it, and a second copy would not help
		}
	}
	// After one miss the source starts afresh, which serves all that were in flight.
	a.Lane, a.Alone = int(t.row.activeLane()), t.row.State.Misses > 1
	if err := errors.Join(t.open(ctx), s.ids.describe(id, a)); err != nil {
		return t.learn(err)
	}
	if err := t.checkMembers(); err != nil {
		return t.learn(err)
	}
	a.Turn = t.awaitTurn
	a.Written = func() { post(s.q.ctx, s.written, t.slot) }
	a.Progress = func(cost int, coded int64) {
		t.furthest = max(t.furthest, coded)
		t.job.update(func(s *Status) {
			s.WireBytes += int64(cost)
			s.Progress = min(0.99, float64(coded)/float64(s.Size+1))
		})
	}
	out, err := t.outgoing.Send(ctx, t.session, a)
	if err == nil && !out.Earlier {
		s.ids.reported(id.Epoch, a)
	}
	return t.conclude(out, err)
}

// audit concludes the job from a reply that came without an attempt.
func (t *task) audit(ctx context.Context) error {
	if t.sender.q.maySend(t.sender.peer) != nil {
		return delivery.ErrStale // the peer is asked again if it is reinstated
	}
	if err := t.open(ctx); err != nil {
		return t.learn(err)
	}
	out, err := t.outgoing.Conclude(ctx, t.reply, t.row.State.Relayed, t.row.State.Exported)
	if errors.Is(err, delivery.ErrStale) || err != nil && ctx.Err() != nil {
		return delivery.ErrStale
	}
	t.job.update(func(s *Status) { s.WireBytes += int64(t.reply.Cost) })
	return t.conclude(out, err)
}

// open reads the job's spool entry, unless an earlier attempt left it open.
func (t *task) open(ctx context.Context) error {
	if t.outgoing != nil {
		return nil
	}
	opt := t.sender.q.opt
	file, encoded, err := opt.Spool.Read(t.row.At)
	if spool.IsDamage(err) {
		return delivery.ErrOwnCopy
	} else if err != nil {
		return err
	}
	rec, err := parseRecord(encoded)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	transfer := rec.transfer(t.row.Destination, t.row.State)
	if t.row.Preview {
		transfer.Offer = t.row.ID
	}
	if t.row.previewing() {
		t.outgoing, err = opt.Exchange.NewPreview(ctx, transfer, file)
		return err
	}
	t.outgoing = opt.Exchange.NewOutgoing(transfer, file)
	return nil
}

// release closes the file, unless its frames are worth keeping for another attempt.
func (t *task) release() {
	if t.gone || t.row.lane() >= relayedLane || !t.row.large() {
		t.close()
	}
}

func (t *task) close() {
	if t.outgoing != nil {
		t.outgoing.Close()
		t.outgoing = nil
	}
}

func (t *task) conclude(out *delivery.Outcome, err error) error {
	switch {
	case err != nil:
		return t.learn(err)
	case out.Relayed != 0:
		next := t.row.State
		next.Relayed = out.Relayed
		return t.save(next, t.sender.q.commit)
	case out.Evidence.Proven && t.row.previewing():
		return t.offer(out)
	case out.Evidence.Proven:
		return t.deliver(out)
	}
	return t.accuse(out)
}

// learn changes what the next attempt will do, as cause calls for, and returns it.
func (t *task) learn(cause error) error {
	var reason peerv1.Reason
	if r, ok := errors.AsType[*delivery.RefusalError](cause); ok {
		reason = r.Reason
	}
	next, commit := t.row.State, t.sender.q.commit
	if errors.Is(cause, delivery.ErrOwnCopy) {
		// A delivery's commit may have been made in spite of its error, and the copy removed since.
		if p := t.sender.q.lastDelivery(sentKey(t.row.Peer, t.row.Name, t.row.SHA256)); p != nil && p.ID == t.row.ID {
			return t.settle(new(p.status()), commit)
		}
	}
	next.Relayed = 0
	switch {
	case reason == peerv1.Reason_REASON_NOT_ACCEPTED, reason == peerv1.Reason_REASON_TOO_LARGE, errors.Is(cause, delivery.ErrOwnCopy):
		// The file stays in the spool until the operator decides.
		next.Failure, next.Lost = cause.Error(), errors.Is(cause, delivery.ErrOwnCopy)
	case reason == peerv1.Reason_REASON_SETTLED, errors.Is(cause, delivery.ErrOtherTransfer):
		t.sender.ids.leaveEpoch(next.Transfer)
		return errors.Join(cause, t.renew(next, commit))
	case errors.Is(cause, delivery.ErrOtherFile):
		next.Fingerprint = randomFingerprint()
		return errors.Join(cause, t.renew(next, commit))
	case errors.Is(cause, errMemberFailed), reason == peerv1.Reason_REASON_INCOMPLETE && next.Misses+1 >= maxIncomplete:
		next.Failure = cause.Error()
	case reason == peerv1.Reason_REASON_UNKNOWN_REFERENCE, reason == peerv1.Reason_REASON_INCOMPLETE:
		next.Misses++
	case reason == peerv1.Reason_REASON_UNDECODABLE, errors.Is(cause, delivery.ErrCoding):
		next.AsBytes = true
	case reason == peerv1.Reason_REASON_UNKNOWN_MODEL && t.attempt.Coding.Model == codec.ModelID{}:
		next.AsBytes = true // its version embeds another model than ours
	case reason == peerv1.Reason_REASON_UNKNOWN_MODEL:
		t.lacksModel = true
	}
	if old := t.row.State; next.Relayed == old.Relayed && next.AsBytes == old.AsBytes && next.Misses == old.Misses && next.Failure == "" {
		return cause
	}
	return errors.Join(cause, t.save(next, commit))
}

func randomFingerprint() []byte {
	b := make([]byte, delivery.FingerprintSize)
	rand.Read(b)
	return b
}

func (t *task) auditCase(out *delivery.Outcome) peers.Case {
	s := t.job.Status()
	return peers.Case{Name: s.Name, Size: s.Size, WireBytes: s.WireBytes, Fidelity: out.Fidelity, Evidence: out.Evidence}
}

// accuse counts a false receipt against the peer. The file then goes as a new
// one, since the peer has stored a wrong proof of it.
func (t *task) accuse(out *delivery.Outcome) error {
	q := t.sender.q
	var v trust.Verdict
	next := t.row.State
	next.Relayed, next.Fingerprint = 0, randomFingerprint()
	err := t.renew(next, func(write func(*db.Tx)) (err error) {
		v, err = q.opt.Peers.Judge(t.row.Peer, t.auditCase(out), func(tx *db.Tx, _ trust.Verdict) { write(tx) })
		return err
	})
	if err != nil {
		return err
	}
	q.opt.Log.Warn("false receipt", "peer", t.job.Status().PeerName, "name", string(t.row.Name), "error", v.Error, "threshold", v.Threshold, "points", v.Points)
	t.job.update(func(s *Status) { s.Error, s.Threshold = v.Error, v.Threshold })
	return fmt.Errorf("%w (error %.2f, threshold %.2f)", errFalseReceipt, v.Error, v.Threshold)
}
