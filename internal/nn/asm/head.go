package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// op emits a two-operand instruction into a new vector: x op y.
func op(instruction func(...operand.Op), x reg.VecVirtual, y operand.Op) reg.VecVirtual {
	result := build.YMM()
	instruction(y, x, result)
	return result
}

func widen(from operand.Mem) reg.VecVirtual {
	v := build.YMM()
	build.VPMOVSXWD(from, v)
	return v
}

// pool keeps constants in memory, for want of registers.
type pool map[int32]operand.Mem

func (p pool) of(value int32) operand.Mem {
	if _, ok := p[value]; !ok {
		p[value] = build.GLOBL(fmt.Sprintf("eight%08x", uint32(value)), build.RODATA|build.NOPTR)
		for lane := range 8 {
			build.DATA(4*lane, operand.I32(value))
		}
	}
	return p[value]
}

// headKernel follows headTwin line by line, eight lanes at a time.
func headKernel() {
	constants := pool{}
	for _, value := range []int32{0, 1, 2, 4, 6, 7, 16, 63, 255, 128} {
		constants.of(value)
	}
	k := constants.of
	add, sub, least, greatest := build.VPADDD, build.VPSUBD, build.VPMINSD, build.VPMAXSD
	shl := func(v reg.VecVirtual, n uint8) reg.VecVirtual { return op(build.VPSLLD, v, operand.U8(n)) }
	sar := func(v reg.VecVirtual, n uint8) reg.VecVirtual { return op(build.VPSRAD, v, operand.U8(n)) }
	clamp := func(v reg.VecVirtual, low, high operand.Op) reg.VecVirtual {
		return op(least, op(greatest, v, low), high)
	}
	// The float's exponent bias cancels, since logarithms come in pairs.
	log := func(v reg.VecVirtual) reg.VecVirtual {
		f := build.YMM()
		build.VCVTDQ2PS(v, f)
		return sar(f, 16)
	}
	greater := func(x reg.VecVirtual, y operand.Op) reg.VecVirtual {
		mask := build.YMM()
		build.VPCMPGTD(y, x, mask)
		return mask
	}
	and := func(x, y reg.VecVirtual) reg.VecVirtual {
		both := build.YMM()
		build.VPAND(y, x, both)
		return both
	}
	xor := func(x, y reg.VecVirtual) reg.VecVirtual {
		either := build.YMM()
		build.VPXOR(y, x, either)
		return either
	}

	build.TEXT("headAVX2", build.NOSPLIT, "func(forecasts, contexts *uint16, outputs, guesses, activity, slack *int16, n, most, origin, finer int)")
	build.Pragma("noescape")
	forecasts, contexts, outputs := arg("forecasts"), arg("contexts"), arg("outputs")
	guesses, activities, slacks := arg("guesses"), arg("activity"), arg("slack")
	most, origin, finer := splat(arg("most"), build.VPBROADCASTD), splat(arg("origin"), build.VPBROADCASTD), splat(arg("finer"), build.VPBROADCASTD)
	meanShift := op(sub, constant(10, build.VPBROADCASTD), finer)
	scaleBias := op(add, shl(finer, 7), k(128))
	repeat("vec", arg("n"), lanes, func() {
		for half := range 2 {
			at := half * vecBytes / 2
			activity, slack := widen(mem(activities, at)), widen(mem(slacks, at))
			mean := op(add,
				op(build.VPSLLVD, op(sub, widen(mem(guesses, at)), origin), finer),
				op(build.VPSRAVD, op(build.VPMULLD, widen(mem(outputs, at)), activity), meanShift))
			centre := clamp(sar(op(add, mean, k(4)), 3), k(0), most)
			off, step := op(sub, mean, shl(centre, 3)), op(add, op(add, slack, slack), k(1))
			logStep, flip := log(step), sar(off, 31)
			scale := op(add, op(add, sar(widen(mem(outputs, vecBytes+at)), 3), op(sub, log(activity), logStep)), scaleBias)

			exact, room := sar(op(sub, slack, k(1)), 31), op(least, centre, op(sub, most, centre))
			near := and(op(least, op(add, op(add, room, room), k(1)), k(16)), exact)
			inner, aboveLow := greater(room, slack), greater(centre, slack)
			// aboveLow is 0 or -1, so this is -off or off.
			beyond := op(sub, aboveLow, xor(off, aboveLow))
			octaves := sar(op(sub, op(sub, log(op(greatest, op(add, beyond, shl(step, 2)), k(1))), logStep), scale), 7)
			place := clamp(op(add, octaves, k(6)), k(4), k(7))
			build.VPBLENDVB(inner, and(xor(off, flip), exact), place, place)

			level, tail := clamp(sar(scale, 5), k(0), k(63)), clamp(sar(widen(mem(outputs, 2*vecBytes+at)), 10), k(0), k(2))
			context := op(add, shl(op(add, op(add, shl(level, 1), level), tail), 3), place)
			upper := build.XMM()
			build.VEXTRACTI128(operand.U8(1), context, upper)
			build.VPACKUSDW(upper, context.AsX(), upper)
			build.VMOVDQU(upper, mem(contexts, at))
			build.VPAND(k(255), flip, flip)
			build.VMOVDQU(op(add, op(add, centre, shl(flip, 16)), shl(near, 24)), mem(forecasts, 2*at))
		}
		for _, row := range []reg.Register{contexts, guesses, activities, slacks} {
			build.ADDQ(operand.U8(vecBytes), row)
		}
		build.ADDQ(operand.U8(2*vecBytes), forecasts)
		build.ADDQ(operand.U32(4*vecBytes), outputs)
	})
	build.VZEROUPPER()
	build.RET()
}
