package queue

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/internal/manifest"
	"github.com/edged/edged/node/delivery"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
)

// maxIncomplete is how often a peer may lack a file of a batch before its manifest
// fails. Over a relay, the file may have been on its way a second time.
const maxIncomplete = 3

var errMemberFailed = errors.New("a file of its batch has failed")

// checkExtras checks a request's tags and batch. It reads a manifest, and gives r a new Body.
func (r *Request) checkExtras() error {
	if err := inbox.CheckTags(r.Tags); err != nil || r.Batch == 0 {
		return err
	}
	switch {
	case r.Fidelity != codec.Exact:
		return errors.New("a batch needs exact fidelity, since its receipt is for the files' own bytes")
	case slices.ContainsFunc(slices.Collect(maps.Values(r.Via)), Via.ToAny):
		return errors.New("a batch cannot go to any@GROUP, which may spread its files; name one peer")
	case r.Preview:
		return errors.New("a batch is signed for as a whole, so it cannot go by previews")
	case r.Batch == inbox.Member:
		return nil
	}
	text := new(bytes.Buffer)
	_, err := manifest.Read(r.Name, io.TeeReader(r.Body, text))
	r.Body = text
	return err
}

// A memberWaitError says that a manifest's turn has not come.
type memberWaitError struct{ member *row }

func (*memberWaitError) Error() string { return "it follows the files of its batch" }

// checkMembers returns an error for a manifest while one of its files is queued.
// A relay keeps the order, so there it is enough that they have been relayed.
func (t *task) checkMembers() error {
	if t.row.Batch != inbox.Manifest {
		return nil
	}
	entries, err := t.outgoing.Members()
	if err != nil {
		return delivery.ErrOwnCopy // Add has read it
	}
	q := t.sender.q
	for _, e := range slices.Backward(entries) { // the last is likely to go last
		var r *row
		if err := q.opt.DB.View(func(tx *db.Tx) error {
			r = q.index.find(tx, nameBucket, q.index.nameKey(t.row.Peer, []byte(e.Name), e.SHA256[:]))
			return nil
		}); err != nil {
			return err
		}
		switch {
		case r == nil, r.lane() == relayedLane && t.session.Relayed():
		case r.lane() >= failedLane:
			return fmt.Errorf("%w: %s", errMemberFailed, e.Name)
		default:
			return &memberWaitError{r}
		}
	}
	return nil
}

// awaitMember keeps a manifest back until wakeManifests is called for a member.
func (s *sender) awaitMember(t *task, wait *memberWaitError) {
	slot := t.slot
	slot.awaits, slot.parked, slot.notBefore = wait.member.ID, false, time.Now().Add(s.q.opt.Config.RetryMax)
	slot.failures++                             // which keeps it in the window, and behind the others when the peer is probed
	_ = s.q.opt.DB.View(func(tx *db.Tx) error { // after an error, it waits out the time
		if r := s.q.index.get(tx, slot.awaits); r == nil || r.lane() != wait.member.lane() {
			slot.notBefore = time.Time{}
		}
		return nil
	})
	t.job.report(Waiting, wait)
}

func (s *sender) wakeManifests(member string) {
	for _, slot := range s.slots {
		if slot.awaits == member {
			slot.awaits, slot.notBefore = "", time.Time{}
		}
	}
}

// noteExtras leaves in a delivery's status only the tags and the batch that have arrived.
func (t *task) noteExtras(s *Status, out *delivery.Outcome) {
	q := t.sender.q
	if s.Batch == inbox.Manifest && !out.Batch {
		s.Batch, s.Warning = 0, "the peer did not confirm the batch, and took its list as a plain file; upgrade it"
	}
	switch {
	case len(s.Tags) == 0:
	case !q.opt.Peers.Can(s.Peer, peerv1.Ability_ABILITY_TAGS):
		s.Tags, s.Warning = nil, cmp.Or(s.Warning, "the tags did not arrive, since the peer takes none; upgrade it")
	case out.Earlier: // the peer keeps those that the file first came with
		s.Tags = nil
		if earlier := q.lastDelivery(sentKey(s.Peer, t.row.Name, t.row.SHA256)); earlier != nil {
			s.Tags = earlier.Tags
		}
	}
	if s.Warning != "" {
		q.opt.Log.Warn("delivered in part", "peer", s.PeerName, "name", s.Name, "why", s.Warning)
	}
}
