package structure

import (
	"bytes"
	"image"
	stdjpeg "image/jpeg"
	"io"
)

// LacksOnlyEndMark reports whether an Unfinished file is a JPEG of one sequential
// scan with all its blocks, as some cameras write it. It reads every code of the scan.
func LacksOnlyEndMark(file *io.SectionReader, shape Shape) bool {
	var s scan
	// A frame of Motion JPEG leaves out the standard tables, which any JPEG of the standard library has.
	var stock bytes.Buffer
	_ = stdjpeg.Encode(&stock, image.NewRGBA(image.Rect(0, 0, 1, 1)), nil)
	s.open(bytes.NewReader(stock.Bytes()), int64(stock.Len()))
	// Zeros at the end are padding, and would read as valid codes. The last codes may end in a few, though.
	if !s.open(file, min(file.Size(), shape.Written+2)) {
		return false
	}
	for mcu := range s.mcus {
		if s.interval > 0 && mcu%s.interval == 0 && mcu > 0 {
			s.at, s.left = s.at+2, 0 // past the restart marker
		}
		for _, tables := range s.blocks {
			s.bits(s.symbol(tables>>4&3) & 15)
			for k := int64(1); k < 64 && !s.ended; k++ {
				code := s.symbol(4 | tables&3)
				if code&15 == 0 && code != 0xf0 {
					break
				}
				k += code >> 4
				s.bits(code & 15)
			}
		}
		if s.ended {
			return false
		}
	}
	return s.mcus > 0
}

// A scan reads a JPEG's Huffman codes, and keeps none.
type scan struct {
	*reader
	tables         [8][]byte // as in a DHT segment; those for DC first
	blocks         []int64   // the table selectors of each block in an MCU
	mcus, interval int64

	at, current, left int64 // the next byte, the last, and its unread bits
	ended             bool
}

// open reads up to the first scan, and reports whether that is sequential and the only one.
func (s *scan) open(file io.ReaderAt, size int64) bool {
	s.reader, s.blocks = &reader{file: file, size: size, store: make([]byte, min(size, bufferSize))}, nil
	frame := int64(-1)
	for at := int64(2); s.has(0, jpegMagic) && s.big(at, 1) == 0xff; {
		end := at + 2 + max(2, s.big(at+2, 2))
		switch s.big(at+1, 1) {
		case 0xff:
			end = at + 1
		case 0xc0, 0xc1:
			frame = at + 4
		case 0xdd:
			s.interval = s.big(at+4, 2)
		case 0xc4:
			for at += 4; at < end && s.holds(at, 17); {
				selector, n := s.big(at, 1), 16
				for i := range int64(16) {
					n += int(max(0, s.big(at+1+i, 1)))
				}
				table := s.from(at+1, n)
				if len(table) < n {
					return false
				}
				s.tables[selector>>2&4|selector&3], at = bytes.Clone(table[:n]), at+1+int64(n)
			}
		case 0xda:
			s.at = end
			return frame > 0 && s.holds(at, end-at) && s.layOut(frame, at+4)
		}
		at = end
	}
	return false
}

func (s *scan) layOut(frame, header int64) bool {
	components, wide, high := s.big(frame+5, 1), int64(1), int64(1)
	for i := range components {
		sampling := s.big(frame+7+3*i, 1)
		if components == 1 {
			sampling = 0x11
		}
		wide, high = max(wide, sampling>>4), max(high, sampling&15)
		for range (sampling >> 4) * (sampling & 15) {
			s.blocks = append(s.blocks, s.big(header+2+2*i, 1))
		}
	}
	s.mcus = (s.big(frame+3, 2) + 8*wide - 1) / (8 * wide) * ((s.big(frame+1, 2) + 8*high - 1) / (8 * high))
	return len(s.blocks) > 0 && s.big(header, 1) == components
}

func (s *scan) bits(n int64) (v int64) {
	for ; s.left < n; s.left += 8 {
		b := s.big(s.at, 1)
		s.at++
		if b == 0xff { // a zero follows it
			s.at++
		}
		s.current, s.ended = s.current<<8|b&0xff, s.ended || b < 0
	}
	s.left -= n
	return s.current >> s.left & (1<<n - 1)
}

func (s *scan) symbol(selector int64) int64 {
	table, code, index := s.tables[selector], int64(0), int64(16)
	for _, count := range table[:min(16, len(table))] {
		if code = code<<1 | s.bits(1); code < int64(count) {
			return int64(table[index+code])
		}
		code, index = code-int64(count), index+int64(count)
	}
	s.ended = true
	return 0
}
