package recall

import (
	"bytes"
	"image"
	"math/bits"

	"github.com/edged/edged/codec/internal/entropy"
)

// Layers is how many pictures a history has. The first is the latest. Each of the
// others holds, block by block, what the one before it held before it last changed.
const Layers = 4

// blockSide is the size of the squares that are said to have changed or not.
const blockSide = 16

// A Format describes pictures that are held as bytes, row by row. A sample of
// over 8 bits is a little-endian pair.
type Format struct{ Width, Height, Channels, Depth int }

func (f Format) pixelBytes() int { return f.Channels * ((f.Depth + 7) / 8) }

func (f Format) blocks() (cols, rows int) {
	return (f.Width + blockSide - 1) / blockSide, (f.Height + blockSide - 1) / blockSide
}

func (f Format) block(col, row int) image.Rectangle {
	return image.Rect(col*blockSide, row*blockSide, min((col+1)*blockSide, f.Width), min((row+1)*blockSide, f.Height))
}

// span returns the bytes of one row of an area.
func (f Format) span(picture []byte, area image.Rectangle, y int) []byte {
	return picture[(y*f.Width+area.Min.X)*f.pixelBytes():][:area.Dx()*f.pixelBytes()]
}

// differences says for each block whether two pictures differ in it.
func (f Format) differences(a, b []byte) []bool {
	cols, rows := f.blocks()
	differs, whole := make([]bool, cols*rows), image.Rect(0, 0, f.Width, f.Height)
	for y := range f.Height {
		if bytes.Equal(f.span(a, whole, y), f.span(b, whole, y)) {
			continue
		}
		for col, known := range differs[y/blockSide*cols:][:cols] {
			area := f.block(col, y/blockSide)
			differs[y/blockSide*cols+col] = known || !bytes.Equal(f.span(a, area, y), f.span(b, area, y))
		}
	}
	return differs
}

func (f Format) get(picture []byte, at int) (p pixel) {
	if f.Depth > 8 {
		for i, b := range picture[2*at*f.Channels:][:2*f.Channels] {
			p |= pixel(b) << (8 * i)
		}
		return p
	}
	for i, b := range picture[at*f.Channels:][:f.Channels] {
		p |= pixel(b) << (16 * i)
	}
	return p
}

func (f Format) set(picture []byte, at int, p pixel) {
	size := f.pixelBytes()
	for i := range size {
		picture[at*size+i] = byte(p >> (i * 16 * f.Channels / size))
	}
}

// Suits reports whether Sequel may be the coder for a picture that follows last,
// and whether it surely is. That goes by how little has changed, and by how much
// of what has is flat.
func (f Format) Suits(picture, last []byte) (maybe, surely bool) {
	cols, rows := f.blocks()
	changed, flat, probes := 0, 0, 0
	for i, differs := range f.differences(picture, last) {
		if !differs {
			continue
		}
		area := f.block(i%cols, i/cols)
		changed++
		for x, y := area.Min.X+1, area.Min.Y+1; x < area.Max.X && y < area.Max.Y; x, y = x+2, y+2 {
			at := y*f.Width + x
			if probes++; f.get(picture, at) == f.get(picture, at-1) && f.get(picture, at) == f.get(picture, at-f.Width) {
				flat++
			}
		}
	}
	surely = 16*changed < cols*rows
	return surely || 4*flat > probes, surely
}

// SequelMemory is about how many bytes Sequel takes, besides the histories.
func (f Format) SequelMemory() int64 {
	return Memory(f.Width, f.Height) + 8<<slotBits(f.Width*f.Height) + int64(f.Width)*int64(f.Height)/32
}

// A sequel is the coding of a picture that follows others.
type sequel struct {
	Format
	bits    entropy.Coder
	terms   *entropy.Terms
	tops    []int
	history [][]byte
	picture []byte // starts as the last one, and is overwritten as it is coded
	rows    [reach + 1][]pixel
	memory  memory
	speller speller

	// places holds, for each slot of the largest pattern, where it was last seen.
	places []place
	// copied is how far from this pixel lies what seems to have been moved or
	// repeated here, and hits how many edges it has got right.
	copied place
	hits   int
}

// A place is a pixel of a layer of the history, or of the picture itself.
type place struct{ layer, at int32 }

// Sequel writes a picture that follows a history, or reads one if picture is nil.
// It trains terms, and returns the next history, which starts with the picture.
// Whatever the stream holds, no new sample is read as greater than the depth allows.
func (f Format) Sequel(c entropy.Coder, terms *entropy.Terms, history [][]byte, picture []byte) [][]byte {
	s := &sequel{Format: f, bits: c, terms: terms, history: history, picture: bytes.Clone(history[0]), memory: newMemory(f.Width * f.Height), hits: -1}
	s.places = make([]place, 1<<s.memory.bits)
	for i := range s.rows {
		s.rows[i] = make([]pixel, f.Width+2*reach)
	}
	for range f.Channels {
		s.tops = append(s.tops, 1<<f.Depth-1)
	}
	cols, rows := f.blocks()
	changed := make([]bool, cols*rows)
	if picture != nil {
		changed = f.differences(picture, history[0])
	}
	// before says where each layer differs from the one before it.
	var before [Layers][]bool
	for layer := 1; layer < Layers; layer++ {
		before[layer] = f.differences(history[layer], history[layer-1])
	}
	if !s.codeChanges(changed, before[1]) {
		return history
	}
	before[0] = f.textured(history[0])
	for layer := Layers - 1; layer >= 0; layer-- {
		s.eachSpan(before[layer], history[layer], func(x, at int) { s.note(s.memory.find(&s.rows, x), x, place{int32(layer), int32(at)}) })
	}
	s.eachSpan(changed, s.picture, func(x, at int) {
		var v pixel
		if picture != nil {
			v = f.get(picture, at)
		}
		f.set(s.picture, at, s.pixel(x, at, v))
	})

	next := [][]byte{s.picture}
	for layer := 1; layer < Layers; layer++ {
		next = append(next, bytes.Clone(history[layer]))
		for i, is := range changed {
			for area, y := f.block(i%cols, i/cols), 0; is && y < area.Dy(); y++ {
				copy(f.span(next[layer], area, area.Min.Y+y), f.span(history[layer-1], area, area.Min.Y+y))
			}
		}
	}
	return next
}

// textured says for each block whether it, or the pixels just before it, have more than one colour.
func (f Format) textured(picture []byte) []bool {
	cols, rows := f.blocks()
	is, size := make([]bool, cols*rows), f.pixelBytes()
	for i := range is {
		area := f.block(i%cols, i/cols)
		area.Min = image.Pt(max(area.Min.X-reach, 0), max(area.Min.Y-reach, 0))
		first := f.span(picture, area, area.Min.Y)
		is[i] = !bytes.Equal(first[size:], first[:len(first)-size])
		for y := area.Min.Y + 1; y < area.Max.Y && !is[i]; y++ {
			is[i] = !bytes.Equal(first, f.span(picture, area, y))
		}
	}
	return is
}

// The kinds of question, which keep their contexts apart.
const (
	askBlock = iota << 24
	askOffer
)

// codeChanges writes or reads which blocks have changed, and reports whether any has.
func (s *sequel) codeChanges(changed, once []bool) (some bool) {
	cols, _ := s.blocks()
	bit := func(of []bool, i int) uint32 { return oneIf(i >= 0 && i < len(of) && of[i]) }
	for i := range changed {
		near := bit(changed, i-1) | bit(changed, i-cols)<<1 | bit(changed, i-cols+1)&oneIf(cols > 1)<<2 | bit(changed, i-cols-1)<<3
		past := bit(once, i) | bit(once, i-1)<<1 | bit(once, i-cols)<<2
		contexts := [...]uint32{askBlock | past, askBlock | near<<3 | past, askBlock | near}
		if past&1 != 0 {
			contexts[2] = askBlock | uint32(i+1)&0xfffff<<4 | near&3
		}
		changed[i] = s.bits.Summed(s.terms, contexts[:], 4, int(oneIf(changed[i]))) == 1
		some = some || changed[i]
	}
	return some
}

// eachSpan visits the pixels of some blocks row by row, with their surroundings in s.rows.
func (s *sequel) eachSpan(blocks []bool, picture []byte, visit func(x, at int)) {
	cols, _ := s.blocks()
	for y := range s.Height {
		row := blocks[y/blockSide*cols:][:cols]
		last := s.rows[reach]
		copy(s.rows[1:], s.rows[:reach])
		s.rows[0] = last
		for col := 0; col < cols; col++ {
			if !row[col] {
				continue
			}
			from := col * blockSide
			for col < cols && row[col] {
				col++
			}
			to := min(col*blockSide, s.Width)
			// Within a block's height the rows above are still there.
			for up := range 1 + reach*int(oneIf(y%blockSide == 0)) {
				for x := max(from-reach, 0); x < min(to+reach, s.Width); x++ {
					if s.rows[up][reach+x] = 0; up <= y {
						s.rows[up][reach+x] = s.get(picture, (y-up)*s.Width+x)
					}
				}
			}
			for x := from; x < to; x++ {
				visit(reach+x, y*s.Width+x)
			}
		}
	}
}

func (s *sequel) note(slots [patterns]*slot, x int, where place) {
	for _, slot := range slots {
		slot.learn(s.rows[0][x])
	}
	s.places[s.memory.largest] = where
}

// The offers of a sequel, after those of the patterns.
const (
	offerCopy = patterns + iota
	offerLast
	offerLeft
	offerAbove
	sequelOffers
)

// pixel codes the pixel at x of s.rows, which is number at of the picture.
func (s *sequel) pixel(x, at int, v pixel) pixel {
	r0, r1 := s.rows[0], s.rows[1]
	left, above, corner := r0[x-1], r1[x], r1[x-1]
	slots := s.memory.find(&s.rows, x)
	offered := [sequelOffers]pixel{offerLast: s.get(s.history[0], at), offerLeft: left, offerAbove: above}
	open := uint32(1<<offerLast | 1<<offerLeft | 1<<offerAbove)
	for i, slot := range slots {
		offered[i], open = slot.pixel, open|oneIf(slot.strength > 0)<<i
	}
	if found := s.places[s.memory.largest]; s.hits < 0 && open&1 != 0 {
		s.copied, s.hits = place{found.layer, found.at - int32(at)}, 0
	}
	if from := at + int(s.copied.at); from >= 0 && from < s.Width*s.Height {
		source := s.picture
		if s.copied.layer < Layers {
			source = s.history[s.copied.layer]
		}
		offered[offerCopy], open = s.get(source, from), open|1<<offerCopy
	}
	var kept uint32 // which neighbours are as they were
	if at > s.Width {
		for _, n := range [...]struct {
			now  pixel
			back int
		}{{left, 1}, {above, s.Width}, {corner, s.Width + 1}, {r1[x+1], s.Width - 1}} {
			kept = kept<<1 | oneIf(n.now == s.get(s.history[0], at-n.back))
		}
	}
	shape := oneIf(left == corner) | oneIf(above == corner)<<1 | oneIf(above == r1[x+1])<<2 | oneIf(left == r0[x-2])<<3 | oneIf(above == s.rows[2][x])<<4
	known, trust := open, uint32(bits.Len(uint(min(s.hits+1, 255))))

	found := false
	for tries := uint32(0); open != 0 && !found; tries = min(tries+1, 2) {
		i := bits.TrailingZeros32(open)
		if s.hits > 8 && open>>offerCopy&1 != 0 {
			i = offerCopy
		}
		var alike, strength uint32
		for j, o := range offered {
			alike |= oneIf(o == offered[i]) << j
		}
		alike &= open
		if best := bits.TrailingZeros32(alike); best < patterns {
			strength = uint32(best+1)<<3 | uint32(slots[best].strength)
		}
		ask, others := askOffer|tries<<20, alike>>patterns
		contexts := [...]uint32{
			ask | alike,
			ask | strength<<8 | uint32(bits.TrailingZeros32(known))<<4 | others>>2,
			ask | trust<<8 | others&1<<4 | alike&3,
			ask | kept<<4 | others,
			ask | shape<<4 | others,
			ask | uint32(bits.OnesCount32(alike))<<4 | uint32(bits.OnesCount32(open&^alike)),
		}
		if found = s.bits.Summed(s.terms, contexts[:], 2, int(oneIf(v == offered[i]))) == 1; found {
			v = offered[i]
		}
		open &^= alike
	}
	if !found {
		v = s.speller.spell(s.bits, s.tops, v, left, above, corner)
	}
	switch {
	case v != offered[offerCopy] && s.hits > 16:
		s.hits = 8 // one miss is forgiven
	case v != offered[offerCopy]:
		s.hits = -1
	case v != left && s.hits >= 0:
		s.hits++
	}
	r0[x] = v
	s.note(slots, x, place{Layers, int32(at)})
	return v
}

func oneIf(b bool) uint32 {
	if b {
		return 1
	}
	return 0
}
