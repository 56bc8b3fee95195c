package sim_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/delivery"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/sim"
	"github.com/edged/edged/sim/cheat"
	"github.com/edged/edged/storage/db"
)

// A court is a judge that never sends to the cheater, and its witnesses, which may.
type court struct {
	*world
	judge, cheater *sim.Node
	witnesses      []*sim.Node
}

func inCourt(t *testing.T, witnesses int, test func(*testing.T, court), judgeWrappers ...cheat.Wrapper) {
	t.Helper()
	inWorld(t, func(t *testing.T, w *world) {
		c := court{world: w, judge: w.node("judge", judgeWrappers...), cheater: w.node("cheater", cheat.NewLiar(cheat.Noise(24), 1))}
		resume := w.Pause()
		for i := range witnesses {
			witness := w.node(fmt.Sprint("witness", i))
			must(t, errors.Join(c.judge.Know(witness, true), witness.Know(c.judge, false)))
			c.witnesses = append(c.witnesses, witness)
		}
		w.pair(c.cheater, append(c.witnesses, c.judge)...)
		resume()
		test(t, c)
	})
}

func (c court) testify(witness int) {
	c.t.Helper()
	c.catch(c.witnesses[witness], c.cheater, codec.Exact)
	settle()
}

func (c court) want(charges int, evicted bool) {
	c.t.Helper()
	if got := c.judge.Daemon().Notices().Against(c.cheater.ID).Charges; len(got) != charges {
		c.t.Fatalf("the judge holds the charges %v, want %d", got, charges)
	}
	c.wantEvicted(c.judge, c.cheater, evicted)
}

func TestMoreThanAThirdOfTheWitnessesEvict(t *testing.T) {
	inCourt(t, 3, func(t *testing.T, c court) {
		other := c.node("no-witness")
		c.pair(other, c.judge, c.cheater)
		c.catch(other, c.cheater, codec.Exact)
		c.testify(0)
		c.want(2, false)

		must(t, errors.Join(c.witnesses[0].Stop(), c.judge.Restart())) // the notice is stored, not told again
		c.testify(2)
		c.want(3, true)
		if reason := c.judge.Peer(c.cheater).Reason; !strings.HasSuffix(reason, "2 of 3 witnesses: witness0, witness2") {
			t.Errorf("the reason is %q", reason)
		}
		if hearsay := other.Daemon().Notices().Against(c.cheater.ID).Charges; len(hearsay) > 0 {
			t.Errorf("the judge signed what it only heard: %v", hearsay)
		}
	})
}

func TestAnEvictedWitnessHasNoVoteButStaysInTheTotal(t *testing.T) {
	inCourt(t, 3, func(t *testing.T, c court) {
		c.testify(0)
		must(t, c.judge.Daemon().Peers().Evict(c.witnesses[0].ID, "stolen"))
		c.testify(1)
		c.want(2, false)
	})
}

func TestNamingAWitnessWeighsItsEarlierNotice(t *testing.T) {
	inCourt(t, 1, func(t *testing.T, c court) {
		name := func(witness bool) {
			must(t, c.judge.Daemon().Peers().Update(c.witnesses[0].ID, func(p *daemon.Peer) { p.Witness = witness }))
		}
		name(false)
		c.testify(0)
		c.want(1, false)
		name(true)
		settle()
		c.want(1, true)
	})
}

func TestANoticeReachesAPeerThatWasAway(t *testing.T) {
	t.Run("switched off", func(t *testing.T) {
		inCourt(t, 1, func(t *testing.T, c court) {
			must(t, c.judge.Stop())
			c.testify(0)
			must(t, errors.Join(c.witnesses[0].Restart(), c.judge.Start()))
			settle()
			c.want(1, true)
		})
	})
	t.Run("cut off, with no reason to call", func(t *testing.T) {
		inCourt(t, 1, func(_ *testing.T, c court) {
			time.Sleep(10 * time.Minute) // until the idle connections are closed
			heal := c.Partition(c.judge.Name)
			c.testify(0)
			c.want(0, false)
			heal()
			settle()
			c.want(1, true)
		})
	})
}

// A lossy link drops the first three bulletins, and counts them all.
type lossy struct {
	delivery.Link
	seen *atomic.Int64
}

func (l lossy) Wrap(_ *daemon.Node, link delivery.Link) delivery.Link { return lossy{link, l.seen} }

func (l lossy) Receive() (*peerv1.Message, error) {
	for {
		if m, err := l.Link.Receive(); m.GetBulletin() == nil || l.seen.Add(1) > 3 {
			return m, err
		}
	}
}

func TestANoticeIsRepeatedUntilConfirmedAndNoLonger(t *testing.T) {
	seen := new(atomic.Int64)
	inCourt(t, 1, func(t *testing.T, c court) {
		c.testify(0)
		time.Sleep(time.Hour)
		c.want(1, true)
		if seen.Load() != 4 {
			t.Errorf("the notice was sent %d times, want 4", seen.Load())
		}
	}, lossy{seen: seen})
}

func TestAfterReinstatingOnlyOwnAuditsEvict(t *testing.T) {
	inCourt(t, 2, func(t *testing.T, c court) {
		c.testify(0)
		c.want(1, true)
		must(t, errors.Join(c.judge.Daemon().Peers().Reinstate(c.cheater.ID), c.judge.Restart()))
		c.testify(1)
		c.want(2, false)
		c.catch(c.judge, c.cheater, codec.Exact)
	})
}

func TestReinstatingWithdrawsAnAccusationAndRemovingDoesNot(t *testing.T) {
	inCourt(t, 6, func(t *testing.T, c court) {
		c.testify(0)
		c.testify(1)
		must(t, c.cheater.Stop()) // or it would be caught anew, with the file that was kept for it
		must(t, c.witnesses[0].Daemon().Peers().Reinstate(c.cheater.ID))
		must(t, c.witnesses[1].Daemon().RemovePeer(c.cheater.ID, true))
		settle()
		c.want(1, false)
	})
}

func TestAWitnessRestoredFromABackupIsStillHeard(t *testing.T) {
	inCourt(t, 3, func(t *testing.T, c court) {
		witness, second := c.witnesses[0], c.node("second-cheater", cheat.NewLiar(cheat.Noise(24), 1))
		c.pair(second, witness, c.judge)
		var backup bytes.Buffer
		must(t, witness.Daemon().DB().Backup(&backup))
		c.testify(0)

		must(t, errors.Join(witness.Stop(), os.RemoveAll(witness.Dir)))
		_, err := db.Restore(witness.Dir, &backup, db.Options{})
		must(t, errors.Join(err, witness.Start()))
		c.catch(witness, second, codec.Exact) // under a serial that it has used before
		settle()
		if charges := c.judge.Daemon().Notices().Against(second.ID).Charges; len(charges) != 1 {
			t.Errorf("the judge holds the charges %v, want one", charges)
		}
	})
}
