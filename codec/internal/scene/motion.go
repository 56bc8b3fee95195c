package scene

import (
	"image"

	"github.com/edged/edged/codec/internal/entropy"
)

// motionBlock is the side of the squares of a raster that move as one, and
// maxMotion how far they can.
const motionBlock, maxMotion = 16, 63

// motion says where in the scene each block of a raster lay.
type motion struct {
	cols, rows int
	vectors    [][2]int8
}

func newMotion(width, height int) *motion {
	m := &motion{cols: ceilDiv(width, motionBlock), rows: ceilDiv(height, motionBlock)}
	m.vectors = make([][2]int8, m.cols*m.rows)
	return m
}

// at returns the vector of the block that is nearest to a sample.
func (m *motion) at(p image.Point) image.Point {
	v := m.vectors[min(max(p.Y/motionBlock, 0), m.rows-1)*m.cols+min(max(p.X/motionBlock, 0), m.cols-1)]
	return image.Pt(int(v[0]), int(v[1]))
}

// around returns the vectors to the left of a block and above it.
func (m *motion) around(i int) (left, above [2]int8) {
	if i%m.cols > 0 {
		left = m.vectors[i-1]
	}
	if i >= m.cols {
		above = m.vectors[i-m.cols]
	}
	return left, above
}

// search finds the vectors for an encoder's plane. It starts from those around,
// and walks downhill. A vector must do clearly better than none, since it
// spoils the running mean.
func (m *motion) search(p *plane) {
	var rows [motionBlock / 2][motionBlock]int16
	for i := range m.vectors {
		area := image.Rect(0, 0, motionBlock, motionBlock).Add(image.Pt(i%m.cols, i/m.cols).Mul(motionBlock))
		if area = area.Intersect(image.Rect(0, 0, p.width, p.height)); area.Dx() < 4 || area.Dy() < 4 {
			continue
		}
		for y := range area.Dy() / 2 {
			p.load(area.Min.X, area.Min.Y+2*y, rows[y][:area.Dx()])
		}
		// The cost is how much the change varies along rows, which leaves out the light.
		cost := func(v [2]int8) (sum int32) {
			from := area.Add(image.Pt(int(v[0]), int(v[1])))
			if max(v[0], -v[0], v[1], -v[1]) > maxMotion || !from.In(image.Rect(0, 0, p.width, p.height)) {
				return 1 << 30
			}
			var above int32
			for y := range area.Dy() / 2 {
				records := p.old.Row(from.Min.Y + 2*y)[from.Min.X*recordBytes:][:area.Dx()*recordBytes]
				before := above
				for x := 0; x < area.Dx(); x += 2 {
					change := int32(rows[y][x])*p.step - int32(int16(uint16(records[x*recordBytes])|uint16(records[x*recordBytes+1])<<8))
					if x+y > 0 {
						sum += abs(change - before)
					}
					if before = change; x == 0 {
						above = change
					}
				}
			}
			return sum
		}
		var best [2]int8
		still := cost(best)
		least := still - still/4 - 16*p.step
		try := func(v [2]int8) bool {
			if v == best || v == [2]int8{} {
				return false
			}
			c := cost(v)
			if c >= least {
				return false
			}
			best, least = v, c-c/16
			return true
		}
		left, above := m.around(i)
		try(left)
		try(above)
		for moved := least > 0; moved; {
			from := best
			moved = false
			for _, step := range [...][2]int8{{1, 0}, {-1, 0}, {0, 1}, {0, -1}, {2, 0}, {-2, 0}, {0, 2}, {0, -2}, {2, 2}, {-2, 2}, {2, -2}, {-2, -2}} {
				moved = try([2]int8{from[0] + step[0], from[1] + step[1]}) || moved
			}
		}
		m.vectors[i] = best
	}
}

// code writes or reads the vectors.
func (m *motion) code(c entropy.Coder) {
	var asLeft, asAbove, still [2]entropy.Prob
	var sizes [2]entropy.Size
	for i, v := range m.vectors {
		left, above := m.around(i)
		context := oneIf(left == above)
		switch {
		case c.Flag(&asLeft[context], v == left):
			v = left
		case left != above && c.Flag(&asAbove[0], v == above):
			v = above
		case c.Flag(&still[context], v == [2]int8{}):
			v = [2]int8{}
		default:
			for j := range v {
				v[j] = left[j] + int8(c.Signed(&sizes[j], int(v[j])-int(left[j])))
			}
		}
		m.vectors[i] = v
	}
}

func oneIf(b bool) int32 {
	if b {
		return 1
	}
	return 0
}
