package main

import (
	"bytes"
	"fmt"
	"slices"
)

// A machine writes the instructions of one processor. Vector registers go by their numbers.
type machine interface {
	traits() traits
	// loop returns what comes before and after the steps, given the argument n.
	loop(n string) (before, after string)
	point(a *assembly, to string, p *pointer, from, index string)
	fetch(a *assembly, to int, n *node, slot int) // a constant, a shared word, or what was spilt
	spill(a *assembly, from, slot int)
	emit(a *assembly, s step, in, out []int)
}

type traits struct {
	lanes, vectors int      // of a register, and how many registers hold nodes
	inARow         bool     // whether a gather needs consecutive registers
	indexSets      int      // each has a general register for every lane
	pointers       []string // general registers
}

// An assembly is a file that is being written.
type assembly struct {
	bytes.Buffer
	constants []int32

	// The state of the present kernel.
	machine
	body      bytes.Buffer
	steps     []step // those still to do
	registers []*node
	slots     []*node    // on the stack
	held      []*pointer // by register
	latest    []int      // those registers, by their last use
}

func (a *assembly) line(format string, args ...any) { fmt.Fprintf(&a.body, "\t"+format+"\n", args...) }

func (a *assembly) kernel(m machine, twin function, nodes []*node) {
	t, params := m.traits(), len(twin.params())
	a.machine, a.steps, a.registers, a.slots = m, plan(nodes, t.indexSets), make([]*node, t.vectors), nil
	a.held, a.latest = make([]*pointer, len(t.pointers)), nil
	for r := range t.pointers {
		a.latest = append(a.latest, r)
	}
	before, after := m.loop(fmt.Sprintf("n+%d(FP)", 8*(params-1)))
	for a.body.Reset(); len(a.steps) > 0; {
		a.step()
	}
	// The frame has room to align the slots, and for a spare one.
	fmt.Fprintf(a, "\nTEXT ·%sKernel(SB), 0, $%d-%d\n%s%s%s", twin.name(), 4*t.lanes*(len(a.slots)+2), 8*params, before, &a.body, after)
}

// step gives registers to the next step, and writes it.
func (a *assembly) step() {
	s := a.steps[0]
	var in, out []int
	for _, n := range s.in {
		r := slices.Index(a.registers, n)
		if r < 0 {
			r = a.vacate(1, in)
			a.fetch(a, r, n, slices.Index(a.slots, n))
			a.registers[r] = n
		}
		in = append(in, r)
	}
	a.steps = a.steps[1:]
	for i, n := range s.out {
		switch {
		case !a.traits().inARow:
			out = append(out, a.vacate(1, out))
		case i == 0:
			out = append(out, a.vacate(len(s.out), nil))
		default:
			out = append(out, out[0]+i)
		}
		a.registers[out[i]] = n
	}
	a.emit(a, s, in, out)
}

const never = 1 << 30

// wait is how many steps there are before n is used.
func (a *assembly) wait(n *node) int {
	if i := slices.IndexFunc(a.steps, func(s step) bool { return slices.Contains(s.in, n) }); i >= 0 {
		return i
	}
	return never
}

// vacate frees the consecutive registers that are needed again the latest, and returns the first.
func (a *assembly) vacate(count int, taken []int) (first int) {
	longest := -1
	for r := 0; r+count <= len(a.registers); r++ {
		wait := never
		for _, n := range a.registers[r : r+count] {
			wait = min(wait, a.wait(n))
		}
		if wait > longest && !slices.Contains(taken, r) {
			first, longest = r, wait
		}
	}
	for r := first; r < first+count; r++ {
		n := a.registers[r]
		if a.wait(n) == never || n.op == opConstant || n.op == opShared || slices.Contains(a.slots, n) {
			continue
		}
		slot := slices.IndexFunc(a.slots, func(m *node) bool { return a.wait(m) == never })
		if slot < 0 {
			slot, a.slots = len(a.slots), append(a.slots, nil)
		}
		a.slots[slot] = n
		a.spill(a, r, slot)
	}
	return first
}

// register returns a general register that holds p.
func (a *assembly) register(p *pointer) string {
	r := slices.Index(a.held, p)
	if r < 0 {
		var from, index string
		if p.from != nil {
			from = a.register(p.from)
		}
		if p.index != nil && p.index.op == opShared {
			index = fmt.Sprintf("%d(%s)", p.index.at.offset, a.register(p.index.at.pointer))
		}
		r = a.latest[0]
		a.held[r] = p
		a.point(a, a.traits().pointers[r], p, from, index)
	}
	a.latest = append(slices.DeleteFunc(a.latest, func(other int) bool { return other == r }), r)
	return a.traits().pointers[r]
}

// operand is an address that has no index.
func (a *assembly) operand(at address) string {
	return fmt.Sprintf("%d(%s)", at.offset, a.register(at.pointer))
}

// constant returns the offset in constants<> of a vector that is full of v.
func (a *assembly) constant(v int32) int {
	if !slices.Contains(a.constants, v) {
		a.constants = append(a.constants, v)
	}
	return slices.Index(a.constants, v) * 4 * a.traits().lanes
}

func (a *assembly) writeConstants(m machine) {
	size := 4 * m.traits().lanes
	fmt.Fprintf(a, "\nGLOBL constants<>(SB), RODATA|NOPTR, $%d\n", len(a.constants)*size)
	for at := 0; at < len(a.constants)*size; at += 8 {
		fmt.Fprintf(a, "DATA constants<>+%d(SB)/8, $0x%08[2]x%08[2]x\n", at, uint32(a.constants[at/size]))
	}
}
