package message

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
)

// Mode says for whom a topic's messages are, and how often they are tried.
type Mode uint8

// The modes.
const (
	// Addressed messages are each for one node, which is dialled if need be.
	Addressed Mode = iota
	// Passive messages are each for one node, but use only connections that are
	// there anyway, and are given up after a few tries.
	Passive
	// A Public message is for all peers, and is told again on each new link.
	Public
)

// A Spec describes a topic. Topic, Bucket and Check must be set.
type Spec struct {
	Topic  Topic
	Mode   Mode
	Bucket db.Bucket // for this topic alone
	Secret bool      // its messages are stored under the store key
	Mailed bool      // though Passive, they are left in the listener's mailbox at the relay

	// Check says why a correctly signed message is not to be taken.
	Check func(Message) error
	// Taking is like Taken, but is called first, so that what it gives PutLater is stored with the message.
	Taking func(before, after Message, relayed time.Time)
	// Taken is called once a later message is stored, by a link's reader, which
	// waits. relayed is when the relay stored it, or zero.
	Taken func(before, after Message, relayed time.Time)
	// Act is like Taken, but is given the held message whenever its signer sends one. That is
	// confirmed only once Act succeeds, so the signer goes on sending it until then.
	Act func(Message) error
	// Signed is called when one of this node's own messages has been replaced.
	Signed func()
	// Answered is called when a listener has said which message it holds.
	Answered func(by identity.ID)
	// Forgotten is given a message of this node's that its listener holds and a
	// restore has lost. That then counts as the last one sent. Without Forgotten, the
	// restored message is signed again to replace it.
	Forgotten func(Message) error
}

// A Box holds the latest message of one topic from each node, and to each.
//
// In its bucket, a signer's ID is the key of its message. This node's ID and a
// listener's are the key of a byte that counts the tries, and our message.
type Box struct {
	Spec
	s *Service

	write sync.Mutex // held from reading a message until its successor is stored

	held    map[identity.ID]Message
	sent    map[identity.ID]outgoing
	pending map[identity.ID]*pending
}

type outgoing struct {
	Message
	tries byte // or noMoreTries
}

// noMoreTries marks a message that is confirmed, or a Passive one that is given up.
const noMoreTries = 0xff

// Open reads a topic's stored messages, and has those that come from now on taken.
func (s *Service) Open(spec Spec) (*Box, error) {
	b := &Box{Spec: spec, s: s, held: map[identity.ID]Message{}, sent: map[identity.ID]outgoing{}, pending: map[identity.ID]*pending{}}
	err := s.opt.DB.View(func(tx *db.Tx) error {
		for key, value := range tx.Scan(b.Bucket, nil) {
			if err := b.load(key, value); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading the stored %s messages: %w", b.Topic, err)
	}
	s.boxes = append(s.boxes, b)
	return b, nil
}

const wrapLabel = "stored message v2"

func (b *Box) put(key, value []byte) error {
	if b.Secret {
		value = b.s.opt.DB.StoreKey().Wrap(wrapLabel, value)
	}
	return b.s.opt.DB.Update(func(tx *db.Tx) error { tx.Put(b.Bucket, key, value); return nil })
}

func (b *Box) load(key, value []byte) (err error) {
	if b.Secret {
		if value, err = b.s.opt.DB.StoreKey().Unwrap(wrapLabel, value); err != nil {
			return err
		}
	}
	if from, err := identity.IDFromBytes(key); err == nil {
		b.held[from], err = b.Topic.Parse(value, from, b.listener(b.s.self))
		return err
	}
	to, err := identity.IDFromBytes(bytes.TrimPrefix(key, b.s.self[:]))
	if err != nil || len(value) == 0 {
		return ErrMalformed
	}
	m, err := b.Topic.Parse(value[1:], b.s.self, to)
	b.sent[to] = outgoing{m, value[0]}
	return err
}

// listener returns the To of a message that a node is sent.
func (b *Box) listener(id identity.ID) identity.ID {
	if b.Mode == Public {
		return identity.ID{}
	}
	return id
}

func (b *Box) sentKey(to identity.ID) []byte { return slices.Concat(b.s.self[:], to[:]) }

// Held returns the latest message from a node.
func (b *Box) Held(from identity.ID) Message {
	b.s.mu.Lock()
	defer b.s.mu.Unlock()
	return b.held[from]
}

// All returns the latest message from each node. This node's own Public one is among them.
func (b *Box) All() []Message {
	b.s.mu.Lock()
	defer b.s.mu.Unlock()
	return slices.Collect(maps.Values(b.held))
}

// Sent returns this node's latest message to another.
func (b *Box) Sent(to identity.ID) Message { return b.outgoing(to).Message }

// Confirmed reports whether a node has said that it holds this node's latest message.
func (b *Box) Confirmed(to identity.ID) bool { return b.outgoing(to).tries == noMoreTries }

func (b *Box) outgoing(to identity.ID) outgoing {
	b.s.mu.Lock()
	defer b.s.mu.Unlock()
	if b.Mode == Public {
		return outgoing{Message: b.held[b.s.self]}
	}
	return b.sent[to]
}

func (b *Box) listeners() []identity.ID {
	b.s.mu.Lock()
	defer b.s.mu.Unlock()
	return slices.Collect(maps.Keys(b.sent))
}

// Send replaces this node's message to another, or to itself. It returns once
// the message is stored. A Public one goes to all peers, whatever to is.
func (b *Box) Send(to identity.ID, content proto.Message) error { return b.SendAtLeast(0, to, content) }

// SendAtLeast is Send with a lowest serial. One that still rises after a restore saves a round trip.
func (b *Box) SendAtLeast(serial uint64, to identity.ID, content proto.Message) error {
	b.write.Lock()
	defer b.write.Unlock()
	return b.sendLocked(to, max(serial, b.Sent(to).Serial+1), content)
}

// SendAfter is Send, but does nothing if last is no longer the message sent.
func (b *Box) SendAfter(last Message, to identity.ID, content proto.Message) error {
	b.write.Lock()
	defer b.write.Unlock()
	if !bytes.Equal(b.Sent(to).Signed, last.Signed) {
		return nil
	}
	return b.sendLocked(to, last.Serial+1, content)
}

func (b *Box) sendLocked(to identity.ID, serial uint64, content proto.Message) error {
	if b.Mode == Passive { // which goes out even from a full disk, and so may be forgotten
		serial = max(serial, b.s.opt.DB.Run()<<16)
	}
	m, err := b.Topic.Sign(b.s.opt.DB.Identity(), b.listener(to), serial, content)
	switch {
	case err != nil:
	case b.Mode == Public:
		if err = b.holdLocked(m); err == nil {
			for _, p := range b.s.opt.Peers.List() {
				b.resume(p.ID)
			}
		}
	default:
		if err = b.storeLocked(outgoing{Message: m}); err == nil {
			b.resume(to)
		}
	}
	if err == nil && b.Signed != nil {
		b.Signed()
	}
	return err
}

func (b *Box) storeLocked(out outgoing) error {
	err := b.put(b.sentKey(out.To), append([]byte{out.tries}, out.Signed...))
	if err != nil && b.Mode != Passive {
		return err
	}
	b.s.mu.Lock()
	defer b.s.mu.Unlock()
	b.sent[out.To] = out
	return nil
}

func (b *Box) holdLocked(m Message) error {
	err := b.put(m.From[:], m.Signed)
	if err == nil {
		b.s.mu.Lock()
		defer b.s.mu.Unlock()
		b.held[m.From] = m
	}
	return err
}

// Repeat sends a node its message again though it has confirmed it, since it seems to have lost it.
func (b *Box) Repeat(to identity.ID) error {
	b.write.Lock()
	defer b.write.Unlock()
	out := b.outgoing(to)
	if out.tries != noMoreTries {
		return nil
	}
	defer b.resume(to)
	return b.storeLocked(outgoing{out.Message, 1})
}

// Prune forgets the messages from and to the other nodes of which keep reports false.
func (b *Box) Prune(keep func(identity.ID) bool) error {
	b.write.Lock()
	defer b.write.Unlock()
	ids := b.listeners()
	for _, m := range b.All() {
		ids = append(ids, m.From)
	}
	for _, id := range ids {
		if id == b.s.self || keep(id) {
			continue
		}
		err := b.s.opt.DB.Update(func(tx *db.Tx) error {
			tx.Delete(b.Bucket, id[:])
			tx.Delete(b.Bucket, b.sentKey(id))
			return nil
		})
		if err != nil {
			return err
		}
		b.s.mu.Lock()
		delete(b.held, id)
		delete(b.sent, id)
		b.s.mu.Unlock()
	}
	return nil
}
