// Package sim runs many real nodes in one process, with real gRPC, TLS and
// bbolt, on a network that can be made to fail and among peers that cheat.
//
// A Network gives nodes to do with as a test likes. Run plays a whole Scenario
// on one, and then counts what every node really holds. Unless they use
// loopback, both work in the simulated time of testing/synctest.
package sim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/edged/edged/node/config"
	"github.com/edged/edged/sim/wire"
)

// pollInterval is how often the harness looks at a node that it is waiting for.
const pollInterval = 20 * time.Millisecond

// A Network is a set of nodes and the wires between them.
type Network struct {
	*wire.Network
	// Config and Log are given to each node when it starts. The timeouts are
	// shorter than a daemon's, so that a run in real time recovers in seconds.
	Config config.Config
	Log    *slog.Logger
	// Outside lists real addresses that the nodes may dial, such as a fleet's broker.
	Outside []string

	dir   string
	nodes []*Node
}

// NewNetwork returns a network without nodes. Their data folders go into the
// system's folder for temporary files, until the caller closes it.
func NewNetwork(opt wire.Options) (*Network, error) {
	dir, err := os.MkdirTemp("", "edged-sim-")
	if err != nil {
		return nil, fmt.Errorf("making a folder for the nodes (TMPDIR says where): %w", err)
	}
	cfg := config.Default()
	cfg.ProgressTimeout, cfg.RetryMin, cfg.RetryMax = 5*time.Second+4*opt.Delay, 50*time.Millisecond, time.Second
	cfg.Heartbeat, cfg.QuietAfter = 30*time.Second, 5*time.Second
	return &Network{Network: wire.New(opt), Config: cfg, Log: slog.New(slog.DiscardHandler), dir: dir}, nil
}

// Close stops all nodes and deletes their data.
func (w *Network) Close() error {
	var group errgroup.Group
	for _, n := range w.nodes {
		group.Go(n.Stop)
	}
	err := group.Wait()
	w.Network.Close()
	return errors.Join(err, os.RemoveAll(w.dir))
}

// Await returns when holds does, or ctx ends.
func Await(ctx context.Context, holds func() bool) error {
	for !holds() {
		if err := wire.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
	return nil
}
