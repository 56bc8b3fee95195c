package notice

import (
	"bytes"

	"github.com/edged/edged/crypto/identity"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// Take acts on a peer's bulletin, if it is about notices.
func (b *Store) Take(from identity.ID, bulletin *peerv1.Bulletin) {
	var err error
	switch bulletin.GetTopic() {
	case Topic:
		err = b.takeNotice(from, bulletin.GetBody())
	case TopicHeld:
		err = b.takeConfirmation(from, bulletin.GetBody())
	}
	if err != nil {
		b.opt.Log.Warn("cannot take an eviction notice", "peer", from.Short(), "err", err)
	}
}

func (b *Store) takeNotice(from identity.ID, signed []byte) error {
	n, err := Parse(signed, from)
	if err != nil {
		return err
	}
	b.work.Lock()
	defer b.work.Unlock()
	if before := b.notice(from); n.Serial > before.Serial {
		if err := b.store(n); err != nil {
			return err
		}
		b.warn(before, n)
		if err := b.weigh(); err != nil {
			b.PeerChanged() // so that it is tried again
			return err
		}
	}
	b.assign(from, func(e *errand) { e.confirm = true })
	return nil
}

func (b *Store) warn(before, after Notice) {
	accuser, _ := b.opt.Peers.Get(after.Accuser)
	for _, a := range after.Accusations {
		_, known := before.against(a.Accused)
		if p, err := b.opt.Peers.Get(a.Accused); err == nil && !known {
			b.opt.Log.Warn("a peer is accused", "peer", p.Name, "by", accuser.Name, "reason", a.Reason)
		}
	}
}

func (b *Store) takeConfirmation(from identity.ID, signed []byte) error {
	held, err := Parse(signed, b.self)
	if err != nil {
		return err
	}
	b.work.Lock()
	defer b.work.Unlock()
	switch own := b.notice(b.self); {
	case bytes.Equal(held.Signed, own.Signed):
		b.assign(from, func(e *errand) { e.unconfirmed = false })
	case held.Serial >= own.Serial: // we were restored from a backup, and have forgotten it
		return b.publish(held.Serial+1, own.Accusations)
	}
	return nil
}
