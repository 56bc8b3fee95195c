package tiff

import (
	"bufio"
	"cmp"
	"io"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/pack"
	"github.com/edged/edged/codec/internal/format/nest"
)

const tagOrientation = 274

// Orientation returns that of a TIFF's first page, or 0. EXIF data are such a TIFF.
func Orientation(file *io.SectionReader) int {
	src, first := openSource(file, container.NewAllowance(1<<20))
	d, _ := src.directory(first)
	return d.number(tagOrientation, 0)
}

// Pages counts a TIFF's pages, but not their thumbnails and masks.
func Pages(file *io.SectionReader, mem *container.Allowance) (n int) {
	const reducedOrMask = 1 | 4
	src, first := openSource(file, mem)
	_ = src.walk(first, false, func(d directory, _ bool) error { // a damaged file has the pages before the damage
		if d.count(tagWidth) > 0 && d.number(tagSubfileType, 0)&reducedOrMask == 0 {
			n++
		}
		return nil
	})
	return n
}

// fraction returns the first of a field's fractions, or 0.
func (d directory) fraction(tag int64) float64 {
	var b [8]byte
	if f := d.fields[tag]; f != nil && f.width == 8 {
		_, _ = d.file.ReadAt(b[:], f.offset) // a picture can be shown without it
	}
	if d.decode(b[4:]) == 0 {
		return 0
	}
	return float64(d.decode(b[:4])) / float64(d.decode(b[4:]))
}

// View implements container.Viewer. It reads only the first page.
func (Format) View(file *io.SectionReader, mem *container.Allowance) (*container.View, error) {
	src, first := openSource(file, mem)
	d, _ := src.directory(first)
	if src.err != nil {
		return nil, src.err
	}
	v, photometric := &container.View{Orientation: d.number(tagOrientation, 0)}, d.number(tagPhotometric, blackIsZero)
	if y := d.fraction(tagYResolution); y > 0 {
		v.Aspect = d.fraction(tagXResolution) / y
	}
	v.Model = map[int]container.ColourModel{
		whiteIsZero: container.Grey, blackIsZero: container.Grey, cieLab: container.Grey, paletted: container.Grey,
		rgb: container.RGB, yCbCr: container.YCbCr, cmyk: container.CMYK, colourFilters: container.Mosaic,
	}[photometric]
	if c := d.number(tagCompression, 1); c == newJPEG || c == lossyDNG {
		if photometric == whiteIsZero {
			v.Model = container.Inverted
		}
		return v, d.viewJPEGs(v)
	}
	p, err := newPage(d, container.Version)
	if err != nil {
		return nil, err
	}
	if err := p.read(d); err != nil {
		return nil, err
	}
	kind := d.number(tagExtraSamples, 0)
	v.Raster, v.Alpha, v.Premultiplied = p.rasters[0], kind != 0 && p.samples == p.colours+1, kind == 1
	if len(p.rasters) > 1 {
		if v.Planes = p.rasters; !v.Alpha {
			v.Planes = p.rasters[:min(max(p.colours, 1), len(p.rasters))]
		}
	}
	if palette, n := p.layout.Palette, int64(1)<<p.layout.Bits; palette != nil {
		v.Palette = palette.Colours(int(n), func(i int) (r, g, b int) {
			level := func(c int64) int { return int(uint16(d.at(tagColourMap, c*n+int64(i), 0)) >> 8) }
			return level(0), level(1), level(2)
		})
	}
	return v, nil
}

// read fills the page's rasters.
func (p *page) read(d directory) error {
	segments, err := p.segments(d)
	if err != nil {
		return err
	}
	if p.row, err = pack.NewRow(p.layout, p.rowSamples(), p.stride(), d.mem); err != nil {
		return err
	}
	if err := p.allocate(d.mem); err != nil {
		return err
	}
	in := bufio.NewReader(nil)
	for _, s := range segments {
		if err := d.mem.Take(s.paddingSize()); err != nil {
			return err
		}
		in.Reset(s.stored(d.file))
		plain, err := p.scheme.decoder(in, s)
		if err != nil {
			return err
		}
		if err := s.decode(plain); err != nil {
			return err
		}
	}
	return nil
}

// viewJPEGs makes each strip or tile a JPEG of its own, with the tables that they share.
func (d directory) viewJPEGs(v *container.View) error {
	width, height := d.number(tagWidth, 0), d.number(tagHeight, 0)
	tileWidth, tileHeight := d.number(tagTileWidth, width), d.number(tagTileHeight, d.number(tagRowsPerStrip, height))
	offsets, sizes := d.segmentTags()
	if min(width, height, tileWidth, tileHeight) < 1 || max(width, height) > container.MaxSide || d.count(offsets) == 0 {
		return errDamaged
	}
	head := []byte{0xff, 0xd8}
	if f := d.fields[tagJPEGTables]; f != nil && f.count >= 4 && f.count <= maxTables {
		head = d.read(f.offset, f.count-2) // less their end marker
	}
	across, down := int64((width-1)/tileWidth+1), int64((height-1)/tileHeight+1)
	var stored int64
	for i := range min(d.count(offsets), across*down) {
		offset, size := d.at(offsets, i, 0), d.at(sizes, i, 0)
		if stored += size; size < 4 || offset+size > d.file.Size() || stored > 2*d.file.Size() {
			return errDamaged
		}
		if err := cmp.Or(d.err, d.mem.Take(segmentMemory)); err != nil {
			return err
		}
		file := nest.Open(d.file, []nest.Piece{{Prefix: head, Offset: offset + 2, Size: size - 2}})
		v.JPEGs = append(v.JPEGs, container.Tile{File: file, X: int(i%across) * tileWidth, Y: int(i/across) * tileHeight})
	}
	v.Size = [2]int{width, height}
	return nil
}
