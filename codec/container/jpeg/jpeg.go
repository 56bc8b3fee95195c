// Package jpeg takes a Huffman-coded JPEG apart and rebuilds it byte for byte.
//
// The DC coefficients become rasters. The others are coded here, by a model that
// starts from embedded priors and learns the picture as it goes. The scans are
// then cut out of the file, and the same is done to any picture inside what is
// left, such as a thumbnail or the further views of an MPO file. Join puts them
// back in the opposite order.
package jpeg

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/container/internal/rest"
)

const (
	// maxFileSize keeps offsets and their sums within 32 bits.
	maxFileSize = 1<<30 - 1
	// maxPictures bounds how many pictures are looked for in one file.
	maxPictures = 16
)

// Format is the container.Format for JPEG.
type Format struct {
	// Stacked says that each restart interval is a frame, which may repeat parts of the one before.
	Stacked bool
}

// Name returns "jpeg".
func (Format) Name() string { return "jpeg" }

// Match reports whether head holds the start of a JPEG. Some cameras put a few bytes before it.
func (Format) Match(head []byte) bool { return bytes.Contains(head, signature) }

// Split takes the file apart. The result is never lossy.
func (f Format) Split(file *io.SectionReader, opt container.Options, mem *container.Allowance) (*container.Parts, error) {
	if file.Size() > maxFileSize {
		return nil, errors.New("the JPEG is larger than 1 GiB")
	}
	// The file, the streams with room to grow, and Coded.
	if err := mem.Take(4 * file.Size()); err != nil {
		return nil, fmt.Errorf("reading the JPEG: %w", err)
	}
	data := make([]byte, file.Size())
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, file.Size()), data); err != nil {
		return nil, fmt.Errorf("reading the JPEG: %w", err)
	}
	stacked := f.Stacked && opt.Allows(2)
	s := splitter{data: data, mem: mem, stacked: stacked, salvages: opt.Allows(2), recipe: recipe{version2: stacked, size: len(data)}}
	first := max(bytes.Index(data[:min(len(data), container.HeadSize)], signature), 0)
	if err := s.cutAt(first, opt.Spectrum); err != nil {
		return nil, err
	}
	for at, tried := first, 1; tried < maxPictures; tried++ {
		i := bytes.Index(s.data[at+1:], signature)
		if i < 0 {
			break
		}
		at += 1 + i
		// What only looks like a picture stays where it is.
		if err := s.cutAt(at, nil); container.IsTooLarge(err) {
			return nil, err
		}
	}
	s.headers, s.stock = cutStock(s.data)
	slices.Reverse(s.cuts)
	recipe, err := s.marshal(mem)
	if err != nil {
		return nil, fmt.Errorf("describing the JPEG: %w", err)
	}
	return &container.Parts{Version: 1 + oneIf(s.version2), Rasters: s.rasters, Rest: recipe, Coded: slices.Concat(s.streams...), Spectrum: opt.Spectrum}, nil
}

// A splitter holds a file that is being taken apart.
type splitter struct {
	recipe
	mem               *container.Allowance
	stacked, salvages bool

	data    []byte
	rasters []*container.Raster // the main picture's first, for the preview
	streams [][]byte            // the last cut's first, as Join needs them
}

// cutAt cuts the picture at s.data[at], or as much of it as is sound.
func (s *splitter) cutAt(at int, spectrum *container.Spectrum) error {
	start := s.mem.Taken()
	p, err := parse(s.data, at, allScans)
	if err == nil {
		err = s.cut(p, at, spectrum)
	}
	if !errors.As(err, new(scanError)) || !s.salvages {
		return err
	}
	s.mem.Release(start)
	err = s.salvage(at, err, spectrum)
	s.version2 = s.version2 || err == nil
	return err
}

// prepare makes a parsed picture ready to be encoded.
func (p *picture) prepare(mem *container.Allowance) error {
	for _, s := range p.scans {
		s.size = s.end - s.start
	}
	return p.reserve(mem)
}

// cut codes the picture at s.data[at] and removes its scans. If it fails, it
// changes nothing but spectrum, which may be nil.
func (s *splitter) cut(p *picture, at int, spectrum *container.Spectrum) error {
	mem := s.mem
	p.stacked = s.stacked
	if err := p.prepare(mem); err != nil {
		return err
	}
	if err := mem.Take(int64(p.blocks()) * 2); err != nil {
		return fmt.Errorf("the JPEG's DC planes: %w", err)
	}
	p.startSpectrum(spectrum)
	streams, err := p.encode(s.data, p.newStrips(), mem)
	if err != nil {
		return err
	}
	c := cut{at: at, stacked: p.stacked, shifted: p.shifted}
	var rasters []*container.Raster
	if !p.apart() {
		rasters, c.floors = p.dcRasters()
	}
	for _, stream := range streams {
		c.streams = append(c.streams, len(stream))
	}
	kept, from := 0, 0
	for _, scan := range p.scans {
		c.scans = append(c.scans, scan.quirks)
		kept += copy(s.data[kept:], s.data[from:scan.start])
		from = scan.start + scan.size
	}
	s.data = append(s.data[:kept], s.data[from:]...)
	s.cuts = append(s.cuts, c)
	s.rasters, s.streams = append(s.rasters, rasters...), append(streams, s.streams...)
	return nil
}

// Join writes the file that Split took apart.
func (Format) Join(w io.Writer, parts *container.Parts, mem *container.Allowance) error {
	r, err := unmarshal(parts.Rest, mem)
	if err != nil {
		return err
	}
	if err := mem.Take(int64(r.size)); err != nil {
		return fmt.Errorf("rebuilding the JPEG: %w", err)
	}
	j := joiner{size: r.size, rasters: parts.Rasters, coded: parts.Coded}
	if j.data, err = restoreStock(r.headers, r.stock, r.size); err != nil {
		return err
	}
	for i, c := range r.cuts {
		var spectrum *container.Spectrum
		if i == len(r.cuts)-1 { // the main picture was cut first
			spectrum = parts.Spectrum
		}
		if err := j.restore(c, spectrum, mem); err != nil {
			return err
		}
	}
	if len(j.data) != r.size || len(j.rasters) > 0 || len(j.coded) > 0 {
		return rest.ErrMismatch
	}
	_, err = w.Write(j.data)
	return err
}

// A joiner holds a file that is being rebuilt, and the parts not yet used.
type joiner struct {
	data    []byte
	size    int // of the whole file
	rasters []*container.Raster
	coded   []byte
}

// restore undoes one cut.
func (j *joiner) restore(c cut, spectrum *container.Spectrum, mem *container.Allowance) error {
	if c.at > len(j.data) {
		return rest.ErrMismatch
	}
	p, err := parse(j.data, c.at, len(c.scans))
	if err != nil {
		return rest.ErrMismatch
	}
	if p.spectrum, p.stacked, p.shifted = spectrum, c.stacked, c.shifted; len(p.scans) != len(c.scans) || p.stripCount() != len(c.streams) {
		return rest.ErrMismatch
	}
	end, grown := len(j.data), len(j.data)
	for i, s := range p.scans {
		s.quirks = c.scans[i]
		if grown += s.size; grown > j.size {
			return rest.ErrMismatch
		}
	}
	if err := p.reserve(mem); err != nil {
		return err
	}
	if !p.apart() {
		if j.rasters, err = p.setDC(j.rasters, c.floors); err != nil {
			return err
		}
		p.startSpectrum(spectrum)
	} else if !p.useSpectrum(spectrum) {
		return rest.ErrMismatch
	}
	streams := make([][]byte, len(c.streams))
	for i, size := range c.streams {
		if size > len(j.coded) {
			return rest.ErrMismatch
		}
		streams[i], j.coded = j.coded[:size], j.coded[size:]
	}
	// Open a gap for each scan, from the back.
	j.data = j.data[:grown]
	for _, s := range slices.Backward(p.scans) {
		tail := j.data[s.start:end]
		copy(j.data[grown-len(tail):], tail)
		grown -= len(tail) + s.size
		end, s.start = s.start, grown
	}
	return p.decode(j.data, streams)
}
