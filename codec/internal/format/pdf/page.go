package pdf

import (
	"errors"
	"image/color"
	"io"
	"math"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/nest"
)

const (
	// maxSaved bounds the stack of graphics states.
	maxSaved = 64
	// maxPageSide bounds a page's pixels, where a small image of high resolution would ask for more.
	maxPageSide = 1 << 14
)

var (
	errNoPage        = errors.New("the PDF's first page has no image")
	errTooManyImages = errors.New("the PDF's first page has too many images")
)

// Pages returns how many pages a file says that it has, or 0.
func Pages(file *io.SectionReader, mem *container.Allowance) int {
	r, err := newReader(file, mem)
	if err != nil {
		return 0
	}
	n, _ := r.get(r.dict(r.catalog["Pages"])["Count"]).(int64)
	return int(n)
}

// FirstPage returns the images of the first page, each in its place, at the
// resolution of the finest. Text and lines are left out: a scan has none that show.
func FirstPage(file *io.SectionReader, mem *container.Allowance) (*container.View, error) {
	r, err := newReader(file, mem)
	if err != nil {
		return nil, err
	}
	page := r.firstPage()
	box := r.numbers(page["CropBox"], 4)
	if box == nil {
		box = r.numbers(page["MediaBox"], 4)
	}
	if box == nil || box[0] == box[2] || box[1] == box[3] {
		return nil, errNoPage
	}
	var content []byte
	parts, isList := r.get(page["Contents"]).([]any)
	if !isList {
		parts = []any{page["Contents"]}
	}
	for _, part := range parts {
		data, err := r.content(part)
		if err != nil {
			return nil, err
		}
		content = append(append(content, data...), ' ')
	}
	width, height := math.Abs(box[2]-box[0]), math.Abs(box[3]-box[1])
	c := canvas{reader: r, toUnit: matrix{1 / width, 0, 0, -1 / height, -min(box[0], box[2]) / width, max(box[1], box[3]) / height}}
	if err := c.run(content, r.dict(page["Resources"]), state{place: matrix{1, 0, 0, 1, 0, 0}}, 0); err != nil {
		return nil, err
	}
	if len(c.layers) == 0 {
		return nil, errNoPage
	}
	scale := min(c.resolution, maxPageSide/max(width, height))
	turn, _ := r.get(page["Rotate"]).(int64)
	return &container.View{
		Layers: c.layers, Size: [2]int{max(int(width*scale+0.5), 1), max(int(height*scale+0.5), 1)},
		Orientation: [4]int{1, 6, 3, 8}[turn/90&3],
	}, nil
}

// firstPage returns the first page's dictionary, with what it inherits.
func (r *reader) firstPage() dictionary {
	page, next := dictionary{}, r.catalog["Pages"]
	for range maxNesting {
		node := r.dict(next)
		for _, key := range []name{"MediaBox", "CropBox", "Rotate", "Resources", "Contents"} {
			if node[key] != nil {
				page[key] = node[key]
			}
		}
		kids := r.list(node["Kids"])
		if len(kids) == 0 {
			break
		}
		next = kids[0]
	}
	return page
}

// A matrix is an affine map as PDF writes it: column by column.
type matrix [6]float64

// then returns the map that applies m and then n.
func (m matrix) then(n matrix) matrix {
	return matrix{
		m[0]*n[0] + m[1]*n[2], m[0]*n[1] + m[1]*n[3],
		m[2]*n[0] + m[3]*n[2], m[2]*n[1] + m[3]*n[3],
		m[4]*n[0] + m[5]*n[2] + n[4], m[4]*n[1] + m[5]*n[3] + n[5],
	}
}

// A state is as much of the graphics state as images need.
type state struct {
	place matrix
	fill  [3]uint8
}

// A canvas collects the images that a page's content draws.
type canvas struct {
	*reader
	toUnit     matrix // from the page's points to a Layer's unit square
	layers     []container.Layer
	forms      int     // how many have been drawn
	resolution float64 // of the finest image, in pixels for each point
}

// run follows the operators of a page or a form.
func (c *canvas) run(content []byte, resources dictionary, now state, depth int) error {
	var operands []any
	var saved []state
	objects := c.dict(resources["XObject"])
	for p := (parser{}); p.at < len(content); {
		p.data = content[:min(len(content), p.at+windowSize)] // which bounds one value's memory
		if v := p.value(0); v != (other{}) {
			operands = append(operands[max(len(operands)-5, 0):], v)
			continue
		}
		switch p.last() {
		case "q":
			saved = append(saved[max(len(saved)-maxSaved, 0):], now)
		case "Q":
			if last := len(saved) - 1; last >= 0 {
				now, saved = saved[last], saved[:last]
			}
		case "cm":
			if m := c.numbers(operands, 6); m != nil {
				now.place = matrix(m).then(now.place)
			}
		case "g", "rg", "k", "sc", "scn":
			var levels []uint8
			for _, n := range c.numbers(operands, 1) {
				levels = append(levels, uint8(min(max(n, 0), 1)*255+0.5))
			}
			now.fill = toRGB(levels)
		case "Do":
			if len(operands) == 1 {
				key, _ := operands[0].(name)
				if err := c.draw(objects[key], resources, now, depth); err != nil {
					return err
				}
			}
		}
		operands = operands[:0]
	}
	return nil
}

// draw adds an image, or the images of a form.
func (c *canvas) draw(object any, resources dictionary, now state, depth int) error {
	dict, data := c.stream(object)
	if dict["Subtype"] == name("Form") {
		if c.forms++; c.forms > container.MaxRasters || depth == maxNesting {
			return errTooManyImages
		}
		if m := c.numbers(dict["Matrix"], 6); m != nil {
			now.place = matrix(m).then(now.place)
		}
		if own := c.dict(dict["Resources"]); own != nil {
			resources = own
		}
		content, err := c.decode(data, c.list(dict["Filter"]))
		if err != nil {
			return err
		}
		return c.run(content, resources, now, depth+1)
	}
	// An image's first row is at the top of its unit square, where y is 1.
	m := matrix{1, 0, 0, -1, 0, 1}.then(now.place).then(c.toUnit)
	absurd := func(n float64) bool { return math.IsNaN(n) || math.Abs(n) > 1e3 }
	if dict["Subtype"] != name("Image") || slices.ContainsFunc(m[:], absurd) || math.Abs(m[0]*m[3]-m[1]*m[2]) < 1e-9 {
		return nil
	}
	if len(c.layers) == container.MaxRasters {
		return errTooManyImages
	}
	layer := container.Layer{Fill: now.fill, Place: [6]float64{m[0], m[2], m[4], m[1], m[3], m[5]}}
	view := func(dict dictionary, data nest.Piece) func(*container.Allowance) (*container.View, error) {
		width, _ := c.get(dict["Width"]).(int64)
		height, _ := c.get(dict["Height"]).(int64)
		c.resolution = max(c.resolution, float64(width)/math.Hypot(now.place[0], now.place[1]), float64(height)/math.Hypot(now.place[2], now.place[3]))
		return picture{c.reader, dict, data}.view
	}
	layer.Paint = view(dict, data)
	if c.get(dict["ImageMask"]) == true {
		layer.Paint, layer.Mask = nil, layer.Paint
	}
	for _, key := range []name{"Mask", "SMask"} {
		if mask, data := c.stream(dict[key]); mask != nil {
			layer.Mask = view(mask, data)
		}
	}
	c.layers = append(c.layers, layer)
	return nil
}

// toRGB takes a colour for grey, RGB or CMYK by its length.
func toRGB(c []uint8) (rgb [3]uint8) {
	switch len(c) {
	case 1:
		return [3]uint8{c[0], c[0], c[0]}
	case 3:
		return [3]uint8(c)
	case 4:
		rgb[0], rgb[1], rgb[2] = color.CMYKToRGB(c[0], c[1], c[2], c[3])
	}
	return rgb
}
