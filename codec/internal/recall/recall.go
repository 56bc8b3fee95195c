// Package recall codes pictures that a program drew, such as screens, charts
// and rendered pages, exactly.
//
// In those the same letters and shapes come again and again, pixel for pixel.
// So the coder remembers which pixel followed each pattern of neighbours, and
// offers the answers of ever smaller patterns until one is right. A pixel that
// none of them gives is spelt out.
package recall

import (
	"math/bits"

	"github.com/edged/edged/codec/internal/entropy"
)

// A pixel holds the sample of each plane in 16 bits, the first plane's lowest.
type pixel uint64

func (p pixel) sample(plane int) int { return int(uint16(p >> (16 * plane))) }

// Rows have margins of zeros, as wide as the patterns reach.
const reach = 3

// A Coder writes or reads one tile, row by row.
type Coder struct {
	bits entropy.Coder
	tops []int
	// rows[0] is being coded, and the others lie ever further above it.
	rows [reach + 1][]pixel
	// level says for each column how many rows it has been of one colour.
	level []uint8

	memory  memory
	speller speller
	flat    [4]entropy.Prob
	offers  [offers][strengths][1 << offers][2]entropy.Prob
}

// The offers for a pixel are what each pattern recalls, and then its left and upper neighbours.
const offers = patterns + 2

// New returns a coder for a tile of up to four planes, with the greatest sample of each in tops.
func New(c entropy.Coder, width, height int, tops []int) *Coder {
	k := &Coder{bits: c, tops: tops, level: make([]uint8, width+2*reach), memory: newMemory(width * height)}
	for i := range k.rows {
		k.rows[i] = make([]pixel, width+2*reach)
	}
	return k
}

// Memory is about how many bytes a Coder takes.
func Memory(width, height int) int64 {
	return int64(patterns*slotSize<<slotBits(width*height) + 40*width + 1<<18)
}

// Row writes the next row of each plane, or reads it into planes. Whatever the
// stream holds, no sample is read as greater than its top.
func (k *Coder) Row(planes [][]uint16) {
	row := k.rows[reach]
	copy(k.rows[1:], k.rows[:reach])
	k.rows[0] = row
	clear(row)
	for p, plane := range planes {
		for x, v := range plane {
			row[reach+x] |= pixel(v) << (16 * p)
		}
	}

	above := k.rows[1]
	// even counts the latest columns that are of one colour above this row, and run the like pixels in it.
	even, run := 0, 0
	for x := reach; x < len(row)-reach; x++ {
		if ahead := min(x+reach, len(row)-reach-1); k.level[ahead] >= reach && above[ahead] == above[ahead-1] {
			even++
		} else {
			even = 0
		}
		// Most of such a picture is blank, and there the patterns are spared.
		if left := row[x-1]; even > 2*reach && run >= reach && left == above[x] {
			if k.bits.Flag(&k.flat[min(bits.Len8(k.level[x])/2-1, 3)], row[x] == left) {
				row[x] = left
				continue
			}
			row[x] = k.pixel(x, true)
		} else {
			row[x] = k.pixel(x, false)
		}
		if run++; row[x] != row[x-1] {
			run = 1
		}
	}

	for x, v := range row {
		if v != above[x] {
			k.level[x] = 0
		}
		k.level[x] = min(k.level[x], 254) + 1
	}
	for p, plane := range planes {
		for x := range plane {
			plane[x] = uint16(row[reach+x].sample(p))
		}
	}
}

// pixel codes the pixel at x, which may be known to differ from its left neighbour.
func (k *Coder) pixel(x int, notLeft bool) pixel {
	v, left := k.rows[0][x], k.rows[0][x-1]
	slots := k.memory.find(&k.rows, x)
	offered := [offers]pixel{patterns: left, patterns + 1: k.rows[1][x]}
	open := uint(3 << patterns)
	for i, s := range slots {
		if offered[i] = s.pixel; s.strength > 0 {
			open |= 1 << i
		}
	}
	if notLeft {
		open &^= agreeing(&offered, left)
	}

	found, tries := false, 0
	for ; open != 0 && !found; tries++ {
		i := bits.TrailingZeros(open)
		alike, strength := agreeing(&offered, offered[i])&open, uint8(0)
		if i < patterns {
			strength = slots[i].strength
		}
		if found = k.bits.Flag(&k.offers[i][strength][alike][min(tries, 1)], v == offered[i]); found {
			v = offered[i]
		}
		open &^= alike
	}
	if !found {
		v = k.speller.spell(k.bits, k.tops, v, left, k.rows[1][x], k.rows[1][x-1])
	}
	for _, s := range slots {
		s.learn(v)
	}
	return v
}

// agreeing returns a bit for each offer that is v.
func agreeing(offered *[offers]pixel, v pixel) (set uint) {
	for i, o := range offered {
		if o == v {
			set |= 1 << i
		}
	}
	return set
}
