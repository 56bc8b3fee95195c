package db

import (
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestJSONDecodesEachTextWhateverCameBefore(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var numbers JSON[int]
	for range 200 {
		if random.IntN(2) == 0 {
			n := random.IntN(3)
			if text := numbers.Encode(n); string(text) != strconv.Itoa(n) {
				t.Fatalf("%d is encoded as %q", n, text)
			}
		}
		text := []string{"0", "1", "2", "", "{"}[random.IntN(5)]
		want, err := strconv.Atoi(text)
		if got, ok := numbers.Decode([]byte(text)); got != want || ok != (err == nil) {
			t.Fatalf("%q is decoded as %d, %v", text, got, ok)
		}
	}
}
