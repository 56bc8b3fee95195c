package codec

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
)

// AuditSamples is how many samples a receipt holds.
const AuditSamples = 128

// Samples are the values at the positions that a challenge picks.
type Samples struct {
	Values   []uint16 // what an honest receiver holds
	Original []uint16 // what the sender's file holds; nil on the receiver
	Max      []uint16 // the full scale of each
}

// Sample returns the samples that challenge picks, and none of an empty file.
// It follows Content, and takes the same file.
//
// Each position comes from the SHA-256 of the challenge and its number, read as
// four big-endian draws. The first picks a byte of an unsplit file, or a sample
// of all pages. For an odd number on a page with text, the others then pick a
// text patch of that page, a pixel in it and a channel.
func (r *Result) Sample(challenge [32]byte, file *io.SectionReader) (s Samples, err error) {
	defer survive(&err)
	var total int64
	text := make([][]int, len(r.pages))
	for i, p := range r.pages {
		total, text[i] = total+p.Raster.Samples(), p.TextPatches()
	}
	var b [1]byte
	numbered := append(challenge[:], 0)
	for i := 0; i < AuditSamples && file.Size() > 0; i++ {
		numbered[len(challenge)] = byte(i)
		hash := sha256.Sum256(numbered)
		draw := func(k int, among int64) int64 { return int64(binary.BigEndian.Uint64(hash[8*k:]) % uint64(among)) }
		if total == 0 {
			if n, err := file.ReadAt(b[:], draw(0, file.Size())); n == 0 {
				return Samples{}, fmt.Errorf("reading the file: %w", err)
			}
			s.Values, s.Original, s.Max = append(s.Values, uint16(b[0])), append(s.Original, uint16(b[0])), append(s.Max, 255)
			continue
		}
		at, n := draw(0, total), 0
		for ; at >= r.pages[n].Raster.Samples(); n++ {
			at -= r.pages[n].Raster.Samples()
		}
		raster, index := r.pages[n].Raster, int(at)
		if i%2 == 1 && text[n] != nil {
			area := r.pages[n].PatchArea(text[n][draw(1, int64(len(text[n])))])
			pixel := int(draw(2, int64(area.Dx()*area.Dy())))
			index = raster.Index(area.Min.X+pixel%area.Dx(), area.Min.Y+pixel/area.Dx(), int(draw(3, int64(raster.Channels))))
		}
		y, x := index/(raster.Width*raster.Channels), index%(raster.Width*raster.Channels)
		s.Values, s.Max = append(s.Values, raster.Row(y).At(x)), append(s.Max, uint16(raster.Max()))
		if r.sender {
			s.Original = append(s.Original, r.originals[n].Row(y).At(x))
		}
	}
	if !r.sender {
		s.Original = nil
	}
	return s, nil
}
