// Mkpriors makes the priors that package jpeg embeds.
//
//	go run ./codec/internal/format/jpeg/mkpriors OUTPUT FOLDER...
//
// It cuts views from the PNG images in the folders, varies their sharpness,
// exposure and noise as cameras do, and has libjpeg's cjpeg save them at many
// qualities and subsamplings. Each folder named gives the same number of views.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	_ "image/jpeg" // some files named .png are JPEGs
	_ "image/png"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"golang.org/x/image/draw"

	"github.com/edged/edged/codec/internal/format/jpeg"
)

const (
	viewsPerFolder = 240
	viewSide       = 256
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: mkpriors OUTPUT FOLDER...")
	}
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(output string, folders []string) error {
	rng := rand.New(rand.NewPCG(1, 1))
	var files [][]byte
	for _, folder := range folders {
		names, err := filepath.Glob(filepath.Join(folder, "*.png"))
		if err != nil || len(names) == 0 {
			return errors.Join(err, fmt.Errorf("%s holds no PNG image", folder))
		}
		for _, name := range names {
			img, err := load(name)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			for range max(viewsPerFolder/len(names), 1) {
				file, err := save(rng, view(rng, img))
				if err != nil {
					return fmt.Errorf("running cjpeg: %w", err)
				}
				files = append(files, file)
			}
		}
	}
	rng.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
	priors, err := jpeg.Train(files)
	if err != nil {
		return err
	}
	return os.WriteFile(output, priors, 0o644)
}

func load(name string) (image.Image, error) {
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	img, _, err := image.Decode(bytes.NewReader(data))
	return img, err
}

// view returns a random part of img as a PPM file.
func view(rng *rand.Rand, img image.Image) []byte {
	size := img.Bounds().Size()
	side := min(viewSide*[]int{2, 3, 4, 4, 4, 6, 8, 12}[rng.IntN(8)]/4, size.X, size.Y)
	corner := image.Pt(rng.IntN(size.X-side+1), rng.IntN(size.Y-side+1))
	part := image.NewRGBA(image.Rect(0, 0, viewSide, viewSide))
	draw.CatmullRom.Scale(part, part.Rect, img, image.Rect(0, 0, side, side).Add(corner), draw.Src, nil)

	gain, noise := 0.5+0.6*rng.Float64(), []float64{0, 0, 0, 1, 2, 3}[rng.IntN(6)]
	ppm := fmt.Appendf(nil, "P6 %d %d 255\n", viewSide, viewSide)
	for i := 0; i < len(part.Pix); i += 4 {
		grain := noise * rng.NormFloat64()
		for _, v := range part.Pix[i : i+3] {
			ppm = append(ppm, byte(min(max(gain*float64(v)+grain+noise*rng.NormFloat64()/2+0.5, 0), 255)))
		}
	}
	return ppm
}

func save(rng *rand.Rand, ppm []byte) ([]byte, error) {
	quality := []int{40, 50, 60, 70, 75, 80, 80, 85, 90, 90, 93, 96}[rng.IntN(12)] + rng.IntN(3)
	sampling := []string{"2x2", "2x2", "2x1", "2x1", "1x1"}[rng.IntN(5)]
	cmd := exec.Command("cjpeg", "-quality", strconv.Itoa(quality), "-sample", sampling)
	cmd.Stdin = bytes.NewReader(ppm)
	return cmd.Output()
}
