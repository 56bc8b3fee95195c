package nn

// RansLow is the least value of a rANS state between tokens.
const RansLow = 1 << 31

const (
	ransTokens = 64
	ransBits   = 15
)

// RansDecode decodes one token for each context and returns how many words it
// used; there must be one for each token. The states take turns. For each
// context, starts holds 64 rising starts out of 1<<15, from 0, and a last 0
// follows. It is here because its search is a vector kernel.
func RansDecode(tokens, contexts, starts []uint16, states *[4]uint64, words []uint32) int {
	if len(contexts) == 0 {
		return 0
	}
	if len(tokens) < len(contexts) || len(words) < len(contexts) || len(starts) <= ransTokens {
		panic("nn: RansDecode lacks room")
	}
	return ransDecode(tokens, contexts, starts, (len(starts)-1)/ransTokens-1, states, words)
}

// ransDecodeTwin clamps each context to last, as the kernels do to stay in bounds.
func ransDecodeTwin(tokens, contexts, starts []uint16, last int, states *[4]uint64, words []uint32) (used int) {
	a, b, c, d := states[0], states[1], states[2], states[3]
	for i, context := range contexts {
		table := starts[min(int(context), last)*ransTokens:][:ransTokens+1]
		slot, token := uint16(a%(1<<ransBits)), 0
		for token < ransTokens-1 && table[token+1] <= slot {
			token++
		}
		share := (table[token+1] - table[token]) % (1 << ransBits)
		x := uint64(share)*(a>>ransBits) + uint64(slot-table[token])
		if x < RansLow {
			x, used = x<<32|uint64(words[used]), used+1
		}
		tokens[i] = uint16(token)
		a, b, c, d = b, c, d, x
	}
	*states = [4]uint64{a, b, c, d}
	return used
}
