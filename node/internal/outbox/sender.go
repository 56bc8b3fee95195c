package outbox

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/storage/db"
)

// maxUnaudited is how many jobs' replies are read ahead of the audits.
const maxUnaudited = 256

// added goes with the news of an entry that has just been made. It is no effect of step.
const added = checkRelay << 1

// A sender starts the attempts and the audits for one peer. Its goroutine never
// waits for the network or the codec: tasks do, and report back.
type sender struct {
	outbox *Outbox
	peer   identity.ID
	ids    *transferIDs

	questions   chan func()
	written     chan *slot
	finished    chan *task
	replies     chan *delivery.Reply
	unreached   chan error
	changed     wake.Signal // the route, or an entry
	peerChanged wake.Signal
	review      wake.Signal // the health report may be out of date

	// The goroutine publishes these.
	delay    atomic.Pointer[delay]
	intact   atomic.Pointer[delivery.Session] // on which the peer has shown that it has lost nothing
	auditing atomic.Int64                     // replies that have not been acted on
	mayWrite atomic.Int32                     // a Priority
	turn     wake.Broadcast                   // raised when that falls

	dropping sync.Mutex // held by dropOldOffers

	mu   sync.Mutex
	sum  Totals
	news []news

	// The rest belongs to the goroutine.
	window
	route
	relay  relayCheck
	busy   int           // tasks
	joined chan struct{} // closed when the last attempt has joined its source

	allowanceChanged <-chan struct{}

	failures  int // attempts since one passed
	lastError error
	probeAt   [2]time.Time

	lacks      codec.ModelID // a model that the peer did not have
	lacksUntil time.Time

	lastAdded, lastDelayed string // entries' IDs
}

// news says that a job's entry has changed.
type news struct {
	job *Job
	effects
}

func newSender(o *Outbox, peer identity.ID, t Totals) *sender {
	s := &sender{
		outbox: o, peer: peer, ids: newTransferIDs(o.opt.DB, peer, o.epoch), sum: t,
		questions: make(chan func()), written: make(chan *slot), finished: make(chan *task),
		replies: make(chan *delivery.Reply), unreached: make(chan error),
		changed: wake.New(), peerChanged: wake.New(), review: wake.New(),
		window: window{byID: map[string]*slot{}}, joined: make(chan struct{}),
	}
	close(s.joined)
	s.review.Raise()
	for l := range relayedLane {
		s.cursors[l].more = t.Files > 0
	}
	return s
}

// tell never waits, so any goroutine may change an entry.
func (s *sender) tell(j *Job, fx effects) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.news = append(s.news, news{j, fx})
	s.changed.Raise()
}

func (s *sender) run() {
	if await(s.outbox.ctx, s.outbox.started) != nil {
		return
	}
	defer s.stop()
	s.resume()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for s.outbox.ctx.Err() == nil {
		timer.Stop()
		if wake := s.advance(); !wake.IsZero() {
			timer.Reset(time.Until(wake))
		}
		select {
		case question := <-s.questions:
			question()
		case slot := <-s.written:
			slot.stage = awaiting
		case t := <-s.finished:
			s.finish(t)
		case r := <-s.repliesIfRoom():
			s.takeReply(r)
		case resent := <-s.relay.running:
			s.relayChecked(resent)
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
		case <-s.outbox.ctx.Done():
		}
	}
}

// resume takes up what an earlier run left.
func (s *sender) resume() {
	_ = s.outbox.opt.DB.View(func(tx *db.Tx) error { // a failure shows again at the first job
		if last := readProgress(tx, s.peer).Unreported; last != (delivery.TransferID{}) {
			s.ids.settled(last)
		}
		return nil
	})
	s.resumeRelay()
	s.outbox.opt.Health.Resume(health.PeerRefuses, s.peer.Short())
}

// stop waits for the tasks, which end with the queue.
func (s *sender) stop() {
	for ; s.busy > 0; s.busy-- {
		t := <-s.finished
		t.slot.outgoing = t.outgoing
	}
	for _, slot := range s.slots {
		s.dropOutgoing(slot)
	}
	s.closing.Wait()
}

// advance starts all work that can start, and returns when to look again.
func (s *sender) advance() (wake time.Time) {
	now, retryMax := time.Now(), s.outbox.opt.Config.RetryMax
	s.followRoute(now)
	s.takeNews()
	s.followRelay(now)
	if !s.rewindAt.IsZero() && !now.Before(s.rewindAt) {
		s.rewind(now.Add(retryMax))
	}
	var at conditions
	var obstacle, readErr error
	for {
		if readErr = s.refill(); readErr != nil {
			wake = now.Add(retryMax)
		}
		at, obstacle = s.conditions(now)
		i, then, due := next(s.candidates, at)
		if i < 0 {
			wake = earliest(wake, due)
			break
		}
		s.start(s.slots[i], then)
	}
	if p := int32(mayWrite(s.candidates)); s.mayWrite.Swap(p) > p {
		s.turn.Raise()
	}
	s.outbox.opt.Allowance.SetUrgent(s, !at.forbidden && wantsRoute(s.candidates, conditions{lowest: Urgent, answers: at.answers}))
	cause := cmp.Or(readErr, obstacle, s.seekRoute(at))
	s.codeAhead(at)
	if at.throttled {
		cause = cmp.Or(cause, s.lastError)
	}
	s.showDelay(cause)
	s.noteObstacle(obstacle)
	if s.session != nil && s.session.Cloned() {
		wake = earliest(wake, now.Add(time.Second)) // nothing tells when that ends
	}
	return earliest(earliest(wake, s.compareAt), earliest(s.rewindAt, s.relay.at))
}

// takeNews brings the window in line with the entries that have changed.
func (s *sender) takeNews() {
	s.mu.Lock()
	all := s.news
	s.news = nil
	s.mu.Unlock()
	for _, n := range all {
		e := n.job.entry()
		s.wakeManifests(e.ID)
		if e.Peer == s.peer && e.Phase == relayed {
			s.awaitRelay(n.has(checkRelay))
		}
		slot := s.byID[e.ID]
		if slot == nil && !s.wants(e) {
			continue
		}
		if slot == nil {
			slot = s.open(n.job)
		}
		if n.has(added) {
			s.lastAdded = max(s.lastAdded, e.ID)
		}
		if n.has(added | tryNow) {
			slot.fresh, s.asked = slot.stage == idle, false // new work is a reason to dial sooner
		}
		if n.has(tryNow) {
			slot.failures, slot.notBefore, s.failures = 0, time.Time{}, 0
		}
		switch {
		case slot.stage == idle:
			s.place(slot)
		case slot.stage != auditing && n.has(interrupt):
			slot.interrupt()
		}
	}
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
	j, _ := s.outbox.Find(s.peer, r.Transfer) // after an error, the peer is asked again
	if j == nil {
		s.outbox.withdrawAgain(s.peer, r)
		s.auditing.Add(-1)
		return
	}
	slot := s.byID[j.id]
	if slot == nil {
		slot = s.open(j)
	}
	if len(slot.replies) == maxReplies {
		s.auditing.Add(-1)
		return
	}
	slot.replies, slot.hasReply = append(slot.replies, r), true
}

// start hands a job to a task.
func (s *sender) start(slot *slot, then stage) {
	t := &task{sender: s, slot: slot, job: slot.job, entry: slot.entry, outgoing: slot.outgoing, furthest: slot.furthest}
	t.attempt.Coding = s.coding(slot.entry)
	work := t.audit
	if then == auditing {
		t.reply, slot.replies = slot.replies[0], slot.replies[1:]
		slot.hasReply = len(slot.replies) > 0
	} else {
		throttled := s.failures > maxFailures
		if throttled && !slot.fresh {
			s.probeAt[slot.size()] = s.nextProbe()
		}
		work, t.session, t.writing = t.send, s.session, s.writing
		t.tooCostly = s.isTooCostly(slot.entry)
		t.attempt.Repeat = slot.repeat || throttled // asking is the cheapest way to be refused
		slot.asks = (t.attempt.Repeat || slot.entry.payload() == aQuestion) && s.session.AnswersAtOnce()
		joined := make(chan struct{})
		t.attempt.After, t.attempt.Joined, s.joined = s.joined, sync.OnceFunc(func() { close(joined) }), joined
		slot.repeat, slot.fresh = true, false
	}
	ctx, cancel := context.WithCancel(s.outbox.ctx)
	slot.stage, slot.interrupt, slot.outgoing = then, cancel, nil
	s.busy++
	go func() {
		defer cancel()
		t.err = work(ctx)
		t.interrupted = t.err != nil && ctx.Err() != nil
		t.release()
		s.finished <- t
	}()
}

// isTooCostly keeps the last fifth of an allowance from originals that nobody has asked
// for, or a windy week would leave no room for the rest of the month's previews.
func (s *sender) isTooCostly(e entry) bool {
	if !e.Coming || e.Phase != queued || e.Priority == Urgent {
		return false
	}
	owed := e.Size
	for _, other := range s.slots {
		if other.stage == writing || other.stage == awaiting { // the link may not have carried it yet
			owed += other.bytes
		}
	}
	a := s.outbox.opt.Allowance.Status()
	return a.Limit > 0 && a.Used+owed > a.Limit/5*4
}

// coding returns how an entry is to be coded for the peer.
func (s *sender) coding(e entry) delivery.Coding {
	c := s.outbox.coding(e)
	if c.Model == s.lacks && time.Now().Before(s.lacksUntil) {
		c.Model = codec.ModelID{}
	}
	return c
}

func (o *Outbox) coding(e entry) delivery.Coding {
	p, _ := o.opt.Peers.Get(e.Peer)
	return delivery.Coding{Model: p.Model, AsBytes: e.AsBytes, Raw: p.Raw}
}

// name is the peer's, for people.
func (s *sender) name() string {
	p, _ := s.outbox.opt.Peers.Get(s.peer)
	return cmp.Or(p.Name, "a peer that is not known")
}
