package jpeg

import (
	"fmt"
	"math"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/rest"
)

// modelVersion changes with the model and its priors.
const modelVersion = 1

// A recipe is what Parts.Rest holds: modelVersion, then these fields in order,
// with a count before each list.
type recipe struct {
	version2 bool // a cut is stacked or salvaged
	size     int  // of the file
	cuts     []cut
	stock    []stockUse
	headers  []byte // the file without its scans and stock tables
}

// A cut describes a picture whose scans have been taken out.
type cut struct {
	at      int      // where the picture starts
	floors  [4]int16 // the least DC of each component
	streams []int    // the length in Parts.Coded of each strip
	scans   []quirks

	stacked, shifted bool // as in picture
}

// breakBytes is the memory that one of a scan's breaks takes.
const breakBytes = 4

func (r *recipe) marshal(mem *container.Allowance) ([]byte, error) {
	w := rest.NewWriter(mem)
	put := func(numbers ...int) {
		for _, n := range numbers {
			w.Int(int64(n))
		}
	}
	if r.version2 {
		w.SetLayout(rest.Version2)
	}
	put(modelVersion, r.size, len(r.cuts))
	for _, c := range r.cuts {
		put(c.at)
		for _, floor := range c.floors {
			put(int(uint16(-floor))) // seldom above zero
		}
		put(len(c.streams))
		put(c.streams...)
		put(len(c.scans))
		for _, q := range c.scans {
			put(q.size)
			w.Bytes(q.pads)
			put(len(q.breaks))
			var last int32
			for _, b := range q.breaks {
				put(int(b - last))
				last = b
			}
		}
		if r.version2 {
			put(oneIf(c.stacked), oneIf(c.shifted), len(c.scans[0].patches))
			var last int32
			for _, p := range c.scans[0].patches {
				put(int(p.at-last), int(p.skip))
				w.Bytes(p.data)
				last = p.at
			}
		}
	}
	put(len(r.stock))
	for _, u := range r.stock {
		put(u.gap, u.table)
	}
	w.Raw(r.headers)
	return w.Finish()
}

func unmarshal(data []byte, mem *container.Allowance) (*recipe, error) {
	in := rest.NewReader(data, rest.Version2)
	get := func(limit int) int { return int(in.Int(int64(limit))) }
	if v := get(math.MaxInt32); v != modelVersion && in.Err() == nil {
		return nil, fmt.Errorf("the JPEG was coded with model version %d, not %d; run the same edged on both ends", v, modelVersion)
	}
	r := &recipe{version2: rest.Is(data, rest.Version2), size: get(maxFileSize)}
	for range get(maxPictures) {
		c := cut{at: get(r.size)}
		for i := range c.floors {
			c.floors[i] = -int16(get(math.MaxUint16))
		}
		for range get(maxStrips) {
			c.streams = append(c.streams, get(math.MaxInt32))
		}
		for range get(maxScans) {
			q := quirks{size: get(r.size), pads: in.Bytes()}
			count := in.Int(in.Len())
			if err := mem.Take(count * breakBytes); err != nil {
				return nil, fmt.Errorf("rebuilding the JPEG: %w", err)
			}
			q.breaks = make([]int32, count)
			var last int32
			for i := range q.breaks {
				last += int32(get(math.MaxInt32))
				q.breaks[i] = last
			}
			c.scans = append(c.scans, q)
		}
		if r.version2 && len(c.scans) > 0 {
			c.stacked, c.shifted = get(1) == 1, get(1) == 1
			count := in.Int(in.Len())
			if err := mem.Take(count * patchBytes); err != nil {
				return nil, fmt.Errorf("rebuilding the JPEG: %w", err)
			}
			var last int32
			for range count {
				last += int32(get(maxFileSize))
				c.scans[0].patches = append(c.scans[0].patches, patch{at: last, skip: int32(get(maxFileSize)), data: in.Bytes()})
			}
		}
		r.cuts = append(r.cuts, c)
	}
	for range get(maxStockUses) {
		r.stock = append(r.stock, stockUse{gap: get(r.size), table: get(len(stock()) - 1)})
	}
	r.headers = in.Raw(in.Len())
	return r, in.Err()
}
