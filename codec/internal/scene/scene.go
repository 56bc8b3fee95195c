package scene

import (
	"errors"
	"io"
	"math/bits"
	"sync/atomic"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/mixture"
	"github.com/edged/edged/codec/internal/spill"
	"github.com/edged/edged/internal/nn"
)

// A Picture is a raster or the coefficients of a JPEG.
type Picture struct {
	Raster   *container.Raster
	Spectrum []container.Component
}

// A Layout is what the pictures of a scene have in common: a shape or grids.
type Layout struct {
	Shape container.Shape
	Grids [4]container.Grid
}

// Layout returns the picture's layout.
func (p Picture) Layout() (l Layout) {
	if p.Raster != nil {
		l.Shape = p.Raster.Shape
	}
	for i := range p.Spectrum {
		l.Grids[i] = p.Spectrum[i].Grid
	}
	return l
}

// IsSpectrum tells the layout of a JPEG from that of a raster.
func (l *Layout) IsSpectrum() bool { return l.Grids[0].Cols > 0 }

func (l *Layout) grids() (grids []container.Grid) {
	for _, g := range l.Grids {
		if g.Cols > 0 {
			grids = append(grids, g)
		}
	}
	return grids
}

// Numbers counts the numbers in a spectrum's AC rows, which its memory goes by.
func (p Picture) Numbers() (n int64) {
	for i := range p.Spectrum {
		n += p.Spectrum[i].AC.Len()
	}
	return n
}

// Codable reports whether a scene can hold the picture, and a JPEG's in so many bytes.
func (p Picture) Codable(most int64) bool {
	if p.Raster != nil {
		return fits(p.Raster.Shape)
	}
	l := p.Layout()
	return p.Spectrum != nil && l.FirstSize(p.Numbers()) <= most && inRange(p.Spectrum)
}

// A Way is how a picture is coded.
type Way uint8

// The ways.
const (
	Alone     Way = iota // not by this package
	Predicted            // as a camera's picture
	Drawn                // as a program's
)

// Allows reports whether the scene can code a picture in some way.
func (s *Scene) Allows(way Way) bool { return way == Predicted || way == Drawn && !s.IsSpectrum() }

// maxAge is where a scene stops counting its pictures.
const maxAge = 32

// A Scene never changes. Coding a picture gives the next one.
type Scene struct {
	Layout
	form    Way
	age     int
	steps   [4][64]uint16 // of a JPEG's quantisers
	weights []int16
	body    atomic.Pointer[body] // changes only in where it lies
}

// First returns a scene that has seen only p, which must be Codable. A JPEG's
// starts from the nets of like, if that is a JPEG's too.
func First(p Picture, like *Scene, to Storage) *Scene {
	d := newDesk(to)
	defer d.close()
	s := &Scene{Layout: p.Layout(), age: 1}
	pieces, finish := d.create(s)
	if p.Raster != nil {
		for y := range p.Raster.Height {
			row := p.Raster.Row(y)
			pieces[0].Edit(y, func(data []byte) { appendRow(data[:0], row) })
		}
		finish()
		return s
	}
	s.form, s.weights = Predicted, s.priorsIn(priors())
	firstSpectrum(pieces, p.Spectrum)
	finish()
	if like != nil && like.IsSpectrum() {
		s.weights = like.weights
	}
	for i := range p.Spectrum {
		s.steps[i] = p.Spectrum[i].Steps
	}
	return s
}

// A picture is cut into bands of rows, which are coded independently. Each has
// to follow the picture on its own, so it must be large.
const (
	maxBands       = 4
	minBandBlocks  = 30_000
	minBandSamples = 128_000
)

// bands returns how many bands there are, and how many rows of samples or of MCUs they share.
func (l *Layout) bands() (bands, rows int) {
	room, rows := l.Shape.Samples()/minBandSamples, l.Shape.Height
	if l.IsSpectrum() {
		room, rows = l.blocks()/minBandBlocks, l.Grids[0].Rows/l.Grids[0].V
	}
	for bands = 1; bands < maxBands && int64(2*bands) <= room && 2*bands <= rows; {
		bands *= 2
	}
	return bands, rows
}

func (l *Layout) blocks() (n int64) {
	for _, g := range l.Grids {
		n += int64(g.Cols) * int64(g.Rows)
	}
	return n
}

// Streams is how many streams a picture is coded as. A predicted one has one for
// its plan, and one for each band.
func (s *Scene) Streams(way Way) int {
	if way == Drawn {
		return 1
	}
	bands, _ := s.bands()
	return 1 + bands
}

// Each calls work for each number below n, perhaps concurrently, and waits for all.
type Each func(n int, work func(i int))

// A job is the coding of one picture, in either direction.
type job struct {
	Picture
	*desk
	old, next             *Scene
	oldPieces, nextPieces []*piece
	nets                  []net
	decoding              bool
	streams               []*io.SectionReader
	dcMisses              [][]int16
}

// Encode codes p, which must be Codable and have the scene's layout, in a way that the scene Allows.
func (s *Scene) Encode(p Picture, way Way, each Each, to Storage) (streams []*io.SectionReader, next *Scene) {
	d := newDesk(to)
	defer d.close()
	if s = d.in(s, way); way == Drawn {
		enc := entropy.NewBitEncoder()
		_, next = d.draw(s, entropy.Writing(enc), bytesOf(p.Raster))
		return []*io.SectionReader{container.InMemory(enc.Finish())}, next
	}
	j := &job{Picture: p, desk: d, old: s, nets: s.nets(), streams: make([]*io.SectionReader, s.Streams(way))}
	j.run(p.Numbers(), each)
	return j.streams, j.next
}

// Decode is the inverse of Encode, given what Numbers said. The streams may be forged.
func (s *Scene) Decode(streams []*io.SectionReader, way Way, numbers int64, each Each, to Storage) (Picture, *Scene, error) {
	d := newDesk(to)
	defer d.close()
	s = d.in(s, way)
	j := &job{desk: d, old: s, decoding: true, streams: streams}
	if !s.IsSpectrum() {
		j.Raster = container.RasterIn(to.Space, s.Shape)
	}
	if way == Drawn {
		samples, next := d.draw(s, entropy.ReadingFrom(streams[0]), nil)
		for y := range s.Shape.Height {
			j.Raster.Edit(y, func(row container.Row) { readRow(row, samples[y*rowBytes(s.Shape):], uint16(s.Shape.Max())) })
		}
		return j.Picture, next, nil
	}
	for _, g := range s.grids() {
		j.Spectrum = append(j.Spectrum, container.Component{Grid: g, DC: make([]int16, g.Cols*g.Rows), AC: g.NewAC(to.Space)})
	}
	if j.nets = s.nets(); j.run(numbers, each) != 0 {
		return Picture{}, nil, errors.New("the picture has another number of coefficients than it says")
	}
	return j.Picture, j.next, nil
}

// run returns how many of the numbers are left.
func (j *job) run(numbers int64, each Each) int64 {
	j.next = &Scene{Layout: j.old.Layout, form: Predicted, age: min(j.old.age+1, maxAge)}
	var finish func()
	j.oldPieces = j.open(j.old)
	j.nextPieces, finish = j.create(j.next)
	enc := entropy.NewBitEncoder()
	plan := entropy.Writing(enc)
	if j.decoding {
		plan = entropy.ReadingFrom(j.streams[0])
	}
	var left atomic.Int64
	left.Store(numbers)
	var codeBand func(*band)
	if j.Raster != nil {
		unused := min(plan.Plain(unusedBits(j.Raster), bits.Len(maxUnused)), j.Raster.Depth-1)
		planes, moved := planesOf(j.Raster, unused, j.decoding), newMotion(j.Raster.Width, j.Raster.Height)
		for i, p := range planes {
			p.old, p.next = j.oldPieces[i], j.nextPieces[i]
		}
		if !j.decoding {
			j.cache.Resize(j.old.window())
			moved.search(planes[0])
			j.cache.Resize(-j.old.window())
		}
		moved.code(plan)
		codeBand = func(b *band) {
			m := b.models
			codePlanes(planes, []*mixture.Model{m[0], m[1], m[1], m[1]}, b.top, b.bottom, j.old.age, moved)
		}
	} else {
		j.codeSteps(plan)
		for _, g := range j.old.grids() {
			j.dcMisses = append(j.dcMisses, make([]int16, g.Cols*g.Rows))
		}
		codeBand = func(b *band) { j.codeSpectrum(b, &left) }
	}
	if !j.decoding {
		j.streams[0] = container.InMemory(enc.Finish())
	}
	if j.codeBands(each, codeBand); left.Load() == 0 {
		finish()
	}
	return left.Load()
}

// A band is some rows of samples or of MCUs, with a coder and nets of its own.
type band struct {
	top, bottom int
	coder       *entropy.RangeCoder
	models      []*mixture.Model
	out         *spill.Buffer // of an encoder
}

// codeBands calls code for each band. The next scene's nets are the mean of theirs.
func (j *job) codeBands(each Each, code func(*band)) {
	bands, rows := j.old.bands()
	learnt := make([][]int16, bands)
	each(bands, func(i int) {
		j.cache.Resize(j.old.window())
		b := &band{top: share(rows, i, bands), bottom: share(rows, i+1, bands)}
		if j.decoding {
			b.coder = entropy.ReadRanges(j.streams[1+i])
		} else {
			b.coder, b.out = entropy.NewRangeEncoder(), spill.NewBuffer(j.Space)
		}
		weights := j.old.weights
		for _, n := range j.nets {
			b.models, weights = append(b.models, mixture.New(b.coder, n.widths, weights, n.pace)), weights[nn.Weights(n.widths):]
		}
		code(b)
		for _, m := range b.models {
			learnt[i] = append(learnt[i], m.Weights()...)
		}
		if !j.decoding {
			_, _ = b.out.Write(b.coder.Finish()) // A Buffer returns no error.
			j.streams[1+i] = spill.Reader(b.out)
		}
		j.cache.Resize(-j.old.window())
	})
	j.next.weights = meanOf(learnt)
}

func meanOf(sets [][]int16) []int16 {
	mean := make([]int16, len(sets[0]))
	for i := range mean {
		sum := 0
		for _, set := range sets {
			sum += int(set[i]) + 1<<15
		}
		mean[i] = int16((sum+len(sets)/2)/len(sets) - 1<<15)
	}
	return mean
}
