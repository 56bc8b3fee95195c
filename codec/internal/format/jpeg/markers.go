package jpeg

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/edged/edged/codec/container"
)

// Marker codes, from ITU-T T.81 table B.1.
const (
	markerBaseline    = 0xc0
	markerExtended    = 0xc1
	markerProgressive = 0xc2
	markerHuffman     = 0xc4
	markerArithmetic  = 0xc9 // the first of several
	markerRestart     = 0xd0 // the first of eight
	markerEnd         = 0xd9
	markerScan        = 0xda
	markerQuant       = 0xdb
	markerInterval    = 0xdd
)

// signature starts a picture: its first marker and half of the next.
var signature = []byte{0xff, 0xd8, 0xff}

// maxScans bounds the passes over a picture. Encoders write about ten.
const maxScans = 100

// allScans is more than any picture has.
const allScans = maxScans + 1

var (
	errMarkers = errors.New("the JPEG's headers are damaged")
	errScan    = errors.New("the JPEG's image data is damaged, cut short or unusually coded")
)

// A picture is what the headers between a start and an end marker declare.
type picture struct {
	width, height int
	progressive   bool
	components    []*component
	maxH, maxV    int // the greatest sampling factors
	cols, rows    int // in MCUs
	scans         []*scan
	stacked       bool // its restart intervals are frames
	shifted       bool // it is modelled without the low bits that its scans lack

	spectrum *container.Spectrum // where its coefficients are copied to or taken from, if anywhere
}

// A component is one colour plane.
type component struct {
	id, quantID byte
	index       int
	h, v        int       // blocks in an MCU
	cols, rows  int       // in blocks, padded to whole MCUs
	quant       [64]int32 // in zigzag order
	known       [64]byte  // 1 + the lowest bit of each coefficient that scans have given
	dc          []int16
}

// A scan is one pass over some coefficients of some components.
type scan struct {
	members     []member
	first, last int  // the band of coefficients
	shift       uint // their low bits that are left for later scans
	refines     bool
	interval    int // MCUs between restart markers, or 0
	start, end  int // where the data lies in the file
	quirks
}

// A member is a component with the tables that one scan uses for it.
type member struct {
	*component
	dcTable, acTable *huffman
}

// quirks is what the coefficients do not tell of a scan's bytes.
type quirks struct {
	size int
	// pads holds, in its low bits, the filling before each restart marker and at
	// the end. The last one repeats.
	pads []byte
	// breaks lists the blocks before which a run of empty blocks was cut short.
	breaks  []int32
	patches []patch
}

// A parser holds the tables that are in force at one point of the file.
type parser struct {
	picture
	quant    [4][64]int32
	huffman  [2][4][]byte // as the file has them, by class and number
	interval int
}

// parse reads the headers of the picture that starts at file[at]. It finds the
// same headers once the scans' data has been cut out. It stops after so many scans.
func parse(file []byte, at, scans int) (*picture, error) { return inMemory(file).parse(at, scans) }

func (s *source) parse(at, scans int) (*picture, error) {
	var p parser
	p.huffman[0][0], p.huffman[0][1] = standardHuffman[0], standardHuffman[1]
	p.huffman[1][0], p.huffman[1][1] = standardHuffman[2], standardHuffman[3]
	if !bytes.HasPrefix(s.stretch(at, len(signature)), signature) {
		return nil, errMarkers
	}
	for at = s.nextMarker(at + 2); at+4 <= s.size; {
		start := s.stretch(at, 4)
		marker, end := start[1], at+2+int(binary.BigEndian.Uint16(start[2:]))
		if marker == markerEnd {
			break
		}
		err := errMarkers
		if end >= at+4 && end <= s.size {
			err = p.segment(marker, s.stretch(at, end-at)[4:end-at])
		}
		if err != nil && len(p.scans) > 0 {
			return nil, scanError{len(p.scans)}
		} else if err != nil {
			return nil, err
		}
		at = s.nextMarker(end)
		if marker == markerScan {
			last := p.scans[len(p.scans)-1]
			last.start, last.end = end, at
		}
		if p.complete() || len(p.scans) == scans {
			break
		}
	}
	if len(p.scans) == 0 {
		return nil, errMarkers
	}
	for _, c := range p.components {
		if c.known[0] == 0 {
			return nil, errScan
		}
	}
	return &p.picture, nil
}

// complete reports that no scan could add anything, so that whatever follows
// need not make sense.
func (p *picture) complete() bool {
	for _, c := range p.components {
		if bytes.Count(c.known[:], []byte{1}) != len(c.known) {
			return false
		}
	}
	return len(p.scans) > 0
}

func (p *parser) segment(marker byte, body []byte) error {
	switch {
	case marker == markerBaseline, marker == markerExtended, marker == markerProgressive:
		p.progressive = marker == markerProgressive
		return p.frame(body)
	case marker == markerHuffman:
		return p.huffmanTables(body)
	case marker == markerQuant:
		return p.quantTables(body)
	case marker == markerScan:
		return p.scan(body)
	case marker == markerInterval:
		if len(body) != 2 {
			return errMarkers
		}
		p.interval = int(binary.BigEndian.Uint16(body))
	case marker&0xf0 == 0xc0 && marker >= markerArithmetic:
		return errors.New("the JPEG is arithmetic-coded")
	case marker&0xf0 == 0xc0:
		return errors.New("the JPEG is hierarchical, or lossless in a way that edged does not split")
	}
	return nil
}

func (p *parser) frame(body []byte) error {
	if p.components != nil || len(body) < 6 || len(body) != 6+3*int(body[5]) {
		return errMarkers
	}
	p.height, p.width = int(binary.BigEndian.Uint16(body[1:])), int(binary.BigEndian.Uint16(body[3:]))
	count := int(body[5])
	if p.width == 0 || p.height == 0 || count < 1 || count > 4 {
		return fmt.Errorf("a JPEG of %d×%d with %d components is not supported", p.width, p.height, count)
	}
	for i := range count {
		b := body[6+3*i:]
		c := &component{id: b[0], index: i, h: int(b[1] >> 4), v: int(b[1] & 15), quantID: b[2]}
		if c.h < 1 || c.h > 4 || c.v < 1 || c.v > 4 || c.quantID > 3 {
			return errMarkers
		}
		if count == 1 {
			c.h, c.v = 1, 1
		}
		p.maxH, p.maxV = max(p.maxH, c.h), max(p.maxV, c.v)
		p.components = append(p.components, c)
	}
	p.cols, p.rows = ceilDiv(p.width, 8*p.maxH), ceilDiv(p.height, 8*p.maxV)
	for _, c := range p.components {
		c.cols, c.rows = p.cols*c.h, p.rows*c.v
	}
	return nil
}

func (p *parser) quantTables(body []byte) error {
	for len(body) > 0 {
		width, id := 1+int(body[0]>>4), body[0]&15
		if width > 2 || id > 3 || len(body) < 1+64*width {
			return errMarkers
		}
		for k := range 64 {
			p.quant[id][k] = int32(body[1+k])
			if width == 2 {
				p.quant[id][k] = int32(binary.BigEndian.Uint16(body[1+2*k:]))
			}
		}
		body = body[1+64*width:]
	}
	return nil
}

func (p *parser) huffmanTables(body []byte) error {
	for len(body) > 0 {
		class, id := body[0]>>4, body[0]&15
		if class > 1 || id > 3 || len(body) < 17 {
			return errMarkers
		}
		end := 17
		for _, count := range body[1:17] {
			end += int(count)
		}
		if end > len(body) || end > 17+256 {
			return errMarkers
		}
		p.huffman[class][id], body = bytes.Clone(body[1:end]), body[end:]
	}
	return nil
}

func (p *parser) scan(body []byte) error {
	if len(body) < 6 || len(body) != 4+2*int(body[0]) || len(p.scans) == maxScans {
		return errMarkers
	}
	s := &scan{last: 63, interval: p.interval}
	var before byte // what known must hold for the scan to follow on
	if p.progressive {
		b := body[len(body)-3:]
		s.first, s.last, s.shift, s.refines = int(b[0]), int(b[1]), uint(b[2]&15), b[2]>>4 != 0
		if s.first > s.last || s.last > 63 || s.shift > 13 || s.first == 0 && s.last != 0 || s.first > 0 && body[0] != 1 {
			return errMarkers
		}
		if s.refines {
			before = byte(s.shift) + 2
		}
	}
	for b := body[1 : len(body)-3]; len(b) > 0; b = b[2:] {
		m := member{component: p.awaiting(b[0], s.first, before)}
		if m.component == nil {
			return errMarkers
		}
		for k := s.first; k <= s.last; k++ {
			if m.known[k] != before {
				return errMarkers
			}
			m.known[k] = byte(s.shift) + 1
			m.quant[k] = max(p.quant[m.quantID][k], 1)
		}
		if s.first == 0 && !s.refines {
			m.dcTable = newHuffman(p.huffman[0][b[1]>>4&3])
		}
		if s.last > 0 {
			m.acTable = newHuffman(p.huffman[1][b[1]&3])
		}
		s.members = append(s.members, m)
	}
	p.scans = append(p.scans, s)
	return nil
}

// awaiting finds a component by its ID and by how far its coefficient k has come,
// since some encoders give all components the same ID.
func (p *picture) awaiting(id byte, k int, known byte) *component {
	for _, c := range p.components {
		if c.id == id && c.known[k] == known {
			return c
		}
	}
	return nil
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
