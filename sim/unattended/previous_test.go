package unattended_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// These name folders with edged and edgectl of 0.2.0 and of 0.1.0. .ci/run builds them.
const previousVariable, outdatedVariable = "EDGED_PREVIOUS", "EDGED_OUTDATED"

func release(t *testing.T, variable string) string {
	t.Helper()
	dir := os.Getenv(variable)
	if dir == "" {
		t.Skip(variable + " names no folder with the programs of that release")
	}
	return dir
}

// bothWays runs a test on two daemons, of which first one and then the other is of the previous release.
func bothWays(t *testing.T, test func(t *testing.T, cam, hub *daemon)) {
	previous := release(t, previousVariable)
	for _, old := range []string{"cam", "hub"} {
		t.Run("old "+old, func(t *testing.T) {
			t.Parallel()
			both := map[string]*daemon{}
			for _, name := range []string{"cam", "hub"} {
				both[name] = newDaemon(t, name, briskInAnyRelease...)
			}
			both[old].bin = previous
			both["cam"].start()
			both["hub"].start()
			test(t, both["cam"], both["hub"])
			both["cam"].trusts(both["hub"])
			both["hub"].trusts(both["cam"])
		})
	}
}

// exchangePictures sends a run of pictures each way, and sees that they arrive coded, with receipts that verify.
func exchangePictures(t *testing.T, cam, hub *daemon) {
	for _, way := range [][2]*daemon{{cam, hub}, {hub, cam}} {
		from, to := way[0], way[1]
		l, dir := newLedger(t), t.TempDir()
		for range 3 {
			picture := l.put(dir, l.picture(128)).path
			sent := from.ctl("send", "--to", to.name, picture)
			l.accept(sent)
			if s := sent[0]; s["status"] != "delivered" || s["route"] != "pnm" || s["wire_bytes"].(float64) >= s["bytes"].(float64) {
				t.Errorf("%s did not deliver it coded: %v", from.name, s)
			}
			receipt := filepath.Join(t.TempDir(), "receipt")
			from.ctl("receipt", "export", sent[0]["id"].(string), "-o", receipt)
			to.ctl("receipt", "verify", receipt, picture)
		}
		l.balance(from, to)
	}
}

func TestPreviousReleaseDeliversBothWaysAndResumes(t *testing.T) {
	bothWays(t, func(t *testing.T, cam, hub *daemon) {
		hub.ctl("peer", "add", cam.name, cam.id)
		cam.ctl("peer", "add", hub.name, hub.id, hub.link.address())
		exchangePictures(t, cam, hub)

		for _, way := range [][2]*daemon{{cam, hub}, {hub, cam}} {
			const side = 1400
			const coded = side * side / 2 // its grain is four bits a sample
			from, to := way[0], way[1]
			l, before := newLedger(t), hub.link.count()
			stall := make(chan struct{}) // loopback outruns the receiver, which would lose what it had not yet read
			hub.link.with(func() { hub.link.downAt, hub.link.stall = before+coded*8/10, stall })
			l.accept(from.ctl("send", "--no-wait", "--to", to.name, l.put(t.TempDir(), l.picture(side)).path))
			eventually(t, "the link is down, and the receiver has stored what came", func() bool {
				stored := int64(0)
				for _, path := range filesIn(to.path("partial")) {
					if info, err := os.Stat(path); err == nil {
						stored += info.Size()
					}
				}
				return hub.link.count() >= before+coded*8/10 && stored >= coded/2
			})
			close(stall)
			if to.holding("inbox") > 0 {
				t.Fatal("the file arrived before the cut")
			}
			hub.link.with(func() { hub.link.downAt = 0 })
			l.balance(from, to)
			if spent := hub.link.count() - before; spent > coded*3/2 {
				t.Errorf("%s spent %d bytes on about %d, so it did not resume", from.name, spent, coded)
			}
		}
	})
}

func TestPreviousReleaseDeliversBothWaysThroughTheRelay(t *testing.T) {
	bothWays(t, func(t *testing.T, cam, hub *daemon) {
		startFleet(t, hub)
		enrol(t, hub, cam)
		exchangePictures(t, cam, hub)
	})
}

func TestOutdatedReleaseIsRefusedUntilItIsUpgraded(t *testing.T) {
	outdated := release(t, outdatedVariable)
	for _, route := range []string{"it dials", "it is dialled", "relay"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			old, ours := newDaemon(t, "old", briskInAnyRelease...), newDaemon(t, "ours", briskInAnyRelease...)
			old.bin = outdated
			old.start()
			ours.start()
			switch route {
			case "it dials":
				ours.ctl("peer", "add", "old", old.id)
				old.ctl("peer", "add", "ours", ours.id, ours.link.address())
			case "it is dialled":
				old.ctl("peer", "add", "ours", ours.id)
				ours.ctl("peer", "add", "old", old.id, old.link.address())
			default:
				startFleet(t, old)
				enrol(t, old, ours)
			}
			ways, ledgers := [][2]*daemon{{ours, old}, {old, ours}}, []*ledger{newLedger(t), newLedger(t)}
			for i, way := range ways {
				l := ledgers[i]
				l.accept(way[0].ctl("send", "--no-wait", "--to", way[1].name, l.put(t.TempDir(), l.picture(64)).path))
				way[0].prints("upgrade it", "queue")
			}
			ours.prints("old runs edged 0.1", "status")
			if n := old.holding("inbox") + ours.holding("inbox"); n > 0 {
				t.Fatalf("%d files have arrived", n)
			}

			old.bin = bin
			old.restart()
			for i, way := range ways {
				if ledgers[i].balance(way[0], way[1]) != 1 {
					t.Errorf("%s had queued nothing", way[0].name)
				}
				way[0].trusts(way[1])
			}
			eventually(t, "the problem is gone", func() bool { return !strings.Contains(fmt.Sprint(ours.ctl("status")), "edged 0.1") })
		})
	}
}
