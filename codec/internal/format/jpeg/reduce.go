package jpeg

import (
	"bytes"
	"encoding/binary"
	"io"
	"iter"
	"math"
	"math/bits"

	"github.com/edged/edged/codec/container"
)

// An Image is a JPEG that is read to be shown. It is decoded a row of blocks at
// a time and at a reduced size, so it takes little memory beyond its own bytes.
type Image struct {
	Width, Height, Channels int
	// Model is YCbCr unless the file says otherwise. With four channels, the
	// fourth is then the inverse of black. CMYK is inverted too, as Adobe writes it.
	Model container.ColourModel
	EXIF  []byte

	p     *picture
	data  []byte
	depth int
}

// Open reads a JPEG's headers. Of a damaged or cut-off one it keeps the scans that make sense.
func Open(file *io.SectionReader, mem *container.Allowance) (*Image, error) {
	if err := mem.Take(file.Size()); err != nil {
		return nil, err
	}
	data := make([]byte, file.Size())
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, file.Size()), data); err != nil {
		return nil, err
	}
	data = data[max(bytes.Index(data[:min(len(data), container.HeadSize)], signature), 0):]
	p, err := parse(data, 0, allScans)
	if damaged, ok := err.(scanError); ok { //nolint:errorlint // parse does not wrap it.
		p, err = parse(data, 0, damaged.index)
	}
	if err != nil {
		return nil, err
	}
	if p.blocks()/64 > len(data) { // which ties the time to the file's size
		return nil, errScan
	}
	if err := mem.Take(int64(p.cols*p.mcuBlocks())*(blockBytes+64) + int64(p.width)*4 + int64(len(p.scans))*scanBytes); err != nil {
		return nil, err
	}
	m := &Image{Width: p.width, Height: p.height, Channels: len(p.components), Model: container.YCbCr, p: p, data: data}
	m.readApplicationData()
	return m, nil
}

func (m *Image) readApplicationData() {
	const markerEXIF, markerAdobe = 0xe1, 0xee
	switch c := m.p.components; {
	case len(c) < 3:
		m.Model = container.Grey
	case len(c) == 4:
		m.Model = container.CMYK
	case c[0].id == 'R' && c[1].id == 'G':
		m.Model = container.RGB
	}
	for at := nextMarker(m.data, 2); m.data[at+1] != markerScan; { // parse has checked these segments
		marker, end := m.data[at+1], at+2+int(binary.BigEndian.Uint16(m.data[at+2:]))
		body := m.data[at+4 : end]
		switch exif, isEXIF := bytes.CutPrefix(body, []byte("Exif\x00\x00")); {
		case marker == markerBaseline, marker == markerExtended, marker == markerProgressive:
			m.depth = min(max(int(body[0]), 8), 16)
		case marker == markerEXIF && isEXIF && m.EXIF == nil:
			m.EXIF = exif
		case marker != markerAdobe || len(body) < 12 || !bytes.HasPrefix(body, []byte("Adobe")):
		case body[11] == 0 && m.Channels == 3:
			m.Model = container.RGB
		case body[11] == 2 && m.Channels == 4:
			m.Model = container.YCbCr
		}
		at = nextMarker(m.data, end)
	}
}

// Rows yields the picture at n eighths of its size, where n is 1, 2, 4 or 8. The
// channels of a pixel lie side by side. A row is valid until the next.
func (m *Image) Rows(n int) iter.Seq[[]uint8] {
	return func(yield func([]uint8) bool) {
		p, basis := m.p, reducedBasis(n)
		var readers []*scanReader
		for _, s := range p.scans {
			if data := m.data[s.start:s.end]; s.first == 0 || n > 1 {
				readers = append(readers, &scanReader{cursor: cursor{scan: s}, all: data, bitReader: bitReader{data: data}})
			}
		}
		w, planes := p.newWindow(), make([][]uint8, len(p.components))
		for i, c := range p.components {
			planes[i] = make([]uint8, c.cols*c.v*n*n)
		}
		line, left := make([]uint8, ceilDiv(m.Width*n, 8)*m.Channels), ceilDiv(m.Height*n, 8)
		for row := range p.rows {
			for _, r := range readers {
				r.pads, r.restarts, r.breaks = nil, 0, nil
				if len(r.data) > 0 || r.bits != 0 || r.run > 0 || row == p.rows-1 { // else it is cut off, and the rest stays grey
					r.walk(p, w, row, r)
				}
			}
			for i, c := range p.components {
				for j := range w[i] {
					m.transform(&w[i][j], c, basis, planes[i][(j/c.cols*c.cols*n+j%c.cols)*n:])
				}
				clear(w[i])
			}
			for y := 0; y < p.maxV*n && left > 0; y, left = y+1, left-1 {
				for i, c := range p.components {
					plane := planes[i][y*c.v/p.maxV*c.cols*n:]
					for x := range len(line) / m.Channels {
						line[x*m.Channels+i] = plane[x*c.h/p.maxH]
					}
				}
				if !yield(line) {
					return
				}
			}
		}
	}
}

// reducedBasis returns, for each of n samples, the mean of each frequency's cosine over it.
func reducedBasis(n int) [][8]float32 {
	basis := make([][8]float32, n)
	for x := range 8 {
		for u := range 8 {
			v := math.Cos(float64((2*x+1)*u)*math.Pi/16) / 2
			if u == 0 {
				v /= math.Sqrt2
			}
			basis[x*n/8][u] += float32(v * float64(n) / 8)
		}
	}
	return basis
}

// transform writes a block's samples into a plane of c.
func (m *Image) transform(b *block, c *component, basis [][8]float32, plane []uint8) {
	n := len(basis)
	var across [8][8]float32 // by vertical frequency and x
	for left := b.nonzero | 1; left != 0; left &= left - 1 {
		k := bits.TrailingZeros64(left)
		value, at := float32(b.coef[k])*float32(c.quant[k]), container.Zigzag[k]
		for x := range n {
			across[at.V][x] += value * basis[x][at.U]
		}
	}
	scale := 1 / float32(int(1)<<(m.depth-8))
	for y := range n {
		for x := range n {
			var sum float32
			for v := range 8 {
				sum += across[v][x] * basis[y][v]
			}
			plane[y*c.cols*n+x] = uint8(min(max(sum*scale+128.5, 0), 255))
		}
	}
}
