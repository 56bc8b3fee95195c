package delta

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/edged/edged/codec/internal/entropy"
)

func noise(rng *rand.Rand, n int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte(rng.Uint32())
	}
	return data
}

func roundTrip(t *testing.T, data, old []byte) (size int) {
	t.Helper()
	var sent, arrived entropy.Terms
	stream, bulk := Encode(data, old, &sent)
	if got, err := Decode(stream, bulk, old, len(data), &arrived); err != nil || !bytes.Equal(got, data) || sent != arrived {
		t.Fatalf("%d bytes against %d do not come back: %v", len(data), len(old), err)
	}
	if len(stream) > MaxStream(len(data)) {
		t.Errorf("%d bytes give a stream of %d", len(data), len(stream))
	}
	return len(stream) + len(bulk)
}

func TestEditsCostLittleMoreThanTheirNewBytes(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 1))
		old := noise(rng, rng.IntN(50_000)>>rng.IntN(16))
		data, most := slices.Clone(old), 20
		for range rng.IntN(8) {
			at := rng.IntN(len(data) + 1)
			fresh := noise(rng, rng.IntN(2*maxModelled)>>rng.IntN(40))
			data, most = slices.Replace(data, at, at+rng.IntN(len(data)-at+1)>>rng.IntN(12), fresh...), most+len(fresh)*5/4+50
		}
		if size := roundTrip(t, data, old); size > most {
			t.Errorf("seed %d: %d bytes, want at most %d", seed, size, most)
		}
	}
}

func TestAnIconIsCodedByItsRows(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	icon, row := []byte{}, noise(rng, 50)
	for range 60 {
		for x := range row {
			row[x] = row[x]%200 + byte(rng.IntN(2))
		}
		icon = append(icon, row...)
	}
	if size := roundTrip(t, icon, nil); size > len(icon)*3/4 {
		t.Errorf("%d bytes take %d", len(icon), size)
	}
}

func FuzzDecode(f *testing.F) {
	old := []byte("Make: edged; Time: 12:00:00; Exposure: 1/250; and a long tail of the same")
	stream, _ := Encode(bytes.Replace(old, []byte("12:00"), []byte("9:15"), 1), old, new(entropy.Terms))
	f.Add(stream, []byte{}, uint16(len(old)-1))
	f.Add(stream, old, uint16(len(old)))
	f.Fuzz(func(t *testing.T, stream, bulk []byte, size uint16) {
		if data, err := Decode(stream, bulk, old, int(size), new(entropy.Terms)); err == nil && len(data) != int(size) {
			t.Errorf("got %d bytes, want %d", len(data), size)
		}
		roundTrip(t, stream, bulk)
	})
}
