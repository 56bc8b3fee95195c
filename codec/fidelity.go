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
// Quality.MaxError.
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

// A Quality is a fidelity with its bound. The zero value is exact.
type Quality struct {
	Fidelity Fidelity `json:"fidelity,omitzero"`
	MaxError int      `json:"max_error,omitzero"` // for Text and Bounded, in sample values
}

// Check says what is wrong with q.
func (q Quality) Check() error {
	switch {
	case q.Fidelity > Latent:
		return fmt.Errorf("there is no fidelity %d", uint8(q.Fidelity))
	case q.MaxError < 0 || q.MaxError > MaxMaxError:
		return fmt.Errorf("a maximum error of %d is out of range; choose 0 to %d", q.MaxError, MaxMaxError)
	}
	return nil
}

// HasBound reports whether MaxError means anything at q's fidelity.
func (q Quality) HasBound() bool { return q.Fidelity == Text || q.Fidelity == Bounded }

// Normal returns q without a bound that means nothing, so that equal qualities compare equal.
func (q Quality) Normal() Quality {
	if !q.HasBound() {
		q.MaxError = 0
	}
	return q
}
