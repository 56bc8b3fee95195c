// Package fits finds the images in FITS files, as astronomical cameras write them.
package fits

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/nest"
	"github.com/edged/edged/codec/internal/format/tiff"
)

// A file is a row of units. Each is a header of cards and then data, both
// filled up to whole blocks.
const (
	cardSize  = 80
	blockSize = 36 * cardSize
	maxAxes   = 9
)

// Format is the container for FITS.
var Format container.Format = &nest.Shell{
	Route:   "fits",
	Matches: func(head []byte) bool { return bytes.HasPrefix(head, []byte("SIMPLE  =")) },
	Empty:   errors.New("the FITS file holds no image of 8 or 16 bits"),
}

// Find is the nest.Finder for FITS. The planes of a cube lie one below the other,
// unless there are three, which are taken for colours.
func Find(file *io.SectionReader, _ *container.Allowance) (found nest.Found, _ error) {
	for at := int64(0); len(found.Spans) < container.MaxRasters; {
		h, data := readHeader(file, at)
		size, ok := h.dataSize(file.Size() - data)
		if !ok {
			break
		}
		bits, width := h.number("BITPIX", 0), h.number("NAXIS1", 0)
		if (at == 0 || h["XTENSION"] == "IMAGE") && (bits == 8 || bits == 16) && size > 0 && width > 0 {
			strip := tiff.Strip{
				Width: width, Height: size / (width * bits / 8), Samples: 1, Bits: bits,
				Signed: bits == 16, Mosaic: h["BAYERPAT"] != "",
			}
			if h.number("NAXIS", 0) == 3 && h.number("NAXIS3", 0) == 3 {
				strip.Planar, strip.Samples, strip.Height = true, 3, strip.Height/3
			}
			found.Spans = append(found.Spans, strip.Span(nest.Piece{Offset: data, Size: size}))
		}
		at = data + (size+blockSize-1)/blockSize*blockSize
	}
	return found, nil
}

// A header holds the values of the keywords that describe a unit's data.
type header map[string]string

// readHeader also returns where the data start. It returns nil if there is no header.
func readHeader(file *io.SectionReader, at int64) (header, int64) {
	h, block := header{}, make([]byte, blockSize)
	for {
		if n, _ := file.ReadAt(block, at); n < blockSize {
			return nil, 0
		}
		at += blockSize
		for cards := block; len(cards) > 0; cards = cards[cardSize:] {
			switch key := string(bytes.TrimSpace(cards[:8])); strings.TrimRight(key, "123456789") {
			case "END":
				return h, at
			case "XTENSION", "BITPIX", "NAXIS", "PCOUNT", "GCOUNT", "BAYERPAT":
				value, _, _ := strings.Cut(string(cards[9:cardSize]), "/")
				h[key] = strings.Trim(value, " '")
			}
		}
	}
}

func (h header) number(key string, otherwise int64) int64 {
	if v, err := strconv.ParseInt(h[key], 10, 32); err == nil {
		return v
	}
	return otherwise
}

// dataSize counts the bytes of the unit's data, and reports whether they are at most limit.
func (h header) dataSize(limit int64) (int64, bool) {
	axes, bits := h.number("NAXIS", -1), h.number("BITPIX", 0)
	if axes < 0 || axes > maxAxes {
		return 0, false
	}
	size := min(axes, 1)
	times := func(n int64) bool {
		fits := n == 0 || n > 0 && size >= 0 && size <= limit/n
		size *= n
		return fits
	}
	for i := range axes {
		if !times(h.number("NAXIS"+strconv.FormatInt(i+1, 10), -1)) {
			return 0, false
		}
	}
	size += h.number("PCOUNT", 0)
	ok := times(h.number("GCOUNT", 1)) && times(max(bits, -bits)/8)
	return size, ok
}
