package broker_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/node/internal/fleet/broker"
)

var members = flag.Int("members", 200, "how many gateways BenchmarkServers connects")

// A counter is a broker.Reader that counts itself off when it has caught up, and at each entry.
type counter struct{ caughtUp, taken func() }

func (counter) Reset()                                     {}
func (t counter) CaughtUp() error                          { t.caughtUp(); return nil }
func (t counter) Take(context.Context, broker.Entry) error { t.taken(); return nil }

// usage sums the servers' memory in bytes and their processor time, as Linux reports them.
func (s *site) usage() (memory float64, cpu time.Duration) {
	for _, server := range s.servers {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", server.PID()))
		if err != nil {
			s.t.Skip(err)
		}
		field := func(n int) int { v, _ := strconv.Atoi(strings.Fields(string(stat))[n-1]); return v }
		memory += float64(field(24) * os.Getpagesize())
		cpu += time.Duration(field(14)+field(15)) * 10 * time.Millisecond
	}
	return memory, cpu
}

// A crowd is many members, each with its own login, mailbox and connection, but with no node behind it.
type crowd struct {
	*site
	ids                      []identity.ID
	ready, changes, received atomic.Int64
}

// run does at the broker what a member does, until the benchmark ends.
func (c *crowd) run(id identity.ID, login broker.Login) {
	ctx := c.t.Context()
	var cursors [2]broker.Cursor
	readers := [2]counter{
		{func() {}, func() { c.changes.Add(1) }},
		{sync.OnceFunc(func() { c.ready.Add(1) }), sync.OnceFunc(func() { c.received.Add(1) })},
	}
	pause := func(failures int) {
		time.Sleep(backoff.Delay(failures, c.dialer.Config.RetryMin, c.dialer.Config.RetryMax))
	}
	for failures := 1; ctx.Err() == nil; failures++ {
		if conn, err := c.dialer.Connect(ctx, login); err == nil {
			var tasks sync.WaitGroup
			for i, source := range []broker.Source{broker.Roster.Source(), broker.Mailbox(id)} {
				tasks.Go(func() {
					for failures := 1; conn.Context().Err() == nil; failures++ {
						_ = conn.Follow(conn.Context(), source, &cursors[i], readers[i])
						pause(failures)
					}
				})
			}
			_, _ = conn.Put(ctx, broker.Health, id.String(), make([]byte, 250)) // only its load matters
			tasks.Wait()
		}
		pause(failures)
	}
}

func (c *crowd) await(count *atomic.Int64, each int64) {
	for start := time.Now(); count.Load() < each*int64(len(c.ids)); time.Sleep(time.Millisecond) {
		if time.Since(start) > 5*time.Minute {
			c.t.Fatalf("stuck at %d of %d", count.Load(), each*int64(len(c.ids)))
		}
	}
}

// loseAServer returns how long it takes after that until each member has had a change to the roster, and an envelope.
func (c *crowd) loseAServer(changes int64) (roster, mail time.Duration) {
	c.servers[0].Kill()
	start := time.Now()
	login, err := c.authority.Owner()
	must(c.t, err)
	owner, ctx := c.connect(login), c.t.Context()
	retry(c.t, func() error { // an earlier try may have been stored, and must not count twice
		held, err := owner.Get(ctx, broker.Roster, "last")
		if err == nil && len(held) == 0 {
			_, err = owner.Put(ctx, broker.Roster, "last", make([]byte, 250))
		}
		return err
	})
	c.await(&c.changes, changes+1)
	roster = time.Since(start)
	for _, id := range c.ids {
		retry(c.t, func() error { return owner.Post(ctx, id, id, broker.Answers, make([]byte, 500)) })
	}
	c.await(&c.received, 1)
	return roster, time.Since(start)
}

// BenchmarkServers measures what each connected member costs the servers, all of
// them together: in memory, in processor time while idle, and for a change to the
// roster. Then it kills one server of the cluster.
func BenchmarkServers(b *testing.B) {
	for _, servers := range []int{1, 3} {
		b.Run(fmt.Sprint(servers), func(b *testing.B) {
			c, n := &crowd{site: newSite(b, servers)}, float64(*members)
			empty, _ := c.usage()
			for start := time.Now(); len(c.ids) < *members; {
				id, login := c.member()
				go c.run(id, login)
				if c.ids = append(c.ids, id); len(c.ids)%250 == 0 {
					b.Logf("%d members after %v", len(c.ids), time.Since(start).Round(time.Second))
				}
			}
			c.await(&c.ready, 1)

			const pause = 20 * time.Second
			time.Sleep(pause)
			_, busy := c.usage()
			time.Sleep(pause)
			memory, idle := c.usage()
			changes := int64(0)
			for b.Loop() {
				_, err := c.owner.Put(b.Context(), broker.Roster, "policy", make([]byte, 250))
				must(b, err)
				changes++
				c.await(&c.changes, changes)
			}
			_, changed := c.usage()
			b.ReportMetric((memory-empty)/n/1000, "kB/member")
			load := float64(idle-busy) / float64(pause)
			b.ReportMetric(load/n*1e6, "idle-cpu-µs/s/member")
			b.ReportMetric(((changed-idle).Seconds()-load*b.Elapsed().Seconds())/float64(changes)/n*1e6, "change-cpu-µs/member")
			b.Logf("%.0f kB a member, and %.2f cores while idle", (memory-empty)/n/1000, load)
			if servers > 1 {
				roster, mail := c.loseAServer(changes)
				b.ReportMetric(roster.Seconds(), "s-to-roster-after-kill")
				b.ReportMetric(mail.Seconds(), "s-to-mail-after-kill")
			}
		})
	}
}
