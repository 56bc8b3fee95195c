package nest

import (
	"cmp"
	"io"
	"slices"
	"sort"

	"github.com/edged/edged/codec/container"
)

const (
	// minStored is the size below which a picture costs less as its bytes.
	minStored = 1 << 10
	// maxPrefix is how far a span's made-up bytes may outnumber the real ones
	// before them. Without it a forged stream could make work and write nothing.
	maxPrefix = 1 << 12
	// pieceMemory is about what a piece takes, with its entries in lists.
	pieceMemory = 96
)

// A Span is a picture inside a file. Its pieces, end to end, are a file of Format.
type Span struct {
	Format container.Format
	Pieces []Piece // in the file's order
	// Memory is what its rasters will take, if the finder knows. A file whose
	// pictures cannot all fit is then refused before the first is decoded.
	Memory int64
}

// A Piece is some made-up bytes and then a range of the file. One may be
// empty. The made-up bytes give bare samples the header that their format
// needs, and the receiver drops them again.
type Piece struct {
	Prefix       []byte
	Offset, Size int64
}

func (p Piece) end() int64 { return p.Offset + p.Size }

// Open returns the file that pieces make up.
func Open(file io.ReaderAt, pieces []Piece) *io.SectionReader {
	j := &joined{file: file, pieces: pieces, ends: make([]int64, len(pieces))}
	var size int64
	for i, p := range pieces {
		size += int64(len(p.Prefix)) + p.Size
		j.ends[i] = size
	}
	return io.NewSectionReader(j, 0, size)
}

// Slice returns the pieces that hold size bytes from offset on, of the file that
// pieces without prefixes make up. It returns nil if that file is too short.
func Slice(pieces []Piece, offset, size int64) (part []Piece) {
	for _, p := range pieces {
		if n := min(p.Size-offset, size); n > 0 {
			part, size = append(part, Piece{Offset: p.Offset + offset, Size: n}), size-n
		}
		offset = max(offset-p.Size, 0)
	}
	if size > 0 {
		return nil
	}
	return part
}

type joined struct {
	file   io.ReaderAt
	pieces []Piece
	ends   []int64
}

// ReadAt relies on its section reader to stay within the pieces.
func (j *joined) ReadAt(b []byte, offset int64) (done int, err error) {
	for done < len(b) && err == nil {
		at := offset + int64(done)
		i, _ := slices.BinarySearch(j.ends, at+1)
		p, left := j.pieces[i], j.ends[i]-at
		var n int
		if left > p.Size {
			n = copy(b[done:], p.Prefix[int64(len(p.Prefix))+p.Size-left:])
		} else {
			want := min(int64(len(b)-done), left)
			if n, err = j.file.ReadAt(b[done:][:want], p.end()-left); int64(n) == want {
				err = nil
			}
		}
		done += n
	}
	return done, err
}

// blanked is a file with zeros in some ranges, which rise.
type blanked struct {
	file   io.ReaderAt
	ranges []Piece
}

func (f blanked) ReadAt(b []byte, offset int64) (int, error) {
	n, err := f.file.ReadAt(b, offset)
	end := offset + int64(n)
	first := sort.Search(len(f.ranges), func(i int) bool { return f.ranges[i].end() > offset })
	for _, r := range f.ranges[first:] {
		if r.Offset >= end {
			break
		}
		clear(b[max(r.Offset, offset)-offset : min(r.end(), end)-offset])
	}
	return n, err
}

// ranges returns the pieces that hold bytes of the file.
func ranges(spans ...Span) (all []Piece) {
	for _, s := range spans {
		for _, p := range s.Pieces {
			if p.Size != 0 {
				all = append(all, p)
			}
		}
	}
	return all
}

// stored counts the bytes of the file that lie in spans.
func stored(spans []Span) (n int64) {
	for _, p := range ranges(spans...) {
		n += p.Size
	}
	return n
}

func spanMemory(spans []Span) (n int64) {
	for _, s := range spans {
		for _, p := range s.Pieces {
			n += pieceMemory + int64(len(p.Prefix))
		}
	}
	return n
}

// usable sorts spans, and drops those that are small, leave the file or go back
// in it. Join can then write the file from start to end.
func usable(spans []Span, size int64) []Span {
	spans = slices.DeleteFunc(spans, func(s Span) bool { return stored([]Span{s}) < minStored })
	first := func(s Span) int64 {
		return s.Pieces[slices.IndexFunc(s.Pieces, func(p Piece) bool { return p.Size != 0 })].Offset
	}
	slices.SortStableFunc(spans, func(a, b Span) int { return cmp.Compare(first(a), first(b)) })
	var end int64
	kept := spans[:0]
	for _, s := range spans {
		at, credit, fits := end, int64(maxPrefix), true
		for _, p := range s.Pieces {
			if credit -= int64(len(p.Prefix)); p.Size == 0 {
				fits = fits && credit >= 0 && len(p.Prefix) > 0
				continue
			}
			fits = fits && credit >= 0 && p.Offset >= at && p.Size > 0 && p.Size <= size-p.Offset
			at, credit = p.end(), credit+p.Size
		}
		if fits && len(kept) < container.MaxRasters {
			kept, end = append(kept, s), at
		}
	}
	return kept
}
