package model

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
)

// A file has a content that no other has.
type file struct {
	number    int
	name      string
	data      []byte
	from      *machine
	folder    *folder // nil if it was given to send
	transfers []*transfer
}

// newFile makes the next of a camera's pictures of one scene, or noise.
func (m *machine) newFile(to []*machine) *file {
	f := &file{number: len(m.files), from: m}
	extension := pick(m.world, "jpg", "jpg", "jpg", "png", "pgm", "bin", "bin")
	if f.name = fmt.Sprintf("%d.%s", f.number, extension); m.chance(0.2) {
		f.name = "latest." + extension
	}
	var b bytes.Buffer
	switch picture := m.picture(f.number); extension {
	case "jpg":
		m.must(jpeg.Encode(&b, picture, nil))
	case "png":
		m.must((&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&b, picture))
	case "pgm":
		fmt.Fprintf(&b, "P5 %d %d 255\n%s", picture.Rect.Dx(), picture.Rect.Dy(), picture.Pix)
	default:
		// The longest are resumed from a partial file.
		for range 2 + m.rng.IntN(pick(m.world, 100, 100, 1000, 40_000)) {
			b.Write(binary.BigEndian.AppendUint64(nil, m.rng.Uint64()))
		}
	}
	f.data = b.Bytes()
	m.files[string(f.data)] = f
	for _, receiver := range to {
		f.transfers = append(f.transfers, &transfer{file: f, to: receiver})
	}
	m.transfers = append(m.transfers, f.transfers...)
	return f
}

// picture draws the machine's scene with some grain, and a number in its top row of blocks.
func (m *machine) picture(number int) *image.Gray {
	picture, scene := image.NewGray(image.Rect(0, 0, 96, 48)), rand.NewPCG(uint64(m.name[0]), 0)
	for i := range picture.Pix {
		x, y := i%96, i/96
		picture.Pix[i] = uint8(x + y + int(scene.Uint64()%32) + m.rng.IntN(3))
		if y < 8 {
			picture.Pix[i] = uint8(number >> (x / 8) & 1 * 200)
		}
	}
	return picture
}
