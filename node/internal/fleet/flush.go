package fleet

import (
	"context"
	"errors"
	"time"
)

var errCollecting = errors.New("the mailbox at the broker is being read")

// Probe replaces the connection to the broker if it stays silent for so long.
func (f *Fleet) Probe(ctx context.Context, patience time.Duration) {
	m := f.member.Load()
	if m == nil {
		return
	}
	c, err := m.relay.Conn()
	if err != nil {
		return
	}
	before := f.traffic.In.Load()
	wait, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if c.Ping(wait) != nil && ctx.Err() == nil && f.traffic.In.Load() == before {
		m.redial.Raise()
		c.Close()
	}
}

// Unfinished returns why the node's work at the broker is not over, or nil if it is.
func (f *Fleet) Unfinished() error {
	m := f.member.Load()
	if m == nil {
		return nil
	}
	switch connected, problem := m.state(); {
	case connected && m.relay.Collected() && m.relay.Idle():
		return nil
	case problem != nil:
		return problem
	case !connected:
		return errors.New(connecting)
	}
	return errCollecting
}
