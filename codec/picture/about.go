package picture

import (
	"encoding/binary"
	"io"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/dicom"
	"github.com/edged/edged/codec/internal/format/pdf"
	"github.com/edged/edged/codec/internal/format/tiff"
)

// maxChunks bounds the search for EXIF data. A PNG of 500 MB has about as many.
const maxChunks = 1 << 16

func headOf(file *io.SectionReader) []byte {
	head := make([]byte, container.HeadSize)
	_, _ = file.ReadAt(head, 0) // what is missing matches nothing
	return head
}

func isPNG(head []byte) bool  { return string(head[:4]) == "\x89PNG" }
func isWebP(head []byte) bool { return string(head[:4]) == "RIFF" && string(head[8:12]) == "WEBP" }

// Pages counts the pages of a PDF or a TIFF, or the frames of a DICOM, without
// decoding them. Any other file has one.
func Pages(file *io.SectionReader, memory int64) int {
	n, mem := 1, container.NewAllowance(memory)
	switch head := headOf(file); {
	case pdf.Format.Match(head):
		n = pdf.Pages(file, mem)
	case dicom.Format{}.Match(head):
		n = dicom.Frames(file, mem)
	case tiff.Format{}.Match(head):
		n = tiff.Pages(file, mem)
	}
	return max(n, 1)
}

// Turned reports whether a PNG or a WebP has to be turned or mirrored. Not every browser does that.
func Turned(file *io.SectionReader) bool { return chunkOrientation(file) > 1 }

// chunkOrientation returns the orientation in the EXIF chunk of a PNG or a WebP, or 0.
func chunkOrientation(file *io.SectionReader) int {
	head := headOf(file)
	png, at := isPNG(head), int64(8)
	if isWebP(head) {
		at = 12
	} else if !png {
		return 0
	}
	for range maxChunks {
		var b [14]byte // a chunk's head, and the label that some writers put before the data
		if n, _ := file.ReadAt(b[:], at); n < len(b) {
			break
		}
		kind, size := string(b[:4]), int64(binary.LittleEndian.Uint32(b[4:]))
		after := size % 2
		if png {
			kind, size, after = string(b[4:8]), int64(binary.BigEndian.Uint32(b[:])), 4
		}
		if at += 8; kind == "eXIf" || kind == "EXIF" {
			if string(b[8:]) == "Exif\x00\x00" {
				at += 6
			}
			return tiff.Orientation(io.NewSectionReader(file, at, size))
		}
		at += size + after
	}
	return 0
}
