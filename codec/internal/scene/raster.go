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
				at := r.Index(x, y, channel)
				for j, v := range values {
					r.Set(at+j*r.Channels, uint16(int32(v)+origin)<<unused)
				}
			}
		} else {
			p.load = func(x, y int, values []int16) {
				at := r.Index(x, y, channel)
				for j := range values {
					values[j] = int16(int32(r.At(at+j*r.Channels)>>unused) - origin)
				}
			}
		}
		planes = append(planes, p)
	}
	return planes
}

// maxUnused keeps a plane's step small enough for 16 bits.
const maxUnused = 7

// unusedBits counts the low bits that are zero in every sample of over 8 bits,
// as when a camera of 12 bits writes 16.
func unusedBits(r *container.Raster) int {
	var all uint16
	for _, v := range r.Pix16 {
		all |= v
	}
	return bits.TrailingZeros16(all|1<<maxUnused) * int(oneIf(r.Depth > 8))
}

// firstRaster returns the pieces of a scene that has seen only this picture.
func firstRaster(r *container.Raster) (pieces [][]byte) {
	row := make([]int16, r.Width)
	for _, p := range planesOf(r, 0, false) {
		piece := make([]byte, 0, r.Width*r.Height*recordBytes)
		for y := range r.Height {
			p.load(0, y, row)
			for _, v := range row {
				piece = binary.LittleEndian.AppendUint32(piece, uint32(uint16(int32(v)*p.step)))
			}
		}
		pieces = append(pieces, piece)
	}
	return pieces
}
