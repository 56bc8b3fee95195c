package structure

import (
	"compress/flate"
	"errors"
	"io"
	"strings"
)

const (
	tagTransferSyntax = 0x0002_0010
	tagFrames         = 0x0028_0008
	tagRows           = 0x0028_0010
	tagSpectroscopy   = 0x5600_0020
	tagFloatPixels    = 0x7fe0_0008
	tagPixels         = 0x7fe0_0010
	tagItemEnd        = 0xfffe_e00d
	tagSequenceEnd    = 0xfffe_e0dd

	undefinedLength = 0xffff_ffff
)

// longVRs are the value representations whose length takes four bytes.
const longVRs = "OB OD OF OL OV OW SQ SV UC UN UR UT UV"

// dicom checks that every element and sequence ends, and that an image has its pixels.
func dicom(r *reader) Shape { return walkDICOM(r, 132, func(int64, string) {}, deflated) }

// walkDICOM gives note each short value outside of sequences. It leaves a compressed data set to deflated.
func walkDICOM(r *reader, at int64, note func(tag int64, value string), deflated func(r *reader, at int64) Shape) Shape {
	var syntax string
	var elements, frames, open int64
	var image, pixels bool
	implicitFrom := int64(-1) // the depth of an unknown sequence, whose content is always implicit
	for at < r.size {
		meta := r.little(at, 2) == 2
		if !meta && strings.HasPrefix(syntax, "1.2.840.10008.1.2.1.99") {
			return deflated(r, at)
		}
		bigEndian := !meta && implicitFrom < 0 && syntax == "1.2.840.10008.1.2.2"
		if !r.holds(at, 8) {
			return unfinished
		}
		tag := r.number(at, 2, bigEndian)<<16 | r.number(at+2, 2, bigEndian)
		if tag == 0 { // zeros: padding, or space that is yet to be filled
			break
		}
		vr := string(r.before(at+6, 2))
		explicit := meta || implicitFrom < 0 && syntax != "1.2.840.10008.1.2" && tag>>16 != 0xfffe
		length := r.number(at+4, 4, bigEndian)
		switch {
		case !explicit || len(vr) < 2 || min(vr[0], vr[1]) < 'A' || max(vr[0], vr[1]) > 'Z': // some files are mislabelled
			explicit, at = false, at+8
		case strings.Contains(longVRs, vr):
			length, at = r.number(at+8, 4, bigEndian), at+12
		default:
			length, at = r.number(at+6, 2, bigEndian), at+8
		}
		if open == 0 && !meta {
			elements++
			image = image || tag == tagRows
			pixels = pixels || tag == tagSpectroscopy || tag >= tagFloatPixels && tag <= tagPixels
		}
		switch {
		case tag == tagItemEnd || tag == tagSequenceEnd:
			if open = max(open-1, 0); open == implicitFrom {
				implicitFrom = -1
			}
			continue
		case length == undefinedLength:
			if explicit && vr == "UN" {
				implicitFrom = open
			}
			open++
			continue
		case !r.holds(at, length):
			return unfinished
		}
		at += length
		if length <= 64 && open == 0 {
			value := strings.Trim(string(r.before(at, int(length))), " \x00")
			note(tag, value)
			switch tag {
			case tagFrames:
				frames = integer(value)
			case tagTransferSyntax:
				syntax = value
			}
		}
	}
	switch {
	case open > 0, elements == 0, image && !pixels:
		return unfinished
	case !pixels: // a report, or an image that is cut between two early elements
		return Shape{Kind: Paged, Extent: elements}
	case frames > 0:
		return Shape{Kind: Paged, Extent: frames}
	}
	return Shape{Kind: Extensible, Extent: 1}
}

// deflated looks for the end of a compressed data set, and gives up on one that expands too far.
func deflated(r *reader, at int64) Shape {
	switch _, err := io.CopyN(io.Discard, flate.NewReader(io.NewSectionReader(r.file, at, r.size-at)), 1<<20+16*r.size); {
	case err == nil:
		return Shape{}
	case errors.Is(err, io.EOF):
		return Shape{Kind: Extensible}
	}
	return unfinished
}
