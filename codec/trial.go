package codec

import (
	"context"
	"errors"
	"image"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/page"
)

// A trial codes a few crops of an image, to foretell the size of all of it.
const (
	trialCrops            = 8
	cropWidth, cropHeight = 512, 128

	// slowImage is the bytes of samples that take a gateway a second or more.
	slowImage = 4 << 20
)

var errLittleGain = errors.New("coding it as an image would take long and save under 4%")

// worthwhile returns errLittleGain if rasters are slow to code and would take
// nearly asBytes. It leaves alone what compresses to under a third already:
// that owes much to repeats, which a crop is too small to show.
func worthwhile(ctx context.Context, rasters []*container.Raster, settings page.Settings, asBytes func() int64) error {
	samples := sampleBytes(rasters)
	if samples < slowImage || asBytes() < samples/3 {
		return nil
	}
	var sizes [trialCrops]int64
	var sum, spread int64
	for i := range sizes {
		var err error
		sizes[i], err = projectCrop(ctx, rasters, settings, i)
		if sum += sizes[i]; err != nil || sum/int64(i+1) < asBytes()/100*80 {
			return err
		}
	}
	mean := sum / trialCrops
	for _, size := range sizes {
		spread += max(size-mean, mean-size) / trialCrops
	}
	// Crops that differ much say little about the rest.
	if mean-spread/2 > asBytes()/100*96 {
		return errLittleGain
	}
	return nil
}

// project returns about how many bytes rasters will take.
func project(ctx context.Context, rasters []*container.Raster, settings page.Settings) (sum int64, err error) {
	for i := 0; i < trialCrops && len(rasters) > 0 && err == nil; i++ {
		var size int64
		size, err = projectCrop(ctx, rasters, settings, i)
		sum += size
	}
	return sum / trialCrops, err
}

// projectCrop returns what rasters would take if all were like their ith crop.
func projectCrop(ctx context.Context, rasters []*container.Raster, settings page.Settings, i int) (int64, error) {
	samples := sampleBytes(rasters)
	at := samples * int64(2*i+1) / (2 * trialCrops)
	for ; at >= rasters[0].Bytes(); rasters = rasters[1:] {
		at -= rasters[0].Bytes()
	}
	r := rasters[0]
	width, height := min(r.Width, cropWidth), min(r.Height, cropHeight)
	// The columns step on by the golden ratio.
	x := int(int64(r.Width-width) * int64((i+1)*633%1024) / 1024)
	y := min(int(at/(r.Bytes()/int64(r.Height))), r.Height-height)
	part := crop(r, image.Rect(x, y, x+width, y+height))

	size, err := codedSize(ctx, page.New(part, settings))
	return samples * (1024 * size / part.Bytes()) / 1024, err
}

// codedSize codes a page to count its bytes.
func codedSize(ctx context.Context, p *page.Page) (int64, error) {
	if _, err := p.Analyse(ctx, 1); err != nil {
		return 0, err
	}
	size := len(p.Sketch())
	for _, area := range p.Tiles() {
		size += len(p.EncodeTile(area))
	}
	return int64(size), nil
}

func crop(r *container.Raster, area image.Rectangle) *container.Raster {
	part := container.RasterIn(nil, container.Shape{Width: area.Dx(), Height: area.Dy(), Channels: r.Channels, Depth: r.Depth})
	part.Keep, part.NoData = r.Keep, r.NoData
	for y := range part.Height {
		part.Row(y).Copy(r.Row(area.Min.Y+y), area.Min.X*r.Channels)
	}
	return part
}

func sampleBytes(rasters []*container.Raster) (n int64) {
	for _, r := range rasters {
		n += r.Bytes()
	}
	return n
}
