package scene

import (
	"io"
	"math/rand/v2"
	"slices"

	"github.com/edged/edged/codec/internal/mixture"
	"github.com/edged/edged/internal/nn"
)

// Train learns the weights that scenes start from. It codes so many pictures,
// taking turns among short runs from newRun, each of two or more small pictures
// of one layout.
func Train(pictures int, newRun func() []Picture) []int16 {
	rng := rand.New(rand.NewPCG(1, 2))
	weights := randomWeights(rng)
	type run struct {
		scene *Scene
		left  []Picture
	}
	var runs [24]run
	d := newDesk(Storage{})
	var latest [][]int16
	for i := range pictures {
		r := &runs[rng.IntN(len(runs))]
		if len(r.left) == 0 {
			r.left = newRun()
			r.scene, r.left = d.in(First(r.left[0], nil, Storage{}), Predicted), r.left[1:]
		}
		own := r.scene.priorsIn(weights)
		r.scene.weights = own
		j := &job{Picture: r.left[0], desk: d, old: r.scene, nets: r.scene.nets(), streams: make([]*io.SectionReader, r.scene.Streams(Predicted))}
		for n := range j.nets {
			j.nets[n].pace = mixture.Pace{Rate: int32(4+32*(pictures-i)/pictures) << 10, Every: 1, Batch: 16}
		}
		j.run(j.Numbers(), InTurn)
		// Small weights carry over better to cameras unlike these.
		for n, w := range j.next.weights {
			own[n] = w - int16((int(w)*8*(pictures-i)/pictures+rng.IntN(1<<12))>>12)
		}
		r.scene, r.left = j.next, r.left[1:]
		// The mean of the last tenth is free of the noise of any one picture.
		if i >= pictures*9/10 {
			latest = append(latest, slices.Clone(weights))
		}
	}
	return meanOf(latest)
}

// InTurn is an Each that does one thing at a time.
func InTurn(n int, work func(i int)) {
	for i := range n {
		work(i)
	}
}

func randomWeights(rng *rand.Rand) (weights []int16) {
	for _, n := range slices.Concat(rasterNets, spectrumNets) {
		for layer := 1; layer < len(n.widths); layer++ {
			most := 1 << nn.WeightShift / 5
			if layer == len(n.widths)-1 {
				most /= 32
			}
			for range n.widths[layer-1] * n.widths[layer] {
				weights = append(weights, int16(rng.IntN(2*most+1)-most))
			}
		}
	}
	return weights
}
