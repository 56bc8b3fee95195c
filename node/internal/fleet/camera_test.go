package fleet_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/outbox"
)

func (g *gateway) flushAndStop() {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(g.t.Context(), time.Minute)
	defer cancel()
	f, err := g.Flush(ctx)
	if must(g.t, err); len(f.Waiting)+len(f.Left) > 0 {
		g.t.Fatalf("%+v", f)
	}
	g.stop()
}

// Each end is on only while it flushes, so a flush that ends too early leaves the next with nothing.
func TestPreviewAndFetchBetweenGatewaysThatSleep(t *testing.T) {
	w := newWorld(t, 1)
	camera, hub := w.twoMembers(fleet.Settings{})
	hub.flushAndStop()
	original := noise(1, 300_000)
	_, err := camera.Outbox().Add(t.Context(), outbox.Request{Name: "clip", Body: bytes.NewReader(original), To: []identity.ID{hub.ID()}, Preview: true})
	must(t, err)
	camera.flushAndStop()

	hub.start()
	hub.flushAndStop()
	hub.start()
	hub.holds(nil)
	for o, err := range hub.Offers().All() {
		must(t, err)
		must(t, hub.Offers().Request(o))
	}
	hub.flushAndStop()
	for _, g := range []*gateway{camera, hub, camera} {
		g.start()
		g.flushAndStop()
	}
	hub.start()
	hub.holds(map[string][]byte{"a/clip": original})
	camera.start()
	if left, stats := camera.Outbox().List(), camera.Peers().Stats(hub.ID()); len(left) > 0 || stats.BytesOut < 300_000 {
		t.Errorf("the camera still has %+v, and counts %d bytes to the hub", left, stats.BytesOut)
	}
}

func TestRetryHurriesTheBroker(t *testing.T) {
	w := newWorld(t, 1)
	camera, hub := w.twoMembers(fleet.Settings{})
	camera.stop()
	var down atomic.Bool
	down.Store(true)
	camera.opt.Config.RetryMin, camera.opt.Config.RetryMax = time.Hour, time.Hour
	camera.opt.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		if down.Load() {
			return nil, errors.New("no signal")
		}
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	camera.start()
	job := camera.send(hub, "f", []byte{1})
	eventually(t, "the broker was tried", func() bool { return camera.status().Problem != nil })
	down.Store(false)
	must(t, camera.Retry(job.Status().ID))
	reaches(t, job, outbox.Delivered)
}

func TestBrokerKeepsToTheAllowance(t *testing.T) {
	const limit = 2_000_000
	w := newWorld(t, 1)
	camera, hub := w.twoMembers(fleet.Settings{})
	camera.stop()
	camera.opt.Config.Allowance = limit
	camera.start()
	for i := range 12 {
		camera.send(hub, fmt.Sprint(i), noise(byte(i), 200_000))
	}
	eventually(t, "ordinary files stop", func() bool { return camera.Allowance().Status().Stage == allowance.UrgentFiles })
	jobs, err := camera.Outbox().Add(t.Context(), outbox.Request{Name: "alarm", Body: bytes.NewReader(noise(99, 20_000)), To: []identity.ID{hub.id}, Priority: outbox.Urgent})
	must(t, err)
	reaches(t, jobs[0], outbox.Delivered)
	s := camera.status()
	if used := camera.Allowance().Status().Used; used > limit || used < (s.BytesIn+s.BytesOut)*110/100 || len(camera.Outbox().List()) < 3 {
		t.Errorf("%d bytes are counted for %d with the broker", used, s.BytesIn+s.BytesOut)
	}
}

func TestFirstFlushOfAMemberSendsWhatItsFirstSettingsWatch(t *testing.T) {
	w := newSite(t)
	hub := w.member("hub", "hubs")
	w.owner.stop()
	w.owner.opt.Config.RetryMin = time.Second // so that it is slower to answer a report than a flush is to end
	w.owner.start()
	eventually(t, "the owner is back", func() bool { return w.owner.status().Connected })
	c := w.camera("cam")
	c.stop()
	w.watch(c, "hub")
	c.shoot()
	c.opt.Config.ProgressTimeout = 3 * time.Minute // which bounds its wait for the owner
	c.start()
	c.flushAndStop()
	eventually(t, "the picture arrives", func() bool { return hub.Inbox().Last() > 0 })
	hub.holds(c.shot)
}

// What the broker has sent is paid for, though the socket is closed before it is read.
func TestReceiverAsksTheBrokerForNoMoreThanItsAllowance(t *testing.T) {
	const limit = 3_000_000
	w := newWorld(t, 1)
	sender, receiver := w.twoMembers(fleet.Settings{})
	receiver.stop()
	reaches(t, sender.send(receiver, "large", noise(1, 4_000_000)), outbox.Relayed)
	receiver.opt.Config.Allowance = limit
	receiver.opt.Dial = func(context.Context, string) (net.Conn, error) { return nil, errors.New("no signal") }
	receiver.start()
	must(t, receiver.Allowance().SetUsed(2_600_000))
	receiver.stop()

	var carried, links atomic.Int64
	receiver.opt.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		near, far := net.Pipe()
		links.Add(1)
		go func() {
			_, _ = io.Copy(countedConn{conn, &carried}, far)
			_ = conn.(*net.TCPConn).CloseWrite()
		}()
		go func() { // a modem that takes all that is on its way
			defer links.Add(-1)
			defer conn.Close()
			_, _ = io.Copy(far, countedConn{conn, &carried})
			_, _ = io.Copy(io.Discard, countedConn{conn, &carried})
		}()
		return near, nil
	}
	receiver.start()
	eventually(t, "ordinary files stop", func() bool { return receiver.Allowance().Status().Stage != allowance.AllFiles })
	receiver.stop()
	eventually(t, "the link is quiet", func() bool { return links.Load() == 0 })
	if spent := 2_600_000 + allowance.WithHeaders(carried.Load()); spent > limit {
		t.Errorf("the link has carried %d bytes", spent)
	}
}
