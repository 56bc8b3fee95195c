//go:build !noasm

package nn

import (
	"testing"

	"golang.org/x/sys/cpu"
)

// A processor with VNNI would else leave the kernel of most others untested.
func TestDenseAVX2MatchesItsTwin(t *testing.T) {
	defer func(was bool) { cpu.X86.HasAVX512VNNI = was }(cpu.X86.HasAVX512VNNI)
	cpu.X86.HasAVX512VNNI = false
	TestDenseMatchesItsTwinAndItsFormula(t)
}
