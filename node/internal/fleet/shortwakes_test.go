package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/outbox"
)

// These tests are of what must happen though no run is long enough for a timer.

func TestBrokerThatStaysAwayIsAProblemOfACameraThatSleeps(t *testing.T) {
	w := newWorld(t, 1)
	camera := w.member("camera")
	camera.opt.Config.RetryMax = time.Hour
	camera.opt.Dial = func(context.Context, string) (net.Conn, error) { return nil, errors.New("no such host") }
	for range 9 {
		camera.stop()
		camera.start()
		eventually(t, "the broker was tried", func() bool { return camera.status().Problem != nil })
	}
	camera.reports("no such host")

	camera.stop()
	camera.opt.Dial = nil
	camera.start()
	eventually(t, "the camera has read its mailbox", camera.Fleet().Collected)
	camera.stop()
	camera.opt.Dial = func(context.Context, string) (net.Conn, error) { return nil, errors.New("no signal yet") }
	camera.start()
	eventually(t, "the broker was tried", func() bool { return camera.status().Problem != nil })
	if problems := camera.Health().List(); len(problems) > 0 {
		t.Errorf("one failure after a success is reported as %v", problems)
	}
}

func TestRosterThatNeverComesHoldsUpNoMailboxOverShortWakes(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.twoMembers(fleet.Settings{})
	b.stop()
	putBack := w.copyBroker()
	w.change(a)(w.owner.Fleet().Set(t.Context(), "office", fleet.Settings{Quota: new(int64(5e6))}))
	w.owner.stop()
	putBack()
	reaches(t, a.send(b, "file", noise(1, 100)), outbox.Relayed)

	b.opt.Config.ProgressTimeout = 2 * time.Second
	eventually(t, "b takes the file in a wake that is shorter than progress_timeout", func() bool {
		b.start()
		defer b.stop()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := b.Flush(ctx)
		must(t, err)
		return b.Inbox().Last() > 0
	})
}

func TestFlushReportsAProblemHoweverShortTheWake(t *testing.T) {
	w := newWorld(t, 1)
	camera := w.member("camera")
	eventually(t, "the camera has reported", func() bool { return w.owner.Monitor().Report(camera.id) != nil })
	camera.stop()
	camera.opt.Config.RetryMin, camera.opt.Config.RetryMax = time.Hour, time.Hour
	camera.start()
	camera.Health().Set(health.Warning{Kind: "lens", Text: "the lens is fogged", Advice: "wipe it"}, "")
	_, err := camera.Flush(t.Context())
	must(t, err)
	eventually(t, "the owner has the problem", func() bool { return strings.Contains(fmt.Sprint(w.owner.Monitor().Report(camera.id)), "fogged") })
}
