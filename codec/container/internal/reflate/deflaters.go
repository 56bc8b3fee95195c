package reflate

import "math/bits"

type method int

const (
	literals method = iota // no matches at all
	runs                   // only repeats of the byte before
	greedy                 // each match as it is found
	lazy                   // a match unless the next byte starts a longer one
)

// A deflater is a way to choose tokens. The terms are zlib's.
type deflater struct {
	method method
	// After a match as long as good, a quarter of the tries will do.
	good int
	// A lazy deflater takes a match of this length at once. A greedy one leaves
	// the places within a longer one out of its chains.
	lazy int
	// A search ends at a match as long as nice, or after so many tries.
	nice, tries int

	hashed       int // bytes in a hash
	shortest     int // length worth taking
	tooFar       int // for a match of just the hashed bytes
	windowMargin int // how much of its window it leaves unused
}

// Indices into deflaters. Recipes hold them, so the order is fixed.
const (
	huffmanOnly   = 0
	zlibLevel     = 0 // plus 1 to 9
	zlibFiltered  = 6 // plus 4 to 9
	runLengths    = 16
	firstStranger = 17
)

var deflaters = func() []deflater {
	levels := [][4]int{
		{4, 4, 8, 4}, {4, 5, 16, 8}, {4, 6, 32, 32},
		{4, 4, 16, 16}, {8, 16, 32, 32}, {8, 16, 128, 128},
		{8, 32, 128, 256}, {32, 128, 258, 1024}, {32, 258, 258, 4096},
	}
	all := []deflater{{method: literals, hashed: 3}}
	for i, l := range levels {
		d := deflater{method: lazy, good: l[0], lazy: l[1], nice: l[2], tries: l[3], hashed: 3, tooFar: 4096, windowMargin: 262}
		if i < 3 {
			d.method, d.tooFar = greedy, windowSize
		}
		all = append(all, d)
	}
	for _, d := range all[zlibLevel+4:] {
		d.shortest = 6
		all = append(all, d)
	}
	return append(all,
		deflater{method: runs, hashed: 3},
		// No deflater in particular: the recipe learns how the real one differs.
		deflater{method: lazy, good: 8, lazy: 16, nice: 128, tries: 128, hashed: 4, tooFar: 4096},
		deflater{method: lazy, good: 258, lazy: 258, nice: 258, tries: 256, hashed: 3, tooFar: 8192},
		deflater{method: lazy, good: 258, lazy: 258, nice: 258, tries: 128, hashed: 4, tooFar: windowSize},
		deflater{method: greedy, good: 258, lazy: 258, nice: 128, tries: 128, hashed: 4, tooFar: windowSize},
		deflater{method: greedy, good: 258, lazy: 258, nice: 258, tries: 32, hashed: 3, tooFar: 8192},
		deflater{method: greedy, good: 258, lazy: 0, nice: 258, tries: 1, hashed: 4, tooFar: windowSize},
	)
}()

// settings are all that a guesser needs to know.
type settings struct {
	deflater, hashBits, windowBits int
}

// zlibSettings lists those with which zlib could have written a stream that
// starts with this header and piece, the likeliest first.
func zlibSettings(header int, first *piece) []settings {
	const level, filtered = zlibLevel, zlibFiltered
	choices := [4][]int{
		{huffmanOnly, runLengths, level + 1},
		{level + 3, level + 2, level + 5, level + 4, filtered + 5, filtered + 4},
		{filtered + 6, level + 6},
		{filtered + 9, level + 9, filtered + 7, level + 7, filtered + 8, level + 8},
	}[header>>14]

	// memLevel sets the size of both the hash table and a full block.
	hashes := []int{15, 16}
	if n := len(first.tokens); !first.last && first.kind != stored && n&(n+1) == 0 && n >= 127 && n < windowSize {
		hashes = []int{bits.Len(uint(n)) + 1}
	}
	// libpng states a smaller window than it used if the image fits in that.
	windows := []int{15}
	if stated := header>>4&15 + 8; 9 <= stated && stated < 15 {
		windows = append(windows, stated)
	}

	var all []settings
	for _, window := range windows {
		for _, hash := range hashes {
			for _, d := range choices {
				all = append(all, settings{d, hash, window})
			}
		}
	}
	return all
}

// otherSettings lists those worth trying for a stream that zlib did not write.
func otherSettings() []settings {
	all := []settings{{huffmanOnly, 15, 15}, {runLengths, 15, 15}, {zlibLevel + 1, 15, 15}, {zlibLevel + 6, 15, 15}, {zlibFiltered + 6, 15, 15}}
	for d := firstStranger; d < len(deflaters); d++ {
		all = append(all, settings{d, 16, 15})
	}
	return all
}
