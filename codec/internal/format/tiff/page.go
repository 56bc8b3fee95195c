package tiff

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/pack"
)

// Values of the photometric field.
const (
	whiteIsZero   = 0
	blackIsZero   = 1
	rgb           = 2
	paletted      = 3
	cmyk          = 5
	yCbCr         = 6
	cieLab        = 8
	colourFilters = 32803
)

const maxSamples = 64

// A page is an image that can be split.
type page struct {
	width, height int
	samples       int // in a pixel
	colours       int // how many of those a lossy fidelity may change
	layout        pack.Layout
	scheme        *scheme
	planar        bool
	differenced   bool // the horizontal predictor
	reversed      bool // the bits of each stored byte
	signed        bool
	mosaic        bool // of colour filters, whose colours become channels

	extraSamples, noData *field

	// A strip is a tile as wide as the page, that stops at the last row.
	tiled                 bool
	tileWidth, tileHeight int
	offsets, sizes        *field

	rasters []*container.Raster
	row     *pack.Row
}

// newPage returns an error if the page is of a kind that is not split.
func newPage(d directory, version int) (*page, error) {
	p := &page{
		width: d.number(tagWidth, 0), height: d.number(tagHeight, 0), samples: d.number(tagSamples, 1),
		layout:       pack.Layout{Bits: d.number(tagBits, 1)},
		scheme:       schemeOf(d),
		signed:       d.number(tagSampleFormat, 1) == 2,
		extraSamples: d.fields[tagExtraSamples], noData: d.fields[tagNoData],
		planar:   d.number(tagPlanar, 1) == 2,
		reversed: d.number(tagFillOrder, 1) == 2,
		tiled:    d.count(tagTileWidth) > 0,
	}
	p.tileWidth, p.tileHeight = p.width, min(d.number(tagRowsPerStrip, p.height), p.height)
	if p.tiled {
		p.tileWidth, p.tileHeight = d.number(tagTileWidth, 0), d.number(tagTileHeight, 0)
	}
	bits, predictor, format := p.layout.Bits, d.number(tagPredictor, 1), d.number(tagSampleFormat, 1)
	switch {
	case p.scheme == nil || p.scheme.version > version || p.scheme.bilevel && bits*p.samples != 1:
		return nil, fmt.Errorf("TIFF compression %d is not supported", d.number(tagCompression, 1))
	case p.samples < 1 || p.samples > maxSamples || min(p.tileWidth, p.tileHeight) < 1 || max(p.tileWidth, p.tileHeight) > container.MaxSide:
		return nil, errDamaged
	case format > 2 || bits > 16 || !d.uniform(tagBits, p.samples) || !d.uniform(tagSampleFormat, p.samples):
		return nil, errors.New("the TIFF's samples are not integers of one size up to 16 bits")
	case d.number(tagPhotometric, 0) == yCbCr && (d.at(tagSubsampling, 0, 2) != 1 || d.at(tagSubsampling, 1, 2) != 1):
		return nil, errors.New("the TIFF's colours are subsampled")
	}
	p.mosaic = version >= 2 && d.number(tagPhotometric, 0) == colourFilters && p.samples == 1 && (p.width|p.height|p.tileWidth)%2 == 0
	if err := p.shapes()[0].Check(); err != nil {
		return nil, err
	}
	p.differenced = predictor == 2 && p.scheme.predicts && bits%8 == 0
	p.layout.LowFirst = bits == 16 && d.order == binary.LittleEndian
	if p.signed {
		p.layout.Flip = 1 << (bits - 1)
	}
	p.interpret(d)
	if predictor != 1 && p.scheme.predicts && !p.differenced {
		p.colours = 0 // what we take for samples are not
	}
	return p, nil
}

// interpret makes greater samples brighter, and finds those that are colours.
func (p *page) interpret(d directory) {
	switch d.number(tagPhotometric, blackIsZero) {
	case whiteIsZero:
		p.layout.Flip ^= 1<<p.layout.Bits - 1
		p.colours = 1
	case blackIsZero, cieLab: // a* and b* are signed
		p.colours = 1
	case rgb, yCbCr:
		p.colours = 3
	case cmyk:
		p.colours = 4
	case paletted:
		if n := int64(1) << p.layout.Bits; n <= 256 {
			p.layout.Palette = pack.SortPalette(int(n), func(i int) (r, g, b int) {
				level := func(c int64) int { return int(uint16(d.at(tagColourMap, c*n+int64(i), 0))) }
				return level(0), level(1), level(2)
			})
		}
	}
}

// shapes returns one shape for all channels, or one for each if there are more than four.
func (p *page) shapes() []container.Shape {
	if p.mosaic {
		return []container.Shape{pack.MosaicShape(p.width, p.height, p.layout.Bits)}
	}
	s := container.Shape{Width: p.width, Height: p.height, Channels: p.samples, Depth: p.layout.Bits}
	if p.samples <= 4 {
		return []container.Shape{s}
	}
	s.Channels = 1
	shapes := make([]container.Shape, p.samples)
	for i := range shapes {
		shapes[i] = s
	}
	return shapes
}

// allocate gives the page empty rasters.
func (p *page) allocate(mem *container.Allowance) error {
	for i, s := range p.shapes() {
		r, err := container.NewBandedRaster(s, mem)
		if err != nil {
			return err
		}
		r.Keep = (1<<s.Channels - 1) &^ (1<<max(p.colours-i, 0) - 1)
		p.rasters = append(p.rasters, r)
	}
	return nil
}

// interleaved counts the samples of a pixel that are stored side by side.
func (p *page) interleaved() int {
	if p.planar {
		return 1
	}
	return p.samples
}

func (p *page) rowSamples() int64 { return int64(p.tileWidth) * int64(p.interleaved()) }
func (p *page) stride() int64     { return p.layout.Size(p.rowSamples()) }

// segments lists the page's strips or tiles.
func (p *page) segments(d directory) ([]*segment, error) {
	offsets, sizes := d.segmentTags()
	p.offsets, p.sizes = d.fields[offsets], d.fields[sizes]
	across, down := int64((p.width-1)/p.tileWidth+1), int64((p.height-1)/p.tileHeight+1)
	n := across * down * int64(p.samples/p.interleaved())
	if n > d.count(offsets) || n > d.file.Size() {
		return nil, errDamaged
	}
	if err := d.mem.Take(n * segmentMemory); err != nil {
		return nil, err
	}
	all := make([]*segment, n)
	for i := range n {
		s := &segment{
			page: p, index: i, span: span{d.at(offsets, i, 0), d.at(sizes, i, 0)},
			x: int(i%across) * p.tileWidth, y: int(i/across%down) * p.tileHeight, plane: int(i / across / down),
		}
		plain := s.plainSize()
		if p.scheme == uncompressed { // its stated size is often wrong, or missing
			s.size = plain
		}
		if d.err != nil {
			return nil, d.err
		}
		if s.end() > d.file.Size() || s.size < (plain-1)/p.scheme.maxRatio+1 {
			return nil, errDamaged
		}
		all[i] = s
	}
	return all, nil
}
