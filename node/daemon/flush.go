package daemon

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/node/internal/route/direct"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// A node that is about to sleep sends flushTopic. Its peer answers with
// flushedTopic and the same body once it has dealt with all that came before, and has nothing more to send.
const flushTopic, flushedTopic = "flush v1", "flushed v1"

// flushPoll is the time between two looks at all that a flush waits for.
const flushPoll = 50 * time.Millisecond

// answerLasts is how long a peer's answer counts, while a flush waits for something else.
const answerLasts = time.Minute

// flushes is the state of a node's flush, and of its peers'.
type flushes struct {
	turn    *semaphore.Weighted
	retries rate.Sometimes

	mu        sync.Mutex
	asked     map[identity.ID]*question
	answering map[identity.ID][]byte // each peer's latest question
}

type question struct {
	session  *delivery.Session
	progress int64 // the session's, when it was asked
	body     string
	answered time.Time
}

func newFlushes() *flushes {
	return &flushes{
		turn: semaphore.NewWeighted(1), retries: rate.Sometimes{Interval: time.Second},
		asked: map[identity.ID]*question{}, answering: map[identity.ID][]byte{},
	}
}

// Flushed is how a flush ended.
type Flushed struct {
	// Waiting is what was not over in time. If it is empty, it is safe to switch off.
	Waiting []string
	// Left is what stays here, and would if the node stayed on.
	Left []string
}

// Flush connects on every route, and exchanges what waits both ways, until
// staying on would achieve nothing more or ctx ends.
func (n *Node) Flush(ctx context.Context) (Flushed, error) {
	f, err := n.flush(ctx, false)
	if err != nil {
		return f, err
	}
	n.peers.SaveStatsLater(0)
	return f, errors.Join(n.allowance.Settle(), n.db.Sync())
}

// Once is the whole wake of a node that has just started: it flushes, and closes the node.
func (n *Node) Once(ctx context.Context) (Flushed, error) {
	f, err := n.flush(ctx, true)
	return f, errors.Join(err, n.Close())
}

// flush leaves it to its caller to store the counters.
func (n *Node) flush(ctx context.Context, justStarted bool) (Flushed, error) {
	if !n.flushes.turn.TryAcquire(1) && n.flushes.turn.Acquire(ctx, 1) != nil {
		return Flushed{Waiting: []string{"another flush is under way"}}, nil //nolint:nilerr // The time is up, as it may be below.
	}
	defer n.flushes.turn.Release(1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	n.forgetQuestions()
	n.links.Probe()
	n.links.Hurry()
	n.fleet.Hurry()
	probed := make(chan struct{})
	go func() { n.fleet.Probe(ctx, direct.ProbeTimeout); close(probed) }()
	for peer := range n.outbox.Totals() {
		n.outbox.Hurry(peer)
	}
	endWatches := sync.OnceFunc(n.watcher.Flush(ctx, justStarted))
	defer endWatches()

	began, state := time.Now(), Flushed{Waiting: []string{"nothing has been looked at yet"}}
	for wasQuiet := false; ctx.Err() == nil; {
		now := n.unflushed(ctx, began, probed)
		if ctx.Err() != nil {
			break
		}
		state = now
		quiet := len(state.Waiting) == 0
		if quiet && wasQuiet { // one part may give work to another that was looked at before
			break
		}
		if wasQuiet = quiet; quiet {
			n.monitor.Settle()          // the power may be cut before it would report by itself
			n.exchange.SyncReferences() // now, so that little can happen between the last look and the end
		}
		select {
		case <-time.After(flushPoll):
		case <-ctx.Done():
		case <-n.parts.ctx.Done():
			return state, outbox.ErrClosed
		}
	}
	endWatches()
	for _, w := range n.watcher.List() { // once, since it may read the whole queue
		switch {
		case w.Problem == "", w.InQueue:
		case strings.HasPrefix(w.Problem, w.Path):
			state.Left = append(state.Left, w.Problem)
		default:
			state.Left = append(state.Left, w.Path+": "+w.Problem)
		}
	}
	n.monitor.Flush()
	n.exchange.SyncReferences()
	return state, nil
}

func (n *Node) unflushed(ctx context.Context, began time.Time, probed <-chan struct{}) (f Flushed) {
	if err := n.settings.Unfinished(began); err != nil && n.allowance.Context().Err() == nil {
		f.Waiting = append(f.Waiting, err.Error())
	}
	f.Waiting = append(f.Waiting, n.watcher.Unsettled(ctx, began)...)
	var answers []string // what waits only for others to answer
	all := n.peers.List()
	for _, p := range append(n.removedPeers(), all...) {
		a := n.outbox.Activity(p.ID)
		text := fmt.Sprintf("%s for %s", english.Plural(a.Files, "file", ""), p.Name)
		if a.Files == outbox.MaxCounted {
			text = "at least " + text
		}
		if a.Cause != "" && (a.Cause != direct.ErrNoAddress.Error() || !n.fleet.Member(p.ID)) { // else the broker is the cause
			text += ": " + a.Cause
		}
		switch {
		case a.Busy && a.AllWritten:
			answers = append(answers, text)
		case a.Busy:
			f.Waiting = append(f.Waiting, text)
		case a.Files > 0:
			f.Left = append(f.Left, text)
		case n.messages.Sending(p.ID):
			f.Waiting = append(f.Waiting, "a message for "+p.Name)
		}
	}
	if n.allowance.Context().Err() != nil {
		f.Waiting, f.Left = append(f.Waiting, answers...), append(f.Left, "nothing connects now, since the allowance is spent")
		return f
	}
	if hopeful, err := n.fleet.Joining(); hopeful {
		f.Waiting = append(f.Waiting, err.Error())
	} else if err != nil {
		f.Left = append(f.Left, err.Error())
	}
	if n.remote.Answering() {
		f.Waiting = append(f.Waiting, "the answer to a command")
	}
	select {
	case <-probed:
		if err := n.fleet.Unfinished(); err != nil {
			answers = append(answers, err.Error())
		}
	default:
		answers = append(answers, "the broker has not answered")
	}
	// Peers are asked behind all else that is written, so that an answer shows that it has arrived.
	// The question does not wait for receipts or the broker, which would cost it a round trip of its own.
	if len(f.Waiting) == 0 {
		for _, p := range all {
			if why := n.unheard(ctx, p); why != "" && answers == nil {
				f.Waiting = append(f.Waiting, p.Name+": "+why)
			}
		}
	}
	f.Waiting = append(f.Waiting, answers...)
	return f
}

// removedPeers returns those that have left the fleet, and whose files wait for a replacement.
func (n *Node) removedPeers() (removed []peers.Peer) {
	for id := range n.outbox.Totals() {
		if _, err := n.peers.Get(id); err != nil {
			removed = append(removed, peers.Peer{ID: id, Name: id.Short()})
		}
	}
	return removed
}

// unheard returns why a peer may still have something for this node, or "".
func (n *Node) unheard(ctx context.Context, p peers.Peer) string {
	s := n.exchange.Session(p.ID)
	if s == nil || !s.AnswersAtOnce() {
		switch state := n.links.State(p.ID); {
		case p.Evicted || p.Address == "" || state.Err != nil && n.fleet.Reaches(p.ID):
			return ""
		case state.Err != nil:
			return state.Err.Error()
		}
		n.links.Want(p.ID)
		return "connecting"
	}
	if s.Outdated() {
		return "" // its files are refused
	}
	n.flushes.mu.Lock()
	defer n.flushes.mu.Unlock()
	q := n.flushes.asked[p.ID]
	if q == nil || q.session != s || q.progress != s.Progress() || !q.answered.IsZero() && time.Since(q.answered) > answerLasts {
		q = &question{session: s, progress: s.Progress(), body: string(binary.BigEndian.AppendUint32(nil, rand.Uint32()))}
		n.flushes.asked[p.ID] = q
		go func() { _ = s.Signal(ctx, &peerv1.Bulletin{Topic: flushTopic, Body: []byte(q.body)}) }() // else the session ends
	}
	if !q.answered.IsZero() {
		return ""
	}
	return "it may have more to send"
}

func (n *Node) forgetQuestions() {
	n.flushes.mu.Lock()
	defer n.flushes.mu.Unlock()
	clear(n.flushes.asked)
}

func (n *Node) takeBulletin(from identity.ID, b *peerv1.Bulletin) {
	if b.GetTopic() != flushTopic && b.GetTopic() != flushedTopic {
		n.messages.Take(from, b)
		return
	}
	f := n.flushes
	f.mu.Lock()
	defer f.mu.Unlock()
	if q := f.asked[from]; b.GetTopic() == flushedTopic && q != nil && q.body == string(b.GetBody()) {
		q.answered = time.Now()
	}
	if b.GetTopic() == flushTopic && len(b.GetBody()) == 4 {
		if f.answering[from] == nil {
			n.parts.spawn(func() { n.answerFlush(from) })
		}
		f.answering[from] = b.GetBody()
	}
}

func (n *Node) answerFlush(peer identity.ID) {
	n.outbox.Hurry(peer)
	f := n.flushes
	for pause := flushPoll / 10; ; pause = min(pause*5/4, time.Second) {
		f.mu.Lock()
		body := f.answering[peer]
		f.mu.Unlock()
		s := n.exchange.Session(peer)
		direct := s != nil && s.AnswersAtOnce()
		if !direct || !s.Receiving() && !n.outbox.Activity(peer).Busy && !n.messages.Sending(peer) {
			n.exchange.SaveReferencesFrom(peer) // its next picture may come after this node's next start
			if direct {
				_ = s.Signal(context.Background(), &peerv1.Bulletin{Topic: flushedTopic, Body: body}) // else the peer asks again on its next link
			}
			if f.answered(peer, body) {
				return
			}
		}
		select {
		case <-time.After(pause):
		case <-n.parts.ctx.Done():
			return
		}
	}
}

// answered forgets a peer's question, and reports false if a later one has come.
func (f *flushes) answered(peer identity.ID, body []byte) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !bytes.Equal(f.answering[peer], body) {
		return false
	}
	delete(f.answering, peer)
	return true
}

// Retry tries a transfer again now, and the broker too.
func (n *Node) Retry(id string) error {
	n.flushes.retries.Do(n.fleet.Hurry)
	return n.outbox.Retry(id)
}
