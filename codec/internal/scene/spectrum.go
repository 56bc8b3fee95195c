package scene

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/entropy"
	"github.com/edged/edged/codec/internal/mixture"
)

// The pieces of a JPEG's scene are, for each component, its DC records and then
// each row of blocks: a count for every block, and all their AC records.

// inRange reports whether every coefficient stays within maxFine.
func inRange(components []container.Component) bool {
	for i := range components {
		c := &components[i]
		var most [64]int32
		for k, step := range c.Steps {
			if most[k] = maxFine >> fineShift / int32(step); most[k] == 0 {
				return false
			}
		}
		over := most[0] - max(int32(slices.Max(c.DC)), -int32(slices.Min(c.DC)))
		for _, row := range c.AC {
			for len(row) > 0 {
				count := int(row[0])
				for k, v := range row[1 : 1+count] {
					over |= most[(k+1)&63] - abs(int32(v))
				}
				row = row[1+count:]
			}
		}
		if over < 0 {
			return false
		}
	}
	return true
}

// firstSpectrum returns the pieces of a scene that has seen only this picture.
func firstSpectrum(components []container.Component) (pieces [][]byte) {
	put := func(to []byte, v int16, step uint16) []byte {
		return binary.LittleEndian.AppendUint32(to, uint32(uint16(v)*step<<fineShift))
	}
	for i := range components {
		c := &components[i]
		dc := make([]byte, 0, len(c.DC)*recordBytes)
		for _, v := range c.DC {
			dc = put(dc, v, c.Steps[0])
		}
		pieces = append(pieces, dc)
		for _, row := range c.AC {
			piece := make([]byte, c.Cols, c.Cols+(len(row)-c.Cols)*recordBytes)
			for x := range c.Cols {
				count := int(row[0])
				for k, v := range row[1 : 1+count] {
					piece = put(piece, v, c.Steps[(k+1)&63])
				}
				piece[x], row = byte(count), row[1+count:]
			}
			pieces = append(pieces, piece)
		}
	}
	return pieces
}

// codeSteps writes or reads the quantiser steps, as changes from the scene's.
func (j *job) codeSteps(c entropy.Coder) {
	var sizes entropy.Size
	var same entropy.Prob
	for i := range j.Spectrum {
		steps, old := &j.Spectrum[i].Steps, &j.old.steps[i]
		if i > 0 && c.Flag(&same, *steps == j.Spectrum[i-1].Steps) {
			*steps = j.Spectrum[i-1].Steps
		} else if c.Flag(&same, *steps == *old) {
			*steps = *old
		} else {
			// A camera that changes its tables scales them.
			ratio := 256
			for k, step := range steps {
				guess := min((int(old[k])*ratio+128)>>8, maxFine>>fineShift)
				steps[k] = uint16(min(max(guess+c.Signed(&sizes, int(step)-guess), 1), maxFine>>fineShift))
				ratio = int(steps[k]) << 8 / int(old[k])
			}
		}
		j.next.steps[i] = *steps
	}
}

// codeSpectrum codes a band of rows of MCUs: first their DC, and then their AC.
// It stops if the picture has more numbers than are left.
func (j *job) codeSpectrum(coder *entropy.RangeCoder, models []*mixture.Model, top, bottom int, left *atomic.Int64) {
	var rows []*rowCoder
	var group []*plane
	var groupModels []*mixture.Model
	old, next := j.old.pieces, j.next.pieces
	for i := range j.Spectrum {
		c, later := &j.Spectrum[i], min(i, 1)
		step := int32(c.Steps[0]) << fineShift
		dc := &plane{width: c.Cols, height: c.Rows, least: -maxFine / step, most: maxFine / step, step: step, old: old[0], next: next[0], misses: j.dcMisses[i]}
		if coder.Decoding {
			dc.store = func(x, y int, values []int16) { copy(c.DC[y*c.Cols+x:], values) }
		} else {
			dc.load = func(x, y int, values []int16) { copy(values, c.DC[y*c.Cols+x:]) }
		}
		group, groupModels = append(group, dc), append(groupModels, models[netDC+later])
		if i+1 == len(j.Spectrum) || j.Spectrum[i+1].Grid != c.Grid {
			codePlanes(group, groupModels, top*c.V, bottom*c.V, j.old.age, nil)
			group, groupModels = nil, nil
		}

		r := &rowCoder{
			Component: c, model: models[netAC+later], decoding: coder.Decoding, dc: dc, old: old[1:], next: next[1:], age: j.old.age,
			guideCols: make([]int32, c.Cols+2),
		}
		r.prepare()
		if i > 0 {
			r.guide = rows[i-1]
			for x := range c.Cols {
				r.guideCols[1+x] = int32(1 + x*r.guide.H/c.H)
			}
		}
		rows, old, next = append(rows, r), old[1+c.Rows:], next[1+c.Rows:]
	}
	for mcu := top; mcu < bottom; mcu++ {
		for _, r := range rows {
			for y := mcu * r.V; y < (mcu+1)*r.V; y++ {
				if left.Add(-int64(r.codeRow(y, top*r.V, bottom*r.V))) < 0 {
					return
				}
			}
		}
	}
}
