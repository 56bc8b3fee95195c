package codec

import (
	"cmp"
	"io"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/frames"
	"github.com/edged/edged/codec/internal/format/jpeg"
	"github.com/edged/edged/codec/internal/format/nest"
)

// View returns the first picture of a file that a container claims. Package picture draws it.
func View(file *io.SectionReader, mem *container.Allowance) (_ *container.View, err error) {
	defer survive(&err)
	f, err := formatOf(file)
	if err != nil {
		return nil, err
	}
	if shell, ok := f.(*nest.Shell); ok {
		if first := frames.First(file); first != nil && shell.Route != "fits" {
			return viewAs(jpeg.Format{}, first, mem)
		}
		found, err := nesting.Finders[shell.Route][0](file, mem)
		if len(found.Spans) == 0 {
			return nil, cmp.Or(err, shell.Empty)
		}
		f, file = found.Spans[0].Format, nest.Open(file, found.Spans[0].Pieces)
	}
	return viewAs(f, file, mem)
}

func viewAs(f container.Format, file *io.SectionReader, mem *container.Allowance) (*container.View, error) {
	switch f := f.(type) {
	case jpeg.Format:
		return &container.View{JPEGs: []container.Tile{{File: file}}}, nil
	case container.Viewer:
		return f.View(whole(file), mem)
	}
	p, err := f.Split(whole(file), container.Options{Lossy: true}, mem)
	if err != nil {
		return nil, err
	}
	if len(p.Rasters) == 0 {
		return nil, ErrUnknownFormat
	}
	return &container.View{Raster: p.Rasters[0], Alpha: p.Rasters[0].Channels%2 == 0}, nil
}
