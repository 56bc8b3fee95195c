package spill

import (
	"slices"
	"unsafe"
)

// An Element is what a row is made of. Only tables of bytes outlast their
// process, so the others can be stored in the machine's own order.
type Element interface{ ~uint8 | ~uint16 | ~int16 }

// A Table is rows of elements. Goroutines may use it at once, as long as none
// reads the elements that another changes.
type Table[T Element] struct {
	height, width int // width is 0 if the rows differ in it

	// In memory, a table has one of these.
	flat   []T
	ragged [][]T

	space    *Space
	perChunk int
	chunks   []*chunk
	length   int64 // of all ragged rows
}

// NewTable returns rows of zeros.
func NewTable[T Element](space *Space, height, width int) *Table[T] {
	if space == nil {
		return Wrap(make([]T, height*width), width)
	}
	t := NewRagged[T](space, height, width)
	t.width = width
	return t
}

// NewRagged returns empty rows, which will have about so many elements.
func NewRagged[T Element](space *Space, height, usual int) *Table[T] {
	if space == nil {
		return &Table[T]{height: height, ragged: make([][]T, height)}
	}
	return &Table[T]{height: height, space: space, perChunk: min(max(ChunkSize/(usual*sizeOf[T]()+rowOverhead), 1), max(height, 1))}
}

// Wrap returns a table whose rows are the parts of flat.
func Wrap[T Element](flat []T, width int) *Table[T] {
	return &Table[T]{height: len(flat) / width, width: width, flat: flat}
}

// Height counts the rows.
func (t *Table[T]) Height() int { return t.height }

// Width is the length of each row, or 0 if they differ.
func (t *Table[T]) Width() int { return t.width }

// Len counts the elements. Nothing may change the table meanwhile.
func (t *Table[T]) Len() int64 {
	n := t.length + int64(t.height)*int64(t.width)
	for _, row := range t.ragged {
		n += int64(len(row))
	}
	return n
}

// Row returns a row, which must not be changed.
func (t *Table[T]) Row(y int) (row []T) {
	switch {
	case t.flat != nil:
		return t.flat[y*t.width:][:t.width:t.width]
	case t.space == nil:
		return t.ragged[y]
	}
	t.space.enter()
	defer t.space.leave()
	_, row = t.find(y)
	return row
}

// Edit lets change write to a row. change must not use any table of the same cache.
func (t *Table[T]) Edit(y int, change func(row []T)) {
	if t.space == nil {
		change(t.Row(y))
		return
	}
	t.space.enter()
	defer t.space.leave()
	k, row := t.find(y)
	k.dirty = true
	change(row)
}

// Set fills an empty row of a ragged table, which keeps the slice. It may add a row at the end.
func (t *Table[T]) Set(y int, row []T) {
	if t.space == nil {
		if y == t.height {
			t.ragged, t.height = append(t.ragged, nil), y+1
		}
		t.ragged[y] = row
		return
	}
	t.space.enter()
	defer t.space.leave()
	k, _ := t.find(y)
	t.height, t.length = max(t.height, y+1), t.length+int64(len(row))
	k.rows[y%t.perChunk], k.dirty = bytesOf(row), true
	k.grow(cap(row) * sizeOf[T]())
}

func (t *Table[T]) find(y int) (*chunk, []T) {
	for len(t.chunks) <= y/t.perChunk {
		t.chunks = append(t.chunks, &chunk{space: t.space})
	}
	k := t.chunks[y/t.perChunk]
	k.load(t.perChunk)
	row := &k.rows[y%t.perChunk]
	if len(*row) == 0 && t.width > 0 {
		*row = bytesOf(make([]T, t.width))
		k.grow(len(*row))
	}
	return k, unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(*row))), len(*row)/sizeOf[T]())
}

// Flat returns all rows end to end, which must not be changed.
func (t *Table[T]) Flat() []T {
	if t.flat != nil {
		return t.flat
	}
	all := make([]T, 0, t.Len())
	for y := range t.height {
		all = append(all, t.Row(y)...)
	}
	return all
}

// Fill copies the rows of a table of the same shape into one that is new.
func (t *Table[T]) Fill(from *Table[T]) {
	for y := range t.height {
		if row := from.Row(y); t.width == 0 {
			t.Set(y, slices.Clip(row))
		} else {
			t.Edit(y, func(to []T) { copy(to, row) })
		}
	}
}

// Drop frees the cache of a table that will not be used again. t may be nil.
func (t *Table[T]) Drop() {
	if t != nil && t.space != nil {
		t.space.enter()
		defer t.space.leave()
		for _, k := range t.chunks {
			k.forget()
		}
	}
}

// An Index says where a table lies in its file: how many rows make a chunk, and
// then the place of each chunk.
type Index []int32

// Flush writes all of a table that has a space to its file.
func (t *Table[T]) Flush() Index {
	t.space.enter()
	defer t.space.leave()
	index := Index{int32(t.perChunk)}
	for _, k := range t.chunks {
		k.write()
		index = append(index, k.block)
	}
	return index
}

// Open returns a table that was flushed to the space's file, to be read. Its Len is not known.
func Open(space *Space, height, width int, index Index) *Table[byte] {
	t := &Table[byte]{height: height, width: width, space: space, perChunk: int(index[0])}
	for _, block := range index[1:] {
		t.chunks = append(t.chunks, &chunk{space: space, block: block})
	}
	return t
}

func sizeOf[T Element]() int { return int(unsafe.Sizeof(*new(T))) }

func bytesOf[T Element](row []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(row))), len(row)*sizeOf[T]())
}
