package tiff

import (
	"bytes"
	"math"
	"strconv"
)

// associatedAlpha is the kind of extra sample that the colours are multiplied by.
const associatedAlpha = 1

// protect marks the samples of a page whose meaning a small error would change.
func (doc *document) protect(p *page) {
	if value, ok := doc.noData(p); ok {
		for _, r := range p.rasters {
			r.NoData = &value
		}
	}
	// A premultiplied colour must not rise above its alpha.
	kinds := doc.peek(p.extraSamples)
	for i := int64(0); i < int64(len(kinds)); i += p.extraSamples.width {
		sample := int64(p.samples) - p.extraSamples.count + i/p.extraSamples.width
		if doc.decode(kinds[i:][:p.extraSamples.width]) == associatedAlpha && sample >= 0 && !p.opaque(int(sample)) {
			for _, r := range p.rasters {
				r.Keep = 1<<r.Channels - 1
			}
		}
	}
}

// noData returns the sample that GDAL reads as a missing one.
func (doc *document) noData(p *page) (uint16, bool) {
	text, _, _ := bytes.Cut(doc.peek(p.noData), []byte{0})
	v, err := strconv.ParseFloat(string(bytes.TrimSpace(text)), 64)
	count, least := float64(int(1)<<p.layout.Bits), 0.0
	if p.signed {
		least = -count / 2
	}
	if err != nil || v != math.Trunc(v) || v < least || v >= least+count {
		return 0, false
	}
	return uint16(int(v)&(1<<p.layout.Bits-1)) ^ p.layout.Flip, true
}

// peek returns the first bytes of a field, if there is one. Join does not read
// it, so it is not among the source's spans.
func (doc *document) peek(f *field) []byte {
	if f == nil {
		return nil
	}
	b := make([]byte, f.width*min(f.count, maxSamples))
	if n, _ := doc.file.ReadAt(b, f.offset); n < len(b) {
		return nil
	}
	return b
}

// opaque reports whether a sample has its greatest value in every pixel.
func (p *page) opaque(sample int) bool {
	r := p.rasters[0]
	if p.samples > 4 {
		r, sample = p.rasters[sample], 0
	}
	for y := range r.Height {
		row := r.Row(y)
		for x := range r.Width {
			if int(row.At(x*r.Channels+sample)) != r.Max() {
				return false
			}
		}
	}
	return true
}
