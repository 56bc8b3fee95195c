package change

import (
	"image"
	"math"
)

// A picture of any shape is reduced to a grid of cells, and those are grouped into square patches.
const (
	cellsWide, cellsHigh     = 128, 96
	patchSide                = 4
	patchCells               = patchSide * patchSide
	patchesWide, patchesHigh = cellsWide / patchSide, cellsHigh / patchSide
	patches                  = patchesWide * patchesHigh
)

// margin is the share of the height that is ignored at the top and at the bottom, where cameras print the time.
const margin = 0.07

// A patch holds how much brighter each cell is than the patch's mean, in percent.
// The last value says how much brighter that mean is than the picture's. It is
// scaled down, since shadows change it, but it shows the inside of a smooth body.
type patch [patchCells + 1]int8

const meanWeight = 0.4

// distance is the root mean square difference of two patches.
func (p *patch) distance(q *patch) float32 {
	var squares int32
	for i := range p {
		d := int32(p[i]) - int32(q[i])
		squares += d * d
	}
	return float32(math.Sqrt(float64(squares) / patchCells))
}

// contrast is the standard deviation of a patch's cells.
func (p *patch) contrast() float32 { return p.distance(&patch{patchCells: p[patchCells]}) }

// levels maps red + 2·green + blue to 100 times the logarithm of brightness, on
// which a change of exposure only adds a constant. The offset tames the noise of dark cells.
var levels = func() (table [4*255 + 1]float32) {
	for i := range table {
		table[i] = float32(100 * math.Log(float64(i)/4+16))
	}
	return table
}()

// cut turns a picture into patches.
func cut(small *image.RGBA) *[patches]patch {
	cells, overall := reduce(small)
	all := new([patches]patch)
	for i := range all {
		var smooth [patchCells]float32
		var mean float32
		for k := range smooth {
			// A slight blur keeps a twig that has moved by half a cell from looking new.
			x, y := i%patchesWide*patchSide+k%patchSide, i/patchesWide*patchSide+k/patchSide
			around := cells[y][max(x-1, 0)] + cells[y][min(x+1, cellsWide-1)] + cells[max(y-1, 0)][x] + cells[min(y+1, cellsHigh-1)][x]
			smooth[k] = 0.4*cells[y][x] + 0.15*around
			mean += smooth[k] / patchCells
		}
		for k, level := range smooth {
			all[i][k] = round(level - mean)
		}
		all[i][patchCells] = round(meanWeight * (mean - overall))
	}
	return all
}

func round(v float32) int8 { return int8(min(max(int(v+128.5), 0), 255) - 128) }

// reduce returns the level of each cell, and their mean.
func reduce(small *image.RGBA) (cells *[cellsHigh][cellsWide]float32, mean float32) {
	cells = new([cellsHigh][cellsWide]float32)
	if small.Rect.Empty() {
		return cells, 0
	}
	skipped := int(margin*float64(small.Rect.Dy()) + 0.5)
	width, height := small.Rect.Dx(), small.Rect.Dy()-2*skipped
	columns := make([]uint32, width)
	for y := range cells {
		top, bottom := span(y, cellsHigh, height)
		clear(columns)
		for row := top; row < bottom; row++ {
			pixels := small.Pix[(skipped+row)*small.Stride:]
			for x := range columns {
				p := (*[4]uint8)(pixels[4*x:])
				columns[x] += uint32(p[0]) + 2*uint32(p[1]) + uint32(p[2])
			}
		}
		for x := range cells[y] {
			left, right := span(x, cellsWide, width)
			var sum uint32
			for _, column := range columns[left:right] {
				sum += column
			}
			cells[y][x] = levels[sum/uint32((right-left)*(bottom-top))]
			mean += cells[y][x] / (cellsWide * cellsHigh)
		}
	}
	return cells, mean
}

// span returns the pixels of a cell along one side. It has at least one.
func span(cell, cells, pixels int) (from, to int) {
	from = cell * pixels / cells
	return from, max((cell+1)*pixels/cells, from+1)
}
