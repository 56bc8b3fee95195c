package codec

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/bmp"
	"github.com/edged/edged/codec/internal/format/dicom"
	"github.com/edged/edged/codec/internal/format/fits"
	"github.com/edged/edged/codec/internal/format/flir"
	"github.com/edged/edged/codec/internal/format/frames"
	"github.com/edged/edged/codec/internal/format/jpeg"
	"github.com/edged/edged/codec/internal/format/nest"
	"github.com/edged/edged/codec/internal/format/pdf"
	"github.com/edged/edged/codec/internal/format/png"
	"github.com/edged/edged/codec/internal/format/pnm"
	"github.com/edged/edged/codec/internal/format/tiff"
	"github.com/edged/edged/codec/internal/spill"
)

// formats are tried in order. DICOM comes first, since its preamble may look
// like any other format. PDF and JPEG come last, since they may start a little late.
var formats = []container.Format{
	dicom.Format{}, png.Format{}, tiff.Format{}, bmp.Format{}, pnm.Format{}, fits.Format, frames.Movie, pdf.Format, jpeg.Format{},
}

// nesting says which formats hold other pictures, and what those can be.
var nesting = &nest.Set{
	Formats: []container.Format{jpeg.Format{}, jpeg.Lossless{}, png.Format{}, tiff.Format{}, dicom.RLE{}},
	Finders: map[string][]nest.Finder{
		"dicom": {dicom.Find},
		"fits":  {fits.Find},
		"jpeg":  {frames.FindMany, flir.Find},
		"mjpeg": {frames.FindAll},
		"pdf":   {pdf.Find},
		"tiff":  {tiff.Find},
	},
}

// ErrUnknownFormat says that a file is of no format that is coded as a picture.
var ErrUnknownFormat = errors.New("not an image format that edged splits")

func formatNamed(name string) container.Format {
	for _, f := range formats {
		if f.Name() == name {
			return f
		}
	}
	return nil
}

func formatOf(file *io.SectionReader) (container.Format, error) {
	head, err := io.ReadAll(io.NewSectionReader(file, 0, container.HeadSize))
	if err != nil {
		return nil, err
	}
	if f := claimant(head); f != nil {
		return f, nil
	}
	return nil, ErrUnknownFormat
}

func claimant(head []byte) container.Format {
	for _, f := range formats {
		if f.Match(head) {
			return f
		}
	}
	return nil
}

// Claims reports whether a container claims a file that starts with head.
func Claims(head []byte) bool { return claimant(head) != nil }

// MayChange reports whether a file is of a format that a lossy fidelity can change.
func MayChange(file *io.SectionReader) bool {
	f, err := formatOf(file)
	return err == nil && slices.Contains([]string{"bmp", "png", "pnm", "tiff"}, f.Name())
}

// Split takes a file apart as Encode would, and names its format.
func Split(file *io.SectionReader, lossy bool, mem *container.Allowance) (route string, parts *container.Parts, err error) {
	f, err := formatOf(file)
	if err != nil {
		return "", nil, err
	}
	parts, err = split(f, file, container.Options{Lossy: lossy}, mem)
	return f.Name(), parts, err
}

func split(f container.Format, file *io.SectionReader, opt container.Options, mem *container.Allowance) (parts *container.Parts, err error) {
	defer survive(&err)
	if parts, err = nesting.Wrap(f).Split(whole(file), opt, mem); err == nil && !opt.Allows(parts.Version) {
		return nil, container.ErrOldReceiver
	}
	return parts, err
}

// splitAgain takes a rebuilt lossy file apart as its sender did the original:
// within the stream's version, and without the pictures inside it.
func splitAgain(file *io.SectionReader, version int, mem *container.Allowance) (_ *container.Parts, err error) {
	defer survive(&err)
	f, err := formatOf(file)
	if err != nil {
		return nil, err
	}
	return f.Split(whole(file), container.Options{Lossy: true, Version: version}, mem)
}

func join(f container.Format, w io.Writer, parts *container.Parts, mem *container.Allowance) (err error) {
	defer survive(&err)
	return nesting.Wrap(f).Join(w, parts, mem)
}

// survive turns a panic into an error. A queued file outlives a
// restart, so a fault that it trips would else stop the daemon for good.
// A fault of the Disk comes as a panic too.
func survive(err *error) {
	switch cause := recover().(type) {
	case nil:
	case spill.DiskError:
		*err = cause
	default:
		*err = fmt.Errorf("%w: %v", ErrInternal, cause)
	}
}

// whole returns a reader of file from its start.
func whole(file *io.SectionReader) *io.SectionReader {
	return io.NewSectionReader(file, 0, file.Size())
}
