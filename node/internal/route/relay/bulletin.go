package relay

import (
	"context"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/fleet/broker"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// Conn returns the connection to the broker, if there is one.
func (r *Relay) Conn() (*broker.Conn, error) {
	if c, _ := r.connection(); c != nil {
		return c, nil
	}
	return nil, errOffline
}

// Post tries once to leave a bulletin for a member, which need not be a peer. A
// repeat is left out while the member has yet to collect something of the kind.
func (r *Relay) Post(ctx context.Context, to identity.ID, b *peerv1.Bulletin, repeat bool) error {
	c, err := r.Conn()
	if err != nil {
		return err
	}
	if repeat {
		if holds, err := c.Holds(ctx, r.opt.Self, to, broker.Answers); holds || err != nil {
			return err
		}
	}
	sealed, err := r.seal(to, &fleetv1.Envelope{Message: &peerv1.Message{Body: &peerv1.Message_Bulletin{Bulletin: b}}})
	if err != nil {
		return err
	}
	return c.Post(ctx, r.opt.Self, to, broker.Answers, sealed)
}
