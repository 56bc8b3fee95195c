package relay

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/node/internal/fleet/broker"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
)

// maxSends is how often one envelope is sent in vain before it is given up.
const maxSends = 20

var (
	errOffline = errors.New("there is no link to the peer, and the fleet's broker cannot be reached")
	errDirect  = errors.New("a direct link has taken over from the relay")
)

func (r *Relay) seal(to identity.ID, envelope *fleetv1.Envelope) ([]byte, error) {
	members, _ := r.opt.Roster()
	envelope.Roster = members.Version()
	plain, err := proto.Marshal(envelope)
	return r.opt.Secret.Wrap(envelopeLabel(r.opt.Self, to), plain), err
}

// post leaves an envelope with the broker, and reports whether that may have it,
// even after an error. The opening of an attempt is offered once, so that its file
// shows as waiting. A later parcel waits as long as it takes, because an attempt
// that fails is paid for again from its start.
func (l *link) post(ctx context.Context, envelope *fleetv1.Envelope) (maybe bool, err error) {
	opt := &l.r.opt
	sealed, err := l.r.seal(l.peer, envelope)
	if err != nil {
		return false, err
	}
	parcel, timeout := envelope.GetMessage().GetParcel(), opt.Config.ProgressTimeout
	pause := backoff.Backoff{First: opt.Config.RetryMin, Limit: opt.Config.RetryMax}
	for tries, sends := 1, 0; ; tries++ {
		c, reconnected := l.r.connection()
		sent, err := l.postOnce(ctx, c, parcel != nil, sealed, timeout)
		if c != nil && ctx.Err() == nil && l.ctx.Err() == nil {
			opt.Report(l.task, err)
		}
		noRoom := errors.Is(err, broker.ErrNoRoom)
		if noRoom && tries == 1 {
			l.endAnswered(envelope.GetMessage()) // the file makes room for its receipt
		}
		full := errors.Is(err, broker.ErrFull) || noRoom && parcel != nil
		if sent {
			opt.Peers.Meter(l.peer).Out.Add(int64(cost(envelope.GetMessage())))
		}
		if sent && !full {
			sends++
		}
		if sent && errors.Is(err, context.DeadlineExceeded) { // the link may just be slow
			timeout = min(2*timeout, 4*opt.Config.ProgressTimeout)
		}
		if err == nil || parcel.GetOpening() != nil || parcel == nil && full || sends == maxSends {
			return sends > 0, err
		}
		if parcel != nil && opt.Direct(l.peer) {
			return true, errDirect
		}
		if _, err := opt.Peers.Trusted(l.peer); err != nil {
			return true, err
		}
		select {
		case <-reconnected:
		case <-pause.Next():
		case <-ctx.Done():
			return true, context.Cause(ctx)
		}
	}
}

// postOnce posts a sealed envelope once, and reports whether it got as far as sending
// it. After a parcel has failed, an empty envelope finds out for a few bytes whether
// the next would too.
func (l *link) postOnce(ctx context.Context, c *broker.Conn, parcel bool, sealed []byte, timeout time.Duration) (sent bool, err error) {
	if c == nil {
		return false, errOffline
	}
	post := func(class broker.Class, envelope []byte, timeout time.Duration) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return c.Post(ctx, l.r.opt.Self, l.peer, class, envelope)
	}
	if !parcel {
		return true, post(broker.Answers, sealed, timeout)
	}
	if l.lastParcelFailed.Load() {
		if err := post(broker.Files, nil, l.r.opt.Config.ProgressTimeout); err != nil {
			return false, err
		}
	}
	err = post(broker.Files, sealed, timeout)
	l.lastParcelFailed.Store(err != nil)
	return true, err
}
