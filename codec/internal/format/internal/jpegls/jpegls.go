// Package jpegls decodes JPEG-LS (ITU-T T.87) as DICOM uses it: without
// subsampling, mapping tables or restart markers. It serves only to show pictures.
package jpegls

import (
	"bytes"
	"errors"
	"io"

	"github.com/edged/edged/codec/container"
)

var errDamaged = errors.New("the JPEG-LS data are damaged, or of a kind that edged does not read")

const (
	startOfImage    = 0xd8
	startOfScan     = 0xda
	restartInterval = 0xdd
	startOfFrame    = 0xf7
	presets         = 0xf8
)

// Decode returns a frame's samples, offset if they are signed.
func Decode(file *io.SectionReader, signed bool, mem *container.Allowance) (r *container.Raster, err error) {
	if err := mem.Take(file.Size()); err != nil {
		return nil, err
	}
	data := make([]byte, file.Size())
	if _, err := file.ReadAt(data, 0); err != nil {
		return nil, err
	}
	var p parameters
	for done := 0; r == nil || done < r.Channels; {
		var marker byte
		var body []byte
		marker, body, data = nextSegment(data)
		word := func(i int) int { return int(body[i])<<8 | int(body[i+1]) }
		switch {
		case marker == startOfFrame && len(body) >= 6 && r == nil:
			shape := container.Shape{Depth: int(body[0]), Height: word(1), Width: word(3), Channels: int(body[5])}
			if r, err = container.NewRaster(shape, mem); err != nil {
				return nil, err
			}
		case marker == presets && len(body) >= 11 && body[0] == 1:
			p = parameters{most: word(1), thresholds: [3]int{word(3), word(5), word(7)}, reset: word(9)}
		case marker == startOfScan && r != nil && len(body) >= 6 && len(body) == 4+2*int(body[0]):
			channels := int(body[0])
			p.near = int(body[len(body)-3])
			if done+channels > r.Channels || p.most > r.Max() {
				return nil, errDamaged
			}
			s := newScan(data, p, r.Max())
			if !s.decode(r, done, channels, body[len(body)-2] == 2, signed) {
				return nil, errDamaged
			}
			data, done = s.data, done+channels
		case marker == 0, marker == startOfFrame, marker == presets, marker == startOfScan, marker == restartInterval,
			bytes.HasPrefix(body, []byte("mrfx")) && !bytes.HasSuffix(body, []byte{0}): // a colour transform
			return nil, errDamaged
		}
	}
	return r, nil
}

// nextSegment passes over anything before the next marker. That is 0 if there is none.
func nextSegment(data []byte) (marker byte, body, rest []byte) {
	for ; len(data) >= 4; data = data[1:] {
		if marker = data[1]; data[0] != 0xff || marker < 0x80 || marker == 0xff || marker == startOfImage {
			continue
		}
		end := 2 + int(data[2])<<8 + int(data[3])
		if end < 4 || end > len(data) {
			break
		}
		return marker, data[4:end], data[end:]
	}
	return 0, nil, nil
}
