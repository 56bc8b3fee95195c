package reflate

import "slices"

// guessHeader returns the header that zlib writes for a block of these tokens.
func guessHeader(tokens []token) header {
	var litCounts [litSymbols]int
	var distCounts [distSymbols]int
	litCounts[endOfBlock] = 1
	for _, t := range tokens {
		if !t.isMatch() {
			litCounts[byte(t)]++
			continue
		}
		symbol, _ := lengthSymbol(t.length())
		litCounts[symbol]++
		symbol, _ = distSymbol(t.dist())
		distCounts[symbol]++
	}
	lit, dist := huffmanLengths(litCounts[:], maxCodeLen), huffmanLengths(distCounts[:], maxCodeLen)
	h := header{lits: len(lit), dists: len(dist), lens: 4, steps: appendSteps(appendSteps(nil, lit), dist)}

	var lenCounts [lenSymbols]int
	for _, s := range h.steps {
		lenCounts[s.symbol]++
	}
	copy(h.lenLengths[:], huffmanLengths(lenCounts[:], 7))
	for i, symbol := range lenOrder {
		if h.lenLengths[symbol] > 0 {
			h.lens = max(h.lens, i+1)
		}
	}
	return h
}

func (h *header) equal(o *header) bool {
	return h.lits == o.lits && h.dists == o.dists && h.lens == o.lens &&
		h.lenLengths == o.lenLengths && slices.Equal(h.steps, o.steps)
}

// appendSteps codes the runs in lengths.
func appendSteps(steps []step, lengths []uint8) []step {
	for len(lengths) > 0 {
		length, run := lengths[0], 1
		for run < len(lengths) && lengths[run] == length {
			run++
		}
		lengths = lengths[run:]
		if length > 0 {
			steps, run = append(steps, step{symbol: length}), run-1
		}
		for run > 0 {
			s := step{symbol: length}
			switch {
			case run < 3:
			case length > 0:
				s = step{repeatLast, uint8(min(run, 6) - 3)}
			case run <= 10:
				s = step{fewZeros, uint8(run - 3)}
			default:
				s = step{manyZeros, uint8(min(run, 138) - 11)}
			}
			steps, run = append(steps, s), run-s.count()
		}
	}
	return steps
}

// A node of a Huffman tree.
type node struct {
	count, height int
	symbol        int // -1 for an inner node
	parent        *node
	length        uint8
}

// nodeHeap is a binary heap. Which of two equal nodes comes first decides the
// code lengths, so container/heap will not do.
type nodeHeap []*node

func (h nodeHeap) sink(i int) {
	before := func(a, b *node) bool { return a.count < b.count || a.count == b.count && a.height <= b.height }
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && before(h[child+1], h[child]) {
			child++
		}
		if before(h[i], h[child]) {
			return
		}
		h[i], h[child] = h[child], h[i]
	}
}

// huffmanLengths returns the code lengths up to the last used symbol.
func huffmanLengths(counts []int, limit uint8) []uint8 {
	nodes := make([]node, 0, 2*len(counts))
	heap := make(nodeHeap, 0, len(counts))
	add := func(n node) *node {
		nodes = append(nodes, n)
		return &nodes[len(nodes)-1]
	}
	used := 0
	for symbol, count := range counts {
		if count > 0 {
			heap, used = append(heap, add(node{count: count, symbol: symbol})), symbol+1
		}
	}
	for len(heap) < 2 { // a code needs two words
		symbol := 0
		if used <= 2 {
			symbol, used = used, used+1
		}
		heap = append(heap, add(node{count: 1, symbol: symbol}))
	}
	for i := len(heap)/2 - 1; i >= 0; i-- {
		heap.sink(i)
	}

	merged := make([]*node, 0, 2*len(heap)) // rarest first
	for len(heap) > 1 {
		a := heap[0]
		heap[0], heap = heap[len(heap)-1], heap[:len(heap)-1]
		heap.sink(0)
		b := heap[0]
		heap[0] = add(node{count: a.count + b.count, height: max(a.height, b.height) + 1, symbol: -1})
		a.parent, b.parent = heap[0], heap[0]
		heap.sink(0)
		merged = append(merged, a, b)
	}
	return limitedLengths(merged, used, limit)
}

// limitedLengths reads the lengths off a tree, whose nodes are all but its root.
func limitedLengths(nodes []*node, symbols int, limit uint8) []uint8 {
	lengths := make([]uint8, symbols)
	var perLength [maxCodeLen + 1]int
	tooLong := 0
	for _, n := range slices.Backward(nodes) {
		tooLong += oneIf(n.parent.length == limit)
		n.length = min(n.parent.length+1, limit)
		if n.symbol >= 0 {
			lengths[n.symbol] = n.length
			perLength[n.length]++
		}
	}
	if tooLong == 0 {
		return lengths
	}
	// Make room by moving the deepest leaf above the limit one level down, and
	// then deal the lengths out again.
	for ; tooLong > 0; tooLong -= 2 {
		at := limit - 1
		for perLength[at] == 0 {
			at--
		}
		perLength[at]--
		perLength[at+1] += 2
		perLength[limit]--
	}
	for _, n := range nodes {
		if n.symbol >= 0 {
			for perLength[limit] == 0 {
				limit--
			}
			lengths[n.symbol] = limit
			perLength[limit]--
		}
	}
	return lengths
}
