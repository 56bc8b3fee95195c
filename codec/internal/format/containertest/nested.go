package containertest

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/jpeg"
	"math/bits"
	"math/rand/v2"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/nest"
)

// Nested returns f with a finder for pictures of some inner formats.
func Nested(f container.Format, find nest.Finder, inner ...container.Format) container.Format {
	return nested{(&nest.Set{Formats: inner, Finders: map[string][]nest.Finder{f.Name(): {find}}}).Wrap(f), f}
}

type nested struct {
	container.Format
	outer container.Format
}

// Grain returns a raster with so much noise that it takes many bytes in any
// format, and with a flat first row.
func Grain(rng *rand.Rand, s container.Shape) *container.Raster {
	r := Picture(rng, s)
	for i := range int(s.Samples()) {
		if r.Set(i, r.At(0)); i >= s.Width*s.Channels {
			r.Set(i, uint16((s.Max()/3+i%s.Width+rng.IntN(32))&s.Max()))
		}
	}
	return r
}

// JPEG returns a grey picture as the standard library writes it.
func JPEG(rng *rand.Rand, width, height int) []byte {
	m := image.NewGray(image.Rect(0, 0, width, height))
	m.Pix = Grain(rng, container.Shape{Width: width, Height: height, Channels: 1, Depth: 8}).Pix8
	var file bytes.Buffer
	if err := jpeg.Encode(&file, m, &jpeg.Options{Quality: 95}); err != nil {
		panic(err)
	}
	return file.Bytes()
}

// Segment appends a JPEG marker and its segment.
func Segment(file []byte, marker byte, body ...byte) []byte {
	return append(binary.BigEndian.AppendUint16(append(file, 0xff, marker), uint16(2+len(body))), body...)
}

// LosslessJPEG codes r with one of the seven predictors, and with a restart
// marker after so many rows unless that is 0.
func LosslessJPEG(r *container.Raster, predictor, restartRows int) []byte {
	frame := []byte{byte(r.Depth), byte(r.Height >> 8), byte(r.Height), byte(r.Width >> 8), byte(r.Width), byte(r.Channels)}
	scan, table := []byte{byte(r.Channels)}, []byte{5: 17, 16: 0} // each size's code is its own five bits
	for c := range byte(r.Channels) {
		frame, scan = append(frame, c, 0x11, 0), append(scan, c, 0)
	}
	for size := range byte(17) {
		table = append(table, size)
	}
	file := Segment(Segment([]byte{0xff, 0xd8}, 0xc3, frame...), 0xc4, table...)
	file = Segment(file, 0xdd, byte(restartRows*r.Width>>8), byte(restartRows*r.Width))
	file = Segment(file, 0xda, append(scan, byte(predictor), 0, 0)...)

	var digits []uint16
	put := func(v, n int) {
		for n--; n >= 0; n-- {
			digits = append(digits, uint16(v>>n&1))
		}
	}
	end := func(marker int) {
		put(0xff, -len(digits)&7)
		data := Pack(rand.New(rand.NewPCG(0, 0)), digits, 1)
		file, digits = append(append(file, bytes.ReplaceAll(data, []byte{0xff}, []byte{0xff, 0})...), 0xff, byte(marker)), nil
	}
	for y, top := 0, 0; y < r.Height; y++ {
		if restartRows > 0 && y == top+restartRows {
			end(0xd0 + top/restartRows%8)
			top = y
		}
		for i := range r.Width * r.Channels {
			x := i / r.Channels
			at := func(x, y int) int { return int(r.At(r.Index(max(x, 0), max(y, 0), i%r.Channels))) }
			a, b, c := at(x-1, y), at(x, y-1), at(x-1, y-1)
			guess := []int{a, b, c, a + b - c, a + (b-c)>>1, b + (a-c)>>1, (a + b) / 2}[predictor-1]
			switch {
			case x == 0 && y == top:
				guess = 1 << (r.Depth - 1)
			case x == 0:
				guess = b
			case y == top:
				guess = a
			}
			miss := int(int16(at(x, y) - guess))
			size := bits.Len(uint(max(miss, -miss)))
			put(size, 5)
			put(miss+miss>>16, size%16)
		}
	}
	end(0xd9)
	return file
}

// PackBits codes plain bytes as no sane encoder would: the packets are of any
// length, ignore the rows, and some stand for nothing.
func PackBits(rng *rand.Rand, plain []byte) (stored []byte) {
	for len(plain) > 0 {
		n, run := 1+rng.IntN(min(len(plain), 128)), 1
		for run < n && plain[run] == plain[0] {
			run++
		}
		switch {
		case rng.IntN(50) == 0:
			stored = append(stored, 128)
		case run > 1:
			stored, plain = append(stored, byte(1-run), plain[0]), plain[run:]
		default:
			stored, plain = append(append(stored, byte(n-1)), plain[:n]...), plain[n:]
		}
	}
	return stored
}

// Rows returns the samples of r with the top bit first, each row from a whole byte.
func Rows(rng *rand.Rand, r *container.Raster) (rows [][]byte) {
	for y := range r.Height {
		samples := make([]uint16, r.Width*r.Channels)
		for i := range samples {
			samples[i] = r.At(r.Index(0, y, 0) + i)
		}
		rows = append(rows, Pack(rng, samples, r.Depth))
	}
	return rows
}
