package main

import "math/bits"

// An op is something that both processors can do to lanes of 32 bits.
type op int

const (
	opConstant op = iota
	opLane        // the loop's variable, which only serves as an index

	opAdd
	opSub
	opMul
	opMulHigh // the upper 32 bits of a signed product
	opAnd
	opOr
	opXor
	opMin
	opMax
	opAbs
	opEqual // comparisons give all ones or zero
	opGreater
	opHigher // without signs
	opShiftLeft
	opShiftRight
	opShiftSigned

	opShared // loads one word for all lanes
	opLoad   // an element for each lane, from a row
	opStore
	opGather // words at an offset of each lane's own
	opScatter
	opIndex // moves such offsets to general registers
)

// A node is a value in every lane, or a store.
type node struct {
	op     op
	a, b   *node
	number int32 // a constant, or how far to shift
	at     address
}

// A pointer is the same in all lanes.
type pointer struct {
	from   *pointer // nil for an argument
	name   string   // of that argument
	offset int      // at which it lies, in the arguments or from from
	// If size is set, it is instead from plus so many bytes times index, which
	// is shared by the lanes, or the lane itself.
	size  int
	index *node
}

// An address is pointer + offset, and for a gather + index, in bytes.
type address struct {
	pointer *pointer
	offset  int
	index   *node
	size    int // of the elements that the lane or index picks from
}

// A graph holds each node once, in the order of the source.
type graph struct {
	nodes    []*node
	known    map[node]*node
	pointers map[pointer]*pointer
	memory   map[address]*node // what was last loaded or stored
	half     *node             // a store that awaits its upper half
}

func (g *graph) add(n node) *node {
	if g.known[n] == nil {
		g.known[n] = &n
		g.nodes = append(g.nodes, &n)
	}
	return g.known[n]
}

func (g *graph) pointer(p pointer) *pointer {
	if g.pointers[p] == nil {
		g.pointers[p] = &p
	}
	return g.pointers[p]
}

func (g *graph) constant(v int32) *node { return g.add(node{op: opConstant, number: v}) }

func (n *node) is(v int32) bool { return n.op == opConstant && n.number == v }

// do returns a op b, in the simplest form that it knows.
func (g *graph) do(o op, a, b *node) *node {
	if (o == opAdd || o == opMul) && a.op == opConstant {
		a, b = b, a
	}
	switch {
	case o == opSub && b.op == opConstant:
		return g.do(opAdd, a, g.constant(-b.number))
	case o == opAdd && a.op == opConstant:
		return g.constant(a.number + b.number)
	case o == opSub && a == b, o == opMul && b.is(0):
		return g.constant(0)
	case (o == opAdd || o == opXor || o == opOr) && b.is(0), o == opAnd && a.op == opLane:
		return a
	case o == opMul && b.op == opConstant && bits.OnesCount32(uint32(b.number)) == 1:
		return g.shift(opShiftLeft, a, int32(bits.TrailingZeros32(uint32(b.number))))
	case o == opSub && b.op == opShiftSigned && b.number == 31 && *a == node{op: opXor, a: b.a, b: b}:
		return g.add(node{op: opAbs, a: b.a})
	}
	return g.add(node{op: o, a: a, b: b})
}

func (g *graph) shift(o op, a *node, by int32) *node {
	switch {
	case by == 0:
		return a
	case o == opShiftSigned && a.op == opConstant:
		return g.constant(a.number >> by)
	}
	return g.add(node{op: o, a: a, number: by})
}

func (g *graph) not(mask *node) *node { return g.do(opXor, mask, g.constant(-1)) }

// choose returns a where the mask is set, and else b.
func (g *graph) choose(mask, a, b *node) *node {
	if b.is(0) {
		return g.do(opAnd, a, mask)
	}
	return g.do(opXor, g.do(opAnd, g.do(opXor, a, b), mask), b)
}

// short wraps a value to 16 bits, which lanes hold with their sign.
func (g *graph) short(a *node) *node {
	return g.shift(opShiftSigned, g.shift(opShiftLeft, a, 16), 16)
}

// lowBits undoes short, for a use that only 16 bits matter to.
func (n *node) lowBits() *node {
	if n.op == opShiftSigned && n.number == 16 && n.a.op == opShiftLeft && n.a.number == 16 {
		return n.a.a
	}
	return n
}

// A long is an int64 in every lane.
type long struct{ low, high *node }

func (g *graph) widen(a *node) long { return long{a, g.shift(opShiftSigned, a, 31)} }

func (g *graph) addLong(a, b long) long {
	low := g.do(opAdd, a.low, b.low)
	return long{low, g.do(opSub, g.do(opAdd, a.high, b.high), g.do(opHigher, a.low, low))}
}

func (g *graph) subLong(a, b long) long {
	return long{g.do(opSub, a.low, b.low), g.do(opAdd, g.do(opSub, a.high, b.high), g.do(opHigher, b.low, a.low))}
}

func (g *graph) mulLong(a, b long) long {
	// What a number has beyond its low word with a sign. It is nothing for a widened one.
	beyond := func(v long) *node { return g.do(opSub, v.high, g.widen(v.low).high) }
	cross := g.do(opAdd, g.do(opMul, b.low, beyond(a)), g.do(opMul, a.low, beyond(b)))
	return long{g.do(opMul, a.low, b.low), g.do(opAdd, g.do(opMulHigh, a.low, b.low), cross)}
}

func (g *graph) shiftLong(a long, by int32) long {
	if by >= 32 {
		return g.widen(g.shift(opShiftSigned, a.high, by-32))
	}
	return long{g.do(opOr, g.shift(opShiftRight, a.low, by), g.shift(opShiftLeft, a.high, 32-by)), g.shift(opShiftSigned, a.high, by)}
}

func (at address) plus(bytes int) address {
	at.offset += bytes
	return at
}

func (at address) isRow() bool { return at.index == nil && at.size > 0 }

// load returns an integer of 2 or 4 bytes.
func (g *graph) load(at address, size int) *node {
	switch {
	case size == 2 && !at.isRow() && at.offset%4 == 0:
		return g.short(g.load(at, 4))
	case size == 2 && !at.isRow():
		return g.shift(opShiftSigned, g.load(at.plus(-2), 4), 16)
	case g.memory[at] != nil:
	case at.isRow():
		g.memory[at] = g.add(node{op: opLoad, at: at})
	case at.index != nil:
		g.memory[at] = g.add(node{op: opGather, at: at})
	default:
		g.memory[at] = g.add(node{op: opShared, at: at})
	}
	return g.memory[at]
}

// store takes an element of a row, or a word that each lane has to itself. Such
// a word may be stored in two halves, the lower one first.
func (g *graph) store(at address, size int, v *node) {
	if at.index != nil && size == 2 {
		if at.offset%4 == 0 && g.half == nil {
			g.half = &node{a: v, at: at}
			return
		}
		if g.half != nil && g.half.at.plus(2) == at {
			low := g.do(opAnd, g.half.a.lowBits(), g.constant(0xffff))
			at, size, v, g.half = g.half.at, 4, g.do(opOr, low, g.shift(opShiftLeft, v.lowBits(), 16)), nil
		}
	}
	switch g.memory[at] = v; {
	case at.isRow() && size == 2:
		g.nodes = append(g.nodes, &node{op: opStore, a: v.lowBits(), at: at})
	case at.isRow():
		g.nodes = append(g.nodes, &node{op: opStore, a: v, at: at})
	case at.index != nil && size == 4:
		g.nodes = append(g.nodes, &node{op: opScatter, a: v, at: at})
	default:
		panic("a lane may only store to a row, or to a word of its own")
	}
}
