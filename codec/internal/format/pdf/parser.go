package pdf

import (
	"encoding/hex"
	"math"
	"strconv"
	"strings"
)

type parser struct {
	data  []byte
	at    int
	start int // of the last token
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
		first := p.data[p.at]
		p.start, p.at = p.at, p.at+1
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
		return p.last()
	}
	return ""
}

func (p *parser) last() string { return string(p.data[p.start:p.at]) }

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
	case token == "(":
		return text(p.last())
	case token == "true":
		return true
	case token == "R":
		return reference(-1)
	default:
		if n, err := strconv.ParseInt(token, 10, 32); err == nil {
			return n
		}
		if f, err := strconv.ParseFloat(token, 64); err == nil && math.Abs(f) < 1e9 {
			return f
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

// bytes undoes a text's escapes, or its hexadecimal digits.
func (t text) bytes() (b []byte) {
	if len(t) < 2 {
		return nil
	}
	s := string(t[1 : len(t)-1])
	if t[0] == '<' {
		return fromHex(s)
	}
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '\\' && i+1 < len(s) {
			i++
			c = s[i]
			octal := s[i:min(i+3, len(s))]
			octal = octal[:len(octal)-len(strings.TrimLeft(octal, "01234567"))]
			if n, err := strconv.ParseUint(octal, 8, 16); err == nil {
				c, i = byte(n), i+len(octal)-1
			} else if k := strings.IndexByte("nrtbf", c); k >= 0 {
				c = "\n\r\t\b\f"[k]
			} else if c == '\n' {
				continue
			}
		}
		b = append(b, c)
	}
	return b
}

// fromHex reads digits up to the first other character that is no space. A missing last digit is zero.
func fromHex(digits string) []byte {
	digits, _, _ = strings.Cut(digits, ">")
	b, _ := hex.DecodeString(strings.NewReplacer(" ", "", "\t", "", "\r", "", "\n", "").Replace(digits) + "0")
	return b
}
