// Command mkpriors trains the weights that a scene's nets start from.
//
//	mkpriors OUT PICTURES FOLDER...
//
// A folder whose images all have one size is a run from a fixed camera. The
// images of any other are stills, from which runs are made up. Every run is
// cropped, and given its own noise, light, shake and JPEG quality.
package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	_ "image/png"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"

	"github.com/edged/edged/codec/container"
	jpegfile "github.com/edged/edged/codec/internal/format/jpeg"
	"github.com/edged/edged/codec/internal/scene"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	if len(args) < 3 {
		return errors.New("usage: mkpriors OUT PICTURES FOLDER FOLDER")
	}
	pictures, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	m := maker{rng: rand.New(rand.NewPCG(3, 4))}
	for _, dir := range args[2:] {
		f, err := readFolder(dir)
		if err != nil {
			return err
		}
		m.folders = append(m.folders, f)
	}
	data, err := binary.Append(nil, binary.LittleEndian, scene.Train(pictures, m.newRun))
	if err != nil {
		return err
	}
	return os.WriteFile(args[0], data, 0o600)
}

type folder struct {
	images []*image.RGBA
	stills bool
}

func readFolder(dir string) (f folder, err error) {
	names, err := filepath.Glob(filepath.Join(dir, "*.[pj][np]g"))
	if err != nil || names == nil {
		return f, fmt.Errorf("%s has no PNG or JPEG files", dir)
	}
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			return f, err
		}
		img, _, err := image.Decode(bytes.NewReader(data))
		if err != nil {
			return f, fmt.Errorf("%s: %w", name, err)
		}
		rgba := image.NewRGBA(img.Bounds())
		draw.Draw(rgba, rgba.Rect, img, image.Point{}, draw.Src)
		f.images = append(f.images, rgba)
		f.stills = f.stills || rgba.Rect != f.images[0].Rect
	}
	return f, nil
}

type maker struct {
	rng     *rand.Rand
	folders []folder
}

// sometimes is 0, or in so many percent of the calls anything from least to most.
func (m *maker) sometimes(percent int, least, most float64) float64 {
	if m.rng.IntN(100) >= percent {
		return 0
	}
	return least * math.Pow(most/least, m.rng.Float64())
}

// A view is where a camera looks, and in what light.
type view struct {
	from             *image.RGBA
	x, y, zoom       float64
	gain, shadow     float64
	shadowX, shadowY float64
}

func (m *maker) newView(from *image.RGBA, zoom float64, size image.Point) view {
	room := func(have, want int) float64 { return float64(m.rng.IntN(max(have-int(zoom*float64(want)), 1))) }
	return view{from: from, x: room(from.Rect.Dx(), size.X), y: room(from.Rect.Dy(), size.Y), zoom: zoom, gain: 1}
}

func (v *view) at(x, y int) (rgb [3]float64) {
	fx, fy := max(v.x+v.zoom*float64(x), 0), max(v.y+v.zoom*float64(y), 0)
	phase := v.shadowX*float64(x) + v.shadowY*float64(y)
	light := v.gain * (1 + v.shadow*(math.Abs(phase-4*math.Floor(phase/4)-2)-1))
	for i := range 4 {
		weight := light * math.Abs(fx-math.Floor(fx)-float64(1-i%2)) * math.Abs(fy-math.Floor(fy)-float64(1-i/2))
		pixel := v.from.Pix[v.from.PixOffset(min(int(fx)+i%2, v.from.Rect.Dx()-1), min(int(fy)+i/2, v.from.Rect.Dy()-1)):]
		for c := range rgb {
			rgb[c] += weight * float64(pixel[c])
		}
	}
	return rgb
}

func (m *maker) newRun() (run []scene.Picture) {
	rng, f := m.rng, m.folders[m.rng.IntN(len(m.folders))]
	size, quality := image.Pt(96, 64), 0
	if rng.IntN(3) > 0 {
		size, quality = image.Pt(256, 192), []int{15, 30, 50, 60, 75, 80, 85, 90, 95}[rng.IntN(9)]
	}
	frame, stride := rng.IntN(len(f.images)), 1+rng.IntN(2)*rng.IntN(3)
	zoom, noise, shake, flicker, shadow := 1.0, m.sometimes(30, 0.5, 3), m.sometimes(10, 0.05, 0.5), m.sometimes(20, 0.003, 0.1), 0.0
	var sway, passers float64
	if f.stills {
		zoom, noise, shake, flicker = 0.5+2*rng.Float64(), m.sometimes(100, 0.3, 5), m.sometimes(50, 0.02, 1), m.sometimes(60, 0.003, 0.2)
		shadow, sway, passers, stride = m.sometimes(30, 0.02, 0.4), m.sometimes(35, 0.1, 4), m.sometimes(40, 10, 60), 0
	}
	camera, exposure, sharp := m.newView(f.images[frame], zoom, size), 1-m.sometimes(30, 0.2, 0.8), rng.Float64()*0.6
	changes, drifts := m.sometimes(15, 0.3, 1), rng.IntN(4) == 0
	for range 2 + rng.IntN(14) {
		if frame = (frame + stride) % len(f.images); rng.Float64() < changes {
			frame = rng.IntN(len(f.images))
			camera = m.newView(f.images[frame], zoom, size)
		}
		camera.from = f.images[frame]
		v := camera
		v.x, v.y, v.gain = v.x+shake*rng.NormFloat64(), v.y+shake*rng.NormFloat64(), exposure*(1+flicker*rng.NormFloat64())
		v.shadow, v.shadowX, v.shadowY = shadow, rng.NormFloat64()/40, rng.NormFloat64()/40
		if drifts {
			camera = v
		}
		passer, centre := m.newView(f.images[rng.IntN(len(f.images))], zoom, size), image.Pt(rng.IntN(size.X), rng.IntN(size.Y))
		// Patches of the picture move on their own, as leaves do.
		var sways [16][16][2]float64
		for i := range 256 {
			sways[i/16][i%16] = [2]float64{sway * rng.NormFloat64() * float64(i%16%5) / 4, sway * rng.NormFloat64() * float64(i/16%3) / 2}
		}
		img := image.NewRGBA(image.Rectangle{Max: size})
		for y := range size.Y {
			grain := 0.0
			for x := range size.X {
				swayed := v
				swayed.x, swayed.y = v.x+sways[y/19][x/21][0], v.y+sways[y/19][x/21][1]
				if d := image.Pt(x, y).Sub(centre); float64(d.X*d.X+d.Y*d.Y) < passers*passers {
					swayed = passer
				}
				rgb := swayed.at(x, y)
				grain = sharp*grain + noise*rng.NormFloat64()
				level := func(c int) uint8 { return uint8(min(max(rgb[c]+grain+noise*(rng.Float64()-0.5)+0.5, 0), 255)) }
				img.SetRGBA(x, y, color.RGBA{level(0), level(1), level(2), 255})
			}
		}
		run = append(run, pictureOf(img, quality))
	}
	return run
}

// pictureOf returns img as a JPEG of a quality, or as a raster if that is 0.
func pictureOf(img *image.RGBA, quality int) scene.Picture {
	mem := container.NewAllowance(1 << 30)
	if quality == 0 {
		r := &container.Raster{Shape: container.Shape{Width: img.Rect.Dx(), Height: img.Rect.Dy(), Channels: 3, Depth: 8}}
		for i := 0; i < len(img.Pix); i += 4 {
			r.Pix8 = append(r.Pix8, img.Pix[i:i+3]...)
		}
		return scene.Picture{Raster: r}
	}
	var file bytes.Buffer
	spectrum := &container.Spectrum{Apart: true, Memory: mem}
	err := jpeg.Encode(&file, img, &jpeg.Options{Quality: quality})
	if err == nil {
		_, err = jpegfile.Format{}.Split(container.InMemory(file.Bytes()), container.Options{Spectrum: spectrum}, mem)
	}
	if err != nil {
		log.Fatal(err)
	}
	return scene.Picture{Spectrum: spectrum.Components}
}
