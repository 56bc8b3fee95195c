package daemon

import (
	"context"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/route/direct"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// brokerStep is the most time that the broker's clock alone may say has passed
// between two starts. Unlike a peer, it does not tell its running time.
const brokerStep = 25 * time.Hour

// Allowance returns the count of the month's traffic.
func (n *Node) Allowance() *allowance.Account { return n.allowance }

// SetAllowanceUsed replaces the month's count. One that leaves no room for a check-in
// is reported first, or others would see only a silence.
func (n *Node) SetAllowanceUsed(ctx context.Context, used int64) error {
	if n.allowance.CutsOff(used) {
		ctx, cancel := context.WithTimeout(ctx, n.opt.Config.ProgressTimeout/6)
		defer cancel()
		n.health.Set(health.ReserveSpent, "")
		n.monitor.ReportSpent(ctx, used)
	}
	return n.allowance.SetUsed(used)
}

// introduce returns what a peer is told at the start of a connection.
func (n *Node) introduce(peer identity.ID) *peerv1.Introduction {
	intro, r := n.exchange.Introduce(peer), n.allowance.Tell()
	intro.Clock = &peerv1.Clock{Date: r.Date.Unix(), Synchronized: r.Synchronized, Run: r.Run, Running: uint32(r.Running / time.Second)}
	intro.Spent = n.spent()
	return intro
}

// spent reports whether the allowance has no room for ordinary files.
func (n *Node) spent() bool {
	stage, _ := n.allowance.Room()
	return stage != allowance.AllFiles
}

func (n *Node) serveConn(c *direct.Conn) {
	if clock := c.Traits().Introduction.GetClock(); clock != nil {
		n.allowance.Hear(c.Peer().String(), allowance.Reading{
			Date: time.Unix(clock.GetDate(), 0), Synchronized: clock.GetSynchronized(),
			Run: clock.GetRun(), Running: time.Duration(clock.GetRunning()) * time.Second,
		})
	}
	n.Serve(c)
}

func (n *Node) hearBroker(date time.Time) {
	n.allowance.Hear("broker", allowance.Reading{Date: date, Running: brokerStep})
}

func (n *Node) wantsBrokersDate() bool { return n.allowance.WantsDate("broker") }

// followAllowance connects on every route whenever the allowance lets it again.
func (n *Node) followAllowance(open context.Context) {
	for {
		changed := n.allowance.Changed()
		if now := n.allowance.Context(); now != open {
			open = now
			n.links.Hurry()
			n.fleet.Hurry()
		}
		select {
		case <-changed:
		case <-n.parts.ctx.Done():
			return
		}
	}
}
