package entropy

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestRangeCoderRoundTripsNearTheEntropy(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 1))
		type symbol struct{ from, to, share, bit int32 }
		symbols, enc, bits := make([]symbol, rng.IntN(500)), NewRangeEncoder(), 0.0
		for i := range symbols {
			size := 1 + rng.Int32N(Total)>>rng.IntN(TotalBits)
			from := []int32{0, Total - size, rng.Int32N(Total - size + 1)}[rng.IntN(3)]
			s := symbol{from, from + size, 1 + rng.Int32N(Total-1), rng.Int32N(2)}
			symbols[i] = s
			enc.Take(s.from, s.to)
			enc.Bit(s.share, s.bit)
			bits += 2*TotalBits - math.Log2(float64(size)) - math.Log2(float64([]int32{Total - s.share, s.share}[s.bit]))
		}
		stream := enc.Finish()
		if float64(len(stream)) > bits/8+2 {
			t.Fatalf("seed %d: %d bytes hold %.0f bits", seed, len(stream), bits)
		}
		dec := NewRangeDecoder(stream)
		for i, s := range symbols {
			at := dec.Peek()
			if dec.Take(s.from, s.to); at < s.from || at >= s.to || dec.Bit(s.share, 0) != s.bit {
				t.Fatalf("seed %d: symbol %d is misread", seed, i)
			}
		}
	}
}
