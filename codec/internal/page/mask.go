package page

import (
	"image"

	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/internal/fuzzy"
)

// codeMask writes or reads which patches hold text, and also which of their
// cells if those are to be exact.
func (p *Page) codeMask(c entropy.Coder) {
	var patchProbs, cellProbs [4]entropy.Prob
	for i := range p.text {
		around := pair(i%p.columns > 0 && p.text[i-1], i >= p.columns && p.text[i-p.columns])
		if p.text[i] = c.Flag(&patchProbs[around], p.text[i]); !p.text[i] || !p.ExactText {
			continue
		}
		for cell := range fuzzy.CellsWide * fuzzy.CellsWide {
			x := i%p.columns*fuzzy.CellsWide + cell%fuzzy.CellsWide
			y := i/p.columns*fuzzy.CellsWide + cell/fuzzy.CellsWide
			if c.Flag(&cellProbs[pair(x > 0 && p.textCell(x-1, y), y > 0 && p.textCell(x, y-1))], p.textCell(x, y)) {
				p.cells[i] |= 1 << cell
			}
		}
	}
}

func pair(a, b bool) (n int) {
	if a {
		n = 2
	}
	if b {
		n++
	}
	return n
}

func (p *Page) textCell(x, y int) bool {
	const wide = fuzzy.CellsWide
	return p.cells[y/wide*p.columns+x/wide]>>(y%wide*wide+x%wide)&1 == 1
}

// textCells returns the mask of an area that starts on a cell, row by row.
func (p *Page) textCells(area image.Rectangle) (mask []bool) {
	for y := area.Min.Y / fuzzy.CellSide; y < ceil(area.Max.Y, fuzzy.CellSide); y++ {
		for x := area.Min.X / fuzzy.CellSide; x < ceil(area.Max.X, fuzzy.CellSide); x++ {
			mask = append(mask, p.textCell(x, y))
		}
	}
	return mask
}

// TextMask draws the text cells white, at the raster's size. A receiver knows
// them only under ExactText.
func (p *Page) TextMask() *image.Gray {
	mask := image.NewGray(p.bounds())
	for i := range mask.Pix {
		if p.textCell(i%mask.Stride/fuzzy.CellSide, i/mask.Stride/fuzzy.CellSide) {
			mask.Pix[i] = 255
		}
	}
	return mask
}

// TextPatches lists the patches that hold text. Both ends know them.
func (p *Page) TextPatches() (patches []int) {
	for i, text := range p.text {
		if text {
			patches = append(patches, i)
		}
	}
	return patches
}
