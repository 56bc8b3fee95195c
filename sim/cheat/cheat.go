// Package cheat makes real nodes misbehave. Each cheater is a wrapper that
// stands between a node and its links, and may use the node's keys. The daemon
// knows nothing of them.
package cheat

import (
	"context"
	"errors"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/delivery"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// A Wrapper is given each link of one node, over all of the node's restarts.
type Wrapper interface {
	Wrap(*daemon.Node, delivery.Link) delivery.Link
}

// An Impostor is a node that answers at another's address and calls the other's
// peers, without the other's key.
type Impostor struct{ links atomic.Int64 }

// Wrap implements Wrapper.
func (i *Impostor) Wrap(_ *daemon.Node, l delivery.Link) delivery.Link {
	i.links.Add(1)
	return l
}

// Links counts the connections on which the impostor got past the handshake.
func (i *Impostor) Links() int { return int(i.links.Load()) }

// An Accuser tells every peer that it has caught an honest node cheating.
type Accuser struct{ Victim identity.ID }

// Wrap implements Wrapper.
func (a Accuser) Wrap(n *daemon.Node, l delivery.Link) delivery.Link {
	const topic = "notice v1"
	key := n.DB().Identity()
	public := key.Public()
	preamble, preambleErr := proto.Marshal(&peerv1.Preamble{Identity: public[:], Serial: 1})
	body, bodyErr := proto.MarshalOptions{}.MarshalAppend(preamble, &peerv1.Notice{
		Accusations: []*peerv1.Accusation{{Accused: a.Victim[:], Reason: "6 points for false receipts"}},
	})
	slander, err := proto.Marshal(&peerv1.Signed{Body: body, Signature: key.Sign(topic, body)})
	if err = errors.Join(preambleErr, bodyErr, err); err == nil {
		err = l.Send(context.Background(), &peerv1.Message{Body: &peerv1.Message_Bulletin{Bulletin: &peerv1.Bulletin{Topic: topic, Body: slander}}})
	}
	if err != nil {
		l.Close()
	}
	return deafToNotices{l}
}

// deafToNotices keeps the node inside from learning what was signed in its
// name, which it would withdraw.
type deafToNotices struct{ delivery.Link }

func (l deafToNotices) Receive() (*peerv1.Message, error) {
	for {
		if m, err := l.Link.Receive(); m.GetBulletin() == nil {
			return m, err
		}
	}
}
