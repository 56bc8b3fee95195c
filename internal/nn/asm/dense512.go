package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// denseVNNIKernel is denseAVX2 for processors with AVX-512 VNNI, where a whole
// Vec of sums fits a register. It takes as many blocks at once as it can, so
// that the sums hide each other's latency and share the weights.
func denseVNNIKernel() {
	pairs := build.GLOBL("pairs", build.RODATA|build.NOPTR)
	for word := range 2 * lanes {
		build.DATA(2*word, operand.U16(word/2+word%2*lanes))
	}
	build.TEXT("denseVNNI", build.NOSPLIT, "func(dst, src, weights *int16, bias *int32, blocks, in, out, shift, floor int)")
	build.Pragma("noescape")
	dst, src, blocks, inBytes, outBytes := arg("dst"), arg("src"), arg("blocks"), arg("in"), arg("out")
	build.SHLQ(operand.U8(5), inBytes)
	build.SHLQ(operand.U8(5), outBytes)
	order, shift, floor := build.ZMM(), build.ZMM(), build.ZMM()
	build.VMOVDQU64(pairs, order)
	build.VPBROADCASTD(arg("shift").(reg.GPVirtual).As32(), shift)
	build.VPBROADCASTD(arg("floor").(reg.GPVirtual).As32(), floor)

	for _, width := range []int{4, 2, 1} {
		label := func(name string) string { return fmt.Sprintf("%s%d", name, width) }
		// each visits the same place in each of width blocks.
		each := func(first, stride reg.Register, visit func(block int, at operand.Mem)) {
			third := build.GP64()
			for block := range width {
				if block == 2 {
					build.LEAQ(operand.Mem{Base: first, Index: stride, Scale: 2}, third)
					first = third
				}
				at := mem(first, 0)
				if block%2 == 1 {
					at.Index, at.Scale = stride, 1
				}
				visit(block, at)
			}
		}
		build.Label(label("blocks"))
		build.CMPQ(blocks, operand.U8(width))
		build.JL(operand.LabelRef(label("done")))
		weights, bias := arg("weights"), arg("bias")
		repeat(label("outputs"), arg("out"), 4, func() {
			var sums [4][4]reg.VecVirtual
			for block := range width {
				for o := range 4 {
					sums[block][o] = build.ZMM()
					build.VPBROADCASTD(mem(bias, 4*o), sums[block][o])
				}
			}
			row := copyOf(src)
			repeat(label("inputs"), arg("in"), 2, func() {
				var w [4]reg.VecVirtual
				for o := range w {
					w[o] = build.ZMM()
					build.VPBROADCASTD(mem(weights, 4*o), w[o])
				}
				each(row, inBytes, func(block int, at operand.Mem) {
					pair := build.ZMM()
					build.VPERMW(at, order, pair)
					for o := range w {
						build.VPDPWSSD(w[o], pair, sums[block][o])
					}
				})
				build.ADDQ(operand.U8(2*vecBytes), row)
				build.ADDQ(operand.U8(16), weights)
			})
			each(dst, outBytes, func(block int, at operand.Mem) {
				for o, sum := range sums[block] {
					build.VPSRAVD(shift, sum, sum)
					build.VPMAXSD(floor, sum, sum)
					build.VPMOVSDW(sum, at.Offset(o*vecBytes))
				}
			})
			build.ADDQ(operand.U32(4*vecBytes), dst)
			build.ADDQ(operand.U8(16), bias)
		})
		for block := range width {
			if build.ADDQ(inBytes, src); block > 0 {
				build.ADDQ(outBytes, dst)
			}
		}
		build.SUBQ(operand.U8(width), blocks)
		build.JMP(operand.LabelRef(label("blocks")))
		build.Label(label("done"))
	}
	build.VZEROUPPER()
	build.RET()
}
