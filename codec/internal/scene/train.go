package scene

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"github.com/edged/edged/codec/internal/mixture"
	"github.com/edged/edged/internal/nn"
)

// Train learns the weights that scenes start from, and returns them as
// priors.bin holds them. It codes so many pictures, taking turns among short
// runs from newRun, each of two or more small pictures of one layout.
func Train(pictures int, newRun func() []Picture) []byte {
	rng := rand.New(rand.NewPCG(1, 2))
	weights := randomWeights(rng)
	type run struct {
		scene *Scene
		left  []Picture
	}
	var runs [24]run
	var latest [][]int16
	for i := range pictures {
		r := &runs[rng.IntN(len(runs))]
		if len(r.left) == 0 {
			r.left = newRun()
			r.scene, r.left = First(r.left[0], nil).in(Predicted), r.left[1:]
		}
		own := r.scene.priorsIn(weights)
		r.scene.weights = own
		j := &job{Picture: r.left[0], old: r.scene, nets: slices.Clone(r.scene.nets()), streams: make([][]byte, r.scene.Streams(Predicted))}
		for n := range j.nets {
			j.nets[n].pace = mixture.Pace{Rate: int32(8+32*(pictures-i)/pictures) << 10, Every: 1, Batch: 16}
		}
		j.run(j.Numbers(), InTurn)
		copy(own, j.next.weights)
		r.scene, r.left = j.next, r.left[1:]
		// The mean of the last tenth is free of the noise of any one picture.
		if i >= pictures*9/10 {
			latest = append(latest, slices.Clone(weights))
		}
	}
	data, _ := binary.Append(nil, binary.LittleEndian, meanOf(latest)) // It fails only for other types.
	return data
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
