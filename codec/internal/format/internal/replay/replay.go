// Package replay lets an encoder give back bytes that another wrote. The sender
// encodes again and counts how many first bytes are the same. The rest is the
// tail, which travels as it is and covers the many ways to end a stream.
package replay

import (
	"bufio"
	"errors"
	"io"

	"github.com/edged/edged/codec/internal/format/internal/rest"
)

// ErrEnough stops an encoder whose further bytes are not wanted.
var ErrEnough = errors.New("enough is written")

// Same counts the first bytes that encode writes as stored has them.
func Same(stored io.Reader, encode func(io.Writer) error) (int64, error) {
	c := &comparer{want: bufio.NewReader(stored)}
	if err := encode(c); err != nil && !errors.Is(err, ErrEnough) {
		return 0, err
	}
	return c.same, nil
}

type comparer struct {
	want *bufio.Reader
	same int64
}

func (c *comparer) Write(p []byte) (int, error) {
	for i, b := range p {
		if want, err := c.want.ReadByte(); err != nil || want != b {
			return i, ErrEnough
		}
		c.same++
	}
	return len(p), nil
}

// Write writes the first n bytes that encode gives, and then the tail.
func Write(w io.Writer, n int64, tail []byte, encode func(io.Writer) error) error {
	head := &Limiter{W: w, Left: n}
	if err := encode(head); err != nil && !errors.Is(err, ErrEnough) {
		return err
	}
	if head.Left > 0 {
		return rest.ErrMismatch
	}
	_, err := w.Write(tail)
	return err
}

// A Limiter passes on only the first bytes written to it.
type Limiter struct {
	W    io.Writer
	Left int64
}

func (l *Limiter) Write(p []byte) (int, error) {
	n, err := l.W.Write(p[:min(int64(len(p)), l.Left)])
	if l.Left -= int64(n); err == nil && n < len(p) {
		err = ErrEnough
	}
	return n, err
}
