package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/outbox"
)

func TestOneMailboxCannotFillTheBroker(t *testing.T) {
	w := newWorldOf(t, 1, "max_file_store: 3MB")
	w.config.ProgressTimeout /= 5
	camera, hub := w.twoMembers(fleet.Settings{})
	hub.stop()
	want := map[string][]byte{"a/large": noise(1, 4<<20)}
	camera.send(hub, "large", want["a/large"])
	camera.reports("full for this peer")
	if n := len(w.envelopes(hub)); n == 0 || n*broker.MaxMessage > 1<<20 {
		t.Errorf("the mailbox took %d envelopes", n)
	}
	hub.start()
	camera.drain()
	hub.holds(want)
	camera.recovers()
}

// fill uses up the broker's storage with mail that nobody collects.
func (w *world) fill() {
	w.t.Helper()
	away := identity.Generate().ID()
	w.asBroker(func(ctx context.Context, c *broker.Conn) error {
		err := c.MakeMailbox(ctx, away, fleet.DefaultQuota)
		for class, size := broker.Files, 20_000; err == nil && size > 0; {
			if len(w.servers) > 1 { // which tell each other what they hold a second or two late
				time.Sleep(time.Duration(size) * time.Second / 1e6)
			}
			if err = c.Post(ctx, w.owner.id, away, class, noise(0, size)); errors.Is(err, broker.ErrNoRoom) {
				class, size, err = broker.Answers, size/10, nil // for the last bytes, which files leave
			}
		}
		return err
	})
}

func TestControlMessagesPassAFullBroker(t *testing.T) {
	t.Parallel()
	for _, servers := range []int{1, 3}[:sized(1, 2)] {
		t.Run(fmt.Sprint(servers), func(t *testing.T) {
			w := newWorldOf(t, servers, fmt.Sprintf("max_file_store: %dMB", 3*(2*servers-1)))
			camera, hub := w.twoMembers(fleet.Settings{})
			stolen := w.member("stolen")
			hub.stop()
			job := camera.send(hub, "picture", noise(1, 200_000))
			reaches(t, job, outbox.Relayed)
			w.fill()
			w.owner.reports("70% of its storage")

			hub.start()
			if s := reaches(t, job, outbox.Delivered); s.Attempts != 1 {
				t.Errorf("the file took %d attempts", s.Attempts)
			}
			w.fill()
			w.change(camera)(w.owner.Fleet().Revoke(t.Context(), "stolen"))
			if !camera.peer(stolen).Evicted {
				t.Error("the revocation did not take effect")
			}
		})
	}
}
