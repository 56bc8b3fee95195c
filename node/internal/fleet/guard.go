package fleet

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/fleet/broker"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// Guard returns a direct link that carries no file until the roster is known to
// be current, or the broker cannot be reached. The peer may have been revoked
// while this node slept, and learning that closes the link.
func (f *Fleet) Guard(l delivery.Link) delivery.Link { return &guardedLink{Link: l, fleet: f} }

// A guardedLink holds up only files, so the two handshakes and the coding overlap.
type guardedLink struct {
	delivery.Link
	fleet *Fleet
	wait  rosterWaits
}

func (l *guardedLink) Send(ctx context.Context, msg *peerv1.Message) error {
	if m := l.fleet.member.Load(); m != nil && msg.GetParcel() != nil {
		if err := l.wait.await(ctx, m, l.Peer()); err != nil {
			return err
		}
	}
	return l.Link.Send(ctx, msg)
}

// Receive waits once in a run and not on each link, which would slow all cameras of a hub without a broker.
func (l *guardedLink) Receive() (*peerv1.Message, error) {
	msg, err := l.Link.Receive()
	if m := l.fleet.member.Load(); m != nil && msg.GetParcel() != nil {
		err = m.firstFile.await(context.Background(), m, l.Peer())
	}
	return msg, err
}

// rosterWaits has the first caller wait for the roster, and the first after each suspension of the machine.
type rosterWaits struct {
	mu      sync.Mutex
	current *rosterWait
}

func (ws *rosterWaits) await(ctx context.Context, m *member, peer identity.ID) error {
	if r := m.current(); r.Version() > 0 && r.Member(peer) == nil {
		return nil
	}
	ws.mu.Lock()
	w, wall := ws.current, m.opt.Now().Round(0)
	if w == nil || (wall.Sub(w.beganWall)-time.Since(w.began)).Abs() > m.opt.Config.ProgressTimeout/2 {
		w = &rosterWait{began: time.Now(), beganWall: wall}
		ws.current = w
	}
	ws.mu.Unlock()
	return w.await(ctx, m)
}

// A rosterWait is one wait for the roster, which several goroutines may share.
type rosterWait struct {
	began, beganWall time.Time
	over             atomic.Bool
}

// await returns when the roster is current, when a try that began during the wait has
// failed, or when the broker has had its time. A broker must not be able to stop direct transfers.
func (w *rosterWait) await(ctx context.Context, m *member) error {
	if w.over.Load() {
		return nil
	}
	began, limit := w.began, m.opt.Config.ProgressTimeout
	deadline, silence := time.After(limit-time.Since(began)), time.NewTicker(limit/6)
	defer silence.Stop()
	for heard, ask := m.traffic.In.Load(), true; !w.over.Load(); {
		changed := m.checks.changed.Next()
		if m.checks.settled(began, m.opt.Now(), limit/2) {
			break
		}
		if ask {
			m.recheck.Raise()
		}
		ask = false
		select {
		case <-changed:
			ask = true
		case <-silence.C:
			switch now := m.traffic.In.Load(); {
			case now != heard:
				heard = now
			case m.checks.dropOlderThan(began):
				m.redial.Raise()
			default:
				w.over.Store(true)
			}
		case <-deadline:
			w.over.Store(true)
		case <-m.ctx.Done():
			return context.Cause(m.ctx)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	w.over.Store(true)
	return nil
}

// rosterChecks records how the tries to read the roster have ended.
type rosterChecks struct {
	changed wake.Broadcast

	mu           sync.Mutex
	conn         *broker.Conn // the latest
	connectedAt  time.Time
	passedAt     time.Time // when the roster was last read to its end on conn
	passedAtWall time.Time
	failedFrom   time.Time // when the last try that failed had begun
}

func (r *rosterChecks) use(c *broker.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conn, r.connectedAt, r.passedAt = c, time.Now(), time.Time{}
}

func (r *rosterChecks) passed(wall time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.passedAt, r.passedAtWall = time.Now(), wall.Round(0)
	r.changed.Raise()
}

func (r *rosterChecks) failed(began time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failedFrom = began
	r.changed.Raise()
}

// settled reports whether a wait that began at some time is over. The wall clock
// counts too, since the monotonic one stands still while a machine is suspended.
func (r *rosterChecks) settled(began, wall time.Time, maxAge time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.passedAt.IsZero() && !r.conn.Closed() && time.Since(r.passedAt) < maxAge && wall.Sub(r.passedAtWall).Abs() < maxAge {
		return true
	}
	return !r.failedFrom.Before(began)
}

// dropOlderThan closes a connection from before some time, and reports whether there was one.
func (r *rosterChecks) dropOlderThan(t time.Time) bool {
	r.mu.Lock()
	c, old := r.conn, r.connectedAt.Before(t)
	r.mu.Unlock()
	if c == nil || !old || c.Context().Err() != nil {
		return false
	}
	c.Close()
	return true
}
