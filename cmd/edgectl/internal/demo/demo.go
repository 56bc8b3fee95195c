// Package demo shows edged's main job on three real nodes on loopback: a camera
// delivers images to an archive, and evicts a receiver that cheats.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/sim"
	"github.com/edged/edged/sim/cheat"
	"github.com/edged/edged/sim/pages"
	"github.com/edged/edged/sim/wire"
)

// MaxError is that of the one lossy send.
const MaxError = 2

// limit ends a demo that hangs, with time to spare on the slowest gateway.
const limit = 10 * time.Minute

// A Result is what happened.
type Result struct {
	Deliveries    []*Delivery `json:"deliveries"`
	FalseReceipts []Receipt   `json:"false_receipts"`
	Evictions     []Eviction  `json:"evictions"`
	// Meter is what a fixed camera's pictures cost, in their order.
	Meter []Shot `json:"meter"`
	// Refusal is the camera's answer, after a restart, to one more file for the cheater.
	Refusal string `json:"refusal"`
}

// A Delivery is one file that reached the archive.
type Delivery struct {
	File      string  `json:"file"`
	Fidelity  string  `json:"fidelity"`
	Route     string  `json:"route"`
	Bytes     int64   `json:"bytes"`
	WireBytes int64   `json:"wire_bytes"`
	Error     float64 `json:"reconstruction_error"`
	Threshold float64 `json:"threshold"`
	Identical bool    `json:"identical"` // the archive's copy, read from its disk, to the original

	panels []panel
}

// A Receipt is the verdict on one of the cheater's.
type Receipt struct {
	File      string  `json:"file"`
	Error     float64 `json:"reconstruction_error"`
	Threshold float64 `json:"threshold"`
	Points    int     `json:"points"`
}

// An Eviction is one node's of the cheater.
type Eviction struct {
	By     string `json:"by"`
	Reason string `json:"reason"`
}

// A stage holds the three nodes.
type stage struct {
	camera, archive, mallory *sim.Node
	tap                      *tap
}

// Run sends each image exactly and one with loss, then the first to the
// cheater, and last a fixed camera's pictures. There must be at least one image.
func Run(ctx context.Context, images []pages.File) (r *Result, err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	network, err := sim.NewNetwork(wire.Options{Loopback: true})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, network.Close()) }()
	s, err := newStage(network)
	if err != nil {
		return nil, err
	}
	var parcels []sim.Parcel
	for _, image := range images {
		parcels = append(parcels, sim.Parcel{File: image})
	}
	lossy, err := mayBeLossy(images)
	if err != nil {
		return nil, err
	}
	r = new(Result)
	for i, p := range append(parcels, sim.Parcel{File: lossy, Quality: codec.Quality{Fidelity: codec.Bounded, MaxError: MaxError}}) {
		d, err := s.deliver(ctx, i, p)
		if err != nil {
			return nil, fmt.Errorf("sending %s: %w", p.Name, err)
		}
		r.Deliveries = append(r.Deliveries, d)
	}
	if err := s.catch(ctx, images[0], r); err != nil {
		return nil, err
	}
	r.Meter, err = s.readMeter(ctx)
	return r, err
}

func newStage(network *sim.Network) (*stage, error) {
	defer network.Pause()()
	s := &stage{tap: new(tap)}
	var errs [3]error
	s.camera, errs[0] = network.Add("camera")
	s.archive, errs[1] = network.Add("archive", s.tap)
	s.mallory, errs[2] = network.Add("mallory", cheat.NewLiar(cheat.Noise(24), 1))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return s, errors.Join(
		s.camera.Know(s.archive, false), s.archive.Know(s.camera, true),
		sim.Pair(s.camera, s.mallory), sim.Pair(s.archive, s.mallory),
	)
}

// send delivers a file to the archive, and returns the camera's record of it and what arrived.
func (s *stage) send(ctx context.Context, p sim.Parcel) (status daemon.Transfer, arrived []byte, err error) {
	if err := s.camera.Deliver(ctx, s.archive, p); err != nil {
		return status, nil, err
	}
	history, err := s.camera.Daemon().Outbox().History(1)
	if err != nil {
		return status, nil, err
	}
	arrived, err = fs.ReadFile(s.archive.Inbox(), s.camera.Name+"/"+p.Name)
	return history[0], arrived, err
}

// deliver sends a file under its number, since two may have one name and content.
func (s *stage) deliver(ctx context.Context, number int, p sim.Parcel) (*Delivery, error) {
	d := &Delivery{File: p.Name}
	p.Name = fmt.Sprint(number)
	status, arrived, err := s.send(ctx, p)
	if err != nil {
		return nil, err
	}
	d.Fidelity, d.Route, d.Bytes, d.WireBytes = status.Fidelity.String(), status.Format, status.Size, status.WireBytes
	d.Error, d.Threshold = status.ReconstructionError, status.Threshold
	d.Identical = string(arrived) == string(p.Data)
	d.panels, err = drawPanels(ctx, p, s.tap.take(), arrived)
	return d, err
}

func (s *stage) catch(ctx context.Context, image pages.File, r *Result) error {
	bait := sim.Parcel{File: pages.File{Name: "bait", Data: image.Data}}
	if err := s.camera.Deliver(ctx, s.mallory, bait); !errors.Is(err, daemon.ErrEvicted) {
		return errors.Join(errors.New("the cheater was not evicted"), err)
	}
	if err := sim.Await(ctx, func() bool { return s.archive.Peer(s.mallory).Evicted }); err != nil {
		return fmt.Errorf("waiting for the archive to hear of the eviction: %w", err)
	}
	if err := s.camera.Restart(); err != nil {
		return err
	}
	for _, a := range s.camera.Stats(s.mallory).Audits {
		r.FalseReceipts = append(r.FalseReceipts, Receipt{image.Name, a.Error, a.Threshold, a.Points})
	}
	for _, n := range []*sim.Node{s.camera, s.archive} {
		r.Evictions = append(r.Evictions, Eviction{n.Name, n.Peer(s.mallory).Reason})
	}
	bait.Name = "more bait"
	err := s.camera.Send(ctx, s.mallory, bait)
	if !errors.Is(err, daemon.ErrEvicted) {
		return errors.Join(errors.New("the eviction did not survive a restart"), err)
	}
	r.Refusal = err.Error()
	return nil
}
