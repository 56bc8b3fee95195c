package imagefile

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/image/draw"

	"github.com/edged/edged/internal/measure"
)

// Walk calls visit with each image in the files and folders at paths, in the order of their names.
// Inside a folder it passes over hidden files and those of other formats. Finding no image is an error.
func Walk(ctx context.Context, paths []string, visit func(path string, m *measure.Image)) error {
	found := false
	for _, root := range paths {
		if info, err := os.Stat(root); err == nil && info.IsDir() {
			root += string(filepath.Separator) // so that a link to a folder is followed
		}
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err = errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			if path != root && strings.HasPrefix(entry.Name(), ".") {
				if entry.IsDir() {
					return fs.SkipDir
				}
				return nil
			}
			if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
				return err
			}
			m, _, err := Read(path)
			if err == nil {
				found = true
				visit(path, m)
			} else if path == root || !errors.Is(err, errFormat) {
				return err
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if !found {
		return fmt.Errorf("found no %s image in %s", formats, strings.Join(paths, ", "))
	}
	return nil
}

// Resize scales m, and drops its transparency. A colour image that holds only greys comes out grey.
func Resize(m *measure.Image, width, height int) *measure.Image {
	grey := true
	for i := 0; m.Channels > 1 && grey && i < len(m.Pix); i += m.Channels {
		grey = m.Pix[i] == m.Pix[i+1] && m.Pix[i+1] == m.Pix[i+2]
	}
	scaled := image.NewRGBA(image.Rect(0, 0, width, height))
	draw.Draw(scaled, scaled.Rect, image.Black, image.Point{}, draw.Src)
	draw.BiLinear.Scale(scaled, scaled.Rect, m.Std(), image.Rect(0, 0, m.Width, m.Height), draw.Over, nil)
	if grey {
		return Grey(measure.FromImage(scaled))
	}
	return measure.FromImage(scaled)
}

// Grey returns m's luma.
func Grey(m *measure.Image) *measure.Image {
	grey := image.NewGray(image.Rect(0, 0, m.Width, m.Height))
	draw.Draw(grey, grey.Rect, m.Std(), image.Point{}, draw.Src)
	return &measure.Image{Width: m.Width, Height: m.Height, Channels: 1, Pix: grey.Pix}
}

// Synthetic draws n grey images of overlapping ellipses, for when there are no real ones.
func Synthetic(n, side int) []*measure.Image {
	r, images := rand.New(rand.NewPCG(1, 1)), make([]*measure.Image, n)
	for i := range images {
		m, size := measure.NewImage(side, side, 1), float64(side)
		for shape := range 24 {
			x, y, level, reach := r.Float64()*size, r.Float64()*size, r.Float64()*255, size/float64(2+shape/3)
			rx, ry := reach*(0.3+r.Float64()), reach*(0.3+r.Float64())
			for at, v := range m.Pix {
				dx, dy := (float64(at%side)-x)/rx, (float64(at/side)-y)/ry
				cover := max(0, min(1, (1-math.Sqrt(dx*dx+dy*dy))*4))
				m.Pix[at] = uint8(cover*level + (1-cover)*float64(v))
			}
		}
		images[i] = m
	}
	return images
}
