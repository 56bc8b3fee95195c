// Package pages draws sample documents, and reads the pixels of image files,
// for simulations and the demo.
package pages

import (
	"fmt"
	"image"
	"image/color"
	"math"
	"math/rand/v2"
	"strings"
	"sync"

	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/gobold"
	"golang.org/x/image/font/gofont/gomono"
	"golang.org/x/image/font/gofont/goregular"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"

	"github.com/edged/edged/internal/measure"
)

// A Font is one of the Go fonts, at any size in pixels.
type Font func(size float64) font.Face

// The fonts that pages are set in.
var (
	Regular = embedded(goregular.TTF)
	Bold    = embedded(gobold.TTF)
	mono    = embedded(gomono.TTF)
)

func embedded(ttf []byte) Font {
	parse := sync.OnceValues(func() (*opentype.Font, error) { return opentype.Parse(ttf) })
	return func(size float64) font.Face {
		f, err := parse()
		if err != nil {
			panic(err) // the font is part of the program
		}
		face, _ := opentype.NewFace(f, &opentype.FaceOptions{Size: size, DPI: 72}) // it cannot fail
		return face
	}
}

// Write sets text with its baseline starting at a point.
func Write(dst *image.RGBA, face font.Face, ink color.Color, at image.Point, text string) {
	(&font.Drawer{Dst: dst, Src: image.NewUniform(ink), Face: face, Dot: fixed.P(at.X, at.Y)}).DrawString(text)
}

var (
	titles = []string{"Delivery note", "Inspection report", "Packing list", "Service record"}
	items  = strings.Fields("valves gaskets bearings filters couplings sensors cables relays nozzles brackets")
)

// Draw returns a form as a scanner would give it, with uneven light and grain,
// in grey or in colour. The same seed gives the same page.
func Draw(seed uint64, width, height int, colour bool) *measure.Image {
	r := rand.New(rand.NewPCG(seed, 0))
	ink := image.NewRGBA(image.Rect(0, 0, width, height))
	black, blue := color.RGBA{30, 28, 32, 255}, color.RGBA{25, 55, 140, 255}
	size := max(9, float64(height)/20)
	margin, line := width/12, int(size*1.9)
	y := line * 3 / 2
	Write(ink, Bold(size*1.5), blue, image.Pt(margin, y), fmt.Sprintf("%s %d", titles[seed%uint64(len(titles))], 1000+r.IntN(9000)))
	body := mono(size)
	for y += line * 3 / 2; y < height*2/3; y += line {
		Write(ink, body, black, image.Pt(margin, y), fmt.Sprintf("%3d %-10s lot %05d", 1+r.IntN(240), items[r.IntN(len(items))], r.IntN(100000)))
	}
	Write(ink, Regular(size), blue, image.Pt(width/2, height-line), fmt.Sprintf("Received at gate %d", 1+r.IntN(9)))

	page := measure.NewImage(width, height, 1)
	paper := []float64{228}
	if colour {
		page, paper = measure.NewImage(width, height, 3), []float64{238, 230, 208}
	}
	lampX, lampY := r.Float64(), r.Float64()
	for y := range height {
		for x := range width {
			light := 1 - 0.12*math.Hypot(float64(x)/float64(width)-lampX, float64(y)/float64(height)-lampY)
			grain, p := 1.5*r.NormFloat64(), ink.RGBAAt(x, y)
			for c, printed := range []uint8{p.R, p.G, p.B}[:len(paper)] {
				v := light*(float64(printed)+paper[c]*float64(255-p.A)/255) + grain
				page.Pixel(x, y)[c] = uint8(min(max(math.Round(v), 0), 255))
			}
		}
	}
	return page
}
