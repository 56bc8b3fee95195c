package dicom

import (
	"cmp"
	"compress/flate"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/jpegls"
	"github.com/edged/edged/codec/internal/format/jpeg"
	"github.com/edged/edged/codec/internal/format/nest"
)

var colourModels = map[string]container.ColourModel{
	"MONOCHROME1": container.Inverted, "RGB": container.RGB, "YBR_FULL": container.YCbCr, "YBR_FULL_422": container.YCbCr,
}

// open returns a file's data set, and the file in which its offsets count.
func open(file *io.SectionReader, mem *container.Allowance) (*dataSet, *io.SectionReader, error) {
	d, err := readDataSet(io.NewSectionReader(file, 0, file.Size()))
	if errors.Is(err, errCompressed) {
		if file, err = inflate(file, mem); err == nil {
			d, err = readDataSet(io.NewSectionReader(file, 0, file.Size()))
		}
	}
	return d, file, err
}

// Frames returns how many frames a file says that it has, or 0.
func Frames(file *io.SectionReader, mem *container.Allowance) int {
	d, _, err := open(file, mem)
	if err != nil {
		return 0
	}
	n, _ := strconv.Atoi(d.text(frameCount))
	return n
}

// aspect returns a pixel's height over its width, or 0.
func (d *dataSet) aspect() float64 {
	first, second, _ := strings.Cut(cmp.Or(d.text(pixelSpacing), d.text(pixelAspect)), `\`)
	height, _ := strconv.ParseFloat(strings.TrimSpace(first), 64)
	if width, _ := strconv.ParseFloat(strings.TrimSpace(second), 64); width > 0 {
		return height / width
	}
	return 0
}

// View implements container.Viewer. It reads only the first frame.
func (Format) View(file *io.SectionReader, mem *container.Allowance) (*container.View, error) {
	d, file, err := open(file, mem)
	if err != nil {
		return nil, err
	}
	v := &container.View{Model: colourModels[d.text(photometric)], Aspect: d.aspect()}
	if d.pixelSize == undefinedLength {
		return v, d.viewCompressed(v, file, mem)
	}
	delete(d.values, frameCount)
	m, err := d.image(true)
	if err != nil {
		return nil, err
	}
	p, err := m.Split(io.NewSectionReader(file, 0, min(file.Size(), m.Offset+int64(m.Rows)*m.Stride)), false, mem)
	if err != nil {
		return nil, err
	}
	if v.Raster = p.Rasters[0]; d.text(photometric) == "YBR_FULL_422" {
		v.Model = container.YCbCr422
	}
	if m.Layout.Palette != nil {
		v.Palette = m.Layout.Palette.Colours(256, d.colour)
	}
	return v, nil
}

// inflate returns the elements that follow the meta group of a deflated file.
func inflate(file *io.SectionReader, mem *container.Allowance) (*io.SectionReader, error) {
	s, _ := readMeta(io.NewSectionReader(file, 0, file.Size()))
	open := func() io.Reader { return flate.NewReader(io.NewSectionReader(file, s.offset, file.Size()-s.offset)) }
	var size int64
	for counting, n := open(), int64(1); n > 0; size += n {
		n, _ = io.CopyN(io.Discard, counting, 1<<20) // a file that is cut short may still hold its first frame
		if err := mem.Take(n); err != nil {
			return nil, err
		}
	}
	elements := make([]byte, size)
	_, err := io.ReadFull(open(), elements)
	return container.InMemory(elements), err
}

// colour returns an entry of a palette of 256 words.
func (d *dataSet) colour(i int) (r, g, b int) {
	level := func(t tag) int { return int(d.order.Uint16(d.values[t][2*i:]) >> 8) }
	return level(redPalette), level(greenPalette), level(bluePalette)
}

func (d *dataSet) viewCompressed(v *container.View, file *io.SectionReader, mem *container.Allowance) error {
	isRLE := d.text(transferSyntax) == rleSyntax
	all, err := readFrames(file, d.pixelOffset, isRLE, mem)
	if err != nil {
		return err
	}
	if len(all) == 0 {
		return errNoPixels
	}
	frame, rle := nest.Open(file, all[0]), d.rle()
	split := func(format container.Format) (*container.Raster, error) {
		p, err := format.Split(frame, container.Options{}, mem)
		if _, tooLarge := errors.AsType[*container.TooLargeError](err); tooLarge {
			return nil, err
		} else if err != nil {
			return nil, errCompressed
		}
		return p.Rasters[0], nil
	}
	switch d.text(transferSyntax) {
	case rleSyntax:
		v.Raster, err = split(rle)
	case "1.2.840.10008.1.2.4.50", "1.2.840.10008.1.2.4.51":
		v.JPEGs = []container.Tile{{File: frame}}
		return nil
	case "1.2.840.10008.1.2.4.80", "1.2.840.10008.1.2.4.81":
		v.Raster, err = jpegls.Decode(frame, rle.signed, mem)
	default:
		v.Raster, err = split(jpeg.Lossless{Signed: rle.signed})
	}
	if err != nil {
		return err
	}
	if d.text(photometric) == "PALETTE COLOR" && v.Depth == 8 && d.palette() != nil {
		for i := range 256 {
			r, g, b := d.colour(i)
			v.Palette = append(v.Palette, [3]uint8{uint8(r), uint8(g), uint8(b)})
		}
	}
	return nil
}
