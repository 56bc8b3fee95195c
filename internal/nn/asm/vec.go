package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These repeat package nn's constants. Its twin tests fail if they drift.
const (
	lanes        = 16
	vecBytes     = 2 * lanes
	tapBytes     = 12
	weightShift  = 12
	gainShift    = 10
	featureOne   = 128
	featureLimit = 1023
)

func integerKernels() {
	denseKernel()
	blendKernel("blendAVX2", false)
	blendKernel("spreadAVX2", true)
	featuresKernel()
	dotKernel()
	ransKernel()
	headKernel()
	denseVNNIKernel()
}

func arg(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }

func mem(base reg.Register, disp int) operand.Mem { return operand.Mem{Base: base, Disp: disp} }

func copyOf(r reg.Register) reg.GPVirtual {
	c := build.GP64()
	build.MOVQ(r, c)
	return c
}

// splat fills a vector with the low word or double word of r.
func splat(r reg.Register, broadcast func(...operand.Op)) reg.VecVirtual {
	v := build.YMM()
	build.VMOVQ(r, v.AsX())
	broadcast(v.AsX(), v)
	return v
}

func constant(value int32, broadcast func(...operand.Op)) reg.VecVirtual {
	r := build.GP64()
	build.MOVQ(operand.I32(value), r)
	return splat(r, broadcast)
}

// repeat emits body count/step times, using count up.
func repeat(label string, count reg.Register, step uint8, body func()) {
	build.Label(label)
	body()
	build.SUBQ(operand.U8(step), count)
	build.JG(operand.LabelRef(label))
}

// pairUp interleaves two rows for VPMADDWD. VPACKSSDW undoes the lane order.
func pairUp(x, y reg.VecVirtual) [2]reg.VecVirtual {
	low, high := build.YMM(), build.YMM()
	build.VPUNPCKLWD(y, x, low)
	build.VPUNPCKHWD(y, x, high)
	return [2]reg.VecVirtual{low, high}
}

// accumulate adds a pair of rows, times the pair of weights at w, to sums.
func accumulate(sums, pair [2]reg.VecVirtual, w operand.Mem) {
	weights := build.YMM()
	build.VPBROADCASTD(w, weights)
	for half, sum := range sums {
		product := build.YMM()
		build.VPMADDWD(weights, pair[half], product)
		build.VPADDD(product, sum, sum)
	}
}

func denseKernel() {
	build.TEXT("denseAVX2", build.NOSPLIT, "func(dst, src, weights *int16, bias *int32, blocks, in, out, shift, floor int)")
	build.Pragma("noescape")
	dst, src, blocks := arg("dst"), arg("src"), arg("blocks")
	shift, floor := splat(arg("shift"), build.VPBROADCASTD), splat(arg("floor"), build.VPBROADCASTW)
	row := build.GP64()
	repeat("block", blocks, 1, func() {
		weights, bias := arg("weights"), arg("bias")
		repeat("outputs", arg("out"), 4, func() {
			var sums [4][2]reg.VecVirtual
			for o := range sums {
				for half := range sums[o] {
					sums[o][half] = build.YMM()
					build.VPBROADCASTD(mem(bias, 4*o), sums[o][half])
				}
			}
			build.MOVQ(src, row)
			repeat("inputs", arg("in"), 2, func() {
				x, y := build.YMM(), build.YMM()
				build.VMOVDQU(mem(row, 0), x)
				build.VMOVDQU(mem(row, vecBytes), y)
				pair := pairUp(x, y)
				for o := range sums {
					accumulate(sums[o], pair, mem(weights, 4*o))
				}
				build.ADDQ(operand.U8(2*vecBytes), row)
				build.ADDQ(operand.U8(16), weights)
			})
			for o, sum := range sums {
				build.VPSRAVD(shift, sum[0], sum[0])
				build.VPSRAVD(shift, sum[1], sum[1])
				build.VPACKSSDW(sum[1], sum[0], sum[0])
				build.VPMAXSW(floor, sum[0], sum[0])
				build.VMOVDQU(sum[0], mem(dst, o*vecBytes))
			}
			build.ADDQ(operand.U32(4*vecBytes), dst)
			build.ADDQ(operand.U8(16), bias)
		})
		build.MOVQ(row, src)
	})
	build.VZEROUPPER()
	build.RET()
}

// readTap returns the saturated difference, or its magnitude, for the tap that
// lies disp bytes from tap.
func readTap(field, at, tap reg.Register, disp int, absolute bool) reg.VecVirtual {
	a, b, moves := build.GP64(), build.GP64(), build.GP64()
	build.MOVLQSX(mem(tap, disp), a)
	build.MOVLQSX(mem(tap, disp+4), b)
	build.MOVLQSX(mem(tap, disp+8), moves)
	build.ADDQ(at, a)
	build.ANDQ(at, moves)
	build.ADDQ(moves, b)
	x, y, d := build.YMM(), build.YMM(), build.YMM()
	build.VMOVDQU(operand.Mem{Base: field, Index: a, Scale: 2}, x)
	build.VMOVDQU(operand.Mem{Base: field, Index: b, Scale: 2}, y)
	build.VPSUBSW(y, x, d)
	if absolute {
		build.VPSUBSW(x, y, y)
		build.VPMAXSW(y, d, d)
	}
	return d
}

func blendKernel(name string, absolute bool) {
	build.TEXT(name, build.NOSPLIT, "func(dst, field *int16, taps *int32, weights *int16, at, vecs, count, bias, low, high int)")
	build.Pragma("noescape")
	dst, field, at := arg("dst"), arg("field"), arg("at")
	bias := splat(arg("bias"), build.VPBROADCASTD)
	low, high := splat(arg("low"), build.VPBROADCASTW), splat(arg("high"), build.VPBROADCASTW)
	repeat("vec", arg("vecs"), 1, func() {
		tap, weights := arg("taps"), arg("weights")
		sums := [2]reg.VecVirtual{build.YMM(), build.YMM()}
		build.VMOVDQA(bias, sums[0])
		build.VMOVDQA(bias, sums[1])
		repeat("pair", arg("count"), 2, func() {
			x, y := readTap(field, at, tap, 0, absolute), readTap(field, at, tap, tapBytes, absolute)
			accumulate(sums, pairUp(x, y), mem(weights, 0))
			build.ADDQ(operand.U8(2*tapBytes), tap)
			build.ADDQ(operand.U8(4), weights)
		})
		build.VMOVDQU(narrow(sums, weightShift, low, high), mem(dst, 0))
		build.ADDQ(operand.U8(vecBytes), dst)
		build.ADDQ(operand.U8(lanes), at)
	})
	build.VZEROUPPER()
	build.RET()
}

// narrow shifts two vectors of sums, packs them into one and clamps it.
func narrow(sums [2]reg.VecVirtual, shift uint8, low, high reg.VecVirtual) reg.VecVirtual {
	build.VPSRAD(operand.U8(shift), sums[0], sums[0])
	build.VPSRAD(operand.U8(shift), sums[1], sums[1])
	build.VPACKSSDW(sums[1], sums[0], sums[0])
	build.VPMAXSW(low, sums[0], sums[0])
	build.VPMINSW(high, sums[0], sums[0])
	return sums[0]
}

func featuresKernel() {
	build.TEXT("featuresAVX2", build.NOSPLIT, "func(dst, field *int16, taps *int32, activity *int16, at, vecs, count, stride int)")
	build.Pragma("noescape")
	dst, field, activity, at, stride := arg("dst"), arg("field"), arg("activity"), arg("at"), arg("stride")
	build.SHLQ(operand.U8(5), stride)
	low, high := constant(-featureLimit, build.VPBROADCASTW), constant(featureLimit, build.VPBROADCASTW)
	one := constant(int32(math.Float32bits(featureOne<<gainShift)), build.VPBROADCASTD)
	exponentBias := constant(127<<7, build.VPBROADCASTW)
	zero := build.YMM()
	build.VPXOR(zero, zero, zero)
	repeat("vec", arg("vecs"), 1, func() {
		// The operands are small enough that the truncated float quotient is
		// the integer quotient.
		v := build.YMM()
		build.VMOVDQU(mem(activity, 0), v)
		logs, gains := pairUp(v, zero), [2]reg.VecVirtual{build.YMM(), build.YMM()}
		for half, f := range logs {
			build.VCVTDQ2PS(f, f)
			build.VDIVPS(f, one, gains[half])
			build.VCVTTPS2DQ(gains[half], gains[half])
			build.VPSRLD(operand.U8(16), f, f)
		}
		log, gain := logs[0], gains[0]
		build.VPACKSSDW(logs[1], logs[0], log)
		build.VPSUBW(exponentBias, log, log)
		build.VPACKSSDW(gains[1], gains[0], gain)

		tap, row := arg("taps"), copyOf(dst)
		repeat("tap", arg("count"), 1, func() {
			d, upper := readTap(field, at, tap, 0, false), build.YMM()
			build.VPMULHW(gain, d, upper)
			build.VPMULLW(gain, d, d)
			build.VMOVDQU(narrow(pairUp(d, upper), gainShift, low, high), mem(row, 0))
			build.ADDQ(operand.U8(tapBytes), tap)
			build.ADDQ(operand.U8(vecBytes), row)
		})
		build.VMOVDQU(log, mem(row, 0))
		build.ADDQ(stride, dst)
		build.ADDQ(operand.U8(vecBytes), activity)
		build.ADDQ(operand.U8(lanes), at)
	})
	build.VZEROUPPER()
	build.RET()
}

func dotKernel() {
	build.TEXT("dotAVX2", build.NOSPLIT, "func(a, b *int16, blocks, stride int) int32")
	build.Pragma("noescape")
	a, b, stride := arg("a"), arg("b"), arg("stride")
	build.SHLQ(operand.U8(5), stride)
	sum, v := build.YMM(), build.YMM()
	build.VPXOR(sum, sum, sum)
	repeat("block", arg("blocks"), 1, func() {
		build.VMOVDQU(mem(a, 0), v)
		build.VPMADDWD(mem(b, 0), v, v)
		build.VPADDD(v, sum, sum)
		build.ADDQ(stride, a)
		build.ADDQ(stride, b)
	})
	build.VEXTRACTI128(operand.U8(1), sum, v.AsX())
	build.VPADDD(v.AsX(), sum.AsX(), sum.AsX())
	for _, order := range []uint8{0x4e, 0xb1} {
		build.VPSHUFD(operand.U8(order), sum.AsX(), v.AsX())
		build.VPADDD(v.AsX(), sum.AsX(), sum.AsX())
	}
	result := build.GP32()
	build.VMOVD(sum.AsX(), result)
	build.Store(result, build.ReturnIndex(0))
	build.VZEROUPPER()
	build.RET()
}
