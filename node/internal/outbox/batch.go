package outbox

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/internal/manifest"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
)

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
	case r.Batch == inbox.Member:
		return nil
	}
	text := new(bytes.Buffer)
	_, err := manifest.Read(r.Name, io.TeeReader(r.Body, text))
	r.Body = text
	return err
}

// A memberWaitError says that a manifest's turn has not come.
type memberWaitError struct {
	member *Job
	seen   entry
}

func (*memberWaitError) Error() string { return "it follows the files of its batch" }

// checkMembers returns an error for a manifest while one of its files is queued.
// On a route that keeps files in order, it is enough that they have been relayed. That does
// not hold for a batch that is sent again, where the peer could count the earlier copy of a file that is late.
func (t *task) checkMembers(inOrder bool) error {
	if t.entry.Batch != inbox.Manifest {
		return nil
	}
	members, err := t.outgoing.Members()
	if err != nil {
		return delivery.ErrOwnCopy // Add has read it
	}
	o := t.sender.outbox
	for _, m := range slices.Backward(members) { // the last is likely to go last
		j, err := o.readJob(func(tx *db.Tx) *entry { return o.index.named(tx, t.entry.Peer, []byte(m.Name), m.SHA256[:]) })
		if err != nil {
			return err
		}
		if j == nil {
			continue
		}
		switch e := j.entry(); {
		case e.hasLeft(), e.Phase == relayed && e.payload() == theOriginal && inOrder && !t.outgoing.Again:
		case e.Phase == lost && e.Cause == causePutBack: // a restored peer still has it, and any other refuses the manifest
		case e.Phase == queued || e.Phase == relayed:
			return &memberWaitError{j, e}
		default:
			return fmt.Errorf("%w: %s", errMemberFailed, m.Name)
		}
	}
	return nil
}

// awaitMember has next pass over a manifest until there is news of a member, unless that has come already.
func (s *sender) awaitMember(slot *slot, wait *memberWaitError) {
	if e := wait.member.entry(); e.Phase == wait.seen.Phase && e.Peer == wait.seen.Peer {
		slot.follows = e.ID
	}
}

func (w *window) wakeManifests(member string) {
	for _, c := range w.candidates {
		if c.follows == member {
			c.follows = ""
		}
	}
}

// wakeAllManifests is for a change of route, on which it depends what a manifest waits for.
func (w *window) wakeAllManifests() {
	for _, c := range w.candidates {
		c.follows = ""
	}
}
