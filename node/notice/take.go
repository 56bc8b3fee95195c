package notice

import (
	"bytes"

	"github.com/edged/edged/crypto/identity"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// Take acts on a peer's bulletin, if it is about notices.
func (s *Store) Take(from identity.ID, bulletin *peerv1.Bulletin) {
	var err error
	switch bulletin.GetTopic() {
	case Topic:
		err = s.takeNotice(from, bulletin.GetBody())
	case TopicHeld:
		err = s.takeConfirmation(from, bulletin.GetBody())
	}
	if err != nil {
		s.opt.Log.Warn("cannot take an eviction notice", "peer", from.Short(), "err", err)
	}
}

func (s *Store) takeNotice(from identity.ID, signed []byte) error {
	n, err := Parse(signed, from)
	if err != nil {
		return err
	}
	s.work.Lock()
	defer s.work.Unlock()
	if before := s.notice(from); n.Serial > before.Serial {
		if err := s.store(n); err != nil {
			return err
		}
		s.warn(before, n)
		if err := s.weighLocked(); err != nil {
			s.PeerChanged() // so that it is tried again
			return err
		}
	}
	s.assign(from, func(e *pending) { e.confirm = true })
	return nil
}

func (s *Store) warn(before, after Notice) {
	accuser, _ := s.opt.Peers.Get(after.Accuser)
	for _, a := range after.Accusations {
		_, known := before.against(a.Accused)
		if p, err := s.opt.Peers.Get(a.Accused); err == nil && !known {
			s.opt.Log.Warn("a peer is accused", "peer", p.Name, "by", accuser.Name, "reason", a.Reason)
		}
	}
}

func (s *Store) takeConfirmation(from identity.ID, signed []byte) error {
	held, err := Parse(signed, s.self)
	if err != nil {
		return err
	}
	s.work.Lock()
	defer s.work.Unlock()
	switch own := s.notice(s.self); {
	case bytes.Equal(held.Signed, own.Signed):
		s.assign(from, func(e *pending) { e.unconfirmed = false })
	case held.Serial >= own.Serial: // we were restored from a backup, and have forgotten it
		return s.publishLocked(held.Serial+1, own.Accusations)
	}
	return nil
}
