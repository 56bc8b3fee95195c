package main

import "fmt"

// avx2 keeps the lane in R14, and its slots from BP+32 on. Y13 to Y15 are spare.
type avx2 struct{}

var avx2Index = [...]string{"SI", "DI", "R8", "R9", "R10", "R11", "R12", "R13"}

func (*avx2) traits() traits {
	return traits{lanes: 8, vectors: 13, indexSets: 1, pointers: []string{"AX", "BX", "CX", "DX"}}
}

func (*avx2) loop(n string) (before, after string) {
	return "\tLEAQ 31(SP), BP\n\tANDQ $-32, BP\n\tXORL R14, R14\n\nlanes:\n",
		"\tADDQ $8, R14\n\tCMPQ R14, $16\n\tJEQ done\n\tCMPQ R14, " + n + "\n\tJLT lanes\n\ndone:\n\tVZEROUPPER\n\tRET\n"
}

func (*avx2) point(a *assembly, to string, p *pointer, from, index string) {
	switch {
	case from == "":
		a.line("MOVQ %s+%d(FP), %s", p.name, p.offset, to)
	case p.size == 0:
		a.line("MOVQ %d(%s), %s", p.offset, from, to)
	case index == "":
		a.line("LEAQ (%s)(R14*%d), %s", from, p.size, to)
	default:
		a.line("IMUL3L $%d, %s, %s", p.size, index, to)
		a.line("ADDQ %s, %s", from, to)
	}
}

func (*avx2) fetch(a *assembly, to int, n *node, slot int) {
	switch n.op {
	case opConstant:
		a.line("VMOVDQU constants<>+%d(SB), Y%d // %d", a.constant(n.number), to, n.number)
	case opShared:
		a.line("VPBROADCASTD %s, Y%d", a.operand(n.at), to)
	default:
		a.line("VMOVDQA %d(BP), Y%d", 32+32*slot, to)
	}
}

func (*avx2) spill(a *assembly, from, slot int) { a.line("VMOVDQA Y%d, %d(BP)", from, 32+32*slot) }

// avx2Code has the instructions for an op. 1 is the result, 2 and 3 are the operands, and 4 is the number.
var avx2Code = map[op]string{
	opAdd: "VPADDD Y%[3]d, Y%[2]d, Y%[1]d", opSub: "VPSUBD Y%[3]d, Y%[2]d, Y%[1]d", opMul: "VPMULLD Y%[3]d, Y%[2]d, Y%[1]d",
	opAnd: "VPAND Y%[3]d, Y%[2]d, Y%[1]d", opOr: "VPOR Y%[3]d, Y%[2]d, Y%[1]d", opXor: "VPXOR Y%[3]d, Y%[2]d, Y%[1]d",
	opMin: "VPMINSD Y%[3]d, Y%[2]d, Y%[1]d", opMax: "VPMAXSD Y%[3]d, Y%[2]d, Y%[1]d", opAbs: "VPABSD Y%[2]d, Y%[1]d",
	opEqual: "VPCMPEQD Y%[3]d, Y%[2]d, Y%[1]d", opGreater: "VPCMPGTD Y%[3]d, Y%[2]d, Y%[1]d",
	opShiftLeft: "VPSLLD $%[4]d, Y%[2]d, Y%[1]d", opShiftRight: "VPSRLD $%[4]d, Y%[2]d, Y%[1]d", opShiftSigned: "VPSRAD $%[4]d, Y%[2]d, Y%[1]d",
	opHigher: `VPMINUD Y%[3]d, Y%[2]d, Y13
	VPCMPEQD Y13, Y%[2]d, Y13
	VPCMPEQD Y14, Y14, Y14
	VPXOR Y14, Y13, Y%[1]d`,
	opMulHigh: `VPSHUFD $0xf5, Y%[2]d, Y13
	VPSHUFD $0xf5, Y%[3]d, Y14
	VPMULDQ Y13, Y14, Y14
	VPMULDQ Y%[3]d, Y%[2]d, Y13
	VPSHUFD $0xf5, Y13, Y13
	VPBLENDD $0xaa, Y14, Y13, Y%[1]d`,
}

func (m *avx2) emit(a *assembly, s step, in, out []int) {
	switch {
	case s.op == opLoad && s.at.size == 2:
		a.line("VPMOVSXWD %s, Y%d", a.operand(s.at), out[0])
	case s.op == opLoad:
		a.line("VMOVDQU %s, Y%d", a.operand(s.at), out[0])
	case s.op == opStore && s.at.size == 2:
		a.line("VPAND constants<>+%d(SB), Y%d, Y13", a.constant(0xffff), in[0])
		a.line("VEXTRACTI128 $1, Y13, X14")
		a.line("VPACKUSDW X14, X13, X13")
		a.line("VMOVDQU X13, %s", a.operand(s.at))
	case s.op == opStore:
		a.line("VMOVDQU Y%d, %s", in[0], a.operand(s.at))
	case s.op == opIndex:
		a.line("VMOVDQA Y%d, (BP)", in[0])
		for lane, r := range avx2Index {
			a.line("MOVLQSX %d(BP), %s", 4*lane, r)
		}
	case s.op == opGather || s.op == opScatter:
		var at [8]string
		for lane, r := range avx2Index {
			at[lane] = fmt.Sprintf("%s(%s*1)", a.operand(s.at), r)
		}
		if s.op == opGather {
			m.gather(a, at, out)
		} else {
			m.scatter(a, at, in)
		}
	default:
		a.line(avx2Code[s.op], out[0], in[0], in[len(in)-1], s.number)
	}
}

// gather loads each lane's words, and turns them so that a register has one word of all lanes.
func (*avx2) gather(a *assembly, at [8]string, out []int) {
	switch len(out) {
	case 1:
		a.line("VPBROADCASTD %s, Y%d", at[0], out[0])
		for lane := 1; lane < 8; lane++ {
			a.line("VPBROADCASTD %s, Y13", at[lane])
			a.line("VPBLENDD $%d, Y13, Y%d, Y%[2]d", 1<<lane, out[0])
		}
	case 2:
		for half, lanes := range [][]int{{0, 1, 4, 5}, {2, 3, 6, 7}} {
			a.line("VPBROADCASTQ %s, Y%d", at[lanes[0]], 14+half)
			for i := 1; i < 4; i++ {
				a.line("VPBROADCASTQ %s, Y13", at[lanes[i]])
				a.line("VPBLENDD $%d, Y13, Y%d, Y%[2]d", 3<<(2*i), 14+half)
			}
		}
		a.line("VSHUFPS $0x88, Y15, Y14, Y%d", out[0])
		a.line("VSHUFPS $0xdd, Y15, Y14, Y%d", out[1])
	default:
		for lane, r := range out {
			a.line("VMOVDQU %s, X%d", at[lane], r)
			a.line("VINSERTI128 $1, %s, Y%d, Y%[2]d", at[4+lane], r)
		}
		a.line(`VPUNPCKLDQ Y%[2]d, Y%[1]d, Y13
	VPUNPCKHDQ Y%[2]d, Y%[1]d, Y14
	VPUNPCKLDQ Y%[4]d, Y%[3]d, Y%[1]d
	VPUNPCKHDQ Y%[4]d, Y%[3]d, Y%[2]d
	VPUNPCKLQDQ Y%[2]d, Y14, Y%[3]d
	VPUNPCKHQDQ Y%[2]d, Y14, Y%[4]d
	VPUNPCKHQDQ Y%[1]d, Y13, Y%[2]d
	VPUNPCKLQDQ Y%[1]d, Y13, Y%[1]d`, out[0], out[1], out[2], out[3])
	}
}

func (*avx2) scatter(a *assembly, at [8]string, in []int) {
	if len(in) == 1 {
		a.line("VEXTRACTI128 $1, Y%d, X13", in[0])
		for lane := range 4 {
			a.line("VPEXTRD $%d, X%d, %s", lane, in[0], at[lane])
			a.line("VPEXTRD $%d, X13, %s", lane, at[4+lane])
		}
		return
	}
	for half, words := range []string{"L", "H"} {
		a.line("VPUNPCK%sDQ Y%d, Y%d, Y13", words, in[1], in[0])
		if len(in) == 2 {
			a.line("VEXTRACTI128 $1, Y13, X14")
		} else {
			a.line("VPUNPCK%sDQ Y%d, Y%d, Y14", words, in[3], in[2])
		}
		for i, pairs := range []string{"L", "H"} {
			if lane := 2*half + i; len(in) == 2 {
				a.line("VMOV%sPS X13, %s", pairs, at[lane])
				a.line("VMOV%sPS X14, %s", pairs, at[4+lane])
			} else {
				a.line("VPUNPCK%sQDQ Y14, Y13, Y15", pairs)
				a.line("VMOVDQU X15, %s", at[lane])
				a.line("VEXTRACTI128 $1, Y15, %s", at[4+lane])
			}
		}
	}
}
