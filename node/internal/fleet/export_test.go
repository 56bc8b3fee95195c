package fleet

import (
	"context"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/fleet/broker"
)

// Connect logs in as this node does. The owner's login can do to the streams all that the broker can.
func (f *Fleet) Connect(ctx context.Context) (*broker.Conn, error) {
	m := f.member.Load()
	return m.dialer.Connect(ctx, m.login)
}

// SweepOnce clears the mailbox as the node does by itself from time to time, and reports whether that worked.
func (f *Fleet) SweepOnce(ctx context.Context) (done bool) {
	m := f.member.Load()
	if c, err := m.relay.Conn(); err == nil {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		_ = m.relay.Sweep(ctx, c, m.opt.Auditing, func() { done = true; cancel() }) // it always ends with an error
	}
	return done
}

// OpenEnvelope unseals an envelope, as any member could if it had it, or returns nil.
func (f *Fleet) OpenEnvelope(from, to identity.ID, sealed []byte) []byte {
	plain, _ := f.member.Load().secret.Unwrap("letter v1 "+from.String()+to.String(), sealed)
	return plain
}

// SealEntry seals an entry for the roster's bucket, as any member can and the broker cannot.
func (f *Fleet) SealEntry(key string, value []byte) []byte {
	return f.member.Load().secret.Wrap(entryLabel(key), value)
}
