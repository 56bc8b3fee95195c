package delivery

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

// Over a relay the sender cannot ask what the receiver holds. So it keeps count
// of what the relay has taken, and its next attempt goes on from there. The
// receiver gets the attempts in order, and checks that their frames join up.

// relayedBucket has a Held for each unfinished transfer, by peer and transfer ID.
var relayedBucket = db.Plain("relayed frames v1")

// checkpointEvery spares a first attempt on a fast link any write.
const checkpointEvery = time.Second

var errNoStart = refuse(peerv1.Reason_REASON_UNSPECIFIED, "it lacks the start of the file, which an earlier attempt was to bring")

// A checkpoint is how much of an attempt's stream is with the relay.
type checkpoint struct {
	key     []byte
	stored  *peerv1.Held // nil if the database has none
	savedAt time.Time

	sum   hash.Hash    // of the frames' bytes that have been given to the sealer, or skipped
	taken *peerv1.Held // what the link has taken of those
}

// loadCheckpoint returns nil unless the attempt can be resumed over a relay. A peer that
// has never answered is taken to be able to: one that is not refuses, and says what it can do.
func (t *sending) loadCheckpoint() *checkpoint {
	can := func(a peerv1.Ability) bool { return t.x.opt.Peers.Can(t.Peer, a) }
	if t.standsAlone || t.file.Size() <= smallFile ||
		can(peerv1.Ability_ABILITY_RESUME_BY_BYTES) && !can(peerv1.Ability_ABILITY_RESUME_UNASKED) {
		return nil
	}
	c := &checkpoint{key: slices.Concat(t.Peer[:], t.ID.bytes()), savedAt: time.Now(), sum: sha256.New()}
	_ = t.x.opt.DB.View(func(tx *db.Tx) error { // without it, the file goes from its start
		held := new(peerv1.Held)
		if err := proto.Unmarshal(tx.Get(relayedBucket, c.key), held); err == nil && held.GetBytes() > 0 {
			c.stored = held
		}
		return nil
	})
	return c
}

// saveCheckpoint stores what the relay has taken, or with nil forgets it.
func (t *sending) saveCheckpoint(held *peerv1.Held) {
	c := t.checkpoint
	if proto.Equal(held, c.stored) {
		return
	}
	err := t.x.opt.DB.Update(func(tx *db.Tx) error {
		epoch := c.key[:len(c.key)-8]
		for key := range tx.Scan(relayedBucket, epoch) {
			if binary.BigEndian.Uint64(key[len(epoch):]) < t.Floor { // cancelled, or delivered by another route
				tx.Delete(relayedBucket, key)
			}
		}
		if held == nil {
			tx.Delete(relayedBucket, c.key)
		} else {
			tx.Put(relayedBucket, c.key, marshal(held))
		}
		return nil
	})
	if err == nil { // else a restart pays for more of the file again
		c.stored, c.savedAt = held, time.Now()
	}
}

// sendRelayed sends the frames that earlier attempts have not left with the relay, and the trailer.
func (t *sending) sendRelayed(ctx context.Context) error {
	var held *peerv1.Held
	if t.checkpoint = t.loadCheckpoint(); t.checkpoint != nil {
		held = t.checkpoint.stored
	}
	t.Held = int64(held.GetBytes())
	t.sealer.header.Resume = held // the header leaves with the first frame that is sent
	want, err := t.sendFrames(ctx, held)
	if errors.Is(err, errPrefixDiffers) {
		t.sealer.header.Resume = nil
		t.checkpoint.sum.Reset()
		want, err = t.sendFrames(ctx, nil)
	}
	if err == nil {
		t.endFrames(want)
		err = t.flush(ctx)
	}
	switch {
	case t.checkpoint == nil:
	case err == nil:
		t.saveCheckpoint(nil)
	case t.checkpoint.taken != nil:
		t.saveCheckpoint(t.checkpoint.taken)
	}
	return err
}

// give counts the next bytes of frames as the peer's.
func (t *sending) give(data []byte) {
	if t.given += int64(len(data)); t.checkpoint != nil {
		t.checkpoint.sum.Write(data)
	}
}

// noteTaken is called when the link has taken a parcel that is not the last. A file
// that has been interrupted before may be again, so it stores each step.
func (t *sending) noteTaken() {
	c := t.checkpoint
	if c == nil {
		return
	}
	c.taken = &peerv1.Held{Bytes: uint64(t.given), BytesDigest: c.sum.Sum(nil)}
	if t.Repeat || time.Since(c.savedAt) >= checkpointEvery {
		t.saveCheckpoint(c.taken)
	}
}

// followLocked ends the earlier attempt at the same transfer, and has this one wait until that has
// stored all that came for it. The session's reader calls it.
func (in *incoming) followLocked() {
	s, id := in.s, in.Scope.Transfer
	if earlier := s.latest[id]; earlier != nil {
		in.earlierStored = earlier.notListening
		if s.receiving[earlier.number] == earlier {
			delete(s.receiving, earlier.number)
			close(earlier.parcels)
		}
	}
	s.latest[id] = in
}

// resumeAt keeps the frames that a header says the attempt goes on from, and drops any after them.
func (s *storedFrames) resumeAt(want *peerv1.Held) error {
	held := s.scanUpTo(want.GetBytes())
	if held.GetBytes() != want.GetBytes() || !bytes.Equal(held.GetBytesDigest(), want.GetBytesDigest()) {
		return errNoStart
	}
	return s.begin(true)
}
