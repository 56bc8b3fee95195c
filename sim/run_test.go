package sim_test

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/internal/suite"
	"github.com/edged/edged/sim"
	"github.com/edged/edged/sim/wire"
)

var (
	firstSeed = flag.Uint64("first-seed", 1, "of TestSoak")
	seeds     = flag.Uint64("seeds", 2, "how many scenarios TestSoak plays")
	soakFiles = flag.Int("files", 52, "how many honest files each of them has")
)

// small has little of everything, on pages that cost next to nothing to code.
func small() sim.Scenario {
	s := sim.Default()
	s.Nodes, s.Cheaters, s.Files, s.PageWidth = 5, 1, 8, 32
	return s
}

func play(t *testing.T, s sim.Scenario) (r *sim.Result) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var err error
		r, err = sim.Run(t.Context(), s, nil)
		must(t, err)
	})
	return r
}

func wantPassed(t *testing.T, s sim.Scenario, r *sim.Result) {
	t.Helper()
	if len(r.Failures) > 0 || r.Delivered != s.Files || r.CheatersEvicted != s.Cheaters || r.Confidentiality != 100 || r.Integrity != 100 {
		t.Errorf("seed %d: %v", s.Seed, r.Summary())
	}
}

// soak varies the network with the seed. Every fourth is a hub, and the meshes
// have as many accusers as must still fail.
func soak(seed uint64) sim.Scenario {
	s := small()
	s.Seed, s.Nodes, s.Cheaters, s.Accusers, s.Files = seed, 10, 2, 2, *soakFiles
	s.Duration, s.Cuts, s.Partitions, s.Restarts = 30*time.Second, s.Files/10, 2, 4
	s.Links = []wire.Options{{Delay: 5 * time.Millisecond}, {Delay: 50 * time.Millisecond, Bandwidth: 125_000}, {Delay: 300 * time.Millisecond, Bandwidth: 16_000}}[seed%3]
	if seed%4 == 2 {
		s.Topology, s.Accusers = sim.Hub, 0
	}
	return s
}

func TestSoak(t *testing.T) {
	suite.Slow(t)
	var audits, attempts, tampered, slanders, evictions int
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		s := soak(seed)
		r := play(t, s)
		wantPassed(t, s, r)
		if s.Accusers > 0 && r.Slanders == 0 {
			t.Errorf("seed %d: nobody heard the accusers", seed)
		}
		audits, attempts, tampered = audits+r.HonestAudits, attempts+r.Attempts, tampered+r.Tampered
		slanders, evictions = slanders+r.Slanders, evictions+len(r.Evictions)
		t.Logf("to seed %d: %d honest audits in %d attempts, %d messages tampered with, %d false accusations, %d evictions; this one took %.0f s, %d false receipts, %d gross",
			seed, audits, attempts, tampered, slanders, evictions, r.Seconds, r.MostFalseReceipts, r.MostGrossReceipts)
	}
	if tampered == 0 || attempts == audits {
		t.Error("nothing went wrong, so nothing was shown")
	}
}

func TestAQuorumOfAccusersFailsTheRun(t *testing.T) {
	s := small()
	s.Accusers, s.Files = 2, 30
	r := play(t, s)
	if r.HonestEvicted != 1 || !strings.Contains(strings.Join(r.Failures, ";"), "honest nodes evicted: 1") {
		t.Errorf("two of four witnesses should have framed a node: %v", r.Summary())
	}
	if why := strings.Join(r.Causes, " "); !strings.HasPrefix(why, "The scenario has 2 of its witnesses accuse") || !strings.Contains(why, ", which is honest: ") {
		t.Errorf("the causes are %q", why)
	}
	if r.Seconds > 60 {
		t.Errorf("it waited %.0f s for files that could never arrive", r.Seconds)
	}
}

func TestWithoutWitnessesEachPeerCatchesTheCheaterItself(t *testing.T) {
	s := small()
	s.Witnesses, s.Cheats = 0, []string{"discard"}
	r := play(t, s)
	wantPassed(t, s, r)
	for _, e := range r.Evictions {
		if !e.FirstHand {
			t.Errorf("%+v", e)
		}
	}
}

func TestMeasuresAndReport(t *testing.T) {
	s := small()
	s.Nodes, s.Files = 3, 13*len(s.Fidelities)
	r := play(t, s)
	wantPassed(t, s, r)
	if len(r.Measures) != 4 {
		t.Fatalf("the measures are %+v", r.Measures)
	}
	exact, text, bounded, latent := r.Measures[0], r.Measures[1], r.Measures[2], r.Measures[3]
	if exact.PSNR != nil || exact.BitErrorRate != 0 || exact.Integrity != 100 || exact.Paper.Confidentiality != 84.61 {
		t.Errorf("exact: %v", exact.Row())
	}
	// An error of 4 in every sample would be 36.09 dB.
	if *text.PSNR < *bounded.PSNR || *bounded.PSNR < 36.09 || *latent.PSNR > *bounded.PSNR || bounded.BitErrorRate == 0 {
		t.Errorf("%v\n%v\n%v", text.Row(), bounded.Row(), latent.Row())
	}
	var page bytes.Buffer
	must(t, r.WriteHTML(&page))
	if plots := strings.Count(page.String(), "<img"); plots != 2+s.Nodes {
		t.Errorf("the report has %d plots, want goodput, evictions and one for each node", plots)
	}
	if marked := strings.Count(page.String(), `class="bad">cheater: `); marked != r.Cheaters || !strings.Contains(page.String(), `"finding">All `) {
		t.Errorf("the report marks %d of %d cheaters, and its finding is %q", marked, r.Cheaters, r.Finding())
	}
}

func TestRealImagesOverLoopback(t *testing.T) {
	corpus := os.Getenv("EDGED_CORPUS")
	if corpus == "" {
		t.Skip("EDGED_CORPUS is not set")
	}
	s := small()
	s.Nodes, s.Images, s.Duration, s.Links.Loopback = 4, filepath.Join(corpus, "bench", "bossbase"), time.Second, true
	s.Cheats = []string{"preview"}
	r, err := sim.Run(t.Context(), s, nil)
	must(t, err)
	wantPassed(t, s, r)
}

func TestAHealthyNetworkSendsEachFileOnce(t *testing.T) {
	s := small()
	s.Files, s.Duration = 40, 0
	s.Cuts, s.Partitions, s.Restarts, s.Tamperers, s.Impostors = 0, 0, 0, 0, 0
	r := play(t, s)
	if wantPassed(t, s, r); r.Attempts != s.Files {
		t.Errorf("%d files took %d attempts", s.Files, r.Attempts)
	}
}
