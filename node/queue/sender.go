package queue

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/allowance"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/backoff"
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

// A delay is why a peer's jobs wait. It is replaced whenever it is found anew.
type delay struct{ cause string }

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

// showDelay publishes why the jobs wait, if they do.
func (s *sender) showDelay(cause error) {
	old, anew := s.delay.Load(), s.foundAnew
	s.foundAnew = false
	switch {
	case cause == nil:
		s.delay.Store(nil)
		return
	case old == nil || old.cause != cause.Error():
		s.lastDelayed = ""
	case !anew && !errors.Is(cause, errCloned) && !errors.Is(cause, allowance.ErrSpent) && !errors.Is(cause, errPeerSpent):
		return
	}
	s.delay.Store(&delay{cause.Error()})
	s.q.subscribers.publishDelay(s.peer, s.lastDelayed)
	s.lastDelayed = s.lastAdded
	for _, slot := range s.slots {
		if slot.stage == idle && slot.fresh {
			slot.job.update(func(*Status) {})
		}
	}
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

func (s *sender) nextProbe() time.Time {
	return time.Now().Add(backoff.Delay(s.failures-maxFailures, s.q.opt.Config.RetryMin, s.q.opt.Config.RetryMax))
}

// finish takes a job back from its task, and decides what follows.
func (s *sender) finish(t *task) {
	slot := t.slot
	s.busy--
	wasParked, wasLane := slot.parked, slot.row.lane()
	slot.stage, slot.outgoing = idle, t.outgoing
	slot.setRow(&t.row)
	if max(wasLane, t.row.lane()) >= failedLane {
		s.review.Raise()
	}
	if t.gone || t.row.lane() >= relayedLane {
		s.wakeManifests(t.row.ID)
	}
	switch {
	case t.command != nil:
		s.commandDone(t)
	case errors.Is(t.err, delivery.ErrStale):
		slot.parked = wasParked
	case len(slot.commands) > 0 && errors.Is(t.err, context.Canceled):
	default:
		s.judgeAttempt(t)
	}
	if t.reply != nil {
		s.auditing.Add(-1)
	}
	if t.gone || t.row.State.Failure != "" {
		s.auditing.Add(-int64(len(slot.replies)))
		slot.replies, slot.hasReply = nil, false
	}
	switch {
	case t.gone:
		for _, c := range slot.commands {
			c.done <- notFound(t.row.ID)
		}
		s.remove(slot)
	case len(slot.commands) > 0:
		s.start(slot, changing, nil)
	case slot.hasReply:
	case slot.parked:
		s.remove(slot)
	case slot.ready():
		s.trim(slot)
	default:
		s.bound(slot, time.Now().Add(s.q.opt.Config.RetryMax))
	}
}

// judgeAttempt schedules what follows an attempt or an audit.
func (s *sender) judgeAttempt(t *task) {
	slot, cfg := t.slot, s.q.opt.Config
	if wait, ok := errors.AsType[*memberWaitError](t.err); ok {
		s.awaitMember(t, wait)
		return
	}
	if t.lacksModel {
		s.lacks, s.lacksUntil = t.attempt.Coding.Model, time.Now().Add(modelRetry)
	}
	cut := t.session != nil && t.session.Ended()
	if t.err == nil {
		s.failures = 0
	} else if t.session != nil && !cut {
		if s.failures++; s.failures > maxFailures {
			s.lastError, s.foundAnew = t.err, true
			s.probeAt[slot.size()] = s.nextProbe()
		}
	}
	switch {
	case t.gone:
	case t.row.State.Failure != "":
		s.q.opt.Log.Error("gave up a transfer", "peer", t.job.Status().PeerName, "name", string(t.row.Name), "err", t.err)
		if t.job.report(Failed, t.err); t.row.State.Lost {
			s.q.lost.Raise()
		}
	case t.row.State.Offered:
		t.job.report(Offered, nil)
		s.q.wg.Go(s.dropOldOffers)
	case t.err == nil:
		t.job.report(Relayed, errRelayed)
		if s.awaitRelay(t.row.Order); t.stillRelayed && s.session != nil && s.session.Relayed() {
			s.cursors[relayedLane].more = false // and so are the others
		}
	default:
		s.q.opt.Log.Debug("an attempt failed", "peer", t.job.Status().PeerName, "name", string(t.row.Name), "err", t.err)
		further := t.furthest > slot.furthest
		if slot.furthest, slot.parked = t.furthest, false; further {
			slot.failures = 0 // a link that keeps breaking still gets there
		}
		slot.failures++
		if slot.notBefore = time.Now().Add(backoff.Delay(slot.failures, cfg.RetryMin, cfg.RetryMax)); cut && slot.failures <= quietFailures {
			// Redialling has a back-off of its own, and this keeps the jobs in order.
			slot.notBefore = time.Time{}
		}
		state := Queued
		if slot.failures > quietFailures && !errors.Is(t.err, errFalseReceipt) { // those end in eviction soon
			state = Waiting
		}
		t.job.report(state, t.err)
	}
}

// reportHealth says whether files for the peer need a person.
func (s *sender) reportHealth() {
	name := "a peer that is not known"
	if p, err := s.q.opt.Peers.Get(s.peer); err == nil {
		name = p.Name
	}
	_ = s.q.opt.DB.View(func(tx *db.Tx) error { // a damaged database reports itself
		switch key := "queue:" + s.peer.Short(); {
		case holdsAny(tx, laneBucket, lanePrefix(s.peer, lostLane)):
			s.q.opt.Health.Set(key, "files for "+name+" are lost", "`edgectl queue` names them: send them again, or dismiss them with `edgectl queue cancel`")
		case holdsAny(tx, laneBucket, lanePrefix(s.peer, failedLane)):
			s.q.opt.Health.Set(key, "files for "+name+" have failed", "`edgectl queue` says why: mend that and run `edgectl queue retry`, or cancel them")
		default:
			s.q.opt.Health.Clear(key)
		}
		return nil
	})
}
