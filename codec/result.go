package codec

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"io"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/page"
)

// A Result describes a coded or rebuilt file, and holds what the audit needs.
type Result struct {
	Route    string   // the container's name, or RouteBytes
	Reason   string   // why the file went as bytes, without its reference, or exact against the sender's wish
	Fidelity Fidelity // what was really used
	// ShortOfMemory says that the Reason is a want of memory, or that a receiver lacked the memory to learn.
	// There is then no Next.
	ShortOfMemory bool
	// Referenced says that the audit is as AsReferenced gives it: the stream is exact and
	// uses a reference, or a reference has coded its lossy picture.
	Referenced bool
	// Next is the reference that follows from the stream, if Learn asked for one
	// and there is one. Both ends get the same. It outlasts Close.
	Next *Reference
	// Unlearnt is the fault of the Disk, if that is why there is no Next.
	Unlearnt error

	version   int // of the stream
	sender    bool
	pages     []*page.Page        // their rasters are the receiver's
	originals []*container.Raster // the sender's
	rest      []byte              // the metadata of a lossy file
	memory    *share
}

// Content writes what the hash and the HMAC cover: the file's bytes if it is
// exact, and else its samples and metadata. The sender passes its original. The
// receiver passes the file that it has stored, whose samples are read anew.
func (r *Result) Content(w io.Writer, file *io.SectionReader) (err error) {
	defer survive(&err)
	if r.Fidelity == Exact {
		buf, done := borrow(MaxFrame)
		defer done()
		_, err := io.CopyBuffer(w, whole(file), buf)
		return err
	}
	if !r.sender {
		if err := r.reload(file); err != nil {
			return fmt.Errorf("%w: reading the rebuilt file: %w", ErrCorrupt, err)
		}
	}
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "edged samples %d %s %d %d\n", r.version, r.Route, len(r.pages), len(r.rest))
	_, _ = out.Write(r.rest) // Flush reports any error.
	for _, p := range r.pages {
		raster := p.Raster
		fmt.Fprintf(out, "%d %d %d %d\n", raster.Width, raster.Height, raster.Channels, raster.Depth)
		for y := range raster.Height {
			row := raster.Row(y)
			_, _ = out.Write(row.Pix8)
			for chunk := range slices.Chunk(row.Pix16, 1024) {
				_ = binary.Write(out, binary.BigEndian, chunk)
			}
		}
	}
	return out.Flush()
}

// reload replaces the decoded samples by those that file really holds.
func (r *Result) reload(file *io.SectionReader) error {
	var samples int64
	for _, p := range r.pages {
		samples += p.Raster.Bytes()
		p.Forget()
	}
	r.memory.discard(min(samples, r.memory.held))
	parts, err := splitAgain(file, r.version, r.memory.allowance(mostSpilled))
	if err == nil && !slices.EqualFunc(parts.Rasters, r.pages, func(a *container.Raster, p *page.Page) bool { return a.Shape == p.Raster.Shape }) {
		err = errors.New("its shape has changed")
	}
	if err != nil {
		r.pages = nil
		return err
	}
	for i, p := range r.pages {
		p.Raster = parts.Rasters[i]
	}
	return nil
}

// TextMask draws the text cells of a sender's largest page white. It returns nil
// on the bytes route.
func (r *Result) TextMask() *image.Gray {
	if len(r.pages) == 0 {
		return nil
	}
	return r.mainPage().TextMask()
}

// mainPage passes over thumbnails.
func (r *Result) mainPage() *page.Page {
	return slices.MaxFunc(r.pages, func(a, b *page.Page) int {
		return cmp.Compare(int64(a.Raster.Width)*int64(a.Raster.Height), int64(b.Raster.Width)*int64(b.Raster.Height))
	})
}

// Close gives the result's memory back to its Budget, and closes its scratch file.
func (r *Result) Close() {
	r.pages, r.originals, r.rest = nil, nil, nil
	if r.memory != nil {
		r.memory.close()
	}
}
