package structure

import (
	"bytes"
	"strconv"
	"strings"
)

const jpegMagic = "\xff\xd8\xff"

// jpeg follows the segments, since a thumbnail inside one has an end mark of its own.
func jpeg(r *reader) Shape {
	images, multiple := int64(0), false
	for at := r.find(2, 0xff); at >= 0; at = r.find(at, 0xff) {
		switch marker := r.big(at+1, 1); {
		case marker == 0xd9:
			images, at = images+1, at+2
			if multiple && images == 1 { // the second picture may be aligned
				at += int64(max(0, bytes.Index(r.from(at, 4096), []byte(jpegMagic))))
			}
			if r.has(at, jpegMagic) {
				continue
			}
			if multiple || images > 1 || r.written > at {
				return Shape{Kind: Extensible, Extent: images}
			}
			return Shape{Kind: Closed, Extent: images}
		case marker < 0xc0, marker == 0xff, marker >= 0xd0 && marker <= 0xd8: // these have no length
			at++
		default:
			multiple = multiple || marker == 0xe2 && r.has(at+4, "MPF\x00")
			at += 2 + max(0, r.big(at+2, 2))
		}
	}
	return unfinished
}

func png(r *reader) Shape {
	for at := int64(8); r.big(at+4, 4) > 0; at += 12 + max(0, r.big(at, 4)) {
		if r.has(at+4, "IEND\xaeB`\x82") {
			return Shape{Kind: Closed}
		}
	}
	return unfinished
}

func gif(r *reader) Shape {
	palette := func(flags int64) int64 { return (flags >> 7 & 1) * 3 << (flags&7 + 1) }
	for at := 13 + palette(r.big(10, 1)); ; at++ {
		switch r.big(at, 1) {
		case ';':
			return Shape{Kind: Closed}
		case '!':
			at += 2
		case ',':
			at += 11 + palette(r.big(at+9, 1))
		default:
			return unfinished
		}
		for n := r.big(at, 1); n > 0; n = r.big(at, 1) {
			at += 1 + n
		}
	}
}

// bmp goes by the picture's dimensions, since many writers get the file's size wrong.
func bmp(r *reader) Shape {
	var width, height, depth, compression int64
	switch r.little(14, 4) {
	case -1:
		return unfinished
	case 12:
		width, height, depth = r.little(18, 2), r.little(20, 2), r.little(24, 2)
	case 40, 52, 56, 64, 108, 124:
		width, height, depth, compression = r.little(18, 4), int64(int32(r.little(22, 4))), r.little(28, 2), r.little(30, 4)
	default:
		return Shape{}
	}
	length := r.little(34, 4)
	if compression == 0 || compression == 3 || compression == 6 { // plain rows, or bit fields
		length = product((width*depth+31)/32*4, max(height, -height))
	}
	if length == 0 || !r.holds(r.little(10, 4), length) {
		return unfinished
	}
	return Shape{Kind: Closed}
}

// netpbm reads P1 to P7. A file may hold one image after another.
func netpbm(r *reader) Shape {
	if !isNetpbm(r, 0) {
		if r.size <= 2 {
			return unfinished
		}
		return Shape{}
	}
	w, images := &words{reader: r}, int64(0)
	for ; isNetpbm(r, w.at); images++ {
		magic := w.next()
		var width, height int64
		depth, top := int64(1), int64(1)
		if magic == "P7" {
			fields := map[string]*int64{"WIDTH": &width, "HEIGHT": &height, "DEPTH": &depth, "MAXVAL": &top}
			for word := w.next(); word != "ENDHDR" && word != ""; word = w.next() {
				if field := fields[word]; field != nil {
					*field = w.integer()
				}
			}
		} else if width, height = w.integer(), w.integer(); magic != "P1" && magic != "P4" {
			top = w.integer()
		}
		if magic == "P3" || magic == "P6" {
			depth = 3
		}
		length := product(width, height, depth, min(top/256+1, 2))
		switch {
		case w.at > r.size:
			return unfinished
		case length <= 0:
			return Shape{}
		case magic <= "P3":
			return w.samples(product(width, height, depth), magic == "P1")
		case magic == "P4":
			length = product((width+7)/8, height)
		}
		if !r.holds(w.at, length) {
			return unfinished
		}
		w.at += length
	}
	return Shape{Kind: Extensible, Extent: images}
}

func isNetpbm(r *reader, at int64) bool {
	digit, next := r.big(at+1, 1), r.big(at+2, 1)
	return r.has(at, "P") && digit >= '1' && digit <= '7' && (isSpace(next) || next == '#')
}

func isSpace(c int64) bool { return c == ' ' || c >= '\t' && c <= '\r' }

// words reads the text of a Netpbm file.
type words struct {
	*reader
	at int64 // past the file's size once a read has met its end
}

// next returns the start of the next word, and passes the space that ends it.
func (w *words) next() string {
	var word []byte
	for {
		c := w.big(w.at, 1)
		if c == '#' {
			w.at = w.find(w.at, '\n')
			c = w.big(w.at, 1)
		}
		w.at++
		switch {
		case c < 0:
			w.at = w.size + 1
			return string(word)
		case isSpace(c) && len(word) > 0:
			return string(word)
		case !isSpace(c) && len(word) < 16:
			word = append(word, byte(c))
		}
	}
}

func (w *words) integer() int64 { return integer(w.next()) }

// samples checks that n samples follow as text. Bits need no space between them.
func (w *words) samples(n int64, bits bool) Shape {
	for inWord := false; n > 0; w.at++ {
		c := w.big(w.at, 1)
		if c <= 0 {
			return unfinished
		}
		if !isSpace(c) && (bits || !inWord) {
			n--
		}
		inWord = !isSpace(c)
	}
	return Shape{Kind: Extensible, Extent: 1}
}

// integer returns 0 for text that is no number.
func integer(text string) int64 {
	n, _ := strconv.ParseInt(strings.Trim(text, " \x00"), 10, 64)
	return n
}

// fits reads one header and its data after another. Both are padded to whole blocks.
func fits(r *reader) Shape {
	const card, block = 80, 2880
	padded := func(n int64) int64 { return (n + block - 1) / block * block }
	units := int64(0)
	for at := int64(0); at == 0 || r.has(at, "XTENSION"); units++ {
		bits, samples, extra, groups := int64(0), int64(1), int64(0), int64(1)
		for ; !r.has(at, "END     "); at += card {
			line := r.from(at, card)
			if len(line) < card {
				return unfinished
			}
			text, _, _ := strings.Cut(string(line[10:card]), "/")
			switch key, value := strings.TrimSpace(string(line[:8])), integer(text); {
			case key == "BITPIX":
				bits = max(value, -value)
			case key == "PCOUNT":
				extra = value
			case key == "GCOUNT":
				groups = value
			case key == "NAXIS":
				samples = min(value, 1)
			case strings.HasPrefix(key, "NAXIS"):
				samples = product(samples, value)
			}
		}
		at = padded(at + card)
		length := product(bits/8, groups, extra+samples)
		if !r.holds(at, length) { // some writers leave out the last padding
			return unfinished
		}
		at += padded(length)
	}
	return Shape{Kind: Extensible, Extent: units}
}
