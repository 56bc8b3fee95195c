package scene

import (
	"encoding/binary"
	"math/bits"

	"github.com/edged/edged/codec/container"
)

// The pieces of a raster's scene are the records of each channel, in coding order.

// planesOf returns the channels of r in coding order, without their records.
// Values leave out so many low bits of the samples, fewer than the depth.
func planesOf(r *container.Raster, unused int, decoding bool) (planes []*plane) {
	origin := int32(1) << (r.Depth - unused - 1)
	for i := range r.Channels {
		channel := i
		if r.Channels >= 3 && i < 2 {
			channel = 1 - i // green has the most to say about the others
		}
		p := &plane{width: r.Width, height: r.Height, least: -origin, most: origin - 1, step: 1 << (max(14-r.Depth, 0) + unused)}
		if decoding {
			p.store = func(x, y int, values []int16) {
				r.Edit(y, func(row container.Row) {
					if at := x*r.Channels + channel; r.Depth <= 8 {
						storeValues(row.Pix8[at:], r.Channels, values, origin, unused)
					} else {
						storeValues(row.Pix16[at:], r.Channels, values, origin, unused)
					}
				})
			}
		} else {
			p.load = func(x, y int, values []int16) {
				if row, at := r.Row(y), x*r.Channels+channel; r.Depth <= 8 {
					loadValues(values, row.Pix8[at:], r.Channels, origin, unused)
				} else {
					loadValues(values, row.Pix16[at:], r.Channels, origin, unused)
				}
			}
		}
		planes = append(planes, p)
	}
	return planes
}

func storeValues[T uint8 | uint16](pix []T, step int, values []int16, origin int32, unused int) {
	for i, v := range values {
		pix[i*step] = T(uint16(int32(v)+origin) << (unused & 15))
	}
}

func loadValues[T uint8 | uint16](values []int16, pix []T, step int, origin int32, unused int) {
	for i := range values {
		values[i] = int16(int32(pix[i*step]>>(unused&15)) - origin)
	}
}

// maxUnused keeps a plane's step small enough for 16 bits.
const maxUnused = 7

// unusedBits counts the low bits that are zero in every sample of over 8 bits,
// as when a camera of 12 bits writes 16.
func unusedBits(r *container.Raster) int {
	var all uint16
	for y := 0; y < r.Height && r.Depth > 8 && all&1 == 0; y++ {
		for _, v := range r.Row(y).Pix16 {
			all |= v
		}
	}
	return bits.TrailingZeros16(all|1<<maxUnused) * int(oneIf(r.Depth > 8))
}

// firstRecords fills the pieces of a scene that has seen only one picture, of
// which read puts any row into r.
func firstRecords(pieces []*piece, r *container.Raster, read func(y int)) {
	planes, values := planesOf(r, 0, false), make([]int16, r.Width)
	for y := range pieces[0].Height() {
		read(y)
		for i, p := range planes {
			p.load(0, 0, values)
			pieces[i].Edit(y, func(records []byte) {
				for x, v := range values {
					binary.LittleEndian.PutUint32(records[x*recordBytes:], uint32(uint16(int32(v)*p.step)))
				}
			})
		}
	}
}
