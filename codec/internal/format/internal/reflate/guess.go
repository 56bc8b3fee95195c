package reflate

import "encoding/binary"

// A guesser predicts tokens by doing what a deflater would.
type guesser struct {
	window
	deflater
	maxDist int

	// ahead is the match at the next place, if the guess has passed over another for it.
	ahead      token
	aheadDepth int

	// What the last guess rested on tells how sure it is.
	deferred token // the match that it passed over
	depth    int   // how far along the chain its match lay

	steps int64 // along chains, in all
}

func (g *guesser) configure(s settings) {
	g.deflater = deflaters[s.deflater]
	g.maxDist, g.steps = 1<<s.windowBits-g.windowMargin, 0
	g.reset(g.hashed, s.hashBits)
}

// guess returns the token that the deflater would write at the current place.
func (g *guesser) guess() token {
	at := g.at
	literal := token(g.buf[at])
	g.deferred = 0
	switch g.method {
	case literals:
		return literal
	case runs:
		if at > g.first {
			if n := g.common(at-1, at, g.longest(at)); n >= minMatch {
				return match(n, 1)
			}
		}
		return literal
	}

	found := g.ahead
	if g.depth = g.aheadDepth; found == 0 {
		found, g.depth = g.search(at, 0)
	}
	g.ahead = 0
	if found == 0 {
		return literal
	}
	if found.length() < g.lazy {
		if g.ahead, g.aheadDepth = g.search(at+1, found.length()); g.ahead != 0 {
			g.deferred = found
			return literal
		}
	}
	return found
}

// advance moves past the token that was really written.
func (g *guesser) advance(t token) {
	if g.at += t.size(); t.isMatch() {
		g.ahead = 0
	}
	if t.length() > g.chainUpTo {
		g.chained = max(g.chained, g.at-g.chainLast)
	}
}

// search returns the match at a place, or 0 if it finds none that is longer
// than beat and worth taking.
func (g *guesser) search(at, beat int) (found token, depth int) {
	g.chain(at)
	if at >= g.chained {
		return 0, 0
	}
	// zlib cannot match its first byte, and reaches one byte less far after a
	// chain's first place.
	oldest := max(at-g.maxDist, g.first+oneIf(g.windowMargin > 0))
	from := g.previous(at)
	if from < oldest {
		return 0, 0
	}
	oldest = max(oldest, at-g.maxDist+1)

	best, limit := max(beat, g.hashed-1), g.longest(at)
	if best >= limit {
		return 0, 0
	}
	tries, nice := g.tries, min(g.nice, limit)
	if beat >= g.good {
		tries >>= 2
	}
	n := 0
	for end := binary.LittleEndian.Uint16(g.buf[at+best-1:]); ; {
		n++
		if binary.LittleEndian.Uint16(g.buf[from+best-1:]) == end {
			if length := g.common(from, at, limit); length > best {
				best, found, depth = length, match(length, at-from), n
				if best >= nice {
					break
				}
				end = binary.LittleEndian.Uint16(g.buf[at+best-1:])
			}
		}
		if from = g.previous(from); from < oldest || n >= tries {
			break
		}
	}
	g.steps += int64(n)
	if best < g.shortest || best == g.hashed && found.dist() > g.tooFar {
		return 0, 0
	}
	return found, depth
}
