package pdf

import (
	"bytes"
	"fmt"
	"io"
	"strconv"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/nest"
)

const (
	// maxObject and maxReferred bound what is read of an object, and of one that
	// an image refers to. maxNesting bounds arrays and dictionaries in each other.
	maxObject   = 16 << 10
	maxReferred = 512
	maxNesting  = 16
	// objectMemory is about what an object takes in the document's map.
	objectMemory = 48
	// windowSize is how much of the file is in memory at once.
	windowSize = 4 * maxObject
)

// A value is an int64, a float64, a bool, a name, a text, a reference, a dictionary
// or a []any. Any other word is other{}.
type (
	name       string
	text       string // as it is written, with its brackets
	reference  int64
	dictionary map[name]any
	other      struct{}
)

// A document is the objects of a file. It is read from start to end, without
// the cross-reference table, which scanners often get wrong.
type document struct {
	file     *io.SectionReader
	window   []byte // the part of the file that was read last
	windowAt int64
	err      error // of a read

	objects map[reference]int64 // where each one's value starts
	images  []stream
	bundles []stream // object streams
	catalog dictionary
}

type stream struct {
	dict int64      // where it starts
	data nest.Piece // with the end of line that may follow
}

// from returns the file from some place on: n bytes or more, unless it ends sooner.
// They are valid until the next call.
func (d *document) from(at, n int64) []byte {
	if end := min(at+n, d.file.Size()); at < d.windowAt || end > d.windowAt+int64(len(d.window)) {
		d.window, d.windowAt = d.window[:min(windowSize, d.file.Size()-at)], at
		if got, err := d.file.ReadAt(d.window, at); got < len(d.window) {
			d.err = fmt.Errorf("reading the file: %w", err)
		}
	}
	return d.window[at-d.windowAt:]
}

// index returns where a word next stands, or the file's size.
func (d *document) index(at int64, word string) int64 {
	for n := int64(len(word)); at+n <= d.file.Size(); {
		part := d.from(at, n)
		if i := bytes.Index(part, []byte(word)); i >= 0 {
			return at + int64(i)
		}
		at += int64(len(part)) - n + 1
	}
	return d.file.Size()
}

func scan(file *io.SectionReader, mem *container.Allowance) (*document, error) {
	size := min(windowSize, file.Size())
	if err := mem.Take(size); err != nil {
		return nil, err
	}
	d := &document{file: file, window: make([]byte, 0, size), objects: map[reference]int64{}}
	for at := int64(0); len(d.images) < container.MaxRasters; {
		found := d.index(at, "obj")
		if found == file.Size() {
			break
		}
		n := min(found-at, 32)
		before := bytes.Fields(d.from(found-n, n)[:n])
		at = found + int64(len("obj"))
		if len(before) < 2 {
			continue
		}
		number, err := strconv.ParseInt(string(before[len(before)-2]), 10, 32)
		if err != nil {
			continue
		}
		if err := mem.Take(objectMemory); err != nil {
			return nil, err
		}
		d.objects[reference(number)] = at
		dict, data := d.object(at)
		switch {
		case dict["Type"] == name("Catalog"):
			d.catalog = dict
		case data.Size == 0:
		case dict["Subtype"] == name("Image"):
			d.images = append(d.images, stream{at, data})
		case dict["Type"] == name("ObjStm"):
			d.bundles = append(d.bundles, stream{at, data})
		}
		at = data.Offset + data.Size
	}
	return d, d.err
}

// object returns an object's dictionary and its stream. If it has no stream, that is empty and at its end.
func (d *document) object(at int64) (dictionary, nest.Piece) {
	p := d.parser(at, maxObject)
	dict, _ := p.value(0).(dictionary)
	end := at + int64(p.at)
	if dict == nil || p.token() != "stream" {
		return dict, nest.Piece{Offset: end}
	}
	for _, c := range []byte("\r\n") {
		if p.at < len(p.data) && p.data[p.at] == c {
			p.at++
		}
	}
	start := at + int64(p.at)
	return dict, nest.Piece{Offset: start, Size: d.index(start, "endstream") - start}
}

func (d *document) parser(at, limit int64) *parser {
	data := d.from(at, limit)
	return &parser{data: data[:min(limit, int64(len(data)))]}
}

func (d *document) valueAt(at, limit int64) any { return d.parser(at, limit).value(0) }

// resolve follows one reference.
func (d *document) resolve(v any) any {
	r, is := v.(reference)
	if at, known := d.objects[r]; is && known {
		return d.valueAt(at, maxReferred)
	}
	return v
}

// single takes an array of one value for that value, and a longer one for other{}.
func (d *document) single(v any) any {
	v = d.resolve(v)
	if list, is := v.([]any); is && len(list) == 1 {
		v = d.resolve(list[0])
	}
	if _, is := v.([]any); is {
		return other{}
	}
	return v
}

func (d *document) number(v any, otherwise int64) int64 {
	if n, is := d.resolve(v).(int64); is {
		return n
	}
	return otherwise
}
