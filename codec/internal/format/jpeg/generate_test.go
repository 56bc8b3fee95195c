package jpeg

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/edged/edged/codec/internal/format/containertest"
)

// A design describes a JPEG for generate to make.
type design struct {
	width, height int
	sampling      []byte // of each component, as in the frame header
	progressive   bool
	separate      bool // one sequential scan for each component
	noTables      bool // leave out the standard Huffman tables, and use them
	interval      int
	depth         int  // bits in a coefficient, or 0 for a blank picture
	sparse        bool // most blocks are empty
	oddPads       bool
	oddRuns       bool
	inside        []byte // an APP1 segment
}

func randomDesign(rng *rand.Rand) design {
	one := func(n int) bool { return rng.IntN(n) == 0 }
	d := design{
		width: 1 + rng.IntN(90), height: 1 + rng.IntN(90), depth: 1 + rng.IntN(15),
		progressive: one(2), separate: one(3), sparse: one(3), oddPads: one(3), oddRuns: one(3),
	}
	for range 1 + rng.IntN(4) {
		d.sampling = append(d.sampling, []byte{0x11, 0x11, 0x11, 0x21, 0x22, 0x12, 0x41, 0x42, 0x13, 0x34}[rng.IntN(10)])
	}
	if one(2) {
		d.interval = 1 + rng.IntN(9)
	}
	if !d.progressive && one(3) {
		d.noTables, d.depth = true, min(d.depth, 10)
	}
	return d
}

// headers returns the file with empty scans.
func (d design) headers() []byte {
	file := containertest.Segment([]byte{0xff, 0xd8}, 0xe1, d.inside...)
	file = containertest.Segment(file, markerQuant, slices.Concat([]byte{0}, standardQuant[0][:], []byte{0x11}, bytes.Repeat([]byte{1, 7}, 64))...)
	frame := []byte{8, byte(d.height >> 8), byte(d.height), byte(d.width >> 8), byte(d.width), byte(len(d.sampling))}
	if d.depth > 10 {
		frame[0] = 12
	}
	var all []byte
	for i, s := range d.sampling {
		frame = append(frame, byte(i+1), s, byte(min(i, 1)))
		all = append(all, byte(i+1), 0)
	}
	file = containertest.Segment(file, markerExtended+byte(oneIf(d.progressive)), frame...)
	if !d.noTables {
		// Every symbol has a code, of one of three lengths.
		table := []byte{6: 64, 9: 96, 15: 96}
		for symbol := range 256 {
			table = append(table, byte(symbol))
		}
		file = containertest.Segment(file, markerHuffman, slices.Concat([]byte{0x00}, table, []byte{0x10}, table)...)
	}
	file = containertest.Segment(file, markerInterval, byte(d.interval>>8), byte(d.interval))
	addScan := func(members []byte, first, last, approximation byte) {
		file = containertest.Segment(file, markerScan, slices.Concat([]byte{byte(len(members) / 2)}, members, []byte{first, last, approximation})...)
	}
	switch {
	case d.progressive:
		addScan(all, 0, 0, 0x01)
		for _, s := range [][3]byte{{1, 5, 0x02}, {6, 63, 0x02}, {1, 63, 0x21}, {0, 0, 0x10}, {1, 63, 0x10}} {
			for one := range slices.Chunk(all, 2) {
				addScan(one, s[0], s[1], s[2])
			}
		}
	case d.separate:
		for one := range slices.Chunk(all, 2) {
			addScan(one, 0, 63, 0)
		}
	default:
		addScan(all, 0, 63, 0)
	}
	return append(file, 0xff, markerEnd)
}

// generate makes a JPEG of random coefficients. It uses Uint32 alone, whose
// results no Go release or word size changes.
func (d design) generate(t testing.TB, rng *rand.Rand) []byte {
	t.Helper()
	headers := d.headers()
	p, err := parse(headers, 0, allScans)
	if err != nil {
		t.Fatal(err)
	}
	writers := make([]scanWriter, len(p.scans))
	for i, s := range p.scans {
		writers[i].scan = s
		for at := int32(0); d.oddRuns && len(s.breaks) < 50; {
			at += 1 + int32(rng.Uint32()%5)
			s.breaks = append(s.breaks, at)
		}
		for d.oddPads && len(s.pads) < 20 {
			s.pads = append(s.pads, byte(rng.Uint32()))
		}
	}
	w := p.newWindow()
	for row := range p.rows {
		for _, blocks := range w {
			for i := range blocks {
				blocks[i] = d.randomBlock(rng)
			}
		}
		for i := range writers {
			writers[i].walk(p, w, row, &writers[i])
		}
	}
	var file []byte
	from := 0
	for i := range writers {
		w := &writers[i]
		if w.finish(); w.failed {
			t.Fatalf("scan %d of %+v needs a code that its table lacks", i, d)
		}
		file, from = append(append(file, headers[from:w.start]...), w.out...), w.start
	}
	return append(file, headers[from:]...)
}

func (d design) randomBlock(rng *rand.Rand) (b block) {
	if d.depth == 0 {
		return b
	}
	b.coef[0] = int16(rng.Uint32()%(1<<(d.depth-1))) - 1<<d.depth>>2
	if d.sparse && rng.Uint32()%16 != 0 {
		return b
	}
	gap := 1 + rng.Uint32()%40
	for k := 1 + rng.Uint32()%gap; k < 64; k += 1 + rng.Uint32()%gap {
		r := rng.Uint32()
		b.coef[k] = int16(max(r>>8%(1<<d.depth)>>(k/8), 1)) * (1 - int16(r&2))
		b.nonzero |= 1 << k
	}
	return b
}
