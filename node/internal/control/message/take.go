package message

import (
	"bytes"
	"time"

	"github.com/edged/edged/crypto/identity"
)

func (b *Box) take(from identity.ID, signed []byte, relayed time.Time) error {
	m, err := b.Topic.Parse(signed, from, b.listener(b.s.self))
	if err == nil {
		err = b.Check(m)
	}
	if err != nil {
		return err
	}
	b.write.Lock()
	before := b.Held(from)
	later := m.Serial > before.Serial
	if later && b.Taking != nil {
		b.Taking(before, m, relayed)
	}
	if later {
		err = b.holdLocked(m)
	}
	b.write.Unlock()
	if err != nil {
		return err
	}
	if later && b.Taken != nil {
		b.Taken(before, m, relayed)
	}
	if held := b.Held(from); held.Signed != nil && b.Act != nil {
		if err := b.Act(held); err != nil {
			return err
		}
	}
	// A signer that is shown a message which it has forgotten signs its own again, with a higher serial.
	switch {
	case b.Mode == Public || !later && !bytes.Equal(signed, before.Signed):
		b.updatePending(from, func(p *pending) { p.confirm, p.viaRelay = b.held[from].Signed, !relayed.IsZero() })
	case b.Mode != Passive || relayed.IsZero():
		b.updatePending(from, func(p *pending) { p.confirm, p.viaRelay = m.Digest(), !relayed.IsZero() })
	}
	return nil
}

// takeConfirmation takes the digest of the message that a node holds of ours, or the whole of it.
func (b *Box) takeConfirmation(from identity.ID, body []byte) error {
	if b.Answered != nil {
		defer b.Answered(from) // after the unlock, so that it may send the next message
	}
	b.write.Lock()
	defer b.write.Unlock()
	own := b.outgoing(from)
	switch {
	case own.Signed == nil && b.Mode != Public:
		return nil
	case bytes.Equal(body, own.Digest()) || bytes.Equal(body, own.Signed):
		b.updatePending(from, func(p *pending) { p.unconfirmed = false })
		if b.Mode == Public || own.tries == noMoreTries {
			return nil
		}
		return b.storeLocked(outgoing{own.Message, noMoreTries})
	case len(body) == digestSize:
		return nil // of an earlier message
	}
	held, err := b.Topic.Parse(body, b.s.self, b.listener(from))
	if err != nil || held.Serial < own.Serial {
		return err
	}
	// This node was restored from a backup.
	if b.Forgotten == nil {
		return b.sendLocked(from, held.Serial+1, own.content())
	}
	if err := b.Forgotten(held); err != nil {
		return err
	}
	b.updatePending(from, func(p *pending) { p.unconfirmed = false })
	return b.storeLocked(outgoing{held, noMoreTries})
}
