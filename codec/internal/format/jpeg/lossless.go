package jpeg

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/pack"
	"github.com/edged/edged/codec/internal/format/internal/replay"
	"github.com/edged/edged/codec/internal/format/internal/rest"
)

const markerLossless = 0xc3

// Lossless is the container.Format for lossless JPEG (ITU-T T.81, annex H), as
// DICOM and DNG hold it. Its fields say what the file around it knows of the samples.
type Lossless struct {
	Signed bool
	// MosaicWidth is the width of the colour mosaic whose rows the samples are, or 0.
	MosaicWidth int
}

// Name returns "ljpeg".
func (Lossless) Name() string { return "ljpeg" }

// Match reports whether head starts like a JPEG.
func (Lossless) Match(head []byte) bool { return bytes.HasPrefix(head, signature) }

// Split takes the file apart. The result is never lossy.
func (l Lossless) Split(file *io.SectionReader, _ container.Options, mem *container.Allowance) (*container.Parts, error) {
	if err := mem.Take(file.Size()); err != nil {
		return nil, err
	}
	data := make([]byte, file.Size())
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, file.Size()), data); err != nil {
		return nil, fmt.Errorf("reading the JPEG: %w", err)
	}
	l.MosaicWidth = min(max(l.MosaicWidth, 0), container.MaxSide)
	p, err := l.parse(data, mem)
	if err != nil {
		return nil, err
	}
	header, scan := data[:p.start], data[p.start:]
	if p.shape.Samples()/8 > int64(len(scan)) { // each sample has a code
		return nil, errScan
	}
	if p.raster, err = container.NewBandedRaster(p.shape, mem); err != nil {
		return nil, err
	}
	if !p.read(scan) {
		return nil, errScan
	}
	same, err := replay.Same(bytes.NewReader(scan), p.write)
	if err != nil || int64(nextMarker(scan, 0))-same > same/10+16 {
		return nil, errScan
	}
	out := rest.NewWriter(mem)
	out.Int(int64(min(p.flip, 1)))
	out.Int(int64(l.MosaicWidth))
	out.Bytes(header)
	out.Int(same)
	out.Raw(scan[same:])
	parts := &container.Parts{Version: 2, Rasters: []*container.Raster{p.raster}}
	parts.Rest, err = out.Finish()
	return parts, err
}

// Join writes the file that Split took apart.
func (Lossless) Join(w io.Writer, parts *container.Parts, mem *container.Allowance) error {
	in := rest.NewReader(parts.Rest)
	l := Lossless{Signed: in.Int(1) == 1, MosaicWidth: int(in.Int(container.MaxSide))}
	header, same := in.Bytes(), in.Int(1<<48)
	p, err := l.parse(header, mem)
	if err != nil {
		return errors.Join(in.Err(), err)
	}
	if in.Err() != nil || len(parts.Rasters) != 1 || parts.Rasters[0].Shape != p.shape {
		return rest.ErrMismatch
	}
	p.raster = parts.Rasters[0]
	if _, err := w.Write(header); err != nil {
		return err
	}
	return replay.Write(w, same, in.Raw(in.Len()), p.write)
}

// A losslessPicture is one scan of all components, none of them subsampled.
type losslessPicture struct {
	start       int // of the scan's data
	rows        int
	tables      []*huffman // by component
	predictor   byte
	middle      uint16 // the prediction where there is no neighbour
	restartRows int

	shape       container.Shape
	raster      *container.Raster
	flip        uint16 // offsets a signed sample
	mosaicWidth int
	row, above  []uint16
	flipped     []uint16
}

func (l Lossless) parse(file []byte, mem *container.Allowance) (*losslessPicture, error) {
	if !bytes.HasPrefix(file, signature) {
		return nil, errMarkers
	}
	var p parser
	var precision int
	for at := nextMarker(file, 2); at+4 <= len(file); {
		marker, end := file[at+1], at+2+int(binary.BigEndian.Uint16(file[at+2:]))
		if end < at+4 || end > len(file) {
			break
		}
		var err error
		switch body := file[at+4 : end]; marker {
		case markerScan:
			return l.scan(&p, body, precision, end, mem)
		case markerLossless:
			if err = p.frame(body); err == nil {
				precision = int(body[0])
			}
		case markerHuffman, markerInterval:
			err = p.segment(marker, body)
		}
		if err != nil {
			return nil, err
		}
		at = nextMarker(file, end)
	}
	return nil, errMarkers
}

func (l Lossless) scan(frame *parser, body []byte, precision, start int, mem *container.Allowance) (*losslessPicture, error) {
	count := len(frame.components)
	if count == 0 || len(body) != 4+2*count || frame.maxH*frame.maxV > 1 || frame.interval%frame.width != 0 {
		return nil, errors.New("the lossless JPEG is subsampled, or has several scans")
	}
	p := &losslessPicture{start: start, rows: frame.height, predictor: body[len(body)-3], restartRows: frame.interval / frame.width}
	depth := precision - int(body[len(body)-1]&15)
	if depth < 1 || precision > 16 || p.predictor < 1 || p.predictor > 7 {
		return nil, errMarkers
	}
	for i := range count {
		p.tables = append(p.tables, newHuffman(frame.huffman[0][body[2+2*i]>>4&3]))
	}
	if p.middle = 1 << (depth - 1); l.Signed {
		p.flip = p.middle
	}
	// Encoders do not always keep to the precision that they state.
	p.shape = container.Shape{Width: frame.width, Height: frame.height, Channels: count, Depth: (depth + 7) &^ 7}
	samples := frame.width * count
	if w := l.MosaicWidth; w > 0 && w%2 == 0 && samples%w == 0 && samples/w <= 4 && samples/w*p.rows%2 == 0 {
		p.mosaicWidth, p.shape = w, pack.MosaicShape(w, samples/w*p.rows, p.shape.Depth)
	}
	if err := errors.Join(p.shape.Check(), mem.Take(int64(samples)*(3*2+2*4)+scanBytes)); err != nil {
		return nil, err
	}
	p.row, p.above, p.flipped = make([]uint16, samples), make([]uint16, samples), make([]uint16, samples)
	return p, nil
}

// move calls Place.Store or Place.Load for the samples of a row.
func (p *losslessPicture) move(y int, samples []uint16, move func(pack.Place, *container.Raster, []uint16)) {
	w := p.mosaicWidth
	if w == 0 {
		move(pack.Line(p.raster, 0, y), p.raster, samples)
		return
	}
	for i, n := 0, len(samples)/w; i < n; i++ {
		move(pack.Mosaic(p.raster, 0, y*n+i), p.raster, samples[i*w:][:w])
	}
}

// fresh reports whether a row is the first, or follows a restart marker.
func (p *losslessPicture) fresh(y int) bool {
	return y == 0 || p.restartRows > 0 && y%p.restartRows == 0
}

// predict returns the prediction for the ith sample of p.row.
func (p *losslessPicture) predict(i int, fresh bool) uint16 {
	left := i - len(p.tables)
	switch {
	case left < 0 && fresh:
		return p.middle
	case left < 0:
		return p.above[i]
	case fresh || p.predictor == 1:
		return p.row[left]
	}
	a, b, c := int32(p.row[left]), int32(p.above[i]), int32(p.above[left])
	return uint16([8]int32{2: b, c, a + b - c, a + (b-c)>>1, b + (a-c)>>1, (a + b) >> 1}[p.predictor&7])
}

// read fills the raster. It is lenient, because the scan is written again and compared.
func (p *losslessPicture) read(scan []byte) bool {
	r := bitReader{data: scan}
	for y := 0; y < p.rows && !r.failed; y++ {
		fresh := p.fresh(y)
		if fresh && y > 0 {
			r = bitReader{data: r.data[min(2, len(r.data)):]}
		}
		for i := 0; i < len(p.row); {
			for _, table := range p.tables {
				change := int32(1 << 15) // whose size is 16, and which has no further bits
				if size := r.symbol(table); size < 16 {
					change = r.signed(size)
				}
				p.row[i] = p.predict(i, fresh) + uint16(change)
				p.flipped[i] = p.row[i] ^ p.flip
				i++
			}
		}
		p.move(y, p.flipped, pack.Place.Store)
		p.row, p.above = p.above, p.row
	}
	return !r.failed
}

func (p *losslessPicture) write(out io.Writer) error {
	var w bitWriter
	pad := func() {
		w.put(1<<(-w.count%8)-1, -w.count%8)
		w.drain()
	}
	for y := range p.rows {
		fresh := p.fresh(y)
		if fresh && y > 0 {
			pad()
			w.out = append(w.out, 0xff, markerRestart+byte((y/p.restartRows-1)%8))
		}
		p.move(y, p.row, pack.Place.Load)
		for i := 0; i < len(p.row); {
			for _, table := range p.tables {
				p.row[i] ^= p.flip
				change := int32(int16(p.row[i] - p.predict(i, fresh)))
				size := uint(bits.Len32(uint32(abs(change))))
				w.symbol(table, size, abs(change)^change>>31, size%16)
				i++
			}
		}
		if y == p.rows-1 {
			pad()
		}
		if w.failed {
			return errScan
		}
		if _, err := out.Write(w.out); err != nil {
			return err
		}
		w.out, p.row, p.above = w.out[:0], p.above, p.row
	}
	return nil
}
