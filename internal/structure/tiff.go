package structure

// tiffSizes are the bytes of one value of each type.
var tiffSizes = [...]int64{1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 16: 8, 17: 8, 18: 8}

// A tiffField is where an entry's values are.
type tiffField struct{ at, count, size int64 }

type tiffReader struct {
	*reader
	bigEndian bool
	word      int64 // bytes of an offset: 8 in BigTIFF
	steps     int64 // left; directories that form a loop or share their lists use them up
}

func (t *tiffReader) get(at, n int64) int64 { return t.number(at, n, t.bigEndian) }

func newTIFFReader(r *reader) *tiffReader {
	t := &tiffReader{reader: r, bigEndian: r.has(0, "MM"), word: 4, steps: min(r.size/2, 1<<22)}
	if t.get(2, 2) == '+' {
		t.word = 8
	}
	return t
}

// tiff checks that every directory, value, strip and tile lies within the file.
func tiff(r *reader) Shape {
	t := newTIFFReader(r)
	if pages := t.chain(t.get(t.word, t.word), true); pages > 0 {
		return Shape{Kind: Paged, Extent: pages}
	}
	return unfinished
}

// directory returns the fields whose values lie within the file, and where the link
// to the next directory is. That is 0 unless all of them do.
func (t *tiffReader) directory(at int64) (fields map[int64]tiffField, link int64) {
	countSize, entrySize := int64(2), 4+2*t.word
	if t.word == 8 {
		countSize = 8
	}
	entries := t.get(at, countSize)
	if at <= 0 || entries <= 0 || !t.holds(at+countSize, product(entries, entrySize)) {
		return nil, 0
	}
	at += countSize
	fields, link = map[int64]tiffField{}, at+entries*entrySize
	for ; entries > 0; entries, at, t.steps = entries-1, at+entrySize, t.steps-1 {
		kind := t.get(at+2, 2)
		if kind < 0 || kind >= int64(len(tiffSizes)) {
			continue
		}
		f := tiffField{at + 4 + t.word, t.get(at+4, t.word), tiffSizes[kind]}
		length := product(f.count, f.size)
		if length > t.word {
			f.at = t.get(f.at, t.word)
		}
		if t.holds(f.at, length) {
			fields[t.get(at, 2)] = f
		} else {
			link = 0
		}
	}
	return fields, link
}

// chain returns how many directories follow from at, or 0 if any is not whole.
func (t *tiffReader) chain(at int64, top bool) (pages int64) {
	for ; at != 0 && t.steps > 0; pages++ {
		fields, link := t.directory(at)
		if link == 0 {
			return 0
		}
		const stripOffsets, stripLengths, tileOffsets, tileLengths, subdirectories = 273, 279, 324, 325, 330
		if !t.pieces(fields[stripOffsets], fields[stripLengths]) || !t.pieces(fields[tileOffsets], fields[tileLengths]) {
			return 0
		}
		for sub, i := fields[subdirectories], int64(0); top && i < sub.count && t.steps > 0; i++ {
			if t.chain(t.get(sub.at+i*sub.size, sub.size), false) == 0 {
				return 0
			}
		}
		at = t.get(link, t.word)
		t.steps -= 16
	}
	return pages
}

// pieces reports whether the strips or tiles are there. Some may be left out
// of a sparse image, but a list of nothing but zeros is yet to be filled in.
func (t *tiffReader) pieces(offsets, lengths tiffField) bool {
	second := *t.reader // each list gets a buffer
	second.store, second.buffer = make([]byte, min(len(t.store), 8*int(min(max(lengths.count, 1), 1024)))), nil
	n, total := min(offsets.count, lengths.count, t.steps), int64(0)
	for i := range n {
		length := second.number(lengths.at+i*lengths.size, lengths.size, t.bigEndian)
		if !t.holds(t.get(offsets.at+i*offsets.size, offsets.size), length) {
			return false
		}
		total |= length
	}
	t.steps -= max(n, 0)
	return n <= 0 || total > 0
}
