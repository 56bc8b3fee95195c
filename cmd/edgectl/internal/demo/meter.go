package demo

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"math/rand/v2"

	"github.com/edged/edged/sim"
	"github.com/edged/edged/sim/pages"
)

const shots = 6

// A Shot is one picture of the fixed camera.
type Shot struct {
	File      string `json:"file"`
	Bytes     int64  `json:"bytes"`
	WireBytes int64  `json:"wire_bytes"`
}

// readMeter sends the archive a run of pictures of one scene.
func (s *stage) readMeter(ctx context.Context) (list []Shot, err error) {
	scene := pages.Draw(3, 480, 360, true).Std()
	for i := range uint64(shots) {
		file := pages.File{Name: fmt.Sprintf("meter/%d.jpg", i+1)}
		if file.Data, err = photograph(scene, i); err != nil {
			return nil, err
		}
		status, arrived, err := s.send(ctx, sim.Parcel{File: file})
		if err != nil {
			return nil, err
		}
		if !bytes.Equal(arrived, file.Data) {
			return nil, fmt.Errorf("%s arrived changed", file.Name)
		}
		list = append(list, Shot{file.Name, status.Size, status.WireBytes})
	}
	return list, nil
}

// photograph returns a JPEG of the scene with a reading on it, and a sensor's noise.
func photograph(scene image.Image, number uint64) ([]byte, error) {
	picture := image.NewRGBA(scene.Bounds())
	draw.Draw(picture, picture.Rect, scene, image.Point{}, draw.Src)
	draw.Draw(picture, image.Rect(140, 150, 340, 210), image.Black, image.Point{}, draw.Src)
	pages.Write(picture, pages.Bold(48), color.White, image.Pt(160, 198), fmt.Sprintf("%06d", 48210+37*number))
	random := rand.New(rand.NewPCG(number, 0))
	for i, v := range picture.Pix {
		if i%4 != 3 {
			picture.Pix[i] = uint8(min(max(int(v)+random.IntN(9)-4, 0), 255))
		}
	}
	var file bytes.Buffer
	err := jpeg.Encode(&file, picture, nil)
	return file.Bytes(), err
}
