package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/internal/control/monitor"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/outbox"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
	"github.com/edged/edged/storage/db"
)

// kill stops a gateway, and takes from its database what a clean stop adds.
func (g *gateway) kill() {
	atKill := g.t.TempDir()
	must(g.t, g.DB().Update(func(*db.Tx) error { copyFiles(g.t, atKill, g.opt.Dir, false); return nil })) // between two commits
	g.stop()
	copyFiles(g.t, g.opt.Dir, atKill, true)
}

// patient starts a gateway that finds no new silence in the time of a test, and hasty one that does in a second or two.
func (g *gateway) patient() {
	g.opt.Config.Heartbeat, g.opt.Config.QuietAfter = time.Hour, time.Hour
	g.start()
}

func (g *gateway) hasty() {
	g.opt.Config.Heartbeat, g.opt.Config.QuietAfter = 25*time.Millisecond, time.Second
	g.start()
}

// view is what `fleet health` says of another gateway.
func (g *gateway) view(other *gateway) *adminv1.GatewayHealth {
	for _, h := range admin.Gateways(g.Node) {
		if h.Id == other.id.String() {
			return h
		}
	}
	return nil
}

func (g *gateway) sees(other *gateway, state, text string) *adminv1.GatewayHealth {
	g.t.Helper()
	var h *adminv1.GatewayHealth
	eventually(g.t, fmt.Sprintf("%s sees %s as %s, with %q", g.name, other.name, state, text), func() bool {
		h = g.view(other)
		return h.GetState() == state && strings.Contains(fmt.Sprint(h.GetProblems()), text)
	})
	return h
}

// newCalmSite is a site in which nothing is reported without news.
func newCalmSite(t *testing.T) *world {
	w := newSite(t)
	w.config.Heartbeat, w.config.QuietAfter = time.Hour, time.Hour
	w.owner.stop()
	w.owner.patient()
	return w
}

func TestAQuietVerdictLastsUntilTheGatewayIsHeardAndNoLonger(t *testing.T) {
	w := newCalmSite(t)
	hub := w.member("hub", "hubs")
	w.owner.sees(hub, admin.Healthy, "")
	hub.stop()
	w.owner.stop()
	w.owner.hasty()
	w.owner.sees(hub, admin.Quiet, "")
	eventually(t, "the owner has asked the hub to report", func() bool { return len(w.envelopes(hub)) > 0 })
	for _, end := range []func(){w.owner.kill, w.owner.stop} {
		end()
		if w.owner.patient(); w.owner.view(hub).State != admin.Quiet {
			t.Fatalf("after a restart the owner sees %v", w.owner.view(hub))
		}
	}
	last := w.owner.Monitor().Report(hub.id).GetNumber()
	hub.start()
	w.awaitHealth(hub, "is back", func(h monitor.Gateway) bool { return !h.Quiet && h.Report.GetNumber() > last })
	w.owner.kill()
	if w.owner.patient(); w.owner.view(hub).State == admin.Quiet {
		t.Errorf("after another kill the owner sees %v", w.owner.view(hub))
	}
}

func TestTheOwnersKillAndItsClockMakeNobodyQuiet(t *testing.T) {
	w := newCalmSite(t)
	hub := w.member("hub", "hubs")
	w.owner.sees(hub, admin.Healthy, "")
	for _, skew := range []time.Duration{0, 1000 * time.Hour} {
		w.owner.kill()
		w.owner.opt.Now = func() time.Time { return time.Now().Add(skew) }
		w.owner.patient()
		early := w.owner.view(hub)
		eventually(t, "the owner has read the reports", func() bool { return !w.owner.Fleet().ReportsRead().IsZero() })
		if late := w.owner.view(hub); early.State == admin.Quiet || late.State == admin.Quiet || late.Reported == nil {
			t.Errorf("with its clock %v ahead it sees %v, and then %v", skew, early, late)
		}
	}
}

func TestAHubTellsAtOnceThatAQuietCameraIsBack(t *testing.T) {
	w := newCalmSite(t)
	hub, c := w.member("hub", "hubs"), w.camera("cam")
	w.settle(hub, c.gateway)
	reaches(t, c.send(hub, "first", noise(1, 100)), outbox.Delivered)
	eventually(t, "the hub has noted the picture", func() bool { return hub.view(c.gateway).GetLastPicture() != nil })
	c.stop()
	hub.stop()
	hub.hasty()
	w.owner.sees(c.gateway, admin.Quiet, "")
	hub.kill()
	if hub.patient(); hub.view(c.gateway).GetState() != admin.Quiet {
		t.Fatalf("after a kill the hub sees %v", hub.view(c.gateway))
	}
	c.start()
	reaches(t, c.send(hub, "second", noise(2, 100)), outbox.Delivered)
	w.owner.sees(c.gateway, admin.Healthy, "")
}

func TestASpentAllowanceExplainsASilence(t *testing.T) {
	w := newCalmSite(t)
	c := w.mendable("cam")
	w.configure("cam", `allowance = "20 MB"`)
	eventually(t, "the camera has its allowance", func() bool { return c.Allowance().Status().Limit > 0 })
	must(t, c.Allowance().SetUsed(19.5e6))
	w.owner.sees(c.gateway, admin.HasProblem, "`edgectl --on cam allowance`")
	c.stop()
	hub := w.member("hub", "hubs") // whose silence is the shorter
	w.owner.sees(hub, admin.Healthy, "")
	hub.stop()
	w.owner.stop()
	w.owner.hasty()
	w.owner.sees(hub, admin.Quiet, "check its power")
	if h := w.owner.view(c.gateway); h.State != admin.HasProblem || strings.Contains(fmt.Sprint(h.Problems), "power") || h.AllowanceSpent < 19.5e6 {
		t.Errorf("the owner sees %v", h)
	}
}

func TestACountThatCutsACameraOffIsReportedFirst(t *testing.T) {
	w := newCalmSite(t)
	c := w.camera("cam")
	c.stop()
	c.opt.Config.Allowance, c.opt.Config.ProgressTimeout = 20e6, time.Hour
	c.start()
	w.awaitHealth(c.gateway, "has an allowance", func(h monitor.Gateway) bool { return h.Report.GetAllowance() > 0 })
	service := admin.Service{Node: c.Node}
	_, err := service.SetAllowanceUsed(t.Context(), &adminv1.SetAllowanceUsedRequest{Bytes: 21e6})
	if must(t, err); c.Allowance().Context().Err() == nil {
		t.Error("the camera may still connect")
	}
	if h := w.owner.sees(c.gateway, admin.HasProblem, "reserve are spent"); h.AllowanceSpent < 21e6 {
		t.Errorf("the owner sees %v", h)
	}
}

func TestACameraIsNotWellBeforeItsFirstPicture(t *testing.T) {
	w := newCalmSite(t)
	hub, c := w.member("hub", "hubs"), w.camera("cam")
	w.owner.sees(hub, admin.Healthy, "")
	w.owner.sees(c.gateway, admin.Unused, "")
	reaches(t, c.send(hub, "first", noise(1, 100)), outbox.Delivered)
	c.stop()
	c.wake()
	w.owner.sees(c.gateway, admin.Healthy, "")
}

func TestFilesThatADeadHubLeavesAtTheBrokerAreAProblem(t *testing.T) {
	w := newCalmSite(t)
	hub, c := w.memberWith("hub", fleet.Settings{Groups: []string{"hubs"}, Address: new("127.0.0.1:1")}), w.camera("cam")
	w.settle(hub, c.gateway)
	w.owner.sees(hub, admin.Healthy, "")
	hub.stop()
	w.owner.stop()
	w.owner.opt.Config.QuietAfter = time.Second // and its own silence would count after hours
	w.owner.start()
	reaches(t, c.send(hub, "picture", noise(1, 100)), outbox.Relayed)
	for range 8 {
		c.stop()
		c.wake()
	}
	c.opt.Config.FailoverAfter = time.Hour // so only the receipt can end it
	c.start()
	c.reports("at the broker")
	w.owner.sees(c.gateway, admin.HasProblem, "`edgectl peer list` on cam")
	w.owner.sees(hub, admin.Quiet, "")
	hub.start()
	c.drain()
	c.recovers()
	w.owner.sees(hub, admin.Healthy, "")
}

func TestAdviceAfterADenialIsToAllow(t *testing.T) {
	w := newCalmSite(t)
	hub, c := w.member("hub", "hubs"), w.camera("cam")
	w.settle(hub, c.gateway)
	hub.stop()
	c.stop()
	c.opt.Dial = func(context.Context, string) (net.Conn, error) { return nil, errors.New("no signal") }
	c.start()
	c.send(hub, "picture", noise(1, 100))
	c.stop()
	w.change()(w.owner.Fleet().Deny(t.Context(), camerasToHubs))
	c.opt.Dial = nil
	c.start()
	const allow = "`edgectl fleet allow cameras hubs`"
	for range 2 {
		c.reports(allow)
		_, err := c.Targets().Resolve("hub")
		eventually(t, "the queue gives the cause", func() bool { return strings.Contains(c.Outbox().Activity(hub.id).Cause, allow) })
		if !strings.Contains(fmt.Sprint(err), allow) {
			t.Errorf("a new file is refused with %v", err)
		}
		c.kill()
		c.start()
	}
	c.reports("`edgectl queue cancel --to hub`")
	service := admin.Service{Node: c.Node}
	_, err := service.ChangeTransfers(t.Context(), &adminv1.ChangeTransfersRequest{Peer: "hub", Change: &adminv1.ChangeTransfersRequest_Cancel{Cancel: true}})
	must(t, err)
	c.recovers()
}
