package reflate

import "math/bits"

type method int

const (
	literals method = iota // no matches at all
	runs                   // only repeats of the byte before
	chains                 // the longest match that a search along hash chains finds
)

// A deflater is a way to choose tokens. The terms are zlib's.
type deflater struct {
	method method
	// After a match as long as good, a quarter of the tries will do.
	good int
	// A match as long as lazy is taken without a look at the next byte's.
	lazy int
	// A search ends at a match as long as nice, or after so many tries.
	nice, tries int

	// The places within a match longer than chainUpTo are left out of the
	// chains, all but the last chainLast.
	chainUpTo, chainLast int

	hashed       int // bytes in a hash
	shortest     int // length worth taking
	tooFar       int // for a match of just the hashed bytes
	windowMargin int // how much of its window it leaves unused
}

// Indices into deflaters. Recipes hold them, so the order is fixed.
const (
	huffmanOnly  = 0
	zlibLevel    = 0 // plus 1 to 9
	zlibFiltered = 6 // plus 4 to 9
	runLengths   = 16
	firstOther   = 17
)

var deflaters = func() []deflater {
	all := []deflater{{method: literals, hashed: 3}}
	for i, level := range [][4]int{
		{4, 4, 8, 4}, {4, 5, 16, 8}, {4, 6, 32, 32},
		{4, 4, 16, 16}, {8, 16, 32, 32}, {8, 16, 128, 128},
		{8, 32, 128, 256}, {32, 128, 258, 1024}, {32, 258, 258, 4096},
	} {
		d := searcher(3, level[0], level[1], level[2], level[3]).near(4096)
		if i < 3 {
			d = searcher(3, level[0], 0, level[2], level[3]).skipping(level[1], 0)
		}
		d.windowMargin = 262
		all = append(all, d)
	}
	for _, d := range all[zlibLevel+4:] {
		d.shortest = 6
		all = append(all, d)
	}
	// The others only come close to the deflaters named, and a recipe learns how
	// they differ. The commonest come first, to cut the later trials short.
	return append(all,
		deflater{method: runs, hashed: 3},
		searcher(4, 258, 0, 128, 128),              // zlib-ng's default
		searcher(4, 8, 16, 128, 128).near(4096),    // Go's default
		searcher(4, 258, 258, 258, 128),            // libdeflate, higher levels of Go and zlib-ng
		searcher(3, 258, 258, 258, 256).near(8192), // libdeflate, optimisers
		searcher(4, 258, 0, 258, 1).skipping(0, 0), // zlib-ng 1
		searcher(4, 258, 0, 258, 1).skipping(0, 1), // Go's fastest
		searcher(4, 258, 0, 8, 4).skipping(4, 1),   // zlib-ng 2
		searcher(4, 258, 0, 32, 4),                 // zlib-ng 3, libdeflate 1
	)
}()

func searcher(hashed, good, lazy, nice, tries int) deflater {
	return deflater{
		method: chains, hashed: hashed, good: good, lazy: lazy, nice: nice, tries: tries,
		chainUpTo: maxMatch, tooFar: windowSize,
	}
}

func (d deflater) near(tooFar int) deflater {
	d.tooFar = tooFar
	return d
}

func (d deflater) skipping(chainUpTo, chainLast int) deflater {
	d.chainUpTo, d.chainLast = chainUpTo, chainLast
	return d
}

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
// A hash of four bytes is blind to matches of three.
func otherSettings(threeBytes bool) []settings {
	var all []settings
	for d := firstOther; d < len(deflaters); d++ {
		if !threeBytes || deflaters[d].hashed == 3 {
			all = append(all, settings{d, 16, 15})
		}
	}
	// These also serve for zlib itself, if it was flushed often.
	for _, d := range []int{zlibLevel + 6, zlibFiltered + 6, zlibLevel + 1, runLengths, huffmanOnly} {
		all = append(all, settings{d, 15, 15})
	}
	return all
}
