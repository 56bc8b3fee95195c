package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// ransKernel has no branch but its loop's: tokens are too random to predict.
func ransKernel() {
	const bits, mask = 15, 1<<15 - 1
	build.TEXT("ransDecodeAVX2", build.NOSPLIT, "func(tokens, contexts, starts *uint16, states *uint64, words *uint32, n, last int) int")
	build.Pragma("noescape")
	tokens, contexts, words := arg("tokens"), arg("contexts"), arg("words")
	var states [4]reg.GPVirtual
	home := arg("states")
	for i := range states {
		states[i] = build.GP64()
		build.MOVQ(mem(home, 8*i), states[i])
	}
	repeat("token", arg("n"), 1, func() {
		table, last := build.GP64(), arg("last")
		build.MOVWQZX(mem(contexts, 0), table)
		build.CMPQ(table, last)
		build.CMOVQGT(last, table)
		build.SHLQ(operand.U8(7), table)
		build.ADDQ(arg("starts"), table)

		x, slot := copyOf(states[0]), copyOf(states[0])
		build.ANDQ(operand.U32(mask), slot)
		token := countAtMost(table, splat(slot, build.VPBROADCASTW))
		build.MOVW(token.As16(), mem(tokens, 0))

		build.LEAQ(operand.Mem{Base: table, Index: token, Scale: 2}, table)
		start, share := token, build.GP64()
		build.MOVWQZX(mem(table, 0), start)
		build.MOVWQZX(mem(table, 2), share)
		build.SUBQ(start, share)
		build.ANDQ(operand.U32(mask), share)
		build.SUBQ(start, slot)
		build.SHRQ(operand.U8(bits), x)
		build.IMULQ(share, x)
		build.ADDQ(slot, x)

		refilled, next := copyOf(x), build.GP64()
		build.SHLQ(operand.U8(32), refilled)
		build.MOVL(mem(words, 0), next.As32())
		build.ORQ(next, refilled)
		build.LEAQ(mem(words, 4), next)
		build.CMPQ(x, operand.U32(1<<31-1))
		build.CMOVQLS(refilled, x)
		build.CMOVQLS(next, words)

		for i := range 3 {
			build.MOVQ(states[i+1], states[i])
		}
		build.MOVQ(x, states[3])
		build.ADDQ(operand.U8(2), tokens)
		build.ADDQ(operand.U8(2), contexts)
	})
	home = arg("states")
	for i, x := range states {
		build.MOVQ(x, mem(home, 8*i))
	}
	build.SUBQ(arg("words"), words)
	build.SHRQ(operand.U8(2), words)
	build.Store(words, build.ReturnIndex(0))
	build.VZEROUPPER()
	build.RET()
}

// countAtMost returns the index of the last of 64 rising starts that is not
// above slot.
func countAtMost(table reg.Register, slot reg.VecVirtual) reg.GPVirtual {
	token := build.GP64()
	build.MOVQ(operand.U32(63), token)
	for half := range 2 {
		var above [2]reg.VecVirtual
		for i := range above {
			above[i] = build.YMM()
			build.VMOVDQU(mem(table, (2*half+i)*vecBytes), above[i])
			build.VPCMPGTW(slot, above[i], above[i])
		}
		n := build.GP64()
		build.VPACKSSWB(above[1], above[0], above[0])
		build.VPMOVMSKB(above[0], n.As32())
		build.POPCNTL(n.As32(), n.As32())
		build.SUBQ(n, token)
	}
	return token
}
