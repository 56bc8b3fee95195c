package model

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"slices"
	"strings"

	"github.com/edged/edged/internal/durable"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// largeSides give a PGM enough samples for two bands, and a JPEG a scene that is not kept in memory.
// With memory to scale, they are coded as a board codes many megapixels.
var largeSides = map[string]int{"pgm": 512, "jpg": 1024}

var (
	sceneShelved   = newEffect("a scene went to a file of its own")
	pictureArrived = newEffect("large pictures arrived")
)

// memory is a setting for one run of a node. The least has no room for a reference.
func (m *machine) memory() int64 { return pick[int64](m.world, 5, 8, 12, 16) << 20 }

// sendLargePictures sends two of one scene, so that the second is coded against the first.
func (m *machine) sendLargePictures() {
	if m.largePictures++; m.largePictures > 2 { // each takes as long as ten operations
		return
	}
	to, extension := m.chooseTarget(), pick(m.world, "pgm", "jpg")
	side := largeSides[extension]
	for range 2 {
		picture := image.NewGray(image.Rect(0, 0, side, side))
		small := m.picture(len(m.files))
		for i := range picture.Pix {
			picture.Pix[i] = small.GrayAt(i%side*pictureWidth/side, i/side*pictureHeight/side).Y + uint8(m.rng.IntN(2))
		}
		var b bytes.Buffer
		if extension == "jpg" {
			m.must(jpeg.Encode(&b, picture, nil))
		} else {
			fmt.Fprintf(&b, "P5 %d %d 255\n%s", side, side, picture.Pix)
		}
		f := m.addFile(extension, b.Bytes(), to)
		f.manyPixels = true
		m.submit(f)
	}
}

func (m *machine) noteScene(c *durable.Change) {
	if c.Op == durable.Create && strings.Contains(c.Path, "/references/") && strings.Contains(c.Path, ".scene.") {
		m.done.saw(sceneShelved)
	}
}

func (m *machine) noteShortage() {
	if m.has[littleMemory] && slices.ContainsFunc(m.history(), func(s *adminv1.Transfer) bool { return strings.Contains(s.Reason, "memory") }) {
		m.done.add("memory: a picture went as bytes or without its reference") // too rare to require of a short run
	}
}
