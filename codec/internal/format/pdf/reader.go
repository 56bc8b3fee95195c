package pdf

import (
	"bufio"
	"bytes"
	"encoding/ascii85"
	"fmt"
	"io"

	"github.com/klauspost/compress/zlib"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/nest"
)

// A reader follows references wherever they lead, into object streams too.
type reader struct {
	*document
	mem    *container.Allowance
	packed map[reference][]byte
	// credit is how many more bytes may be parsed or decoded. It ties the time to the file's size.
	credit int64
}

func newReader(file *io.SectionReader, mem *container.Allowance) (*reader, error) {
	d, err := scan(file, mem)
	if err != nil {
		return nil, err
	}
	r := &reader{document: d, mem: mem, packed: map[reference][]byte{}, credit: 16<<20 + 4*file.Size()}
	for _, bundle := range d.bundles {
		if err := r.unpack(bundle); container.IsTooLarge(err) {
			return nil, err
		}
	}
	return r, nil
}

// unpack notes the objects of an object stream, unless later ones replace them.
func (r *reader) unpack(bundle stream) error {
	dict, _ := r.valueAt(bundle.dict, maxObject).(dictionary)
	data, err := r.decode(bundle.data, r.list(dict["Filter"]))
	first := r.number(dict["First"], -1)
	if err != nil || first < 0 || first > int64(len(data)) {
		return err
	}
	for index := (parser{data: data[:first]}); r.credit > 0; {
		number, isNumber := index.value(0).(int64)
		offset, isOffset := index.value(0).(int64)
		if !isNumber || !isOffset || offset < 0 || first+offset > int64(len(data)) {
			break
		}
		if r.objects[reference(number)] > bundle.dict {
			continue
		}
		if err := r.mem.Take(objectMemory); err != nil {
			return err
		}
		r.packed[reference(number)] = data[first+offset:]
		if dict := r.dict(reference(number)); dict["Type"] == name("Catalog") {
			r.catalog = dict
		}
	}
	return nil
}

// get follows a reference, and returns any other value as it is.
func (r *reader) get(v any) any {
	ref, is := v.(reference)
	if !is {
		return v
	}
	p := &parser{}
	if data, known := r.packed[ref]; known && r.credit > 0 {
		p.data = data[:min(len(data), windowSize)]
	} else if at, known := r.objects[ref]; known && r.credit > 0 {
		p = r.parser(at, windowSize)
	}
	v = p.value(0)
	r.credit -= int64(objectMemory + p.at)
	return v
}

func (r *reader) dict(v any) dictionary {
	dict, _ := r.get(v).(dictionary)
	return dict
}

// list returns an array's values. Any other value is a list of one.
func (r *reader) list(v any) []any {
	v = r.get(v)
	if list, is := v.([]any); is || v == nil {
		return list
	}
	return []any{v}
}

// numbers returns the numbers of an array, or nil unless there are at least so many.
func (r *reader) numbers(v any, least int) (numbers []float64) {
	for _, item := range r.list(v) {
		switch n := r.get(item).(type) {
		case int64:
			numbers = append(numbers, float64(n))
		case float64:
			numbers = append(numbers, n)
		}
	}
	if len(numbers) < least {
		return nil
	}
	return numbers
}

// stream returns the dictionary and the stored data of the stream that v refers to, or nil.
func (r *reader) stream(v any) (dictionary, nest.Piece) {
	ref, _ := v.(reference)
	at, known := r.objects[ref]
	if !known || r.credit < 0 {
		return nil, nest.Piece{}
	}
	dict, data := r.object(at)
	r.credit -= data.Offset + data.Size - at
	return dict, data
}

// content returns the decoded data of the stream that v refers to.
func (r *reader) content(v any) ([]byte, error) {
	dict, data := r.stream(v)
	return r.decode(data, r.list(dict["Filter"]))
}

// decode undoes the filters that are not particular to images. Of damaged data it returns the start.
func (r *reader) decode(data nest.Piece, filters []any) ([]byte, error) {
	var in io.Reader = bufio.NewReader(io.NewSectionReader(r.file, data.Offset, data.Size))
	for i, filter := range filters {
		var err error
		switch filter = r.get(filter); {
		case filter == name("FlateDecode") && i < 2:
			in, err = zlib.NewReader(in)
		case filter == name("ASCII85Decode") && i == 0:
			size := r.index(data.Offset, "~") - data.Offset
			in, r.credit = ascii85.NewDecoder(io.LimitReader(in, size)), r.credit-size
		case filter == name("ASCIIHexDecode") && i == 0:
			if err = r.mem.Take(4 * data.Size); err == nil {
				digits, _ := io.ReadAll(in)
				in = bytes.NewReader(fromHex(string(digits)))
			}
		default:
			err = fmt.Errorf("the PDF's filter %q is not supported", filter)
		}
		if err != nil {
			return nil, err
		}
	}
	var out bytes.Buffer
	for n := int64(1); n > 0 && r.credit > 0; r.credit -= n {
		n, _ = io.CopyN(&out, in, 32<<10)
		if err := r.mem.Take(2 * n); err != nil { // the buffer doubles
			return nil, err
		}
	}
	return out.Bytes(), nil
}
