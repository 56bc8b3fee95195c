package train

import (
	"fmt"
	"math"

	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/residual"
	"github.com/edged/edged/internal/nn"
)

const (
	sampleBatch = 512
	hiddenUnit  = 256
	// wider is the scale of the tails' logistic over that of the main one.
	wider = 3
)

// sampleNet trains the net of one stage of the residual.
type sampleNet struct {
	*mlp
	examples [sampleBatch]*residual.Example
}

func newSampleNet(w *residual.Weights, examples []residual.Example) *sampleNet {
	inputs := newSignal(residual.Inputs, nn.FeatureOne, 0)
	for i := range inputs.rest {
		var sum int64
		for k := range examples {
			sum += int64(examples[k].Features[i])
		}
		inputs.rest[i] = float32(sum/int64(max(len(examples), 1))) / nn.FeatureOne
	}
	return &sampleNet{mlp: newMLP(w.Layers[:], []signal{
		inputs, newSignal(residual.Hidden1, hiddenUnit, 0), newSignal(residual.Hidden2, hiddenUnit, 0),
		newSignal(nn.Outputs, nn.OutputOne, 0),
	}, sampleBatch)}
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-min(max(x, -40), 40))) }

// tailShare is the weight of the wider logistic for an OutTail, and its slope.
func tailShare(out float64) (share, slope float64) {
	s := sigmoid(1.5*out - 3.25)
	return 0.6 * s, 0.6 * 1.5 * s * (1 - s)
}

// mass is a standard logistic's mass from low to high, with its slopes as both
// ends are moved and as both are stretched.
func mass(low, high float64) (p, moved, stretched float64) {
	low, high = max(low, -40), min(high, 40)
	sign := 1.0
	if low > 0 {
		// The far side is precise only when mirrored.
		low, high, sign = -high, -low, -1
	}
	a, b := sigmoid(low), sigmoid(high)
	da, db := a*(1-a), b*(1-b)
	return max(b-a, 0), sign * (db - da), db*high - da*low
}

// loss is the mean code length in nats.
func (n *sampleNet) loss(params, grad []float32) float64 {
	for i := range n.layers {
		n.Forward(params, i)
	}
	out, slopes := n.Values[len(n.layers)], n.Slopes[len(n.layers)]
	var sum float64
	for k, e := range n.examples {
		mean, scale, tail := nn.OutMean*n.Batch+k, nn.OutScale*n.Batch+k, nn.OutTail*n.Batch+k
		sharp := math.Exp(-math.Ln2 * min(max(float64(out[scale]), -12), 12))
		low, high := float64(e.Low-out[mean])*sharp, float64(e.High-out[mean])*sharp
		share, shareSlope := tailShare(float64(out[tail]))
		p0, moved0, stretched0 := mass(low, high)
		p1, moved1, stretched1 := mass(low/wider, high/wider)
		// The floor is about what a rANS table gives any outlier.
		p := (1-share)*p0 + share*p1 + 1e-6
		sum -= math.Log(p)
		per := 1 / (p * float64(n.Batch))
		slopes[mean] = float32(((1-share)*moved0 + share*moved1/wider) * sharp * per)
		slopes[scale] = float32(((1-share)*stretched0 + share*stretched1) * math.Ln2 * per)
		slopes[tail] = float32((p0 - p1) * shareSlope * per)
	}
	for i := len(n.layers) - 1; i >= 0; i-- {
		n.Backward(params, grad, i)
	}
	return sum / float64(n.Batch)
}

// trainStage runs Adam, at a rate that warms up and then falls to nothing.
func (r *run) trainStage(stage int, examples []residual.Example) error {
	n, rate := newSampleNet(&r.weights.Residual[stage], examples), 4e-3
	if r.From != nil {
		n.load()
		rate /= 2
	}
	for i := 0; i < len(n.layers)-1 && r.From == nil; i++ {
		weights, _ := n.Part(n.params, i)
		for k := range weights {
			weights[k] = float32(r.rng.NormFloat64() / math.Sqrt(float64(n.layers[i].In)))
		}
	}
	optimiser, grad := nn.NewAdam(len(n.params), 0), make([]float32, len(n.params))
	r.rng.Shuffle(len(examples), func(i, j int) { examples[i], examples[j] = examples[j], examples[i] })
	// A site may have little or nothing of a stage, such as colour.
	steps := min(r.scaled(residualSteps), maxEpochs*len(examples)/sampleBatch)
	name, next := fmt.Sprintf("residual net %d of %d", stage+1, residual.Stages), 0
	for step := range steps {
		if err := r.report(name, step, steps); err != nil {
			return err
		}
		for k := range n.examples {
			n.examples[k], next = &examples[next], (next+1)%len(examples)
		}
		for i, rest := range n.signals[0].rest {
			row := n.Values[0][i*n.Batch:][:n.Batch]
			for k, e := range &n.examples {
				row[k] = float32(e.Features[i])/nn.FeatureOne - rest
			}
		}
		n.loss(n.params, grad)
		done := float64(step+1) / float64(steps)
		optimiser.Rate = float32(rate * min(done*50, 1-done))
		optimiser.Step(n.params, grad)
	}
	n.export()
	return nil
}

// idealTable is the table for the very distribution that a context stands for.
func idealTable(context int) entropy.Table {
	scale, mean, tail, edge := residual.Describe(context)
	share, _ := tailShare(tail)
	between := func(low, high float64) float64 {
		p0, _, _ := mass((low-mean)/scale, (high-mean)/scale)
		p1, _, _ := mass((low-mean)/scale/wider, (high-mean)/scale/wider)
		return (1-share)*p0 + share*p1
	}
	var weights [entropy.Tokens]uint64
	for token := range uint16(residual.RankTokens) {
		rank, plain := residual.FirstRank(token)
		first, last := int(rank), int(rank)+1<<plain-1
		// Odd ranks count up from the centre, and even ones down.
		p := between(float64(first/2+1)-0.5, float64((last+1)/2)+0.5) + between(-float64(last/2)-0.5, -float64((first+1)/2)+0.5)
		if edge && token == 0 {
			p = between(-0.5, math.Inf(1))
		} else if edge {
			p = between(-float64(last)-0.5, -float64(first)+0.5)
		}
		weights[token] = 1 + uint64(p*(1<<32))
	}
	return entropy.NewTable(&weights)
}

// blendTable moves a table towards the tokens that were counted in its context.
func blendTable(table entropy.Table, counts [entropy.Tokens]uint64) entropy.Table {
	// The table's shares add up to 1<<15, so it is worth 512 tokens.
	for token, share := range table {
		counts[token] = 64*counts[token] + uint64(share-1)
	}
	return entropy.NewTable(&counts)
}
