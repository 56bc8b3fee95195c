package scene

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/mixture"
)

// The pieces of a JPEG's scene are, for each component, its DC records and its
// rows of blocks. Such a row is a count for every block, and all their AC records.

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
		for y := range c.Rows {
			for row := c.AC.Row(y); len(row) > 0; {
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

// firstSpectrum fills the pieces of a scene that has seen only this picture.
func firstSpectrum(pieces []*piece, components []container.Component) {
	put := func(to []byte, v int16, step uint16) []byte {
		return binary.LittleEndian.AppendUint32(to, uint32(uint16(v)*step<<fineShift))
	}
	for i := range components {
		c := &components[i]
		for y := range c.Rows {
			pieces[2*i].Edit(y, func(dc []byte) {
				for x, v := range c.DC[y*c.Cols:][:c.Cols] {
					put(dc[:x*recordBytes], v, c.Steps[0])
				}
			})
			row := c.AC.Row(y)
			records := make([]byte, c.Cols, c.Cols+(len(row)-c.Cols)*recordBytes)
			for x := range c.Cols {
				count := int(row[0])
				for k, v := range row[1 : 1+count] {
					records = put(records, v, c.Steps[(k+1)&63])
				}
				records[x], row = byte(count), row[1+count:]
			}
			pieces[2*i+1].Set(y, records)
		}
	}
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
func (j *job) codeSpectrum(b *band, left *atomic.Int64) {
	coder, models, top, bottom := b.coder, b.models, b.top, b.bottom
	var rows []*rowCoder
	var group []*plane
	var groupModels []*mixture.Model
	old, next := j.oldPieces, j.nextPieces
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
			Component: c, model: models[netAC+later], decoding: coder.Decoding, dc: dc, old: old[1], next: next[1], age: j.old.age,
			guideCols: make([]int32, c.Cols+2),
		}
		r.prepare()
		if i > 0 {
			r.guide = rows[i-1]
			for x := range c.Cols {
				r.guideCols[1+x] = int32(1 + x*r.guide.H/c.H)
			}
		}
		rows, old, next = append(rows, r), old[2:], next[2:]
	}
	for mcu := top; mcu < bottom; mcu++ {
		for _, r := range rows {
			for y := mcu * r.V; y < (mcu+1)*r.V; y++ {
				if left.Add(-int64(r.codeRow(y, top*r.V, bottom*r.V))) < 0 {
					return
				}
			}
		}
		if b.out != nil {
			_ = coder.Drain(b.out) // A Buffer returns no error.
		}
	}
}
