package residual

import (
	"math/bits"

	"github.com/edged/edged/internal/nn"
)

// A sample's rank is its distance from the centre of its forecast: 0 there,
// then alternating sides, and on along one side once the other has run out.
//
// A rank below directTokens is its own token. A greater one has a token for its
// top bits, and the rest follow plainly. In drawn text and graphics a far
// sample mostly repeats a known one, so the last tokens name those.
const (
	directTokens = nn.NearRanks
	// Ranks from coarseRank on have two tokens to an octave, not four.
	coarseRank  = 1 << 13
	coarseToken = 52

	// RankTokens is the number of tokens that stand for ranks.
	RankTokens = 58

	sameAsLeft   = RankTokens
	sameAsAbove  = RankTokens + 1
	sameAsRecent = RankTokens + 2 // the last far sample, and the one before it
)

// tokenOf returns the token of a rank, and how many of its bits follow.
func tokenOf(rank int32) (token uint16, plain uint) {
	length := uint(bits.Len32(uint32(rank)))
	switch {
	case rank < directTokens:
		return uint16(rank), 0
	case rank < coarseRank:
		return uint16(4*length-8) + uint16(rank>>(length-3)), length - 3
	default:
		return uint16(2*length+22) + uint16(rank>>(length-2)), length - 2
	}
}

// FirstRank is the inverse of tokenOf for a rank whose plain bits are zero.
func FirstRank(token uint16) (rank int32, plain uint) {
	switch {
	case token < directTokens:
		return int32(token), 0
	case token < coarseToken:
		plain = uint(token/4 - 2)
		return int32(4+token%4) << plain, plain
	default:
		plain = uint(token/2 - 14)
		return int32(2+token%2) << plain, plain
	}
}

// known returns the samples that the tokens from sameAsLeft on stand for, for
// the sample at a position.
func (s *sweep) known(at int) [4]int32 {
	base := -s.origin
	if s.relative {
		base += int32(s.cells[s.firsts+at])
	}
	left, above := s.cells[s.values+at-s.stride], s.cells[s.values+at-skew*s.stride-1]
	return [4]int32{(int32(left) + base) >> s.up, (int32(above) + base) >> s.up, s.recent[0], s.recent[1]}
}

// remember notes a far sample that no neighbour explains.
func (s *sweep) remember(token uint16, v int32) {
	if s.drawn && token >= directTokens && token != sameAsLeft && token != sameAsAbove && v != s.recent[0] {
		s.recent = [2]int32{v, s.recent[0]}
	}
}

// zigzag is the rank of a sample so many steps from the centre, while both
// sides have room.
func zigzag(steps int32, flip int8) int32 {
	away := int32(flip) - (steps ^ int32(flip))
	return away<<1 ^ away>>31
}

// unzigzag is the inverse of zigzag.
func unzigzag(rank int32, flip int8) int32 {
	return int32(flip) - (rank>>1 ^ -(rank & 1) ^ int32(flip))
}

// toTokens finds the tokens of a diagonal's samples, and writes their plain bits.
func (s *sweep) toTokens(d diagonal) {
	pix, at, next := s.plane.Pix, d.y*s.width+d.x, s.width-skew
	values, bases, tokens := s.cells[s.values+d.at:][:d.n], s.bases(d)[:d.n], s.tokens[:d.n]
	for i, f := range s.forecasts[:d.n] {
		rank := zigzag(int32(pix[at])-int32(f.Centre), f.Flip)
		if tokens[i] = uint16(rank); rank >= int32(f.Near) {
			tokens[i] = s.farToken(d.at+i, &pix[at], f, int32(s.slack[i]))
		}
		values[i] = s.cell(int32(pix[at])) - bases[i]
		at += next
	}
}

// room is how many steps the range allows below and above the centre.
func (s *sweep) room(centre, slack int32) (below, above int32) {
	below, above = centre, int32(s.plane.Max)-centre
	if slack > 0 {
		below, above = (below+slack)/(2*slack+1), (above+slack)/(2*slack+1)
	}
	return below, above
}

func (s *sweep) clamp(v int32) int32 { return min(max(v, 0), int32(s.plane.Max)) }

// farToken is toTokens for any one sample, which it rounds if it has slack.
func (s *sweep) farToken(at int, sample *uint16, f nn.Forecast, slack int32) uint16 {
	v, centre := int32(*sample), int32(f.Centre)
	steps := v - centre
	if slack > 0 {
		steps = (steps + (slack ^ steps>>31 - steps>>31)) / (2*slack + 1)
		v = s.clamp(centre + steps*(2*slack+1))
	}
	below, above := s.room(centre, slack)
	rank := min(zigzag(steps, f.Flip), max(steps, -steps)+min(below, above))
	if s.drawn && rank >= directTokens {
		for k, known := range s.known(at) {
			if miss := known - int32(*sample); max(miss, -miss) <= slack && known == s.clamp(known) {
				*sample = uint16(known)
				s.remember(uint16(sameAsLeft+k), known)
				return uint16(sameAsLeft + k)
			}
		}
	}
	token, plain := tokenOf(rank)
	*sample = uint16(v)
	s.remember(token, v)
	s.encoder.Plain(rank, plain)
	return token
}

// fromTokens is the inverse of toTokens.
func (s *sweep) fromTokens(d diagonal) {
	pix, at, next := s.plane.Pix, d.y*s.width+d.x, s.width-skew
	values, bases, tokens := s.cells[s.values+d.at:][:d.n], s.bases(d)[:d.n], s.tokens[:d.n]
	for i, f := range s.forecasts[:d.n] {
		v := int32(f.Centre) + unzigzag(int32(tokens[i]), f.Flip)
		if tokens[i] >= uint16(f.Near) {
			v = s.farSample(d.at+i, tokens[i], f, int32(s.slack[i]))
		}
		pix[at], values[i] = uint16(v), s.cell(v)-bases[i]
		at += next
	}
}

// farSample is the inverse of farToken. It keeps a forged sample in range.
func (s *sweep) farSample(at int, token uint16, f nn.Forecast, slack int32) (v int32) {
	if token >= RankTokens {
		v = s.clamp(s.known(at)[(token-RankTokens)%4])
	} else {
		rank, plain := FirstRank(token)
		rank |= s.decoder.Plain(plain)
		steps := unzigzag(rank, f.Flip)
		if below, above := s.room(int32(f.Centre), slack); rank > 2*min(below, above) {
			if steps = rank - below; above < below {
				steps = above - rank
			}
		}
		v = s.clamp(int32(f.Centre) + steps*(2*slack+1))
	}
	s.remember(token, v)
	return v
}
