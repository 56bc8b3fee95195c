package entropy

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"
)

func TestBitsRoundTripNearTheirEntropy(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		chance := rng.Float64()
		bits := make([]int, rng.IntN(1<<rng.IntN(13)))
		raw := rng.Uint32()
		ideal := 32.0
		var p, q Prob
		e := NewBitEncoder()
		e.EncodeBits(raw, 32)
		for i := range bits {
			cost := 1 - chance
			if rng.Float64() < chance {
				bits[i], cost = 1, chance
			}
			ideal -= math.Log2(cost)
			e.Encode(&p, bits[i])
		}
		coded := e.Finish()
		if float64(len(coded)) > ideal/8*1.02+4 {
			t.Fatalf("%d bytes for %.0f bits of entropy", len(coded), ideal)
		}
		d := NewBitDecoder(coded)
		if got := d.DecodeBits(32); got != raw {
			t.Fatalf("raw bits are %x, want %x", got, raw)
		}
		for i, want := range bits {
			if d.Decode(&q) != want {
				t.Fatalf("bit %d of %d differs", i, len(bits))
			}
		}
	}
}

func TestBlankPageCostsNextToNothing(t *testing.T) {
	for bit := range 2 {
		var p Prob
		e := NewBitEncoder()
		for range 2480 * 3508 {
			e.Encode(&p, bit)
		}
		if n := len(e.Finish()); n > 40 {
			t.Errorf("a page of %ds takes %d bytes", bit, n)
		}
	}
}

func TestForgedBitsDecodeToBits(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for size := range 40 {
		data := make([]byte, size)
		for i := range data {
			data[i] = byte(rng.Uint32() | 0xff*uint32(size&1))
		}
		var p Prob
		d := NewBitDecoder(data)
		for range 5000 {
			if bit := d.Decode(&p); bit>>1 != 0 || d.offset >= d.width {
				t.Fatalf("%x decodes to %d, at %d in an interval of %d", data, bit, d.offset, d.width)
			}
		}
	}
}

func TestQueueWritesWhatItsEncoderWould(t *testing.T) {
	rng := rand.New(rand.NewPCG(9, 9))
	direct, queued, queue := NewBitEncoder(), NewBitEncoder(), new(BitQueue)
	queue.Reset()
	for range 100_000 {
		chance, bit := max(1, rng.Uint32N(1<<ChanceBits)>>rng.IntN(ChanceBits)), rng.IntN(2)
		direct.EncodeChance(chance, bit)
		if queue.Put(uint64(chance), uint64(bit)); queue.Len() == QueueBits {
			queue.Flush(queued)
		}
	}
	if queue.Flush(queued); !bytes.Equal(queued.Finish(), direct.Finish()) {
		t.Error("the streams differ")
	}
}
