package codec

import (
	"errors"
	"fmt"
	"io"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/container/bmp"
	"github.com/edged/edged/codec/container/dicom"
	"github.com/edged/edged/codec/container/jpeg"
	"github.com/edged/edged/codec/container/png"
	"github.com/edged/edged/codec/container/pnm"
	"github.com/edged/edged/codec/container/tiff"
)

// formats are tried in order. DICOM comes first, since its preamble may look
// like any other format.
var formats = []container.Format{dicom.Format{}, png.Format{}, jpeg.Format{}, tiff.Format{}, bmp.Format{}, pnm.Format{}}

var (
	errUnknownFormat = errors.New("not an image format that edged splits")
	errOldReceiver   = errors.New("the receiver's edged is too old to rebuild this kind of file")
)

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
	return nil, errUnknownFormat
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
	if parts, err = f.Split(whole(file), opt, mem); err == nil && !opt.Allows(parts.Version) {
		return nil, errOldReceiver
	}
	return parts, err
}

func join(f container.Format, w io.Writer, parts *container.Parts, mem *container.Allowance) (err error) {
	defer survive(&err)
	return f.Join(w, parts, mem)
}

// survive turns a container's panic into an error. A queued file outlives a
// restart, so a fault that it trips would else stop the daemon for good.
func survive(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("internal fault: %v", cause)
	}
}

// whole returns a reader of file from its start.
func whole(file *io.SectionReader) *io.SectionReader {
	return io.NewSectionReader(file, 0, file.Size())
}
