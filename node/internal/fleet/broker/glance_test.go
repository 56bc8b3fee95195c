package broker_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/edged/edged/node/internal/fleet/broker"
)

// A glancer reads a stream to its end once.
type glancer struct{ values []string }

func (g *glancer) Reset()          { g.values = nil }
func (g *glancer) CaughtUp() error { return io.EOF }

func (g *glancer) Take(_ context.Context, e broker.Entry) error {
	g.values = append(g.values, string(e.Value))
	return nil
}

func TestGlanceSparesTheDescriptionOnlyWhileNothingIsNew(t *testing.T) {
	t.Parallel()
	for _, servers := range []int{1, 3} {
		t.Run(fmt.Sprint(servers, " servers"), func(t *testing.T) {
			t.Parallel()
			s, described := newSite(t, servers), false
			id, login := s.member()
			s.dialer.Date = func(time.Time) { described = true }
			c := s.connect(login)
			// look returns nil once a Follow has ended with these values, and with a description or without.
			look := func(source broker.Source, at *broker.Cursor, g *glancer, wantDescribed bool, want ...string) error {
				described = false
				if err := c.Follow(t.Context(), source.GlancedAtBy(id), at, g); !errors.Is(err, io.EOF) {
					return err
				}
				if described != wantDescribed || !slices.Equal(g.values, want) {
					return fmt.Errorf("it has read %q, with a description: %v", g.values, described)
				}
				return nil
			}
			put := func(value string) {
				retry(t, func() error { _, err := s.owner.Put(t.Context(), broker.Roster, "policy", []byte(value)); return err })
			}

			put("old")
			var at broker.Cursor
			var roster glancer
			retry(t, func() error { return look(broker.Roster.Source(), &at, &roster, false, "old") })

			owner, err := s.authority.Owner()
			must(t, err)
			nc, _ := s.client(owner)
			js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(time.Minute))
			must(t, err)
			must(t, js.DeleteKeyValue(t.Context(), "roster"))
			retry(t, func() error { return s.owner.MakeBuckets(t.Context()) })
			put("new, under the same number")
			retry(t, func() error {
				return look(broker.Roster.Source(), new(at), new(roster), true, "new, under the same number")
			})

			retry(t, func() error { return look(broker.Mailbox(id), new(broker.Cursor), new(glancer), false) })
			must(t, s.owner.Post(t.Context(), id, id, broker.Files, []byte("envelope")))
			retry(t, func() error { return look(broker.Mailbox(id), new(broker.Cursor), new(glancer), false, "envelope") })
		})
	}
}
