// Package autoencoder takes each patch of an image to 164 latents and back,
// through two dense ReLU layers each way, in integers.
package autoencoder

import (
	"errors"
	"sync"

	"github.com/edged/edged/internal/fuzzy"
	"github.com/edged/edged/internal/nn"
)

// The widths of the layers.
const (
	Samples = fuzzy.Side * fuzzy.Side
	Hidden  = 192
	Latents = 164
)

// Widths lists them from the input to the output.
var Widths = [...]int{Samples, Hidden, Latents, Hidden, Samples}

// The fixed point of the layers.
const (
	// Unit is one grey level.
	Unit = 2
	// Rest is the value of a latent or an output for a flat patch. A ReLU has
	// no negative side, so the signal swings around this.
	Rest = 8192
)

// Weights are the encoder's two layers, and then the decoder's.
type Weights [4]nn.Layer

// A Code stands for one patch.
type Code struct {
	Mean    uint8
	Latents [Latents]int16 // less Rest
}

// A Model encodes and decodes patches. It may be used concurrently.
type Model struct {
	layers func() [4]*nn.Dense
}

// Deferred returns a model that calls load when it is first used.
func Deferred(load func() *Model) *Model {
	return &Model{sync.OnceValue(func() [4]*nn.Dense { return load().layers() })}
}

// NewModel checks and arranges weights.
func NewModel(w *Weights) (*Model, error) {
	var layers [4]*nn.Dense
	for i := range w {
		if w[i].Check() != nil || w[i].In != Widths[i] || w[i].Out != Widths[i+1] {
			return nil, errors.New("the autoencoder has the wrong shape")
		}
		layers[i] = nn.NewDense(&w[i])
	}
	return &Model{func() [4]*nn.Dense { return layers }}, nil
}

// rows holds each layer's values for one patch in each lane.
type rows struct {
	samples [Samples]nn.Vec
	hidden  [Hidden]nn.Vec
	latents [Latents]nn.Vec
}

var spareRows = sync.Pool{New: func() any { return new(rows) }}

// Encode sets codes[i] from patches[i].
func (m *Model) Encode(codes []Code, patches []fuzzy.Patch) {
	r := spareRows.Get().(*rows)
	defer spareRows.Put(r)
	for first := 0; first < len(patches); first += nn.Lanes {
		group := codes[first:min(first+nn.Lanes, len(patches))]
		for lane := range group {
			patch := &patches[first+lane]
			group[lane].Mean = patch.Mean()
			mean := int16(group[lane].Mean)
			for i, v := range patch {
				r.samples[i][uint(lane)%nn.Lanes] = (int16(v) - mean) * Unit
			}
		}
		layers := m.layers()
		layers[1].ApplyTo(len(group), r.latents[:], layers[0].ApplyTo(len(group), r.hidden[:], r.samples[:]))
		for lane := range group {
			for i := range Latents {
				group[lane].Latents[i] = r.latents[i][lane] - Rest
			}
		}
	}
}

// Decode sets patches[i] from codes[i]. A code without latents is a flat patch.
func (m *Model) Decode(patches []fuzzy.Patch, codes []Code) {
	r := spareRows.Get().(*rows)
	defer spareRows.Put(r)
	group := make([]int, 0, nn.Lanes)
	for i := range codes {
		if codes[i].Latents == [Latents]int16{} {
			fill(patches[i][:], codes[i].Mean)
		} else {
			for k, v := range &codes[i].Latents {
				r.latents[k][len(group)] = v + Rest
			}
			group = append(group, i)
		}
		if len(group) == nn.Lanes || i == len(codes)-1 && len(group) > 0 {
			layers := m.layers()
			layers[3].ApplyTo(len(group), r.samples[:], layers[2].ApplyTo(len(group), r.hidden[:], r.latents[:]))
			for lane, i := range group {
				patch, offset := &patches[i], int32(codes[i].Mean)*Unit-Rest+Unit/2
				for k := range patch {
					patch[k] = uint8(min(max(int32(r.samples[k][uint(lane)%nn.Lanes])+offset, 0), 255*Unit) / Unit)
				}
			}
			group = group[:0]
		}
	}
}

func fill(dst []uint8, v uint8) {
	dst[0] = v
	for n := 1; n < len(dst); n *= 2 {
		copy(dst[n:], dst[:n])
	}
}
