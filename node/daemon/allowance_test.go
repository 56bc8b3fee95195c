package daemon_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/internal/suite"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/outbox"
)

const day = 24 * time.Hour

func allowed(bytes int64) option { return setting(func(c *config.Config) { c.Allowance = bytes }) }

// unhurried slows a node's rounds down, so that simulated weeks pass quickly.
var unhurried = setting(func(c *config.Config) {
	c.RetryMax, c.Heartbeat, c.QuietAfter = day, 30*day, 5*day
	c.FailoverAfter, c.StuckAfter = day, day
})

// trueDate is simulated time, moved from 2000 to a year that a clock may really show.
func trueDate() time.Time { return time.Now().UTC().AddDate(28, 0, 0) }

// A wallClock is wrong by some amount.
type wallClock struct{ off atomic.Int64 }

func (c *wallClock) fit(g *gateway) {
	g.opt.Now = func() time.Time { return trueDate().Add(time.Duration(c.off.Load())) }
}

func (c *wallClock) resetTo1970() { c.off.Store(int64(time.Unix(0, 0).Sub(trueDate()))) }

// A carrier bills a gateway's connections by the true month.
type carrier struct {
	mu              sync.Mutex
	payload, billed [13]int64
}

func (c *carrier) bill(payload, headers int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	month := trueDate().Month()
	c.payload[month] += int64(payload)
	c.billed[month] += int64(payload + headers)
}

func (c *carrier) month(m time.Month) (billed, payload int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.billed[m], c.payload[m]
}

// connect bills IPv6 and TCP with timestamps, in packets of 1,420 bytes that are each acknowledged.
func (c *carrier) connect(g *gateway) {
	g.opt.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		c.bill(0, 7*80)
		conn, err := g.w.dial(ctx, address)
		if err != nil {
			return nil, err
		}
		return &tap{Conn: conn, see: func(p []byte) { c.bill(len(p), (len(p)+1347)/1348*2*72) }}, nil
	}
}

func TestThreeMonthsKeepToTheAllowance(t *testing.T) {
	suite.Slow(t)
	t.Parallel()
	const limit = 10_000_000
	for name, clocks := range map[string]func(today int, own, hubs *wallClock){
		"right clocks": func(int, *wallClock, *wallClock) {},
		"own clock jumps": func(today int, own, _ *wallClock) {
			own.off.Store(int64(time.Duration([]int{0, 40, -400, 17, 0, 3000}[today%6]) * day))
		},
		"1970, and the hub's jumps": func(today int, own, hubs *wallClock) {
			own.resetTo1970()
			hubs.off.Store(int64(time.Duration([]int{0, 35, -20, 400}[today/13%4]) * day))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inBubble(t, func(t *testing.T, w *world) {
				var own, hubs wallClock
				var sim carrier
				disk, random := faults.NewDisk(t.TempDir(), 1), rand.New(rand.NewPCG(1, 2))
				clocks(0, &own, &hubs)
				gw := w.gateway("gw", camera, allowed(limit), own.fit, sim.connect, func(g *gateway) { g.opt.FS = disk.FS() })
				hub := w.gateway("hub", hubs.fit, unhurried)
				pair(hub, gw)
				alarms := 0
				for today := 0; trueDate().Month() < time.April; today++ {
					for i := len(gw.Outbox().List()); i < 3; i++ { // more than it can pay for
						gw.send(hub, fmt.Sprint(today, "-", i), noise(byte(today), 500_000))
					}
					if today%9 == 0 {
						hub.send(gw, fmt.Sprint(today), noise(byte(today), 100_000))
					}
					time.Sleep(time.Duration(random.IntN(2) * int(5*time.Minute)))
					// Earlier alarms and kills may have used the reserve up.
					if stage, room := gw.Allowance().Room(); stage == allowance.UrgentFiles && room > 60_000 && today%5 == 0 {
						delivered(t, gw.sendUrgently(hub, fmt.Sprint("alarm", today), noise(byte(today), 20_000)))
						alarms++
					}
					if today%3 == 0 {
						disk.Die()
					}
					_ = gw.Close() // it fails on a dead disk
					disk.Revive()
					if today%10 == 9 {
						must(t, os.WriteFile(filepath.Join(gw.opt.Dir, "edged.db"), noise(1, 64<<10), 0o600))
					}
					clocks(today+1, &own, &hubs)
					time.Sleep(time.Until(time.Now().Truncate(day).Add(day + time.Hour)))
					gw.start()
				}
				for month := time.January; month <= time.March; month++ {
					billed, payload := sim.month(month)
					t.Logf("%v: %.1f%% billed, %.1f%% without headers", month, float64(billed)*100/limit, float64(payload)*100/limit)
					if billed > limit || billed < limit*85/100 {
						t.Error("want 85 to 100% billed")
					}
				}
				if alarms == 0 {
					t.Error("ordinary files never stopped")
				}
			})
		})
	}
}

func TestSpentAllowanceLeavesRoomOnlyForUrgentFiles(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		const limit = 4_000_000
		time.Sleep(20 * day)
		var right wallClock
		var sim carrier
		gw, hub := w.gateway("gw", camera, allowed(limit), right.fit, sim.connect, unhurried), w.gateway("hub", right.fit, unhurried)
		pair(hub, gw)
		var last *outbox.Job
		want := map[string][]byte{"gw/alarm": noise(9, 20_000)}
		for i := range 6 {
			want[fmt.Sprint("gw/", i)] = noise(byte(i), 1_000_000)
			last = gw.send(hub, fmt.Sprint(i), want[fmt.Sprint("gw/", i)])
		}
		time.Sleep(time.Hour)
		if s := last.Status(); s.State != outbox.Waiting || !strings.Contains(s.Err, "allowance") || len(hub.files()) != 3 {
			t.Fatalf("%d files have come, and the last is %v: %s", len(hub.files()), s.State, s.Err)
		}
		if !slices.ContainsFunc(gw.Health().List(), func(p health.Problem) bool { return p.Key == "allowance" }) {
			t.Error("it is not among the problems")
		}
		inbound := hub.send(gw, "firmware", noise(7, 3_000_000))
		time.Sleep(9 * day) // with the modem on
		start := time.Now()
		delivered(t, gw.sendUrgently(hub, "alarm", want["gw/alarm"]))
		if time.Since(start) > time.Second {
			t.Errorf("the alarm took %v", time.Since(start))
		}
		huge := gw.sendUrgently(hub, "huge", noise(8, 500_000))
		time.Sleep(time.Until(time.Date(2000, 1, 31, 23, 0, 0, 0, time.UTC)))
		billed, _ := sim.month(time.January)
		if s := gw.Allowance().Status(); billed > s.Used || s.Used > limit || s.Stage != allowance.NoFiles || len(gw.files()) > 0 {
			t.Errorf("the carrier has billed %d, and the allowance is %+v", billed, s)
		}
		must(t, hub.Outbox().Cancel(inbound.Status().ID))
		must(t, gw.Outbox().Cancel(huge.Status().ID))
		time.Sleep(time.Hour + 2*time.Minute)
		hub.holds(want)
		if stats := hub.Peers().Stats(gw.id); stats.ReceivedFiles != 7 || stats.ReceivedBytes != 6_020_000 {
			t.Errorf("the hub counts %d files of %d bytes", stats.ReceivedFiles, stats.ReceivedBytes)
		}
	})
}
