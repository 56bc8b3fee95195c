package codec

import (
	"fmt"
	"slices"
)

// Fidelity says how far what arrives may differ from what was sent.
type Fidelity uint8

// The fidelities, from the most faithful to the least.
const (
	Exact   Fidelity = iota // the same bytes
	Text                    // text cells exact, other samples within the greatest error
	Bounded                 // every sample within the greatest error
	Latent                  // the autoencoder's output alone
)

// DefaultMaxError and MaxMaxError are the usual and the highest setting of
// EncodeOptions.MaxError.
const (
	DefaultMaxError = 4
	MaxMaxError     = 255
)

var fidelityNames = []string{"exact", "text", "bounded", "latent"}

func (f Fidelity) String() string {
	if int(f) >= len(fidelityNames) {
		return fmt.Sprintf("fidelity(%d)", uint8(f))
	}
	return fidelityNames[f]
}

// ParseFidelity is the inverse of String.
func ParseFidelity(name string) (Fidelity, error) {
	i := slices.Index(fidelityNames, name)
	if i < 0 {
		return 0, fmt.Errorf("unknown fidelity %q: choose exact, text, bounded or latent", name)
	}
	return Fidelity(i), nil
}
