package fleet

import (
	"context"

	"github.com/edged/edged/node/internal/fleet/broker"
)

// Connect logs in as this node does. The owner's login can do to the streams all that the broker can.
func (f *Fleet) Connect(ctx context.Context) (*broker.Conn, error) {
	m := f.member.Load()
	return m.dialer.Connect(ctx, m.login)
}

// SealEntry seals an entry for the roster's bucket, as any member can and the broker cannot.
func (f *Fleet) SealEntry(key string, value []byte) []byte {
	return f.member.Load().secret.Wrap(entryLabel(key), value)
}
