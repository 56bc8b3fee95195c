package pdf

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/nest"
)

// A picture is an image that a page draws.
type picture struct {
	*reader
	entries dictionary
	data    nest.Piece
}

// view decodes the image and gives it its colours. A stencil is white where it paints.
func (p picture) view(mem *container.Allowance) (*container.View, error) {
	v, err := p.samples(mem)
	if err != nil {
		return nil, err
	}
	v.Orientation = 1 // the page says how it lies, whatever its EXIF data say
	turn := func(is bool) { v.Negative = v.Negative != is }
	decode := p.numbers(p.entries["Decode"], 2)
	turn(decode != nil && decode[0] > decode[1])
	turn(p.get(p.entries["ImageMask"]) == true)

	space := p.list(p.entries["ColorSpace"])
	switch channels := p.channels(space); {
	case len(space) >= 4 && space[0] == name("Indexed") && v.Raster != nil && v.Depth <= 8:
		return v, p.lookUp(v, p.channels(p.list(space[1])), space[3])
	case len(space) > 0 && space[0] == name("Separation"): // the amount of one ink
		turn(true)
	case len(space) > 0 && space[0] == name("Lab"):
		v.Model = container.Grey
	case v.Raster == nil:
		turn(channels == 4) // a JPEG by itself has the inverse of each ink, and one in a PDF has the ink
	case v.Channels == 4:
		v.Model = container.CMYK
	}
	return v, nil
}

// samples returns the image's samples, or its JPEG.
func (p picture) samples(mem *container.Allowance) (*container.View, error) {
	file, data, dict := p.file, p.data, maps.Clone(p.entries)
	filters, params := p.list(dict["Filter"]), p.list(dict["DecodeParms"])
	if len(filters) == 1 && (filters[0] == name("ASCIIHexDecode") || filters[0] == name("ASCII85Decode")) {
		filters = append(filters, nil) // they hold bare samples
	}
	if last := len(filters) - 1; last > 0 {
		plain, err := p.decode(data, filters[:last])
		if err != nil {
			return nil, err
		}
		file, data = container.InMemory(plain), nest.Piece{Size: int64(len(plain))}
		filters, params = filters[last:], params[min(last, len(params)):]
	}
	filter, options := p.get(append(filters, nil)[0]), p.dict(append(params, nil)[0])
	if filter == name("DCTDecode") {
		return &container.View{JPEGs: []container.Tile{{File: nest.Open(file, []nest.Piece{data})}}}, nil
	}
	dict["Filter"], dict["DecodeParms"] = filter, options
	held := mem.Taken()
	spans, err := p.appendImage(nil, dict, file, data, mem)
	mem.Release(held)
	if err != nil || len(spans) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("the PDF has an image with the filter %q that edged cannot draw", filter))
	}
	inner := nest.Open(file, spans[0].Pieces)
	if tiff, is := spans[0].Format.(container.Viewer); is {
		v, err := tiff.View(inner, mem)
		if err != nil {
			return nil, err
		}
		// A strip of single bits is read as a fax, in which 1 is black.
		v.Model, v.Negative = container.Direct, v.Depth == 1 && (filter != name("CCITTFaxDecode") || p.get(options["BlackIs1"]) == true)
		return v, nil
	}
	parts, err := spans[0].Format.Split(inner, container.Options{Lossy: true}, mem)
	if err != nil {
		return nil, err
	}
	return &container.View{Raster: parts.Rasters[0]}, nil
}

// channels returns how many numbers make a colour in a colour space.
func (p picture) channels(space []any) int {
	switch append(space, nil)[0] {
	case name("ICCBased"):
		n, _ := p.get(p.dict(space[len(space)-1])["N"]).(int64)
		return int(min(max(n, 1), 4))
	case name("DeviceRGB"), name("CalRGB"), name("Lab"):
		return 3
	case name("DeviceCMYK"):
		return 4
	}
	return 1
}

// lookUp gives an indexed image the palette that a text or a stream holds.
func (p picture) lookUp(v *container.View, channels int, colours any) (err error) {
	var table []byte
	if t, is := p.get(colours).(text); is {
		table = t.bytes()
	} else if table, err = p.content(colours); err != nil {
		return err
	}
	v.Palette = make([][3]uint8, v.Max()+1)
	for i := range min(len(v.Palette), len(table)/channels) {
		sample := i
		if v.Negative {
			sample = v.Max() - i
		}
		v.Palette[sample] = toRGB(table[i*channels:][:channels])
	}
	return nil
}
