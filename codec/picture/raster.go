package picture

import (
	"image/color"
	"slices"

	"github.com/edged/edged/codec/container"
)

const maxChannels = 5 // four inks and opacity

func fromRaster(v *container.View) *source {
	r, width := v.Raster, v.Width
	levels := linear(0, r.Max(), r.Max())
	channels, at := r.Channels, func(i, c int) uint16 { return r.At(i + c) }
	if v.Planes != nil {
		channels, at = min(len(v.Planes), maxChannels), func(i, c int) uint16 { return v.Planes[c].At(i) }
	}
	if r.Depth > 8 && (channels == 1 || v.Model == container.Mosaic) {
		levels = stretch(r.Max(), len(r.Pix16), r.At)
	}
	for i := 0; v.Negative && i < len(levels); i++ {
		levels[i] = ^levels[i]
	}
	if v.Model == container.YCbCr422 {
		width *= 2
	}
	return &source{width: width, height: r.Height, rows: eachRow(width, r.Height, func(x, y int) [3]uint8 {
		i := r.Index(x/(width/r.Width), y, 0)
		if v.Palette != nil {
			return v.Palette[r.At(i)]
		}
		var samples [maxChannels]uint8
		for c := range channels {
			samples[c] = levels[at(i, c)]
		}
		if v.Model == container.YCbCr422 {
			return toRGB(container.YCbCr, []uint8{samples[x%2], samples[2], samples[3]})
		}
		rgb := toRGB(v.Model, samples[:min(channels, 4)])
		if alpha := int(samples[channels-1]); v.Alpha {
			weight := alpha
			if v.Premultiplied {
				weight = 255
			}
			for c, level := range rgb {
				rgb[c] = uint8(min(int(level)*weight/255+255-alpha, 255))
			}
		}
		return rgb
	})}
}

func toRGB(model container.ColourModel, s []uint8) (rgb [3]uint8) {
	switch {
	case model == container.Inverted:
		return [3]uint8{^s[0], ^s[0], ^s[0]}
	case model == container.Grey || len(s) < 3:
		return [3]uint8{s[0], s[0], s[0]}
	case model == container.YCbCr:
		rgb[0], rgb[1], rgb[2] = color.YCbCrToRGB(s[0], s[1], s[2])
	case model == container.CMYK && len(s) == 4:
		rgb[0], rgb[1], rgb[2] = color.CMYKToRGB(s[0], s[1], s[2], s[3])
	case model == container.Mosaic && len(s) == 4:
		mean := uint8((int(s[0]) + int(s[1]) + int(s[2]) + int(s[3])) / 4)
		return [3]uint8{mean, mean, mean}
	default:
		return [3]uint8(s)
	}
	return rgb
}

// linear returns the level of each sample up to most, from black at low to white at high.
func linear(low, high, most int) []uint8 {
	levels, span := make([]uint8, most+1), max(high-low, 1)
	for v := range levels {
		levels[v] = uint8((min(max(v-low, 0), span)*255 + span/2) / span)
	}
	return levels
}

// stretch is linear for deep samples, which seldom fill their range. It leaves
// out the darkest and the brightest few, such as dead pixels and burnt-in text.
func stretch(most, n int, at func(i int) uint16) []uint8 {
	counts := make([]int, most+1)
	for i := range n {
		counts[at(i)]++
	}
	// The least value is often padding, far below all others.
	low, high := slices.IndexFunc(counts, func(n int) bool { return n > 0 }), most
	if rest := slices.DeleteFunc(slices.Clone(counts[low+1:]), func(n int) bool { return n == 0 }); len(rest) > 16 {
		counts[low] = 0
	}
	for skipped := counts[low]; skipped <= n/500 && low < most; skipped += counts[low] {
		low++
	}
	for skipped := counts[high]; skipped <= n/500 && high > low; skipped += counts[high] {
		high--
	}
	if low == high {
		return linear(0, most, most)
	}
	return linear(low, high, most)
}
