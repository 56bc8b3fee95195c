package reflate

import (
	"math/bits"

	"github.com/edged/edged/codec/internal/entropy"
)

const (
	lengthClasses = 12
	// maxHops bounds the walk along a chain for a token that was not guessed.
	maxHops = 1024
)

// tokenOdds is what a model has learnt of wrong guesses.
type tokenOdds struct {
	missed  int // whether the last guess was wrong, and how
	wrong   [3][2 * lengthClasses][8][4]entropy.Prob
	literal [2 * lengthClasses][8][4]entropy.Prob

	record    [2 * lengthClasses]entropy.Prob
	fromEnd   [2 * lengthClasses]numberModel
	lengths   [2 * lengthClasses]numberModel
	onChain   [lengthClasses]entropy.Prob
	hops      [lengthClasses]numberModel
	distances numberModel
}

var lengthClass = func() (class [maxMatch + 1]uint8) {
	for n := minMatch; n <= maxMatch; n++ {
		class[n] = uint8(min(n-2, bits.Len(uint(n))+2))
	}
	return class
}()

// codeTokens codes tokens until they or the plain bytes run out, and counts them.
func (m *model) codeTokens(tokens []token) (n int, err error) {
	for ; n < len(tokens) && m.at < m.end; n++ {
		t := m.guess()
		class, basis := int(lengthClass[t.length()]), t
		if m.deferred != 0 {
			class, basis = lengthClasses+int(lengthClass[m.deferred.length()]), m.deferred
		}
		far, deep := max(bits.Len(uint(basis.dist()))-8, 0)&7, min(bits.Len(uint(m.depth))/2, 3)
		if m.Flag(&m.wrong[m.missed][class][far][deep], tokens[n] != t) {
			if m.departures++; m.giveUp != nil {
				if err := m.giveUp(m.tokens + int64(n)); err != nil {
					return 0, err
				}
			}
			if t, err = m.departure(tokens[n], t, class, &m.literal[class][far][deep]); err != nil {
				return 0, err
			}
			m.missed = 1 + oneIf(t.isMatch())
		} else {
			m.missed = 0
		}
		tokens[n] = t
		if m.advance(t); m.at > m.refillAt {
			if err := m.more(); err != nil {
				return 0, err
			}
		}
	}
	return n, nil
}

// departure codes a token that is not the guess.
func (m *model) departure(t, guess token, class int, literal *entropy.Prob) (token, error) {
	if m.writing() && !m.holds(t) {
		return 0, errMisfit
	}
	if guess.isMatch() && m.Flag(literal, !t.isMatch()) {
		return token(m.buf[m.at]), nil
	}
	var store [maxMatch]token
	records := m.records(store[:0], guess)
	i := len(records) - 1
	for i >= 0 && records[i] != t {
		i--
	}
	if len(records) > 0 && m.Flag(&m.record[class], i >= 0) {
		if len(records) == 1 {
			return records[0], nil
		}
		if i = len(records) - 1 - m.number(&m.fromEnd[class], len(records)-1-i); i < 0 {
			return 0, errMisfit
		}
		return records[i], nil
	}

	length := minMatch + m.number(&m.lengths[class], t.length()-minMatch)
	if length > m.longest(m.at) {
		return 0, errMisfit
	}
	if t = match(length, m.distance(length, t.dist())); !m.holds(t) {
		return 0, errMisfit
	}
	return t, nil
}

// candidates yields the places on the current one's chain, nearest first.
func (m *model) candidates(yield func(from int) bool) {
	if m.chain(m.at); m.at >= m.chained {
		return
	}
	oldest := m.oldest(m.at)
	for from, n := m.previous(m.at), 0; from >= oldest && n < maxHops && yield(from); from, n = m.previous(from), n+1 {
		m.steps++
	}
}

// records appends the matches, other than skip, that are longer than all nearer
// ones. A deflater that searches less or more than the guesser ends on one.
func (m *model) records(records []token, skip token) []token {
	best, limit := minMatch-1, m.longest(m.at)
	for from := range m.candidates {
		if best >= limit {
			break
		}
		if m.buf[from+best] != m.buf[m.at+best] {
			continue
		}
		if n := m.common(from, m.at, limit); n > best {
			if best = n; match(n, m.at-from) != skip {
				records = append(records, match(n, m.at-from))
			}
		}
	}
	return records
}

// distance codes that of a match of a known length, if it can as the number of
// nearer places that would have done as well. It returns 0 if there is none.
func (m *model) distance(length, dist int) int {
	fits := func(from int) bool { return m.common(from, m.at, length) == length }
	hops, found := 0, false
	if m.writing() {
		steps := m.steps // the reader does not make this walk
		for from := range m.candidates {
			if found = m.at-from == dist; m.at-from >= dist {
				break
			}
			hops += oneIf(fits(from))
		}
		m.steps = steps
	}
	class := lengthClass[length]
	if !m.Flag(&m.onChain[class], found) {
		return min(1+m.number(&m.distances, dist-1), windowSize)
	}
	hops = m.number(&m.hops[class], hops)
	for from := range m.candidates {
		if hops -= oneIf(fits(from)); hops < 0 {
			return m.at - from
		}
	}
	return 0
}
