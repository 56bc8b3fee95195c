package autoencoder

import (
	"math/bits"

	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/spill"
)

// The finest and the coarsest step of the latents, in Units.
const (
	FinestStep   = 12 * Unit
	coarsestStep = 4000 * Unit
)

// A Plane is the codes of one channel's patches, row by row.
type Plane struct {
	Columns int
	Means   []uint8
	latents *spill.Table[int16] // nil if they are all zero
	// Step is how finely the latents of a text patch are kept, in Units. Other
	// patches get half as much again.
	Step int
}

// NewPlane returns a plane of flat patches, which can only have means.
func NewPlane(columns, rows int) Plane {
	return Plane{Columns: columns, Means: make([]uint8, columns*rows)}
}

// AddLatents gives the plane room for latents, in a space that may be nil.
func (p *Plane) AddLatents(space *spill.Space) {
	p.latents = spill.NewTable[int16](space, len(p.Means)/p.Columns, p.Columns*Latents)
}

// Drop lets go of the latents.
func (p *Plane) Drop() {
	p.latents.Drop()
	p.latents = nil
}

// At returns the code of the ith patch.
func (p *Plane) At(i int) Code {
	code := Code{Mean: p.Means[i]}
	if p.latents != nil {
		copy(code.Latents[:], p.latents.Row(i / p.Columns)[i%p.Columns*Latents:])
	}
	return code
}

// Set changes the code of the ith patch.
func (p *Plane) Set(i int, code *Code) {
	if p.Means[i] = code.Mean; p.latents != nil {
		p.latents.Edit(i/p.Columns, func(row []int16) { copy(row[i%p.Columns*Latents:], code.Latents[:]) })
	}
}

func (p *Plane) stepOf(text bool) int {
	if text {
		return p.Step
	}
	return p.Step * 3 / 2
}

// quantise rounds towards zero a little more than it must, since a zero is so
// much cheaper than a one.
func quantise(latent int16, step int) int {
	size := (max(int(latent), -int(latent)) + step/3) / step
	if latent < 0 {
		return -size
	}
	return size
}

// Fit sets the finest Step at which the plane takes about so many bits.
func (p *Plane) Fit(budget int64, text []bool) {
	every := len(p.Means)/128 | 1
	var sample []Code
	for i := 0; i < len(p.Means); i += every {
		sample = append(sample, p.At(i))
	}
	for p.Step = coarsestStep; p.Step > FinestStep; {
		coarser := p.Step
		p.Step = max(p.Step*4/5, FinestStep)
		var cost int64
		for i := range sample {
			least := int16(p.stepOf(text[i*every]) * 2 / 3)
			for _, v := range &sample[i].Latents {
				if size := max(v, -v); size >= least {
					cost += 6 + 2*int64(bits.Len16(uint16(size/least/2)))
				}
			}
		}
		if cost*int64(every) > budget {
			p.Step = coarser
			return
		}
	}
}

// planeModel is what the coder of a plane learns as it goes.
type planeModel struct {
	mean    [2]entropy.Size
	count   [2][5]entropy.Size
	latents [9][3]entropy.Size
}

// Code writes or reads the plane. Either way it leaves the codes as the decoder has them.
func (p *Plane) Code(c entropy.Coder, text []bool) {
	p.Step = min(max(c.Plain(p.Step, 13), FinestStep), coarsestStep)
	// As a latent, a patch's mean would count 32 times.
	meanStep := min(max(p.Step/Unit/48, 1), 16)
	var model planeModel
	var before, count int
	for i := range p.Means {
		code, kind := p.At(i), 0
		if text[i] {
			kind = 1
		}
		guess := p.guessMean(i)
		miss := int(code.Mean) - guess
		miss = c.Signed(&model.mean[kind], (2*miss+max(min(miss, 1), -1)*(meanStep-1))/(2*meanStep))
		code.Mean = uint8(min(max(guess+miss*meanStep, 0), 255))

		step := p.stepOf(text[i])
		before, count = count, code.kept(step)
		count = min(c.Number(&model.count[kind][(bits.Len(uint(before))+1)/2], count), Latents)
		clear(code.Latents[count:])
		recent := 0
		for k, v := range code.Latents[:count] {
			near := min(bits.OnesCount(uint(recent&7)), 1)
			if k == count-1 {
				near = 2
			}
			q := c.Signed(&model.latents[bits.Len(uint(k))][near], quantise(v, step))
			code.Latents[k] = int16(min(max(q*step, -Rest), Rest))
			recent = recent<<1 | min(max(q, -q), 1)
		}
		p.Set(i, &code)
	}
}

// kept is the number of latents up to the last that survives a step.
func (c *Code) kept(step int) int {
	if c.Latents == [Latents]int16{} {
		return 0
	}
	count := Latents
	for least := step - step/3; count > 0 && max(int(c.Latents[count-1]), -int(c.Latents[count-1])) < least; {
		count--
	}
	return count
}

// guessMean predicts a patch's mean from those to its left and above.
func (p *Plane) guessMean(i int) int {
	switch {
	case i == 0:
		return 128
	case i < p.Columns:
		return int(p.Means[i-1])
	case i%p.Columns == 0:
		return int(p.Means[i-p.Columns])
	}
	left, above := int(p.Means[i-1]), int(p.Means[i-p.Columns])
	return min(max(left+above-int(p.Means[i-p.Columns-1]), min(left, above)), max(left, above))
}
