package train

import (
	"bytes"
	"fmt"
	"image/color"
	"image/jpeg"
	"io"
	"io/fs"
	"path"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
)

// maxFile is the size of the largest file that training reads.
const maxFile = codec.DefaultBudget

// listImages returns the files under the root of fsys that edged can split.
func (r *run) listImages() (names []string, err error) {
	err = fs.WalkDir(r.fsys, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := fs.Stat(r.fsys, name)
		if err != nil || !info.Mode().IsRegular() {
			return err
		}
		if info.Size() <= maxFile && r.isImage(name) {
			names = append(names, name)
		} else {
			r.summary.Skipped++
		}
		return r.ctx.Err()
	})
	return names, err
}

func (r *run) isImage(name string) bool {
	f, err := r.fsys.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	head, err := io.ReadAll(io.LimitReader(f, container.HeadSize))
	return err == nil && codec.Claims(head)
}

// readRasters returns the rasters that the codec would code for a file, or none
// if it cannot be split. A general model also learns from a JPEG's pixels.
func (r *run) readRasters(name string) (coded []*container.Raster, pixels *container.Raster, err error) {
	data, err := fs.ReadFile(r.fsys, name)
	if err != nil {
		return nil, nil, fmt.Errorf("reading a training image: %w", err)
	}
	route, parts, splitErr := codec.Split(container.InMemory(data), true, container.NewAllowance(codec.DefaultBudget))
	if splitErr == nil {
		coded = parts.Rasters
		if route == "jpeg" && r.From == nil {
			pixels = jpegPixels(data)
		}
	}
	return coded, pixels, nil
}

func jpegPixels(data []byte) *container.Raster {
	img, err := jpeg.Decode(bytes.NewReader(data))
	if err != nil {
		return nil
	}
	r := newRaster(container.Shape{Width: img.Bounds().Dx(), Height: img.Bounds().Dy(), Channels: 3, Depth: 8})
	for i := range r.Width * r.Height {
		c := color.RGBAModel.Convert(img.At(i%r.Width, i/r.Width)).(color.RGBA)
		copy(r.Pix8[3*i:], []uint8{c.R, c.G, c.B})
	}
	return r
}

// gather takes crops from the files. Each folder gives as many as any other,
// and so does each file within it, so that a few large pages do not prevail.
func (r *run) gather(names []string) (crops []*container.Raster, err error) {
	inFolder := make(map[string]int)
	for _, name := range names {
		inFolder[path.Dir(name)]++
	}
	due := 0.5
	for i, name := range names {
		if err := r.report("reading images", i, len(names)); err != nil {
			return nil, err
		}
		if due += float64(r.scaled(cropCount)) / float64(len(inFolder)*inFolder[path.Dir(name)]); due < 1 {
			continue
		}
		coded, pixels, err := r.readRasters(name)
		if err != nil {
			return nil, err
		}
		if coded == nil {
			r.summary.Skipped++
			continue
		}
		for r.summary.Trained++; due >= 1; due-- {
			raster := coded[r.rng.IntN(len(coded))]
			switch {
			case pixels != nil && r.rng.IntN(5) > 0:
				crops = append(crops, vary(r.rng, pixels))
			case r.From == nil && pixels == nil:
				crops = append(crops, vary(r.rng, raster))
			default:
				crops = append(crops, crop(r.rng, raster, 1))
			}
		}
	}
	return crops, nil
}

// cost is how many bytes the files take when coded exactly with a model.
func (r *run) cost(names []string, m *codec.Model) (total int64, err error) {
	for _, name := range names {
		data, err := fs.ReadFile(r.fsys, name)
		if err != nil {
			return 0, fmt.Errorf("reading a held-out image: %w", err)
		}
		result, err := codec.Encode(r.ctx, container.InMemory(data), codec.EncodeOptions{Model: m}, func(f codec.Frame) error {
			total += int64(len(f.Data))
			return nil
		})
		if err != nil {
			return 0, err
		}
		result.Close()
	}
	return total, nil
}
