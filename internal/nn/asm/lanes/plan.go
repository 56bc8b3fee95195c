package main

import "slices"

// A step is one node, or a gather or a scatter of 1, 2 or 4 words that lie side by side.
type step struct {
	*node
	in, out []*node
	set     int // of general registers, which holds the index
}

// plan returns the steps that the stores need, for a processor with so many sets of index registers.
func plan(nodes []*node, sets int) (steps []step) {
	nodes = needed(nodes)
	var indexes []*node // by set
	var latest []int    // sets, by their last use
	for i, n := range nodes {
		s := step{node: n, in: n.operands(), out: []*node{n}}
		switch n.op {
		case opConstant, opShared:
			continue // they are fetched for each use
		case opStore:
			s.out = nil
		case opGather, opScatter:
			var due bool
			if s, due = group(nodes, i); !due {
				continue
			}
			if s.set = slices.Index(indexes, n.at.index); s.set < 0 {
				if s.set = len(indexes); s.set == sets {
					s.set = latest[0]
				} else {
					indexes = append(indexes, nil)
				}
				indexes[s.set] = n.at.index
				steps = append(steps, step{node: &node{op: opIndex}, in: []*node{n.at.index}, set: s.set})
			}
			latest = append(slices.DeleteFunc(latest, func(set int) bool { return set == s.set }), s.set)
		}
		steps = append(steps, s)
	}
	return steps
}

func (n *node) operands() []*node {
	return slices.DeleteFunc([]*node{n.a, n.b}, func(m *node) bool { return m == nil })
}

// needed leaves out what no store depends on, and stores that are overwritten.
func needed(nodes []*node) (kept []*node) {
	used, stored := map[*node]bool{}, map[address]bool{}
	for _, n := range slices.Backward(nodes) {
		if n.op == opStore || n.op == opScatter {
			used[n], stored[n.at] = !stored[n.at], true
		}
		if used[n] {
			used[n.a], used[n.b], used[n.at.index] = true, true, true
			kept = append(kept, n)
		}
	}
	slices.Reverse(kept)
	return kept
}

// group returns the step that moves node i with its neighbours in memory. A
// gather is due at the first of its nodes, and a scatter at the last.
func group(nodes []*node, i int) (s step, due bool) {
	n := nodes[i]
	places := map[int]int{} // by offset
	least := n.at.offset
	for place, m := range nodes {
		if m.op == n.op && m.at.plus(n.at.offset-m.at.offset) == n.at {
			places[m.at.offset], least = place, min(least, m.at.offset)
		}
	}
	has := func(offset int) bool { _, ok := places[offset]; return ok }
	first, words := least, 0
	for ; first+4*words <= n.at.offset; words = groupSize(n, first, has) {
		for first += 4 * words; !has(first); {
			first += 4
		}
	}
	s, due = step{node: &node{op: n.op, at: n.at.plus(first - n.at.offset)}}, true
	for offset := first; offset < first+4*words; offset += 4 {
		switch place := places[offset]; {
		case !has(offset):
			s.out = append(s.out, new(node))
		case n.op == opGather:
			s.out, due = append(s.out, nodes[place]), due && i <= place
		default:
			s.in, due = append(s.in, nodes[place].a), due && i >= place
		}
	}
	return s, due
}

// groupSize counts the words from first on that are moved together. A gather
// may take in words that it does not need, but none beyond its element.
func groupSize(n *node, first int, has func(offset int) bool) int {
	within := (first%n.at.size + n.at.size) % n.at.size
	switch {
	case has(first+4) && has(first+8) && has(first+12), n.op == opGather && within+16 <= n.at.size && (has(first+8) || has(first+12)):
		return 4
	case has(first + 4):
		return 2
	}
	return 1
}
