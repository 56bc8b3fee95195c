// Package packbits reads the run-length code of TIFF, DICOM and PDF, and writes
// it again as any encoder did.
package packbits

import (
	"bufio"
	"encoding/binary"
	"io"
)

// MaxPacket is the most bytes that a packet stands for.
const MaxPacket = 128

// noPacket is the first byte that stands for nothing. Lower ones start literal
// bytes, and higher ones a run.
const noPacket = 128

// length counts the plain bytes of the packet that starts with head.
func length(head byte) int {
	switch {
	case head < noPacket:
		return int(head) + 1
	case head > noPacket:
		return 257 - int(head)
	}
	return 0
}

// storedLength counts the bytes that follow head in its packet.
func storedLength(head byte) int {
	if head > noPacket {
		return 1
	}
	return length(head)
}

type reader struct {
	in     *bufio.Reader
	packet [MaxPacket]byte
	unread []byte
}

// NewReader returns the plain bytes of some packets.
func NewReader(stored *bufio.Reader) io.Reader { return &reader{in: stored} }

func (r *reader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		head, err := r.in.ReadByte()
		if err == nil {
			_, err = io.ReadFull(r.in, r.packet[:storedLength(head)])
		}
		if err != nil {
			return 0, err
		}
		r.unread = r.packet[:length(head)]
		for i := storedLength(head); i < len(r.unread); i++ {
			r.unread[i] = r.packet[0]
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// A cursor moves through the plain bytes, a packet at a time.
type cursor struct {
	style
	in                *bufio.Reader
	at, size, rowSize int64
}

func newCursor(plain io.Reader, size, rowSize int64, s style) *cursor {
	return &cursor{style: s, in: bufio.NewReader(plain), size: size, rowSize: rowSize}
}

// ahead returns as many of the next bytes as a guess can depend on.
func (c *cursor) ahead() []byte {
	n := min(2*MaxPacket+2, c.size-c.at)
	if !c.acrossRows {
		n = min(n, c.rowSize-c.at%c.rowSize)
	}
	b, _ := c.in.Peek(int(n)) // its length tells of an error
	return b
}

func (c *cursor) advance(n int) {
	_, _ = c.in.Discard(n) // ahead meets any error again
	c.at += int64(n)
}

// Encode writes size plain bytes, in rows of rowSize, as a recipe says. The
// recipe may be forged. With an empty one the packets are valid in any TIFF.
func Encode(w io.Writer, plain io.Reader, size, rowSize int64, recipe []byte) error {
	s, departures := unmarshal(recipe)
	c, out := newCursor(plain, size, rowSize, s), bufio.NewWriter(w)
	for done := uint64(0); c.at < size; done++ {
		ahead := c.ahead()
		if len(ahead) == 0 {
			return io.ErrUnexpectedEOF
		}
		head := c.guess(ahead)
		if right, n := binary.Uvarint(departures); n > 0 && n < len(departures) && right == done {
			head, departures, done = departures[n], departures[n+1:], ^uint64(0)
		}
		_ = out.WriteByte(head) // the next write reports an error
		if _, err := out.Write(ahead[:min(storedLength(head), len(ahead))]); err != nil {
			return err
		}
		c.advance(length(head))
	}
	return out.Flush()
}
