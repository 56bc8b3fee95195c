package jpeg

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/edged/edged/codec/container"
)

// version changes with the recipe's layout, the model and the priors.
const version = 1

// recipeGrowth is the most memory that a byte of a recipe takes once it is read.
const recipeGrowth = 4

// A recipe is a Parts.Rest: a version, the fields below as varints with a count
// before each list, and the headers.
type recipe struct {
	size    int // of the file
	cuts    []cut
	stock   []stockUse
	headers []byte // the file without its scans and stock tables
}

// A cut describes a picture whose scans have been taken out.
type cut struct {
	at      int      // where the picture starts
	floors  [4]int16 // the least DC of each component
	streams []int    // the length in Parts.Coded of each strip
	scans   []quirks
}

func (r *recipe) marshal() []byte {
	out := []byte{version}
	put := func(numbers ...int) {
		for _, n := range numbers {
			out = binary.AppendUvarint(out, uint64(n))
		}
	}
	put(r.size, len(r.cuts))
	for _, c := range r.cuts {
		put(c.at)
		for _, floor := range c.floors {
			put(int(uint16(-floor))) // seldom above zero
		}
		put(len(c.streams))
		put(c.streams...)
		put(len(c.scans))
		for _, q := range c.scans {
			put(q.size, len(q.pads))
			out = append(out, q.pads...)
			put(len(q.breaks))
			var last int32
			for _, b := range q.breaks {
				put(int(b - last))
				last = b
			}
		}
	}
	put(len(r.stock))
	for _, u := range r.stock {
		put(u.gap, u.table)
	}
	return append(out, r.headers...)
}

// A recipeReader reads zeros after its first error.
type recipeReader struct {
	data []byte
	err  error
}

func (r *recipeReader) number(limit int) int {
	v, n := binary.Uvarint(r.data)
	if r.err == nil && (n <= 0 || v > uint64(limit)) {
		r.err = errParts
	}
	if r.err != nil {
		return 0
	}
	r.data = r.data[n:]
	return int(v)
}

// count reads the length of a list whose items take at least a byte each.
func (r *recipeReader) count() int {
	n := r.number(maxFileSize)
	if n > len(r.data) {
		r.err = errParts
		return 0
	}
	return n
}

func (r *recipeReader) quirks(mem *container.Allowance) quirks {
	q := quirks{size: r.number(maxFileSize)}
	n := r.count()
	q.pads, r.data = r.data[:n], r.data[n:]
	n = r.count()
	if err := mem.Take(int64(n) * recipeGrowth); err != nil {
		r.err = fmt.Errorf("rebuilding the JPEG: %w", err)
		return q
	}
	q.breaks = make([]int32, n)
	var last int32
	for i := range q.breaks {
		last += int32(r.number(math.MaxInt32))
		q.breaks[i] = last
	}
	return q
}

func unmarshal(data []byte, mem *container.Allowance) (*recipe, error) {
	in := recipeReader{data: data}
	if v := in.number(math.MaxInt8); v != version {
		return nil, fmt.Errorf("the JPEG was split by version %d of the format, and this is version %d", v, version)
	}
	r := &recipe{size: in.number(maxFileSize)}
	for range in.number(maxPictures) {
		c := cut{at: in.number(maxFileSize)}
		for i := range c.floors {
			c.floors[i] = -int16(in.number(math.MaxUint16))
		}
		for range in.number(maxStrips) {
			c.streams = append(c.streams, in.number(math.MaxInt32))
		}
		for range in.number(maxScans) {
			c.scans = append(c.scans, in.quirks(mem))
		}
		r.cuts = append(r.cuts, c)
	}
	for range in.number(maxStockUses) {
		r.stock = append(r.stock, stockUse{gap: in.number(maxFileSize), table: in.number(len(stock()) - 1)})
	}
	r.headers = in.data
	return r, in.err
}
