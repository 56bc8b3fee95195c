package queue

import (
	"cmp"
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/db"
)

const (
	// quietFailures is how many attempts may fail before a job is called Waiting.
	quietFailures = 3
	// maxFailures is how many attempts may fail in a row before the peer is only probed.
	maxFailures = 16
	// maxUnaudited is how many jobs' replies are read ahead of the audits.
	maxUnaudited = 256
	// modelRetry is when a peer that lacked a model is offered it again.
	modelRetry = time.Hour
)

// A sender owns all that concerns sending to one peer. Its goroutine never waits
// for the network or the codec: tasks do, and report back.
type sender struct {
	q    *Queue
	peer identity.ID
	ids  *transferIDs

	added       chan *slot
	commands    chan *command
	questions   chan func()
	written     chan *slot
	results     chan *task
	replies     chan *delivery.Reply
	unreached   chan error
	changed     wake.Signal // the route or the index
	peerChanged wake.Signal
	review      wake.Signal // the health report may be out of date

	// The goroutine publishes these.
	delay    atomic.Pointer[delay]
	checked  atomic.Pointer[delivery.Session] // on which the peer has shown what it has
	auditing atomic.Int64                     // replies that have not been acted on
	mayWrite atomic.Int32                     // a Priority
	turn     wake.Broadcast                   // raised when that falls

	dropping sync.Mutex // held by dropOldOffers

	mu  sync.Mutex
	sum Totals

	// The rest belongs to the goroutine.
	window
	route
	busy   int           // tasks
	joined chan struct{} // closed when the last attempt has joined its source

	allowanceChanged <-chan struct{}

	failures  int // attempts since one passed
	lastError error
	probeAt   [2]time.Time

	lacks      codec.ModelID // a model that the peer did not have
	lacksUntil time.Time

	lastAdded, lastDelayed string // job IDs
}

func newSender(q *Queue, peer identity.ID, t Totals) *sender {
	s := &sender{
		q: q, peer: peer, ids: newTransferIDs(q.opt.DB, peer), sum: t,
		added: make(chan *slot), commands: make(chan *command), written: make(chan *slot), results: make(chan *task),
		replies: make(chan *delivery.Reply), unreached: make(chan error), questions: make(chan func()),
		changed: wake.New(), peerChanged: wake.New(),
		window: window{byID: map[string]*slot{}}, review: wake.New(),
	}
	s.joined = make(chan struct{})
	close(s.joined)
	s.review.Raise()
	for l := range relayedLane {
		s.cursors[l].more = t.Files > 0
	}
	return s
}

func (s *sender) totals() Totals {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sum
}

func (s *sender) count(r *row, sign int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sum.add(r, sign)
}

func (s *sender) run() {
	select {
	case <-s.q.started:
	case <-s.q.ctx.Done():
		return
	}
	defer s.stop()
	s.resume()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for s.q.ctx.Err() == nil {
		timer.Stop()
		if wake := s.advance(); !wake.IsZero() {
			timer.Reset(time.Until(wake))
		}
		select {
		case slot := <-s.added:
			s.admit(slot.job, slot.row)
		case c := <-s.commands:
			s.takeCommand(c)
		case question := <-s.questions:
			question()
		case slot := <-s.written:
			slot.stage = awaiting
		case t := <-s.results:
			s.finish(t)
		case r := <-s.repliesIfRoom():
			s.takeReply(r)
		case cause := <-s.unreached:
			s.unreachable, s.foundAnew = cause, true
		case <-s.peerChanged:
			s.asked = false
			s.reportHealth()
		case <-s.review:
			s.reportHealth()
		case <-s.changed:
		case <-s.allowanceChanged:
		case <-s.sessionEnded():
		case <-timer.C:
		case <-s.q.ctx.Done():
		}
	}
}

// resume takes up what an earlier run left.
func (s *sender) resume() {
	_ = s.q.opt.DB.View(func(tx *db.Tx) error { // a failure shows again at the first job
		if last := readProgress(tx, s.peer).Unreported; last != (delivery.TransferID{}) {
			s.ids.settled(last)
		}
		return nil
	})
	if s.totals().Files > 0 {
		s.awaitRelay(math.MaxUint64)
	}
}

// stop waits for the tasks, which end with the queue.
func (s *sender) stop() {
	for ; s.busy > 0; s.busy-- {
		t := <-s.results
		t.slot.outgoing = t.outgoing
	}
	for _, slot := range s.slots {
		s.dropOutgoing(slot)
	}
	s.closing.Wait()
}

// advance starts all work that can start, and returns when to look again.
func (s *sender) advance() (wake time.Time) {
	now, cfg := time.Now(), s.q.opt.Config
	refusal := s.q.maySend(s.peer)
	s.followRoute(now)
	if !s.rewindAt.IsZero() && !now.Before(s.rewindAt) {
		s.rewind(now.Add(cfg.RetryMax))
	}
	at := conditions{now: now, throttled: s.failures > maxFailures}
	session, cause := s.usable(), refusal
	if session != nil && session.Cloned() {
		cause, wake = cmp.Or(cause, errCloned), now.Add(time.Second)
	}
	if session != nil && session.Spent() {
		cause = cmp.Or(cause, errPeerSpent)
	}
	at.route = session != nil && cause == nil
	var spent error
	for {
		if err := s.refill(); err != nil {
			cause, wake = err, now.Add(cfg.RetryMax)
		}
		at.probeAt, spent = s.probeAt, s.followAllowance(&at)
		i, then, due := next(s.candidates, at)
		if i < 0 {
			wake = earliest(wake, due)
			break
		}
		s.start(s.slots[i], then, session)
	}
	if p := int32(mayWrite(s.candidates)); s.mayWrite.Swap(p) > p {
		s.turn.Raise()
	}
	s.q.opt.Allowance.SetUrgent(s, refusal == nil && s.hasWork(Urgent))
	if refusal == nil {
		cause = cmp.Or(cause, spent, s.seekRoute(at.lowest))
	}
	if at.throttled {
		cause = cmp.Or(cause, s.lastError)
	}
	s.showDelay(cause)
	return earliest(earliest(wake, s.checkAt), earliest(s.rewindAt, s.resendAt))
}

// admit takes a new job, unless the window has read it from the index already.
func (s *sender) admit(j *Job, r *row) {
	s.lastAdded, s.asked = max(s.lastAdded, r.ID), false // new work is a reason to dial sooner
	if s.byID[r.ID] != nil || j.Status().Attempts > 0 || j.isGone() {
		return
	}
	slot := s.insert(j, r)
	slot.fresh, slot.repeat = true, r.Had == hadIfProved
	s.trim(slot)
}

func (s *sender) repliesIfRoom() <-chan *delivery.Reply {
	n := 0
	for _, c := range s.candidates {
		if c.hasReply && c.stage == idle {
			n++
		}
	}
	if n >= maxUnaudited {
		return nil
	}
	return s.replies
}

func (s *sender) takeReply(r *delivery.Reply) {
	slot, _ := s.lookUp(func(tx *db.Tx) *row { // after an error, the peer is asked again
		return s.q.index.find(tx, transferBucket, transferKey(s.peer, r.Transfer))
	})
	if slot == nil || len(slot.replies) == maxReplies {
		s.auditing.Add(-1)
		return
	}
	slot.replies, slot.hasReply = append(slot.replies, r), true
}

// start hands a job to a task.
func (s *sender) start(slot *slot, then stage, session *delivery.Session) {
	t := &task{sender: s, slot: slot, job: slot.job, row: *slot.row, outgoing: slot.outgoing, furthest: slot.furthest}
	var work func(context.Context) error
	switch then {
	case writing:
		if s.failures > maxFailures && !slot.fresh {
			s.probeAt[slot.size()] = s.nextProbe()
		}
		// Asking is the cheapest way to be refused.
		t.session, t.attempt = session, delivery.Attempt{Repeat: slot.repeat || s.failures > maxFailures}
		t.writing, slot.asks = s.writing, t.attempt.Repeat && !session.Relayed()
		joined := make(chan struct{})
		t.attempt.After, t.attempt.Joined, s.joined = s.joined, sync.OnceFunc(func() { close(joined) }), joined
		work, slot.repeat, slot.fresh = t.send, true, false
	case auditing:
		t.reply, slot.replies = slot.replies[0], slot.replies[1:]
		work, slot.hasReply = t.audit, len(slot.replies) > 0
	default:
		t.command, slot.commands = slot.commands[0], slot.commands[1:]
		work = func(context.Context) error { return t.command.run(t) }
	}
	p, _ := s.q.opt.Peers.Get(s.peer)
	t.attempt.Coding = delivery.Coding{Model: p.Model, AsBytes: t.row.State.AsBytes, Raw: p.Raw}
	if p.Model == s.lacks && time.Now().Before(s.lacksUntil) {
		t.attempt.Coding.Model = codec.ModelID{}
	}
	ctx, cancel := context.WithCancel(s.q.ctx)
	slot.stage, slot.interrupt, slot.outgoing = then, cancel, nil
	s.busy++
	go func() {
		defer cancel()
		t.err = work(ctx)
		t.release()
		s.results <- t
	}()
}
