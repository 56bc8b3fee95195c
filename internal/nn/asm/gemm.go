package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func gemmTiles() {
	gemmTile("tile6x16", "AVX2", 32, YMM)
	gemmTile("tile6x32", "AVX-512", 64, ZMM)
}

// gemmTile emits a kernel that keeps six rows by two vectors of the product in
// registers. A is read by broadcast, so any strides will do and it needs no packing.
func gemmTile(name, isa string, vectorBytes int, vector func() reg.VecVirtual) {
	TEXT(name, NOSPLIT, "func(k int, a *float32, aRow, aCol int, b, c *float32, cRow int, add bool)")
	Doc(name + " multiplies six rows of a by a packed panel b with " + isa + ". Strides count elements.")
	Pragma("noescape")
	load := func(param string) reg.Register { return Load(Param(param), GP64()) }
	k, a, b, c := load("k"), load("a"), load("b"), load("c")
	aRow, aCol, cRow := load("aRow"), load("aCol"), load("cRow")
	for _, stride := range []reg.Register{aRow, aCol, cRow} {
		SHLQ(U8(2), stride)
	}
	a3 := GP64()
	LEAQ(Mem{Base: a, Index: aRow, Scale: 2}, a3)
	ADDQ(aRow, a3)

	var sum [6][2]reg.VecVirtual
	for i := range sum {
		for j := range sum[i] {
			sum[i][j] = vector()
			VXORPS(sum[i][j], sum[i][j], sum[i][j])
		}
	}

	Label("loop")
	left, right := vector(), vector()
	VMOVUPS(Mem{Base: b}, left)
	VMOVUPS(Mem{Base: b, Disp: vectorBytes}, right)
	for i := range sum {
		at := Mem{Base: []reg.Register{a, a3}[i/3]}
		if i%3 > 0 {
			at.Index, at.Scale = aRow, uint8(i%3)
		}
		x := vector()
		VBROADCASTSS(at, x)
		VFMADD231PS(left, x, sum[i][0])
		VFMADD231PS(right, x, sum[i][1])
	}
	ADDQ(aCol, a)
	ADDQ(aCol, a3)
	ADDQ(U32(2*vectorBytes), b)
	DECQ(k)
	JNZ(LabelRef("loop"))

	store := func(add bool) {
		for i := range sum {
			for j, s := range sum[i] {
				at := Mem{Base: c, Disp: j * vectorBytes}
				if add {
					VADDPS(at, s, s)
				}
				VMOVUPS(s, at)
			}
			ADDQ(cRow, c)
		}
		VZEROUPPER()
		RET()
	}
	add := Load(Param("add"), GP8())
	TESTB(add, add)
	JZ(LabelRef("set"))
	store(true)
	Label("set")
	store(false)
}
