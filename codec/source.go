package codec

import (
	"encoding/binary"
	"fmt"
	"io"
	"strings"

	"github.com/edged/edged/codec/container"
)

// SourceOf reads a file's header, and returns a short text that the files of one
// camera share: the format and, where the header starts with it, the size. Files
// with the same text should share a Reference, which tells their scenes apart
// itself. It returns false for a file that is not an image.
func SourceOf(file *io.SectionReader) (string, bool) {
	head, err := io.ReadAll(io.NewSectionReader(file, 0, container.HeadSize))
	format := claimant(head)
	if err != nil || format == nil {
		return "", false
	}
	name := format.Name()
	head = append(head, make([]byte, 32)...) // A header that is cut short ends in zeros.
	switch name {
	case "jpeg":
		return name + jpegFrame(file), true
	case "png":
		return fmt.Sprintf("png %dx%d %d %d", binary.BigEndian.Uint32(head[16:]), binary.BigEndian.Uint32(head[20:]), head[24], head[25]), true
	case "bmp":
		return fmt.Sprintf("bmp %dx%d", binary.LittleEndian.Uint32(head[18:]), int32(binary.LittleEndian.Uint32(head[22:]))), true
	case "pnm":
		var words strings.Builder
		for line := range strings.Lines(string(head[2:])) {
			line, _, _ = strings.Cut(line, "#")
			words.WriteString(" " + strings.Join(strings.Fields(line), " "))
		}
		var width, height uint32
		_, _ = fmt.Sscan(words.String(), &width, &height) // They stay zero after a long comment.
		return fmt.Sprintf("pnm %dx%d %c", width, height, head[1]), true
	}
	return name, true
}

// jpegFrame returns the size and sampling of a JPEG's main picture, or nothing
// if its header is out of the ordinary.
func jpegFrame(file *io.SectionReader) string {
	const maxSegments, fixed = 256, 10 // the bytes of a frame header before its components
	at, b := int64(2), make([]byte, fixed+4*3)
	for range maxSegments {
		if n, _ := file.ReadAt(b, at); n < len(b) || b[0] != 0xff {
			break
		}
		if b[1] >= 0xc0 && b[1] <= 0xc2 {
			frame := fmt.Sprintf(" %dx%d ", binary.BigEndian.Uint16(b[7:]), binary.BigEndian.Uint16(b[5:]))
			for i := range min(int(b[9]), 4) {
				frame += fmt.Sprintf("%02x", b[fixed+3*i+1])
			}
			return frame
		}
		at += 2 + int64(binary.BigEndian.Uint16(b[2:]))
	}
	return ""
}
