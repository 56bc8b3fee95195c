package picture

import (
	"io"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/dicom"
	"github.com/edged/edged/codec/internal/format/pdf"
	"github.com/edged/edged/codec/internal/format/tiff"
	"github.com/edged/edged/internal/structure"
)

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
	if head := headOf(file); isPNG(head) || isWebP(head) {
		if exif := structure.EXIF(file, file.Size()); exif != nil {
			return tiff.Orientation(exif)
		}
	}
	return 0
}
