package fleet

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/fleet/roster"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

var errNotTheOwner = errors.New("only the owner has a place for each member's latest message")

// Member implements message.Relay. It reports whether a node is in good standing in this node's fleet.
func (f *Fleet) Member(id identity.ID) bool {
	members, _ := f.Roster()
	return members.Active(id)
}

// Post implements message.Relay.
func (f *Fleet) Post(ctx context.Context, to identity.ID, b *peerv1.Bulletin, repeat bool) error {
	m := f.member.Load()
	if m == nil || !m.current().Active(to) {
		return ErrUnknown
	}
	return m.relay.Post(ctx, to, b, repeat)
}

// Replace implements message.Relay. A mailbox would fill with reports while
// the owner is away, so each member has one key in a bucket.
func (f *Fleet) Replace(ctx context.Context, to identity.ID, b *peerv1.Bulletin) error {
	m := f.member.Load()
	if m == nil || m.current().Owner() != to {
		return errNotTheOwner
	}
	c, err := m.relay.Conn()
	if err != nil {
		return err
	}
	plain, err := proto.Marshal(b)
	if err == nil {
		_, err = c.Put(ctx, broker.Health, m.self.String(), m.secret.Wrap(reportLabel(m.self), plain))
	}
	return err
}

func reportLabel(from identity.ID) string { return "report v1 " + from.String() }

// claimOwnership marks the owner's record in a fleet that edged 0.1 started.
func (o *owner) claimOwnership() error {
	o.write.Lock()
	defer o.write.Unlock()
	self := *o.current().Member(o.self)
	if self.Owner {
		return nil
	}
	self.Owner = true
	_, err := o.signLocked(roster.Record{Member: &self}, nil)
	return err
}

// readReports follows the bucket in which members leave their latest message to the owner.
func (o *owner) readReports(ctx context.Context, c *broker.Conn, succeeded func()) error {
	if err := o.claimOwnership(); err != nil {
		return err
	}
	defer o.readOn.Store(nil)
	return c.Follow(ctx, broker.Health.Source(), &o.reports, reportReader{o, func() { o.readOn.Store(c); succeeded() }})
}

// ReportsRead returns the broker's time if this node is the owner and has read all reports there, and otherwise zero.
func (f *Fleet) ReportsRead() time.Time {
	if m := f.member.Load(); m != nil && m.owner != nil {
		if c := m.owner.readOn.Load(); c != nil {
			return c.Now()
		}
	}
	return time.Time{}
}

// A reportReader is a broker.Reader.
type reportReader struct {
	*owner
	caughtUp func()
}

func (reportReader) Reset() {}

func (r reportReader) CaughtUp() error {
	r.caughtUp()
	return nil
}

func (r reportReader) Take(_ context.Context, e broker.Entry) error {
	from, err := identity.ParseID(e.Key)
	if err != nil || !r.current().Active(from) {
		return nil //nolint:nilerr // An entry that is of no use must not hold up the others.
	}
	b := new(peerv1.Bulletin)
	plain, err := r.secret.Unwrap(reportLabel(from), e.Value)
	if err = errors.Join(err, proto.Unmarshal(plain, b)); err != nil {
		r.opt.Log.Warn("refused a member's report", "peer", from.Short(), "err", err)
		return nil
	}
	r.opt.Messages.TakeRelayed(from, b, e.Time)
	return nil
}
