package unattended_test

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/config"
	node "github.com/edged/edged/node/daemon"
	"github.com/edged/edged/sim/pages"
)

// usage returns the daemon's resident memory now and at its peak, in MB, and
// its processor time so far.
func (d *daemon) usage() (resident, peak float64, cpu time.Duration) {
	d.t.Helper()
	number := func(text string) float64 {
		n, err := strconv.ParseFloat(text, 64)
		check(d.t, err)
		return n
	}
	after := func(file, mark string) []string {
		_, rest, _ := strings.Cut(string(read(d.t, fmt.Sprintf("/proc/%d/%s", d.process.Pid, file))), mark)
		return strings.Fields(rest)
	}
	stat := after("stat", ") ")
	const tick = 10 * time.Millisecond
	return number(after("status", "VmRSS:")[0]) * 1024 / 1e6, number(after("status", "VmHWM:")[0]) * 1024 / 1e6,
		time.Duration(number(stat[11])+number(stat[12])) * tick
}

// The hub is a process of its own, so that its memory and time can be told from
// those of the gateways, which are nodes in this one.
func TestAHubServesManyGateways(t *testing.T) {
	if !*long {
		t.Skip("it measures a hub at full size; package sim plays smaller ones")
	}
	const files = 2000
	page := pages.Draw(1, 192, 128, false).PNM()
	for _, count := range []int{20, 200} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			hub := newDaemon(t, "hub")
			hub.start()
			hubID, err := identity.ParseID(hub.id)
			check(t, err)
			gateways := make([]*node.Node, count)
			for i := range gateways {
				g, err := node.New(node.Options{Dir: t.TempDir(), Config: config.Default()})
				check(t, err)
				defer g.Close()
				hub.ctl("peer", "add", fmt.Sprint("gw", i), g.ID().String())
				check(t, g.Peers().Add(node.Peer{Name: "hub", ID: hubID, Address: hub.link.address()}))
				eventually(t, "the gateway is connected", func() bool { return g.Link(hubID).Connected })
				gateways[i] = g
			}
			idle, _, before := hub.usage()

			start := time.Now()
			var group errgroup.Group
			for _, g := range gateways {
				for i := range files / count {
					group.Go(func() error {
						jobs, err := g.Outbox().Add(t.Context(), node.Request{Name: fmt.Sprint(i, ".pgm"), Body: bytes.NewReader(page), To: []identity.ID{hubID}})
						if err == nil {
							_, err = jobs[0].Wait(t.Context())
						}
						return err
					})
				}
			}
			check(t, group.Wait())
			took := time.Since(start)
			_, peak, cpu := hub.usage()
			t.Logf("%d gateways: %.0f MB idle, %.0f MB at most; %d files of %d bytes in %.1f s (%.0f a second) and %.1f s of the hub's processor (%.0f a second)",
				count, idle, peak, files, len(page), took.Seconds(), files/took.Seconds(), (cpu - before).Seconds(), files/(cpu-before).Seconds())

			held := filesIn(hub.path("inbox"))
			for _, path := range held {
				if got, err := os.ReadFile(path); !bytes.Equal(got, page) {
					t.Fatalf("%s is not what was sent: %v", path, err)
				}
			}
			if len(held) != files {
				t.Errorf("the hub holds %d files, want %d", len(held), files)
			}
		})
	}
}
