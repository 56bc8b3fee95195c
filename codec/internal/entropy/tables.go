// Package entropy turns symbols of known likelihood into bits and back. It has
// a binary range coder for sparse side data, and a rANS coder that takes the
// samples of an image a batch at a time.
package entropy

import "errors"

// Tokens is the size of the rANS alphabet.
const Tokens = 64

const (
	totalBits = 15
	total     = 1 << totalBits

	// priorWeight is how many observed tokens a prior is worth.
	priorWeight = 256
	// A table is rebuilt after firstRebuild tokens, and then each time that it
	// has seen half as many again, up to lastRebuild.
	firstRebuild = 16
	lastRebuild  = 1024
	// Counts are halved at forgetAt, so that they follow the image.
	forgetAt = 1 << 14
)

// A Table gives each token's share of 1<<15. Every share is at least 1.
type Table [Tokens]uint16

// NewTable shares 1<<15 out in proportion to weights, which sum to less than
// 1<<40 and more than 0.
func NewTable(weights *[Tokens]uint64) Table {
	var sum uint64
	likeliest := 0
	for token, w := range weights {
		sum += w
		if w > weights[likeliest] {
			likeliest = token
		}
	}
	var t Table
	scale, left := (total-Tokens)<<40/sum, uint16(total)
	for token, w := range weights {
		t[token] = 1 + uint16(w*scale>>40)
		left -= t[token]
	}
	t[likeliest] += left
	return t
}

func (t *Table) accumulate(starts []uint16) {
	var start uint16
	for token, share := range t {
		starts[token] = start
		start += share
	}
}

// A Prior is the table that each context starts from.
type Prior struct {
	tables []Table
	starts []uint16
}

// NewPrior checks one table for each context.
func NewPrior(tables []Table) (*Prior, error) {
	// The extra zero ends the last table, as each table's start ends the one before.
	p := &Prior{tables: tables, starts: make([]uint16, len(tables)*Tokens+1)}
	for i := range tables {
		starts, sum, empty := (*Table)(p.starts[i*Tokens:]), 0, 0
		for token, share := range &tables[i] {
			starts[token] = uint16(sum)
			sum, empty = sum+int(share), empty|(int(share)-1)
		}
		if sum != total || empty < 0 {
			return nil, errors.New("a table of token frequencies does not add up")
		}
	}
	return p, nil
}

// learner keeps each context's table close to the tokens seen in it. Tables
// change only between batches, so that a batch can be decoded in one go.
type learner struct {
	prior  *Prior
	starts []uint16
	counts [][Tokens]uint16
	wait   []int16  // tokens until the context's next rebuild, less firstRebuild
	due    []uint16 // contexts to rebuild after this batch
}

// Start forgets what was learned and goes on from p.
func (l *learner) Start(p *Prior) {
	l.prior = p
	l.starts = append(l.starts[:0], p.starts...)
	l.counts = append(l.counts[:0], make([][Tokens]uint16, len(p.tables))...)
	l.wait = append(l.wait[:0], make([]int16, len(p.tables))...)
}

// learn counts a batch, and rebuilds the tables that are due.
func (l *learner) learn(contexts, tokens []uint16) {
	counts, wait, due := l.counts, l.wait[:len(l.counts)], l.due[:0]
	for i, context := range contexts[:len(tokens)] {
		counts[context][tokens[i]%Tokens]++
		if wait[context]--; wait[context] == -firstRebuild {
			due = append(due, context)
		}
	}
	for _, context := range due {
		var weights [Tokens]uint64
		counts, prior, seen := &l.counts[context], &l.prior.tables[context], 0
		for token, n := range counts {
			// The prior's floor of 1 is left out, since NewTable adds it again.
			weights[token] = uint64(n)*(total/priorWeight) + uint64(prior[token]-1)
			seen += int(n)
		}
		t := NewTable(&weights)
		t.accumulate(l.starts[int(context)*Tokens:])
		l.wait[context] = int16(min(seen/2, lastRebuild))
		if seen >= forgetAt {
			for token := range counts {
				counts[token] /= 2
			}
		}
	}
	l.due = due
}
