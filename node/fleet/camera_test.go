package fleet_test

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/fleet"
	"github.com/edged/edged/node/queue"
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
	_, err := camera.Queue().Add(t.Context(), queue.Request{Name: "clip", Body: bytes.NewReader(original), To: []identity.ID{hub.ID()}, Preview: true})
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
	if left, stats := camera.Queue().List(), camera.Peers().Stats(hub.ID()); len(left) > 0 || stats.BytesOut < 300_000 {
		t.Errorf("the camera still has %+v, and counts %d bytes to the hub", left, stats.BytesOut)
	}
}
