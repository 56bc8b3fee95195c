package pdf

import (
	"bytes"
	"strconv"
	"strings"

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
)

// A value is an int64, a bool, a name, a reference, a dictionary or a []any. What
// no image needs, such as a string, is other{}.
type (
	name       string
	reference  int64
	dictionary map[name]any
	other      struct{}
)

// A document is the objects of a file. It is read from start to end, without
// the cross-reference table, which scanners often get wrong.
type document struct {
	data    []byte
	objects map[reference]int // where each one's value starts
	images  []stream
}

type stream struct {
	dict int        // where it starts
	data nest.Piece // with the end of line that may follow
}

func scan(data []byte, mem *container.Allowance) (*document, error) {
	d := &document{data: data, objects: map[reference]int{}}
	for at := 0; len(d.images) < container.MaxRasters; {
		i := bytes.Index(data[at:], []byte("obj"))
		if i < 0 {
			break
		}
		before := bytes.Fields(data[max(at, at+i-32) : at+i])
		if at += i + len("obj"); len(before) < 2 {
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
		at = d.object(at)
	}
	return d, nil
}

// object notes an object if it is an image, and returns where to read on.
func (d *document) object(at int) int {
	p := d.parser(at, maxObject)
	dict, _ := p.value(0).(dictionary)
	end := p.at
	if dict == nil || p.token() != "stream" {
		return end
	}
	start := p.at
	for _, c := range []byte("\r\n") {
		if start < len(d.data) && d.data[start] == c {
			start++
		}
	}
	size := bytes.Index(d.data[start:], []byte("endstream"))
	if size < 0 {
		size = len(d.data) - start
	}
	if dict["Subtype"] == name("Image") {
		d.images = append(d.images, stream{at, nest.Piece{Offset: int64(start), Size: int64(size)}})
	}
	return start + size
}

func (d *document) parser(at, limit int) *parser {
	return &parser{data: d.data[:at+min(limit, len(d.data)-at)], at: at}
}

func (d *document) valueAt(at, limit int) any { return d.parser(at, limit).value(0) }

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

type parser struct {
	data []byte
	at   int
}

const (
	spaces     = " \t\r\n\f\x00"
	delimiters = "()<>[]{}/%"
)

func (p *parser) skipWhile(more func(c byte) bool) {
	for p.at < len(p.data) && more(p.data[p.at]) {
		p.at++
	}
}

func among(set string, c byte) bool { return strings.IndexByte(set, c) >= 0 }

// token returns the next token, "(" for any string, and "" at the end.
func (p *parser) token() string {
	for p.at < len(p.data) {
		start, first := p.at, p.data[p.at]
		p.at++
		switch {
		case among(spaces, first):
			continue
		case first == '%':
			p.skipWhile(func(c byte) bool { return c != '\r' && c != '\n' })
			continue
		case (first == '<' || first == '>') && p.at < len(p.data) && p.data[p.at] == first:
			p.at++
		case first == '<' || first == '(':
			p.skipString(first)
			return "("
		case first == '/' || !among(delimiters, first):
			p.skipWhile(func(c byte) bool { return !among(spaces+delimiters, c) })
		}
		return string(p.data[start:p.at])
	}
	return ""
}

func (p *parser) skipString(opener byte) {
	for depth := 1; depth > 0 && p.at < len(p.data); p.at++ {
		switch c := p.data[p.at]; {
		case opener == '<' && c == '>', opener == '(' && c == ')':
			depth--
		case opener == '(' && c == '(':
			depth++
		case c == '\\' && p.at+1 < len(p.data):
			p.at++
		}
	}
}

// value returns nil at the end of an array, a dictionary, an object or the data.
func (p *parser) value(depth int) any {
	switch token := p.token(); {
	case token == "" || token == "]" || token == ">>" || token == "endobj" || depth > maxNesting:
		return nil
	case token == "[":
		return p.values(depth)
	case token == "<<":
		dict := dictionary{}
		for list := p.values(depth); len(list) >= 2; list = list[2:] {
			if key, is := list[0].(name); is {
				dict[key] = list[1]
			}
		}
		return dict
	case token[0] == '/':
		return name(token[1:])
	case token == "true":
		return true
	case token == "R":
		return reference(-1)
	default:
		if n, err := strconv.ParseInt(token, 10, 32); err == nil {
			return n
		}
		return other{}
	}
}

// values reads up to a closing bracket. An R makes a reference of the two numbers before it.
func (p *parser) values(depth int) (list []any) {
	for v := p.value(depth + 1); v != nil; v = p.value(depth + 1) {
		if _, is := v.(reference); is && len(list) >= 2 {
			number, _ := list[len(list)-2].(int64)
			list, v = list[:len(list)-2], reference(number)
		}
		list = append(list, v)
	}
	return list
}
