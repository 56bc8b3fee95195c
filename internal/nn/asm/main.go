// Command asm writes the amd64 kernels of package nn. It is a module of its
// own so that avo stays out of the daemon's dependencies.
package main

import "github.com/mmcloughlin/avo/build"

func main() {
	build.ConstraintExpr("amd64,!noasm")
	gemmTiles()
	integerKernels()
	rowKernels()
	build.Generate()
}
