package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func rowKernels() {
	differencesKernel()
	logsKernel()
	weighKernel()
	clampKernel()
	gateKernel()
	outerKernel()
	descendKernel()
}

// rowsArg returns an argument that counts Vecs, in bytes.
func rowsArg(name string) reg.Register {
	r := arg(name)
	build.SHLQ(operand.U8(5), r)
	return r
}

func zeros() reg.VecVirtual {
	v := build.YMM()
	build.VPXOR(v, v, v)
	return v
}

func load(m operand.Mem) reg.VecVirtual {
	v := build.YMM()
	build.VMOVDQU(m, v)
	return v
}

func differencesKernel() {
	build.TEXT("differencesAVX2", build.NOSPLIT, "func(dst, field *int16, taps *int32, at, vecs, count, stride int)")
	build.Pragma("noescape")
	dst, field, at, stride := arg("dst"), arg("field"), arg("at"), rowsArg("stride")
	repeat("vec", arg("vecs"), 1, func() {
		tap, row := arg("taps"), copyOf(dst)
		repeat("tap", arg("count"), 1, func() {
			build.VMOVDQU(readTap(field, at, tap, 0, false), mem(row, 0))
			build.ADDQ(operand.U8(tapBytes), tap)
			build.ADDQ(operand.U8(vecBytes), row)
		})
		build.ADDQ(stride, dst)
		build.ADDQ(operand.U8(lanes), at)
	})
	build.VZEROUPPER()
	build.RET()
}

func logsKernel() {
	build.TEXT("logsAVX2", build.NOSPLIT, "func(rows *int16, n, floor, less int)")
	build.Pragma("noescape")
	rows, zero := arg("rows"), zeros()
	floor, less := splat(arg("floor"), build.VPBROADCASTW), splat(arg("less"), build.VPBROADCASTW)
	build.VPADDW(constant(127<<7, build.VPBROADCASTW), less, less) // a float's exponent bias
	repeat("row", arg("n"), 1, func() {
		v := build.YMM()
		build.VPABSW(mem(rows, 0), v)
		build.VPADDW(floor, v, v)
		halves := pairUp(v, zero)
		for _, h := range halves {
			build.VCVTDQ2PS(h, h)
			build.VPSRLD(operand.U8(16), h, h)
		}
		build.VPACKSSDW(halves[1], halves[0], v)
		build.VPSUBW(less, v, v)
		build.VMOVDQU(v, mem(rows, 0))
		build.ADDQ(operand.U8(vecBytes), rows)
	})
	build.VZEROUPPER()
	build.RET()
}

func weighKernel() {
	build.TEXT("weighAVX2", build.NOSPLIT, "func(sums *int32, terms, weights *int16, blocks, count, stride int)")
	build.Pragma("noescape")
	dst, terms, weights, stride := arg("sums"), arg("terms"), arg("weights"), rowsArg("stride")
	repeat("block", arg("blocks"), 1, func() {
		sums, row := [2]reg.VecVirtual{zeros(), zeros()}, copyOf(weights)
		repeat("pair", arg("count"), 2, func() {
			t, w := pairUp(load(mem(terms, 0)), load(mem(terms, vecBytes))), pairUp(load(mem(row, 0)), load(mem(row, vecBytes)))
			for half, sum := range sums {
				build.VPMADDWD(t[half], w[half], w[half])
				build.VPADDD(w[half], sum, sum)
			}
			build.ADDQ(operand.U8(2*vecBytes), terms)
			build.ADDQ(operand.U8(2*vecBytes), row)
		})
		for half, pick := range []uint8{0x20, 0x31} {
			v := build.YMM()
			build.VPERM2I128(operand.U8(pick), sums[1], sums[0], v)
			build.VMOVDQU(v, mem(dst, half*vecBytes))
		}
		build.ADDQ(operand.U8(2*vecBytes), dst)
		build.ADDQ(stride, weights)
	})
	build.VZEROUPPER()
	build.RET()
}

func clampKernel() {
	build.TEXT("clampAVX2", build.NOSPLIT, "func(rows, limit *int16, n int)")
	build.Pragma("noescape")
	rows, most, least := arg("rows"), load(mem(arg("limit"), 0)), zeros()
	build.VPSUBW(most, least, least)
	repeat("row", arg("n"), 1, func() {
		v := build.YMM()
		build.VPMAXSW(mem(rows, 0), least, v)
		build.VPMINSW(most, v, v)
		build.VMOVDQU(v, mem(rows, 0))
		build.ADDQ(operand.U8(vecBytes), rows)
	})
	build.VZEROUPPER()
	build.RET()
}

func gateKernel() {
	build.TEXT("gateAVX2", build.NOSPLIT, "func(slopes, values *int16, n int)")
	build.Pragma("noescape")
	slopes, values, zero := arg("slopes"), arg("values"), zeros()
	repeat("row", arg("n"), 1, func() {
		v := load(mem(values, 0))
		build.VPCMPGTW(zero, v, v)
		build.VPAND(mem(slopes, 0), v, v)
		build.VMOVDQU(v, mem(slopes, 0))
		build.ADDQ(operand.U8(vecBytes), slopes)
		build.ADDQ(operand.U8(vecBytes), values)
	})
	build.VZEROUPPER()
	build.RET()
}

func outerKernel() {
	build.TEXT("outerAVX2", build.NOSPLIT, "func(sums *int32, slopes, values *int16, blocks, in, out int)")
	build.Pragma("noescape")
	dst, slopes, inStride, outStride := arg("sums"), arg("slopes"), rowsArg("in"), rowsArg("out")
	repeat("output", arg("out"), 1, func() {
		values := arg("values")
		repeat("inputs", arg("in"), 8, func() {
			var sums [8]reg.VecVirtual
			for i := range sums {
				sums[i] = zeros()
			}
			slope, value := copyOf(slopes), copyOf(values)
			repeat("block", arg("blocks"), 1, func() {
				s := load(mem(slope, 0))
				for i, sum := range sums {
					product := build.YMM()
					build.VPMADDWD(mem(value, i*vecBytes), s, product)
					build.VPADDD(product, sum, sum)
				}
				build.ADDQ(outStride, slope)
				build.ADDQ(inStride, value)
			})
			for _, p := range [][2]int{{0, 1}, {2, 3}, {4, 5}, {6, 7}, {0, 2}, {4, 6}} {
				build.VPHADDD(sums[p[1]], sums[p[0]], sums[p[0]])
			}
			build.VPERM2I128(operand.U8(0x20), sums[4], sums[0], sums[1])
			build.VPERM2I128(operand.U8(0x31), sums[4], sums[0], sums[2])
			build.VPADDD(sums[1], sums[2], sums[2])
			build.VMOVDQU(sums[2], mem(dst, 0))
			build.ADDQ(operand.U8(vecBytes), dst)
			build.ADDQ(operand.U32(8*vecBytes), values)
		})
		build.ADDQ(operand.U8(vecBytes), slopes)
	})
	build.VZEROUPPER()
	build.RET()
}

func descendKernel() {
	const most = 1<<27 - 1
	build.TEXT("descendAVX2", build.NOSPLIT, "func(weights *int16, fine, usual, slopes *int32, n, rate, memory int)")
	build.Pragma("noescape")
	weights, fines, usuals, slopes := arg("weights"), arg("fine"), arg("usual"), arg("slopes")
	rate, memory := splat(arg("rate"), build.VPBROADCASTD), splat(arg("memory"), build.VPBROADCASTD)
	of := func(v int32) reg.VecVirtual { return constant(v, build.VPBROADCASTD) }
	eight, exponent, one, low, high, least, greatest := of(8), of(127+1), of(1), of(-2048), of(2048), of(-most), of(most)
	repeat("eight", arg("n"), 8, func() {
		slope, usual, fine, v := load(mem(slopes, 0)), load(mem(usuals, 0)), load(mem(fines, 0)), build.YMM()
		build.VPSRAD(operand.U8(2), slope, slope)
		// A float's exponent tells the number's length.
		build.VPSRAD(operand.U8(7), usual, v)
		build.VPOR(eight, v, v)
		build.VCVTDQ2PS(v, v)
		build.VPSRLD(operand.U8(23), v, v)
		build.VPSUBD(exponent, v, v)
		build.VPSRAVD(v, slope, v)
		build.VPADDD(one, v, v)
		build.VPSRAD(operand.U8(1), v, v)
		build.VPMAXSD(low, v, v)
		build.VPMINSD(high, v, v)

		build.VPABSD(slope, slope)
		build.VPSUBD(usual, slope, slope)
		build.VPSRAVD(memory, slope, slope)
		build.VPADDD(slope, usual, usual)
		build.VMOVDQU(usual, mem(usuals, 0))

		build.VPMULLD(rate, v, v)
		build.VPSRAD(operand.U8(8), v, v)
		build.VPSUBD(v, fine, fine)
		build.VPMAXSD(least, fine, fine)
		build.VPMINSD(greatest, fine, fine)
		build.VMOVDQU(fine, mem(fines, 0))
		build.VPSRAD(operand.U8(12), fine, fine)
		build.VEXTRACTI128(operand.U8(1), fine, v.AsX())
		build.VPACKSSDW(v.AsX(), fine.AsX(), v.AsX())
		build.VMOVDQU(v.AsX(), mem(weights, 0))
		build.ADDQ(operand.U8(vecBytes/2), weights)
		for _, r := range []reg.Register{fines, usuals, slopes} {
			build.ADDQ(operand.U8(vecBytes), r)
		}
	})
	build.VZEROUPPER()
	build.RET()
}
