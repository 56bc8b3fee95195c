package scene

import (
	"math/rand/v2"
	"reflect"
	"testing"
	"unsafe"

	"github.com/edged/edged/codec/internal/mixture"
	"github.com/edged/edged/internal/nn"
)

// scramble fills numbers, or a struct of them, with pairs of bytes of any magnitude.
func scramble[T any](rng *rand.Rand, v *T) {
	pairs := unsafe.Slice((*int16)(unsafe.Pointer(v)), unsafe.Sizeof(*v)/2)
	for i := range pairs {
		pairs[i] = int16(rng.Uint32()) >> rng.IntN(17)
	}
}

func TestKernelsMatchTheirTwins(t *testing.T) {
	const cols = 24
	type state struct {
		Blocks       [2][cols]block
		Coefficients [9][cols]coefficient
		Notes        notes
		Inputs       [acInputs]nn.Vec
		Terms        [acTerms]nn.Vec
	}
	rng := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		var got state
		scramble(rng, &got)
		for lane, x := range rng.Perm(cols - 2)[:nn.Lanes] {
			got.Notes.x[lane], got.Blocks[0][1+x].guide = int32(1+x), rng.Int32N(cols)
		}
		k, step := 1+rng.Int32N(63), 8*(1+rng.Int32N(2047))
		f := &frequencies[k]
		batchOf := func(s *state) *batch {
			c := &s.Coefficients
			return &batch{
				s.Blocks[0][:], s.Blocks[1][:], c[0][:], c[1][:], c[2][:], c[3][:], c[4][:], c[5][:], c[6][:], c[7][:], c[8][:],
				f.slopes, k, int32(f.u), int32(f.v), int32(f.u & 1), int32(f.v & 1), edgeWeight[f.u], edgeWeight[f.v], step, 1 << 16 / step,
			}
		}
		var values mixture.Block
		scramble(rng, &values.Mean)
		want, twinValues := got, values
		same := func(kernel string) {
			if got != want || !reflect.DeepEqual(values, twinValues) {
				t.Fatalf("%s differs from its twin", kernel)
			}
		}
		describe(batchOf(&got), &got.Notes, &values, &got.Inputs, &got.Terms, nn.Lanes)
		describeTwin(batchOf(&want), &want.Notes, &twinValues, &want.Inputs, &want.Terms, nn.Lanes)
		same("describe")
		got.Notes.open[3], want.Notes.open[3] = 0, 0
		absorb(batchOf(&got), &got.Notes, &values, nn.Lanes)
		absorbTwin(batchOf(&want), &want.Notes, &twinValues, nn.Lanes)
		same("absorb")
		in := &got.Inputs
		around := &surroundings{&in[0], &in[1], &in[2], &in[3], &in[4], &in[5]}
		guess(&values, around, nn.Lanes)
		guessTwin(&twinValues, around, nn.Lanes)
		same("guess")
	}
}
