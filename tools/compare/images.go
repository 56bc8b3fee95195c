package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
)

func files(dir string) []string { return must(filepath.Glob(filepath.Join(dir, "*"))) }

func size(paths ...string) (total int64) {
	for _, path := range paths {
		total += must(os.Stat(path)).Size()
	}
	return total
}

func (b *bench) set(name string) string { return filepath.Join(b.corpus, "bench", name) }

func raster(path string) *container.Raster {
	_, parts, err := codec.Split(container.InMemory(must(os.ReadFile(path))), true, container.NewAllowance(codec.DefaultBudget))
	check(err)
	return parts.Rasters[0]
}

// netpbm writes the samples alone, at 8 or 16 bits, which is what JPEG XL is given of any format but JPEG.
func netpbm(r *container.Raster) []byte {
	file := fmt.Appendf(nil, "P%d\n%d %d\n%d\n", 5+r.Channels/3, r.Width, r.Height, 1<<((r.Depth+7)/8*8)-1)
	return must(binary.Append(append(file, r.Pix8...), binary.BigEndian, r.Pix16))
}

// samples returns a folder with the images of a set as PGM and PPM.
func (b *bench) samples(set string) string {
	dir := b.folder()
	for _, path := range files(b.set(set)) {
		r, extension := raster(path), ".pgm"
		if r.Channels == 3 {
			extension = ".ppm"
		}
		check(os.WriteFile(filepath.Join(dir, filepath.Base(path)+extension), netpbm(r), 0o600))
	}
	return dir
}

// mosaic fills an image of any size with the middles of a set's images.
func (b *bench) mosaic(set string, width, height int) []byte {
	const side = 500
	var pieces []*container.Raster
	for _, path := range files(b.set(set)) {
		pieces = append(pieces, raster(path))
	}
	shape := pieces[0].Shape
	shape.Width, shape.Height = width, height
	r := must(container.NewRaster(shape, container.NewAllowance(shape.Bytes())))
	for y := range height {
		for x := 0; x < width; x += side {
			piece := pieces[(x/side+5*(y/side))%len(pieces)]
			copy(r.Pix8[r.Index(x, y, 0):r.Index(min(x+side, width), y, 0)], piece.Pix8[piece.Index((piece.Width-side)/2, (piece.Height-side)/2+y%side, 0):])
		}
	}
	return netpbm(r)
}

// meterFrames returns a folder with n different JPEGs of 25 KB.
func (b *bench) meterFrames(n int) string {
	const length = 25_000
	var frames [][]byte
	for _, path := range files(b.set("camera")) {
		if size(path) <= length-8 {
			frames = append(frames, must(os.ReadFile(path)))
		}
	}
	dir := b.folder()
	for i := range n {
		frame := make([]byte, length)
		// Noise after the end of the picture brings each to the same size.
		noise(frame[copy(frame, frames[i%len(frames)]):])
		check(os.WriteFile(filepath.Join(dir, fmt.Sprintf("%04d.jpg", i)), frame, 0o600))
	}
	return dir
}
