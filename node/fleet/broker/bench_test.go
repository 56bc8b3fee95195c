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

	"golang.org/x/sync/errgroup"

	"github.com/edged/edged/node/fleet/broker"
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

// BenchmarkServers measures what each connected member costs the servers, all of
// them together: in memory, in processor time while idle, and for a change to the roster.
func BenchmarkServers(b *testing.B) {
	for _, servers := range []int{1, 3} {
		b.Run(fmt.Sprint(servers), func(b *testing.B) {
			s, n := newSite(b, servers), float64(*members)
			empty, _ := s.usage()
			var taken atomic.Int64
			var joining errgroup.Group
			joining.SetLimit(8)
			for range *members {
				id, login := s.member()
				c := s.connect(login)
				for _, source := range []broker.Source{broker.Roster.Source(), broker.Mailbox(id)} {
					joining.Go(func() error {
						ready := make(chan error, 2)
						reader := counter{sync.OnceFunc(func() { ready <- nil }), func() { taken.Add(1) }}
						go func() { ready <- c.Follow(b.Context(), source, new(broker.Cursor), reader) }()
						return <-ready
					})
				}
			}
			must(b, joining.Wait())

			const pause = 30 * time.Second
			time.Sleep(pause)
			_, busy := s.usage()
			time.Sleep(pause)
			memory, idle := s.usage()
			changes := int64(0)
			for b.Loop() {
				_, err := s.owner.Put(b.Context(), broker.Roster, "policy", make([]byte, 250))
				must(b, err)
				for changes++; taken.Load() < changes*int64(*members); {
					time.Sleep(time.Millisecond)
				}
			}
			_, changed := s.usage()
			b.ReportMetric((memory-empty)/n/1000, "kB/member")
			load := float64(idle-busy) / float64(pause)
			b.ReportMetric(load/n*1e6, "idle-cpu-µs/s/member")
			b.ReportMetric(((changed-idle).Seconds()-load*b.Elapsed().Seconds())/float64(changes)/n*1e6, "change-cpu-µs/member")
		})
	}
}
