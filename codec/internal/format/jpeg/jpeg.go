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
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/rest"
	"github.com/edged/edged/codec/internal/spill"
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
	// Receivers of version 2 hold the file and its streams whole.
	mem.Declare(4 * file.Size())
	stacked := f.Stacked && opt.Allows(2)
	s := splitter{mem: mem, stacked: stacked, salvages: opt.Allows(2), recipe: recipe{version2: stacked, size: int(file.Size())}}
	if err := s.open(file, opt.Spill); err != nil {
		return nil, err
	}
	head := s.file.stretch(0, container.HeadSize)
	first := max(bytes.Index(head[:min(len(head), container.HeadSize)], signature), 0)
	if err := s.cutAt(first, opt.Spectrum); err != nil || *s.file.err != nil {
		return nil, cmp.Or(*s.file.err, err)
	}
	for at, tried := first, 1; tried < maxPictures; tried++ {
		i := bytes.Index(s.file.buf[at+1:], signature)
		if i < 0 {
			break
		}
		at += 1 + i
		// What only looks like a picture stays where it is.
		if err := s.cutAt(at, nil); container.IsTooLarge(err) {
			return nil, err
		}
	}
	s.headers, s.stock = cutStock(s.file.buf)
	slices.Reverse(s.cuts)
	recipe, err := s.marshal(mem)
	if err != nil {
		return nil, fmt.Errorf("describing the JPEG: %w", err)
	}
	parts := &container.Parts{Version: 1 + oneIf(s.version2), Rasters: s.rasters, Rest: recipe, Spectrum: opt.Spectrum}
	if coded := spill.Reader(s.streams...); s.space != nil {
		parts.Spilled = coded
	} else {
		parts.Coded = slices.Grow(parts.Coded, int(coded.Size()))[:coded.Size()]
		_, err = io.ReadFull(coded, parts.Coded)
	}
	return parts, err
}

// A splitter holds a file that is being taken apart.
type splitter struct {
	recipe
	mem               *container.Allowance
	stacked, salvages bool

	file    *source             // what is left of it, which is in memory after the first cut
	space   *spill.Space        // of the streams; nil if they stay in memory
	rasters []*container.Raster // the main picture's first, for the preview
	streams []*spill.Buffer     // the last cut's first, as Join needs them
}

// open takes the memory for reading the file, and for the streams.
func (s *splitter) open(file *io.SectionReader, maySpill bool) (err error) {
	s.file = &source{file: file, size: s.size, err: new(error)}
	if maySpill && s.size > wholeFile && s.mem.Space() != nil {
		s.space, err = s.mem.Space(), s.mem.Hold(leastRead+2*maxStrips*spill.ChunkSize, file.Size(), 0)
	} else {
		err = s.mem.Hold(2*file.Size(), 0, 0)
	}
	if err == nil && s.size <= wholeFile {
		err = s.load()
	}
	if err != nil {
		return fmt.Errorf("reading the JPEG: %w", err)
	}
	return nil
}

// load brings the file into memory.
func (s *splitter) load() error {
	if s.file.file == nil {
		return nil
	}
	err := s.mem.Hold(int64(s.file.size), 0, 0)
	if err == nil {
		s.file.load()
	}
	return err
}

// cutAt cuts the picture at an offset, or as much of it as is sound.
func (s *splitter) cutAt(at int, spectrum *container.Spectrum) error {
	start := s.mem.Taken()
	p, err := s.file.parse(at, allScans)
	if err == nil {
		err = s.cut(p, at, spectrum)
	}
	if !errors.As(err, new(scanError)) || !s.salvages {
		return err
	}
	s.mem.Release(start)
	if err := s.load(); err != nil {
		return fmt.Errorf("reading the damaged JPEG: %w", err)
	}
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

// cut codes the picture at an offset and removes its scans. If it fails, it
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
	streams, err := p.encode(s.file, p.newStrips(), s.space, mem)
	if err != nil {
		return err
	}
	c := cut{at: at, stacked: p.stacked, shifted: p.shifted}
	var rasters []*container.Raster
	if !p.apart() {
		rasters, c.floors = p.dcRasters()
	}
	for _, stream := range streams {
		c.streams = append(c.streams, int(stream.Size()))
	}
	left := s.file.size
	for _, scan := range p.scans {
		c.scans, left = append(c.scans, scan.quirks), left-scan.size
	}
	data := s.file.buf
	if s.file.file != nil {
		if err := mem.Hold(int64(left), 0, 0); err != nil {
			return fmt.Errorf("the JPEG's other bytes: %w", err)
		}
		data = make([]byte, left)
	}
	kept, from := 0, 0
	for _, scan := range p.scans {
		s.file.read(data[kept:][:scan.start-from], from)
		kept, from = kept+scan.start-from, scan.start+scan.size
	}
	s.file.read(data[kept:left], from)
	s.file = &source{size: left, buf: data[:left], err: s.file.err}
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
	if len(r.cuts) == 0 {
		return rest.ErrMismatch
	}
	// The main picture was cut first, and is the only one that is not put back in memory.
	main, around := r.cuts[len(r.cuts)-1], r.size
	for _, q := range main.scans {
		if around -= q.size; around < 0 {
			return rest.ErrMismatch
		}
	}
	if err := mem.Take(int64(around) * int64(min(len(r.cuts), 2))); err != nil {
		return fmt.Errorf("rebuilding the JPEG: %w", err)
	}
	j := joiner{rasters: parts.Rasters, coded: parts.CodedBytes()}
	if j.data, err = restoreStock(r.headers, r.stock, around); err != nil {
		return err
	}
	var spare []byte
	for _, c := range r.cuts[:len(r.cuts)-1] {
		grown := bytes.NewBuffer(slices.Grow(spare[:0], around))
		if err := j.restore(grown, c, around, nil, mem); err != nil {
			return err
		}
		j.data, spare = grown.Bytes(), j.data
	}
	if len(j.data) != around {
		return rest.ErrMismatch
	}
	if err := j.restore(w, main, r.size, parts.Spectrum, mem); err != nil {
		return err
	}
	if len(j.rasters) > 0 || j.coded.Size() > 0 {
		return rest.ErrMismatch
	}
	return nil
}

// A joiner holds a file that is being rebuilt, and the parts not yet used.
type joiner struct {
	data    []byte
	rasters []*container.Raster
	coded   *io.SectionReader
}

// restore writes the file with one cut undone, if that has at most so many bytes.
func (j *joiner) restore(w io.Writer, c cut, most int, spectrum *container.Spectrum, mem *container.Allowance) error {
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
	grown := len(j.data)
	for i, s := range p.scans {
		s.quirks = c.scans[i]
		if grown += s.size; grown > most {
			return rest.ErrMismatch
		}
	}
	if err := p.reserve(mem); err != nil {
		return err
	}
	if err := mem.TakeBulk(int64(grown-len(j.data)-p.scans[0].size), 0); err != nil {
		return fmt.Errorf("the JPEG's later scans: %w", err)
	}
	if !p.apart() {
		if j.rasters, err = p.setDC(j.rasters, c.floors); err != nil {
			return err
		}
		p.startSpectrum(spectrum)
	} else if !p.useSpectrum(spectrum) {
		return rest.ErrMismatch
	}
	streams := make([]*io.SectionReader, len(c.streams))
	for i, n := range c.streams {
		size := int64(n)
		if size > j.coded.Size() {
			return rest.ErrMismatch
		}
		streams[i], j.coded = io.NewSectionReader(j.coded, 0, size), io.NewSectionReader(j.coded, size, j.coded.Size()-size)
	}
	return p.decode(w, j.data, streams, mem.Space())
}
