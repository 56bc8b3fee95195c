package page

import (
	"slices"
	"sync"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/autoencoder"
	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/panics"
)

// A way is how a channel travels.
type way int

const (
	constant  way = iota // it has one value
	repeated             // it equals an earlier channel, as in grey saved as RGB
	bilevel              // it has two values
	predicted            // through the residual coder
	painted              // as the autoencoder's picture alone
	recalled             // through the recall coder

	// pinnedWay stands in a sketch for a predicted channel with a pinned level.
	pinnedWay
)

// A channel is coded as levels, which number the values that it may have.
type channel struct {
	index     int // in the raster
	way       way
	source    int      // if repeated, the index of the channel that it equals
	values    []uint16 // for each level, rising
	tolerance int
	codes     autoencoder.Plane

	pinned      bool // see pin
	pinnedLevel int
	inUse       []uint16 // on the sender, the values that occur, if they are few and values has all
}

func (ch *channel) top() int { return len(ch.values) - 1 }

// levels returns the level of each value.
func (ch *channel) levels() []uint16 {
	levels := make([]uint16, max(int(ch.values[ch.top()])+1, 256))
	first := 0
	for level, v := range ch.values {
		if v != ch.values[first] {
			first = level
		}
		levels[v] = uint16((first + level) / 2) // a pinned value has several
	}
	return levels
}

// valueOf returns the value for each grey of the autoencoder.
func (ch *channel) valueOf() (values [256]uint16) {
	for grey := range values {
		values[grey] = ch.values[(grey*ch.top()+127)/255]
	}
	return values
}

// greys is the inverse of valueOf.
func (ch *channel) greys() []uint8 {
	greys := make([]uint8, int(ch.values[ch.top()])+1)
	for level, v := range ch.values {
		greys[v] = uint8((level*255 + ch.top()/2) / ch.top())
	}
	return greys
}

// channelsOf returns the channels that travel one way, in coding order.
func (p *Page) channelsOf(w way) (of []*channel) {
	for i := range p.channels {
		if p.channels[i].way == w {
			of = append(of, &p.channels[i])
		}
	}
	return of
}

// plan chooses the way and the levels of each channel.
func (p *Page) plan(workers int) {
	counts := histograms(p.coded, workers)
	for i, ch := range p.channels {
		p.planChannel(i, counts[ch.index])
	}
}

// planChannel is given how often the ith channel has each value.
func (p *Page) planChannel(i int, counts []int) {
	r, ch := p.coded, &p.channels[i]
	kept := r.Keep>>ch.index&1 == 1
	for _, earlier := range p.channels[:i] {
		if earlier.way >= bilevel && kept == (r.Keep>>earlier.index&1 == 1) && sameChannels(r, ch.index, earlier.index) {
			ch.way, ch.source = repeated, earlier.index
			return
		}
	}
	var beforeGap, all int64
	for v, n := range counts {
		if n > 0 {
			ch.values, all = append(ch.values, uint16(v)), all+int64(n)
			if v > 0 && counts[v-1] == 0 && len(ch.values) > 1 {
				beforeGap += int64(n)
			}
		}
	}
	low, high := ch.values[0], ch.values[ch.top()]
	holed := r.NoData != nil && low <= *r.NoData && *r.NoData <= high
	switch {
	case len(ch.values) == 1:
		ch.way = constant
		return
	case len(ch.values) == 2:
		ch.way = bilevel
		return
	case p.LatentOnly && !kept && !holed:
		ch.way = painted
	default:
		ch.way = predicted
		if !kept && p.palette == nil {
			ch.tolerance = p.tolerance()
		}
	}
	// Leaving out the unused values pays if many samples border on one, and the
	// list of them is small beside the image.
	sparse := beforeGap > all/16 && int64(len(ch.values)) < all/4
	if sparse && ch.tolerance > 0 {
		ch.inUse = ch.values
	}
	switch {
	case holed && ch.tolerance > 0:
		ch.values = spanAround(ch.values, *r.NoData)
		p.pinNoData(ch)
	case ch.way == painted || ch.tolerance > 0 || !sparse:
		ch.values = span(int(low), int(high))
	}
}

// spanAround fills the gaps between values, but for those on either side of one.
func spanAround(values []uint16, hole uint16) (all []uint16) {
	at, found := slices.BinarySearch(values, hole)
	below, above := values[:at], values[at:]
	if len(below) > 0 {
		all = span(int(below[0]), int(below[len(below)-1]))
	}
	if all = append(all, hole); found {
		above = above[1:]
	}
	if len(above) > 0 {
		all = append(all, span(int(above[0]), int(above[len(above)-1]))...)
	}
	return all
}

func span(low, high int) []uint16 {
	values := make([]uint16, high-low+1)
	for i := range values {
		values[i] = uint16(low + i)
	}
	return values
}

func sameChannels(r *container.Raster, a, b int) bool {
	for y := range r.Height {
		if row := r.Row(y); !same(row.Pix8, a, b, r.Channels) || !same(row.Pix16, a, b, r.Channels) {
			return false
		}
	}
	return true
}

func same[T sample](pix []T, a, b, channels int) bool {
	for i := 0; i < len(pix); i += channels {
		if pix[i+a] != pix[i+b] {
			return false
		}
	}
	return true
}

// histograms counts the values of each channel.
func histograms(r *container.Raster, workers int) [][]int {
	const leastStripe = 1 << 20 // samples
	values := r.Max() + 1
	stripes := make([][]int, min(int64(workers), 1+r.Samples()/leastStripe))
	var counting sync.WaitGroup
	var relay panics.Relay
	for i := range stripes {
		count := func() {
			stripes[i] = make([]int, r.Channels*values)
			for y := i * r.Height / len(stripes); y < (i+1)*r.Height/len(stripes); y++ {
				row := r.Row(y)
				for c := range r.Channels {
					addCounts(stripes[i][c*values:][:values], row.Pix8, c, r.Channels)
					addCounts(stripes[i][c*values:][:values], row.Pix16, c, r.Channels)
				}
			}
		}
		counting.Go(func() { relay.Do(count) })
	}
	counting.Wait()
	relay.Raise()
	for _, counts := range stripes[1:] {
		for v, n := range counts {
			stripes[0][v] += n
		}
	}
	return slices.Collect(slices.Chunk(stripes[0], values))
}

func addCounts[T sample](counts []int, pix []T, first, step int) {
	for i := first; i < len(pix); i += step {
		counts[pix[i]]++
	}
}

// codeChannel writes or reads the plan of the ith channel, and reports whether
// it is a possible one.
func (p *Page) codeChannel(c entropy.Coder, i int) bool {
	ch, depth := &p.channels[i], p.coded.Depth
	if ch.pinned {
		ch.unpin()
		ch.way = pinnedWay
	}
	if ch.way = way(c.Plain(int(ch.way), 3)); ch.way == repeated {
		ch.source = c.Plain(ch.source, 2)
		return slices.ContainsFunc(p.channels[:i], func(e channel) bool { return e.index == ch.source && e.way >= bilevel })
	}
	var low, high int
	if ch.values != nil {
		low, high = int(ch.values[0]), int(ch.values[ch.top()])
	}
	if low, high = c.Plain(low, depth), c.Plain(high, depth); high < low {
		return false
	}
	if c.Flag(new(entropy.Prob), len(ch.values) == high-low+1) {
		ch.values = span(low, high)
	} else {
		ch.values = codeValues(c, ch.values, low, high)
	}
	if pinned := ch.way == pinnedWay; pinned || ch.way == predicted {
		ch.way, ch.tolerance = predicted, c.Number(new(entropy.Size), ch.tolerance)
		return ch.top() >= 1 && ch.tolerance <= p.MaxError && (!pinned || ch.pin(c.Plain(ch.pinnedLevel, 16)))
	}
	return ch.way == constant || ch.way == bilevel && ch.top() == 1 || (ch.way == painted || ch.way == recalled) && ch.top() >= 1
}

// codeValues codes rising values by their gaps, each in the light of the last.
func codeValues(c entropy.Coder, known []uint16, low, high int) []uint16 {
	var sizes [4]entropy.Size
	var again [2]entropy.Prob
	values, gap, repeats := []uint16{uint16(low)}, 1, 0
	for v := low; v < high; {
		next := 0
		if len(values) < len(known) {
			next = int(known[len(values)]) - v
		}
		if c.Flag(&again[repeats], next == gap) {
			repeats = 1
		} else {
			gap, repeats = 1+c.Number(&sizes[min(gap, len(sizes))-1], max(next-1, 0)), 0
		}
		v = min(v+gap, high)
		values = append(values, uint16(v))
	}
	return values
}
