package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/fleet/roster"
	"github.com/edged/edged/storage/db"
)

const checkingServers = "checking the servers"

func (o *owner) account() broker.Account {
	members := o.current()
	var revoked []*roster.Member
	for m := range members.Members() {
		if m.Revoked {
			revoked = append(revoked, m)
		}
	}
	changed := func(m *roster.Member) uint64 { return members.Held(roster.Record{Member: m}) }
	slices.SortFunc(revoked, func(a, b *roster.Member) int { return cmp.Compare(changed(b), changed(a)) })
	limit := o.limit.Load()
	r := broker.Account{Version: members.Version() + limit.changes}
	// A cluster whose servers reach their own limit elects no leaders, so that
	// nothing can be deleted. The account's limit comes first, and only refuses.
	if len(o.dialer.Servers) > 1 {
		r.Storage = limit.bytes / 5 * 4 * broker.Copies
	}
	for _, m := range revoked {
		r.Revoked = append(r.Revoked, m.Login)
	}
	return r
}

// revokeLogins has the broker refuse the revoked. Members do not rely on that: it
// keeps a stolen gateway from filling mailboxes and from reading the roster.
func (o *owner) revokeLogins(ctx context.Context, _ *broker.Conn, succeeded func()) error {
	var told *broker.Account
	return repeat(ctx, o.revoke, succeeded, func() error {
		r := o.account()
		if told != nil && slices.Equal(r.Revoked, told.Revoked) && r.Storage == told.Storage {
			return nil
		}
		told = &r
		if excess := len(r.Revoked) - broker.MaxRevocations; excess > 0 {
			o.opt.Log.Warn("the broker no longer refuses the logins that were revoked first; members still do", "logins", excess)
		}
		system, err := o.authority.System(ctx, o.dialer)
		if err != nil {
			return err
		}
		defer system.Close()
		return system.Update(ctx, r)
	})
}

// watchServers asks the servers how they are, now and then and when asked to.
func (o *owner) watchServers(ctx context.Context, _ *broker.Conn, succeeded func()) error {
	system, err := o.authority.System(ctx, o.dialer)
	if err != nil {
		return err
	}
	defer system.Close()
	defer o.forget(checkingServers)
	for {
		servers, err := system.Servers(system.Context())
		if err == nil {
			err = o.setLimit(servers)
		}
		if err != nil {
			return err
		}
		succeeded()
		wait := o.opt.Config.QuietAfter
		problem := diagnose(servers, len(o.dialer.Servers))
		if problem != nil {
			wait /= 10 // to see whether it passes
		}
		o.report(checkingServers, problem)
		select {
		case <-time.After(wait):
		case <-o.inspect:
		case <-system.Context().Done():
			return context.Cause(system.Context())
		}
	}
}

func diagnose(servers []broker.Server, want int) error {
	var errs []error
	for _, s := range servers {
		switch {
		case s.Fault != "":
			errs = append(errs, fmt.Errorf("%s refuses writes (%s); make room on its disk, and restart nats-server there", s.Name, s.Fault))
		case s.Used > s.Limit/10*7:
			errs = append(errs, fmt.Errorf("%s has used over 70%% of its storage; start the members that files wait for, or give it a larger disk and restart it", s.Name))
		}
	}
	if len(servers) < want {
		errs = append(errs, fmt.Errorf("only %d of the %d servers answer; start nats-server on the others", len(servers), want))
	}
	return cmp.Or(errs...)
}

// A serverLimit is how much the smallest server may store.
type serverLimit struct {
	bytes   int64 // 0 until the servers have been asked
	changes uint64
}

// mailbox bounds a quota, so that two members can be away and leave room for all else.
func (l *serverLimit) mailbox(quota int64) int64 {
	if l.bytes == 0 {
		return quota
	}
	return min(quota, max(l.bytes/3, 8*broker.MaxMessage))
}

func (o *owner) setLimit(servers []broker.Server) error {
	servers = slices.DeleteFunc(slices.Clone(servers), func(s broker.Server) bool { return s.Limit <= 0 })
	if len(servers) == 0 {
		return nil
	}
	bytes := slices.MinFunc(servers, func(a, b broker.Server) int { return cmp.Compare(a.Limit, b.Limit) }).Limit
	// A server's limit moves a little with each start, which must not change every mailbox.
	old := o.limit.Load()
	if bytes > old.bytes-old.bytes/16 && bytes < old.bytes+old.bytes/8 {
		return nil
	}
	err := o.opt.DB.Update(func(tx *db.Tx) error {
		tx.PutNumber(stateBucket, limitKey, uint64(bytes))
		tx.PutNumber(stateBucket, limitChangesKey, old.changes+1)
		return nil
	})
	if err == nil {
		o.limit.Store(&serverLimit{bytes, old.changes + 1})
		o.wake()
	}
	return err
}

// writeMakingRoom runs a write of the owner's. While the broker is full, it drops files
// from the fullest mailbox to make room. Their senders still have them.
func (o *owner) writeMakingRoom(ctx context.Context, c *broker.Conn, write func() error) error {
	err := write()
	for n := uint64(2); errors.Is(err, broker.ErrNoRoom) && n <= 1<<10; n *= 2 {
		o.opt.Log.Warn("the broker is full, so some relayed files are dropped and will be sent again")
		if err := c.DropFiles(ctx, n); err != nil {
			return err
		}
		err = write()
	}
	if err != nil {
		o.inspect.Raise()
	}
	return err
}
