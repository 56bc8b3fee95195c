package reflate

import (
	"errors"
	"io"

	"github.com/edged/edged/codec/internal/entropy"
)

// The work on a stream is bounded by its plain bytes, whatever a recipe says.
// The unit is one step along a chain.
const (
	workPerByte   = 512
	workPerPiece  = 1 << 15
	workPerStream = 4 * workPerPiece
	workAtStart   = 1 << 24
)

// maxTrailer bounds the bytes after a stream's last block, checksum included.
const maxTrailer = 1 << 10

var (
	errMisfit  = errors.New("the deflate stream does not fit the samples")
	errTooSlow = errors.New("the deflate stream would take too long to rebuild")
)

// A model codes streams as their differences from a guesser's.
type model struct {
	coder
	guesser
	odds
	streams int64

	tokens, departures int64
	// giveUp, if it is set, is asked at each wrong guess whether to go on.
	giveUp func(tokens int64) error
}

// odds is what a model has learnt.
type odds struct {
	sameStart, plainTrailer entropy.Prob
	lastStart               int
	trailerSize             numberModel

	last, closes, sameCount entropy.Prob
	kinds                   [4]entropy.Prob
	lastCount               int
	counts                  numberModel

	headerGuessed entropy.Prob
	headerSizes   [3][32]entropy.Prob
	lenLengths    [8][8]entropy.Prob
	headerSteps   [maxCodeLen + 1][2][32]entropy.Prob

	tokenOdds
}

// begin codes the settings, and forgets all that came before.
func (m *model) begin(c coder, s settings) error {
	m.coder, m.odds, m.streams, m.tokens, m.departures = c, odds{}, 0, 0, 0
	s = settings{deflater: m.Plain(s.deflater, 6), hashBits: 1 + m.Plain(s.hashBits-1, 4), windowBits: m.Plain(s.windowBits, 4)}
	if s.deflater >= len(deflaters) || s.windowBits < 9 {
		return errMisfit
	}
	m.configure(s)
	return nil
}

// startStream codes the two bytes of a zlib header.
func (m *model) startStream(plain io.Reader, start int) (int, error) {
	if !m.Flag(&m.sameStart, start == m.lastStart) {
		m.lastStart = m.Plain(start, 16)
	}
	m.streams++
	m.ahead = 0
	return m.lastStart, m.start(plain)
}

// endStream codes the bytes after the last block: a checksum, as a rule.
func (m *model) endStream(trailer []byte) ([]byte, error) {
	if m.at < m.end || m.src != nil {
		return nil, errMisfit
	}
	sum := m.checksum.Sum(nil)
	if m.Flag(&m.plainTrailer, string(trailer) == string(sum)) {
		return sum, nil
	}
	n := m.number(&m.trailerSize, len(trailer))
	if n > maxTrailer {
		return nil, errMisfit
	}
	trailer = append(trailer, make([]byte, n-len(trailer))...)
	for i, b := range trailer {
		trailer[i] = byte(m.Plain(int(b), 8))
	}
	return trailer, nil
}

// piece codes p, or replaces it with the one that follows it.
func (m *model) piece(p *piece) error {
	if !m.writing() {
		p.opens = p.closes
	}
	if p.opens {
		p.last, p.kind = m.Flag(&m.last, p.last), m.symbol(m.kinds[:], p.kind)
	}
	p.closes = p.kind == stored || m.Flag(&m.closes, p.closes)

	count, limit := maxPiece, maxPiece
	if p.kind == stored {
		limit = maxStored
	}
	switch {
	case p.endsStream(): // with the plain bytes
		count = limit
	case p.closes:
		if !m.Flag(&m.sameCount, len(p.tokens) == m.lastCount) {
			m.lastCount = m.number(&m.counts, len(p.tokens))
		}
		count = m.lastCount
	}
	if m.steps += workPerPiece; count > limit || p.kind > dynamic {
		return errMisfit
	}
	if m.writing() {
		count = len(p.tokens)
	}

	code := m.codeTokens
	if p.kind == stored {
		code = m.passStored
	}
	n, err := code(p.tokens[:count])
	if err != nil {
		return err
	}
	if n < count && (m.writing() || !p.endsStream()) {
		return errMisfit
	}
	p.tokens, m.tokens = p.tokens[:n], m.tokens+int64(n)
	if p.opens && p.kind == dynamic {
		if err := m.header(&p.header, guessHeader(p.tokens)); err != nil {
			return err
		}
	}
	return m.checkWork()
}

func (m *model) checkWork() error {
	if m.steps > workAtStart+m.streams*workPerStream+m.read*workPerByte {
		return errTooSlow
	}
	return nil
}

// more moves the window on.
func (m *model) more() error {
	if err := m.checkWork(); err != nil {
		return err
	}
	return m.refill()
}

// passStored follows a stored block. The deflater chose tokens for it before it
// gave them up, and those decided what its chains hold.
func (m *model) passStored(bytes []token) (n int, err error) {
	for n < len(bytes) && m.at < m.end {
		t := m.guess()
		if t.size() > len(bytes)-n {
			t = 0
		}
		for _, b := range m.buf[m.at:][:t.size()] {
			if m.writing() && bytes[n] != token(b) {
				return 0, errMisfit
			}
			bytes[n], n = token(b), n+1
		}
		if m.advance(t); m.at > m.refillAt {
			if err := m.more(); err != nil {
				return 0, err
			}
		}
	}
	return n, nil
}

// header codes a dynamic block's header. One that zlib did not write still has
// nearly the code lengths of zlib's.
func (m *model) header(h *header, guess header) error {
	if m.Flag(&m.headerGuessed, h.equal(&guess)) {
		*h = guess
		return nil
	}
	near := func(tree []entropy.Prob, v, guess int) int { return (m.symbol(tree, (v-guess)&31) + guess) & 31 }
	h.lits = 257 + near(m.headerSizes[0][:], h.lits-257, guess.lits-257)
	h.dists = 1 + near(m.headerSizes[1][:], h.dists-1, guess.dists-1)
	h.lens = 4 + near(m.headerSizes[2][:], h.lens-4, guess.lens-4)&15
	for i, symbol := range lenOrder {
		if i >= h.lens {
			h.lenLengths[symbol] = 0
		} else {
			h.lenLengths[symbol] = uint8(m.symbol(m.lenLengths[guess.lenLengths[symbol]][:], int(h.lenLengths[symbol])))
		}
	}

	lit, dist, err := guess.codeLengths()
	if err != nil {
		return err
	}
	var likely [litSymbols + distSymbols + 3]uint8 // from index 1 on
	copy(likely[1:][:h.lits], lit)
	copy(likely[1+h.lits:], dist)
	if !m.writing() {
		h.steps = make([]step, h.lits+h.dists)
	}
	i := 0
	for at := 1; at <= h.lits+h.dists; i++ {
		s, next := &h.steps[i], likely[at:]
		run := next[0] == next[1] && next[1] == next[2] && (next[0] == 0 || next[0] == likely[at-1])
		if s.symbol = uint8(m.symbol(m.headerSteps[next[0]][oneIf(run)][:], int(s.symbol))); s.symbol >= lenSymbols {
			return errMisfit
		}
		s.extra = uint8(m.Plain(int(s.extra), stepExtraBits[s.symbol]))
		at += s.count()
	}
	h.steps = h.steps[:i]
	return nil
}
