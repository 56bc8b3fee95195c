package peers

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestNamesAreLettersAndDigitsWithPunctuationOnlyBetween(t *testing.T) {
	rule := regexp.MustCompile(`^[\pL\pN]([\pL\pM\pN._-]{0,61}[\pL\pM\pN])?$`)
	pieces := []string{"a", "7", "é", "\u0301", "½", "門", ".", "_", "-", "/", " ", "\n", "\xff", strings.Repeat("ж", 61)}
	rng := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		name := ""
		for range rng.IntN(5) {
			name += pieces[rng.IntN(len(pieces))]
		}
		if err := CheckName(name); (err == nil) != rule.MatchString(name) {
			t.Fatalf("%q: %v", name, err)
		}
	}
}
