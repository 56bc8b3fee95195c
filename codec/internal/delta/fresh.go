package delta

import "math/bits"

// codeFresh codes n bytes from data[at] on, which take the place of those from old[from] on.
func (c *coder) codeFresh(at, n, from int) {
	back := func(distance int) uint32 {
		if distance > at || distance < 1 {
			return 0
		}
		return uint32(c.data[at-distance])
	}
	var agreed uint32 // a bit for each of the latest bytes that was as before
	for end := at + n; at < end; at, from = at+1, from+1 {
		var before uint32
		if from < len(c.old) {
			before = uint32(c.old[from])
		}
		w := back(1)
		contexts := [...]uint32{0, w, w<<8 | back(2), before<<2 | agreed&3}
		// Numbers, unlike text, are told by how far they lie from a guess.
		guesses, rough := [...]int32{int32(before), int32(w)}, agreed&7
		rate := int32(3) // headers are short, and must be learnt quickly
		if c.stride > 0 && n >= shortestAfterRun {
			west, north, nw, ne := int32(w), int32(back(c.stride)), int32(back(c.stride+1)), int32(back(c.stride-1))
			guesses = [...]int32{(3*west + 3*north - 2*nw + 2) >> 2, (4*west + 2*north + 2*ne - 2*int32(back(2)) + 2*north - nw - int32(back(2*c.stride)) + 3) / 6}
			spread := max(west-nw, nw-west) + max(north-nw, nw-north) + max(north-ne, ne-north) + (west+north)>>3
			rough, rate = 8+uint32(bits.Len32(uint32(spread*spread))), 1
			contexts = [...]uint32{1, 1<<16 | rough, 1<<16 | uint32(level(west)<<5|level(north)), 1<<16 | uint32(level(ne))}
		}
		node := uint32(1)
		for bit := 7; bit >= 0; bit-- {
			var all [len(contexts) + len(guesses)]uint32
			for i, context := range contexts {
				all[i] = context<<8 | node
			}
			for i, guess := range guesses {
				off := guess - int32((2*node+1)<<bit&255)
				all[len(contexts)+i] = uint32(level(off^off>>31)<<1|off>>31&1)<<8 | rough<<3 | uint32(bit)
			}
			answer := c.Summed(c.terms, all[:], rate, int(c.data[at]>>bit&1))
			node = node<<1 | uint32(answer)
		}
		if c.decoding {
			c.data[at] = byte(node)
		}
		if agreed <<= 1; byte(node) == byte(before) {
			agreed |= 1
		}
	}
}

// level is v itself below 4, and then has two grades to an octave.
func level(v int32) int32 {
	n := bits.Len32(uint32(v)|2) - 2
	return int32(n<<1) + v>>n
}
