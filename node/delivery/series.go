package delivery

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"

	"github.com/edged/edged/codec"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/references"
)

// minSizeToDeferLearning is the size from which a file is learnt from only if its source has
// had one before. That spares a large image that is one of a kind the work.
const minSizeToDeferLearning = 1 << 20

// A source's files in flight form a series. Each is coded against what follows
// from the one before, without waiting for its receipt.
type series struct {
	mu     sync.Mutex
	places map[references.Key][]*place
}

// A place is one attempt's in its series.
type place struct {
	key   references.Key
	lane  int
	coded *coded

	started chan struct{} // closed when coded has its coder
	opened  chan struct{} // closed when the header is on the link
	left    chan struct{} // closed when the attempt is over

	// series.mu guards these.
	baseMayBeLost bool // it may follow from a file that did not arrive
	overtaken     bool // a later one has been delivered
}

// source names the run of pictures that the file belongs to: those of one folder
// with one format, size and quality. It reports false for a file that is no image.
func (o *Outgoing) source() (references.Key, bool) {
	kind, ok := codec.SourceOf(o.file.SectionReader)
	if o.Fidelity != codec.Exact { // Its scenes hold other values.
		kind += fmt.Sprint(" ", o.Normal())
	}
	sum := o.x.opt.DB.StoreKey().MAC("source v1", []byte(path.Dir(o.Name)), []byte(kind))
	return references.Key{Peer: o.Peer, Source: binary.BigEndian.Uint32(sum[:]) | 1}, ok
}

// chooseSource returns the zero Key unless a coding is to use references. If it
// would, but an end has declined them, it also says why not.
func (o *Outgoing) chooseSource(c Coding) (references.Key, error) {
	x := o.x
	// A peer behind a relay is asked to learn from the first file, though it has yet to say whether it does.
	refuses := x.opt.Peers.Heard(o.Peer) && !x.opt.Peers.Can(o.Peer, peerv1.Ability_ABILITY_REFERENCES)
	if o.standsAlone || c.AsBytes || c.Raw || !x.keepsReferences(o.Peer) || refuses {
		return references.Key{}, nil
	}
	key, ok := o.source()
	if ok && x.sent.Wanted(key, o.file.Size() >= minSizeToDeferLearning) {
		return key, nil
	}
	if !ok {
		return references.Key{}, nil
	}
	switch declined, forMemory := x.sent.Declined(key); {
	case forMemory:
		return references.Key{}, errDeclinedForMemory
	case declined:
		return references.Key{}, errDeclined
	}
	return references.Key{}, nil
}

var (
	errDeclinedForMemory = errors.New("it went without its reference, for which send_memory has lately been too small")
	errDeclined          = errors.New("it went without its reference: the peer has lately lacked the memory for it, or one end the disk")
)

// join gives the attempt its place, after those that were started before it.
func (t *sending) join(ctx context.Context) error {
	defer t.Joined()
	if t.coded.source == (references.Key{}) {
		return nil
	}
	select {
	case <-t.After:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	t.place = &place{
		key: t.coded.source, lane: t.Lane, coded: t.coded,
		started: make(chan struct{}), opened: make(chan struct{}), left: make(chan struct{}),
	}
	s := &t.x.series
	s.mu.Lock()
	defer s.mu.Unlock()
	s.places[t.place.key] = append(s.places[t.place.key], t.place)
	return nil
}

// begun reports whether a source has files in flight.
func (s *series) begun(key references.Key) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.places[key]) > 0
}

// before returns the nearest place ahead of p that another may follow from.
// Files of another lane travel at another pace, and are not waited for.
func (s *series) before(p *place, skip []*place) *place {
	s.mu.Lock()
	defer s.mu.Unlock()
	places := s.places[p.key]
	for _, other := range slices.Backward(places[:slices.Index(places, p)]) {
		if other.overtaken {
			break
		}
		if other.lane == p.lane && !other.baseMayBeLost && !slices.Contains(skip, other) {
			return other
		}
	}
	return nil
}

// startCoding chooses the reference, which may mean waiting until the file
// before has been coded, and starts the coder unless an earlier attempt has.
func (t *sending) startCoding(ctx context.Context) error {
	p := t.place
	if p != nil && !closed(p.started) {
		defer close(p.started)
	}
	if t.coded.stop != nil {
		return nil
	}
	if p != nil && !t.Alone && t.x.opt.Peers.Can(t.Peer, peerv1.Ability_ABILITY_REFERENCES) {
		var err error
		if t.coded.base, err = t.x.base(ctx, p); err != nil {
			return err
		}
	}
	t.startCoder()
	return nil
}

// base returns the reference for a place.
func (x *Exchange) base(ctx context.Context, p *place) (codec.ReferenceID, error) {
	var skip []*place
	for {
		ahead := x.series.before(p, skip)
		if ahead == nil {
			return x.sent.Current(p.key), nil
		}
		if err := errors.Join(ahead.await(ctx, ahead.started), ahead.await(ctx, ahead.coded.done)); err != nil {
			return codec.ReferenceID{}, context.Cause(ctx)
		}
		switch {
		case x.series.before(p, skip) != ahead: // it has ended meanwhile
		case closed(ahead.coded.done) && ahead.coded.next != codec.ReferenceID{}:
			return ahead.coded.next, nil
		default:
			skip = append(skip, ahead)
		}
	}
}

// openInOrder lets the headers of the places ahead go first, since the peer waits
// only for files that it has heard of. Call opened once this one's has gone.
func (t *sending) openInOrder(ctx context.Context) (opened func(), err error) {
	p := t.place
	if p == nil || closed(p.opened) {
		return func() {}, nil
	}
	for ahead := t.x.series.before(p, nil); ahead != nil && !closed(ahead.opened); ahead = t.x.series.before(p, nil) {
		if err := ahead.await(ctx, ahead.opened); err != nil {
			return nil, err
		}
	}
	return func() { close(p.opened) }, nil
}

// await returns when something has happened to p, or its attempt is over.
func (p *place) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
	case <-p.left:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// codeForReference codes a file that the peer turned out to have, as after a lost receipt,
// since the peer has learnt from it.
func (t *sending) codeForReference(ctx context.Context) *expectation {
	if t.place == nil || t.coded == nil {
		return nil
	}
	if t.startCoding(ctx) != nil {
		return nil
	}
	want, _ := t.eachFrame(ctx, func(codec.Frame) error { return nil }) // after an error, the audit codes it again
	return want
}

// leave ends the attempt's place. What it has added to the reference counts if
// the peer has the file, or if a relay will give it the files in order.
func (t *sending) leave(out *Outcome, err error) {
	p, x := t.place, t.x
	if p == nil {
		return
	}
	var next codec.ReferenceID
	if closed(p.coded.done) {
		next = p.coded.next
	}
	advanced := err == nil && next != codec.ReferenceID{} && !out.Earlier && !t.answer.GetDeclined() && (out.Relayed != 0 || out.Evidence.Proven)

	x.series.mu.Lock()
	baseMayBeLost, overtaken := p.baseMayBeLost, p.overtaken
	x.series.mu.Unlock()
	restarted := false
	switch {
	case advanced && !overtaken:
		x.sent.Confirm(p.key, next)
	case lacksReference(err):
		t.dropFrames()
		restarted = !baseMayBeLost && x.sent.Restart(p.key)
	}
	t.noteAnswer(p.key, t.answer, out)

	x.series.mu.Lock()
	defer x.series.mu.Unlock()
	places := x.series.places[p.key]
	at := slices.Index(places, p)
	for i, other := range places {
		other.overtaken = other.overtaken || advanced && i < at
		other.baseMayBeLost = other.baseMayBeLost || restarted || !advanced && i > at && next != codec.ReferenceID{} && closed(other.started) && other.lane == p.lane
	}
	if x.series.places[p.key] = slices.Delete(places, at, at+1); len(places) == 1 {
		delete(x.series.places, p.key)
	}
	close(p.left)
}

// noteReply is leave for a reply that comes without an attempt.
func (o *Outgoing) noteReply(answer *peerv1.Answer, out *Outcome, err error) {
	if key, ok := o.source(); ok && lacksReference(err) {
		o.x.sent.Restart(key)
	} else if ok {
		o.noteAnswer(key, answer, out)
	}
}

// noteAnswer acts on what a receipt says of a source's references.
func (o *Outgoing) noteAnswer(key references.Key, answer *peerv1.Answer, out *Outcome) {
	switch {
	case answer.GetDeclined():
		o.x.sent.Decline(key)
	case out != nil && out.Referenced:
		o.x.sent.Worked(key)
	}
}

func lacksReference(err error) bool {
	r, ok := errors.AsType[*RefusalError](err)
	return ok && r.Reason == peerv1.Reason_REASON_UNKNOWN_REFERENCE
}
