package main

import "math/bits"

// neon keeps the lane in R0 and the constants at R1. R2 to R5 point at each lane's
// words, and R6 to R17 hold indexes. V28 to V31 are spare.
type neon struct {
	next address // what R2 to R5 point at
}

func (*neon) traits() traits {
	return traits{lanes: 4, vectors: 28, inARow: true, indexSets: 3, pointers: []string{"R19", "R20", "R21", "R22", "R23", "R24", "R25", "R26"}}
}

func (m *neon) loop(n string) (before, after string) {
	m.next = address{}
	return "\tMOVD $constants<>(SB), R1\n\tMOVD $0, R0\n\nlanes:\n",
		"\tADD $4, R0\n\tMOVD " + n + ", R2\n\tCMP $16, R0\n\tCCMP LT, R0, R2, $0\n\tBLT lanes\n\tRET\n"
}

func (*neon) point(a *assembly, to string, p *pointer, from, index string) {
	switch shift := bits.TrailingZeros(uint(p.size)); {
	case from == "":
		a.line("MOVD %s+%d(FP), %s", p.name, p.offset, to)
	case p.size == 0:
		a.line("MOVD %d(%s), %s", p.offset, from, to)
	case p.size != 1<<shift:
		panic("a shared index needs elements whose size is a power of two")
	case index == "":
		a.line("ADD R0<<%d, %s, %s", shift, from, to)
	default:
		a.line("MOVW %s, %s", index, to)
		a.line("ADD %s<<%d, %s, %[1]s", to, shift, from)
	}
}

func (*neon) fetch(a *assembly, to int, n *node, slot int) {
	switch n.op {
	case opConstant:
		a.line("FMOVQ %d(R1), F%d // %d", a.constant(n.number), to, n.number)
	case opShared:
		a.line("FMOVS %s, F%d", a.operand(n.at), to)
		a.line("VDUP V%d.S[0], V%[1]d.S4", to)
	default:
		a.line("FMOVQ %d(RSP), F%d", 16+16*slot, to)
	}
}

func (*neon) spill(a *assembly, from, slot int) { a.line("FMOVQ F%d, %d(RSP)", from, 16+16*slot) }

// An encoding is an instruction without its operands. Go's assembler lacks most of these.
type encoding struct {
	name string
	code int
}

// write takes the operands in Arm's order. m is a register or a part of the instruction.
func (e encoding) write(a *assembly, d, n, m int) {
	a.line("WORD $0x%08x // %s %d, %d, %d", e.code|m<<16|n<<5|d, e.name, d, n, m)
}

var neonCode = map[op]encoding{
	opAdd: {"add", 0x4ea08400}, opSub: {"sub", 0x6ea08400}, opMul: {"mul", 0x4ea09c00},
	opAnd: {"and", 0x4e201c00}, opOr: {"orr", 0x4ea01c00}, opXor: {"eor", 0x6e201c00},
	opMin: {"smin", 0x4ea06c00}, opMax: {"smax", 0x4ea06400}, opAbs: {"abs", 0x4ea0b800},
	opEqual: {"cmeq", 0x6ea08c00}, opGreater: {"cmgt", 0x4ea03400}, opHigher: {"cmhi", 0x6ea03400},
	opShiftLeft: {"shl", 0x4f205400}, opShiftRight: {"ushr", 0x6f200400}, opShiftSigned: {"sshr", 0x4f200400},
}

func (m *neon) emit(a *assembly, s step, in, out []int) {
	switch e := neonCode[s.op]; {
	case s.op == opLoad && s.at.size == 2:
		a.line("FMOVD %s, F%d", a.operand(s.at), out[0])
		encoding{"sxtl", 0x0f10a400}.write(a, out[0], out[0], 0)
	case s.op == opLoad:
		a.line("FMOVQ %s, F%d", a.operand(s.at), out[0])
	case s.op == opStore && s.at.size == 2:
		encoding{"xtn", 0x0e612800}.write(a, 28, in[0], 0)
		a.line("FMOVD F28, %s", a.operand(s.at))
	case s.op == opStore:
		a.line("FMOVQ F%d, %s", in[0], a.operand(s.at))
	case s.op == opIndex:
		for lane := range 4 {
			encoding{"smov", 0x4e002c00}.write(a, 6+4*s.set+lane, in[0], lane<<3|4)
		}
	case s.op == opGather:
		m.move(a, s, encoding{"ld", 0x0ddf8000}, out[0], len(out))
	case s.op == opScatter && len(in) == 1:
		m.move(a, s, encoding{"st", 0x0d9f8000}, in[0], 1)
	case s.op == opScatter:
		for i, r := range in {
			a.line("VMOV V%d.B16, V%d.B16", r, 28+i)
		}
		m.move(a, s, encoding{"st", 0x0d9f8000}, 28, len(in))
	case s.op == opMulHigh:
		encoding{"smull", 0x0ea0c000}.write(a, 28, in[0], in[1])
		encoding{"smull2", 0x4ea0c000}.write(a, 29, in[0], in[1])
		a.line("VUZP2 V29.S4, V28.S4, V%d.S4", out[0])
	case s.op == opAbs || s.op == opShiftLeft:
		e.write(a, out[0], in[0], int(s.number))
	case s.op == opShiftRight || s.op == opShiftSigned:
		e.write(a, out[0], in[0], 32-int(s.number))
	default:
		e.write(a, out[0], in[0], in[1])
	}
}

// move loads or stores each lane of so many registers, by LD1, LD2, LD4 or their like.
func (m *neon) move(a *assembly, s step, e encoding, first, words int) {
	if m.next != s.at {
		from := a.register(s.at.pointer)
		if s.at.offset != 0 {
			a.line("ADD $%d, %s, R5", s.at.offset, from)
			from = "R5"
		}
		for lane := range 4 {
			a.line("ADD R%d, %s, R%d", 6+4*s.set+lane, from, 2+lane)
		}
	}
	m.next = s.at.plus(4 * words)
	for lane := range 4 {
		code := e.code | lane>>1<<30 | lane&1<<12 | min(words-1, 1)<<21 | words/4<<13
		a.line("WORD $0x%08x // %s%d V%d.S[%d], (R%d)+", code|(2+lane)<<5|first, e.name, words, first, lane, 2+lane)
	}
}
