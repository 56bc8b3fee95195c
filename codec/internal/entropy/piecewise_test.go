package entropy

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"
)

func TestStreamsAreTheSameInPiecesAsWhole(t *testing.T) {
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 1))
		bits, chances := make([]int, rng.IntN(200_000)>>rng.IntN(12)), []uint32{1, 1 << 15, 1<<16 - 1}
		// Runs of one bit give runs of 0x00 and of 0xff, and so long carries.
		for i := 1; i < len(bits); i++ {
			bits[i] = bits[i-1] ^ rng.IntN(2+int(seed))/(1+int(seed))
		}
		chance := func(i int) uint32 { return chances[i/999%3] }
		var binary, ranges bytes.Buffer
		whole, drained, wholeRanges, drainedRanges := NewBitEncoder(), NewBitEncoder(), NewRangeEncoder(), NewRangeEncoder()
		for i, bit := range bits {
			whole.EncodeChance(chance(i), bit)
			drained.EncodeChance(chance(i), bit)
			wholeRanges.Bit(int32(chance(i))<<8, int32(bit))
			drainedRanges.Bit(int32(chance(i))<<8, int32(bit))
			if rng.IntN(30) == 0 && (drained.Drain(&binary) != nil || drainedRanges.Drain(&ranges) != nil) {
				t.Fatal("a buffer refuses bytes")
			}
		}
		binary.Write(drained.Finish())
		ranges.Write(drainedRanges.Finish())
		if !bytes.Equal(binary.Bytes(), whole.Finish()) || !bytes.Equal(ranges.Bytes(), wholeRanges.Finish()) {
			t.Fatalf("seed %d: draining changes the stream", seed)
		}
		section := func(b bytes.Buffer) *io.SectionReader {
			return io.NewSectionReader(bytes.NewReader(b.Bytes()), 0, int64(b.Len()))
		}
		d, r := ReadBits(section(binary)), ReadRanges(section(ranges))
		for i, bit := range bits {
			if d.DecodeChance(chance(i)) != bit || r.Bit(int32(chance(i))<<8, 0) != int32(bit) {
				t.Fatalf("seed %d: bit %d differs", seed, i)
			}
		}
	}
}
