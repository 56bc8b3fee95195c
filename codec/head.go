package codec

import (
	"math"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/page"
	"github.com/edged/edged/codec/internal/scene"
	"github.com/edged/edged/codec/internal/spill"
)

// mostMemory bounds the sizes in a head, so that their sum cannot overflow.
const mostMemory = 1 << 40

// A stream that uses a reference has this in the place of its route, which follows the citation.
const (
	routeReferenced  = "ref"
	referenceVersion = 2
)

// A head opens a stream. On the bytes route it ends after the route.
type head struct {
	version int // the oldest that holds all that the stream uses
	// plainVersion is what that would be without the reference, for a lossy file.
	plainVersion int
	size         int64 // of the sender's file
	route        string

	citation *citation // nil unless the stream uses a reference

	fidelity    Fidelity
	maxError    int
	model       ModelID
	joinMemory  int64 // what the container may take
	rest, coded int64 // the lengths of the parts
	shapes      []container.Shape
}

func (h *head) write(w *frameWriter) {
	w.number(KindHead, int64(h.version))
	w.number(KindHead, h.size)
	if c := h.citation; c != nil {
		w.block(KindHead, []byte(routeReferenced))
		w.write(KindHead, c.id[:])
		for _, n := range []int64{int64(c.view), int64(c.match), int64(c.way), int64(c.raster), c.numbers} {
			w.number(KindHead, n)
		}
	}
	w.block(KindHead, []byte(h.route))
	if h.route == RouteBytes {
		return
	}
	w.write(KindHead, h.model[:])
	for _, n := range []int64{int64(h.fidelity), int64(h.maxError), h.joinMemory, h.rest, h.coded, int64(len(h.shapes))} {
		w.number(KindHead, n)
	}
	for _, s := range h.shapes {
		for _, n := range []int{s.Width, s.Height, s.Channels, s.Depth} {
			w.number(KindHead, int64(n))
		}
	}
	if h.citation == nil || h.fidelity == Exact {
		return
	}
	if h.citation.way == scene.Alone {
		w.number(KindHead, int64(h.plainVersion))
		return
	}
	l := &h.citation.lattice
	w.number(KindHead, int64(l.Step))
	for c := 0; c < len(l.High) && l.Step > 0; c++ {
		w.number(KindHead, int64(l.Low[c]))
		w.number(KindHead, int64(l.High[c]))
	}
}

func readHead(r *frameReader) *head {
	v := r.number(KindHead, math.MaxInt64)
	if v < 1 || v > Version {
		r.corrupt("it has version %d, and this edged reads versions 1 to %d", v, Version)
	}
	h := &head{version: int(v), plainVersion: int(v), size: r.number(KindHead, math.MaxInt64), route: string(r.block(KindHead, 16))}
	small := func(most int64) int { return int(r.number(KindHead, most)) }
	if h.route == routeReferenced && h.version >= referenceVersion {
		c := new(citation)
		copy(c.id[:], r.read(KindHead, nil, int64(len(c.id))))
		c.view, c.match, c.way = small(maxViews-1), match(small(int64(same))), scene.Way(small(int64(scene.Drawn)))
		c.raster, c.numbers = small(container.MaxRasters), r.number(KindHead, limitsOf(h.version).scene)
		if h.route = string(r.block(KindHead, 16)); h.route == RouteBytes {
			r.corrupt("it has a reference, and is no image")
		} else if r.err == nil {
			h.citation = c
		}
	}
	if h.route == RouteBytes {
		return h
	}
	copy(h.model[:], r.read(KindHead, nil, int64(len(h.model))))
	h.fidelity, h.maxError = Fidelity(small(int64(Latent))), small(MaxMaxError)
	h.joinMemory, h.rest, h.coded = r.number(KindHead, mostMemory), r.number(KindHead, mostMemory), r.number(KindHead, mostMemory)
	for range small(container.MaxRasters) {
		s := container.Shape{Width: small(container.MaxSide), Height: small(container.MaxSide), Channels: small(4), Depth: small(16)}
		if err := s.Check(); err != nil || s.Bytes() > mostMemory {
			r.corrupt("a raster has an impossible shape")
			break
		}
		h.shapes = append(h.shapes, s)
	}
	if h.citation == nil || h.fidelity == Exact || h.version < largeVersion {
		return h
	}
	if h.citation.way == scene.Alone {
		h.plainVersion = max(small(Version), 1)
		return h
	}
	l := &h.citation.lattice
	l.Step = small(2*int64(h.maxError) + 1)
	for c := 0; c < len(l.High) && l.Step > 0; c++ {
		l.Low[c], l.High[c] = uint16(small(math.MaxUint16)), uint16(small(math.MaxUint16))
	}
	return h
}

// workerMemory is what each goroutine needs that works on a tile.
func (h *head) workerMemory() (worker int64) {
	for _, s := range h.shapes {
		worker = max(worker, page.TileMemory(s))
	}
	return worker
}

// takePage takes what the page of a raster holds besides it. space is the raster's.
func (h *head) takePage(mem *container.Allowance, s container.Shape, space *spill.Space) error {
	resident, bulk := page.Memory(s, h.fidelity == Latent)
	if err := mem.Take(resident); err != nil {
		return err
	}
	return mem.TakeIn(space, bulk, s.Window())
}

// showsRGB reports whether a raster's first three channels are sure to be red,
// green and blue. From version 2 on, any route may hold a JPEG or a mosaic.
func (h *head) showsRGB() bool { return h.route != "jpeg" && (h.version == 1 || h.fidelity != Exact) }

func (h *head) settings(m *Model) page.Settings {
	return page.Settings{
		Autoencoder: m.autoencoder, Residual: m.residual, BlockMeans: h.route == "jpeg",
		MaxError: h.maxError, ExactText: h.fidelity == Text, LatentOnly: h.fidelity == Latent,
	}
}
