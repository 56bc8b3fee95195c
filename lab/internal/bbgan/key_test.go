package bbgan

import (
	"math/big"
	"testing"
)

func TestModulusIsASafePrime(t *testing.T) {
	if modulus.BitLen() != 8*publicSize || !modulus.ProbablyPrime(0) || !new(big.Int).Rsh(modulus, 1).ProbablyPrime(0) {
		t.Error("it is not")
	}
}
