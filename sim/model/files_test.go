package model

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	pictureWidth, pictureHeight = 96, 48
	maxError                    = 4 // the default of the lossy fidelities
)

// A file has a content that no other has.
type file struct {
	number    int
	name      string // it begins with the number, unless it is "latest"
	data      []byte
	sha256    string
	pixels    []byte // of a picture that can lose something
	modified  time.Time
	exif      bool // it says when it was taken
	from      *machine
	transfers []*transfer
	target
	options

	folder     *folder // nil unless it lay in a watched one
	batch      *batch  // that it is a member or the manifest of
	snapshot   bool    // it came from a camera's URL
	manyPixels bool    // see largeSides
	large      bool    // no single wake can carry it
	last       bool    // it is sent at the end, when all is well

	sourceGone bool // it was overwritten, or its deletion has been checked
}

// options are how a file is to be sent.
type options struct {
	fidelity, priority   string
	preview, sendChanged bool
	previewSize          uint32
	tag                  string
}

func (w *world) chooseOptions() (o options) {
	if o.priority = pick(w, "", "", "", "urgent", "low"); w.has[lossy] && w.chance(0.4) {
		o.fidelity = pick(w, "bounded", "bounded", "text", "latent")
	}
	o.preview = w.has[previews] && w.chance(0.4)
	o.sendChanged = o.preview && w.has[changedOriginals] && w.chance(0.6)
	if o.preview && w.chance(0.3) {
		o.previewSize = 64
	}
	if w.chance(0.5) {
		o.tag = fmt.Sprint("Süd ", w.rng.IntN(1000))
	}
	return o
}

// A target is where files are sent.
type target struct {
	names    []string
	machines []*machine // that it may stand for
}

const eachHub, anyHub = "@hubs", "any@hubs"

func (t target) isGroup() bool { return t.names[0] == eachHub || t.names[0] == anyHub }

func byName(machines ...*machine) (t target) {
	for _, m := range machines {
		t.names = append(t.names, m.name)
	}
	t.machines = machines
	return t
}

// chooseTarget picks one other machine, or all, or the group of hubs.
func (m *machine) chooseTarget() target {
	if m.has[groups] && m == m.camera() && m.chance(0.7) {
		return target{[]string{pick(m.world, eachHub, anyHub)}, m.hubs()}
	}
	others := m.others(m)
	return byName(others[:pick(m.world, 1, 1, len(others))]...)
}

// newFile makes the next of a camera's pictures of one scene, or noise.
func (m *machine) newFile(to target) *file {
	return m.newFileOf(pick(m.world, "jpg", "jpg", "jpg", "png", "pgm", "bin", "bin"), to)
}

func (m *machine) newFileOf(extension string, to target) *file {
	var b bytes.Buffer
	picture := m.picture(len(m.files))
	switch extension {
	case "jpg":
		if m.has[changedOriginals] { // the number would count as a change, so it goes behind the picture
			clear(picture.Pix[:8*pictureWidth])
			m.must(jpeg.Encode(&b, picture, nil))
			fmt.Fprint(&b, len(m.files))
			break
		}
		m.must(jpeg.Encode(&b, picture, nil))
	case "png":
		m.must((&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&b, picture))
	case "pgm":
		fmt.Fprintf(&b, "P5 %d %d 255\n%s", pictureWidth, pictureHeight, picture.Pix)
	default:
		// The longest are resumed from a partial file.
		b.Write(m.noise(16 + m.rng.IntN(pick(m.world, 800, 800, 800, 8000, 8000, 240_000))))
	}
	data, exif := b.Bytes(), extension == "jpg" && m.chance(0.5)
	if exif {
		data = withEXIF(data, shutterTime(len(m.files)))
	}
	f := m.addFile(extension, data, to)
	if f.exif = exif; extension == "png" || extension == "pgm" {
		f.pixels = picture.Pix
	}
	return f
}

func (m *machine) addFile(extension string, data []byte, to target) *file {
	sum := sha256.Sum256(data)
	f := &file{number: len(m.files), data: data, sha256: hex.EncodeToString(sum[:]), from: m, target: to}
	f.name, f.modified = fmt.Sprintf("%d.%s", f.number, extension), time.Now().Add(-time.Hour)
	m.files, m.contents[string(data)] = append(m.files, f), f
	for _, receiver := range to.machines {
		t := &transfer{file: f, to: receiver}
		f.transfers = append(f.transfers, t)
		m.transfers = append(m.transfers, t)
		m.expectForwarding(t)
	}
	return f
}

func (w *world) noise(size int) (data []byte) {
	for len(data) < size {
		data = binary.BigEndian.AppendUint64(data, w.rng.Uint64())
	}
	return data
}

// picture draws the machine's scene with some grain, and a number in its top row of blocks.
func (m *machine) picture(number int) *image.Gray {
	picture, scene := image.NewGray(image.Rect(0, 0, pictureWidth, pictureHeight)), rand.NewPCG(uint64(m.name[0]), 0)
	for i := range picture.Pix {
		x, y := i%pictureWidth, i/pictureWidth
		picture.Pix[i] = uint8(x + y + int(scene.Uint64()%32) + m.rng.IntN(3))
		if y < 8 {
			picture.Pix[i] = uint8(number >> (x / 8) & 1 * 200)
		}
	}
	return picture
}

// mayBeCopiedAs reports whether data is a lossy copy that the file's fidelity allows.
func (f *file) mayBeCopiedAs(data []byte) bool {
	bound := maxError
	switch {
	case f.fidelity == "latent":
		bound = 255
	case (f.fidelity == "" || f.fidelity == "exact") && (f.folder == nil || !f.folder.everLossy):
		return false
	}
	pixels := data[max(0, len(data)-len(f.pixels)):] // as in a PGM
	if decoded, err := png.Decode(bytes.NewReader(data)); err == nil {
		if gray, ok := decoded.(*image.Gray); ok {
			pixels = gray.Pix
		}
	}
	return f.pixels != nil && slices.EqualFunc(pixels, f.pixels, func(a, b byte) bool { return int(max(a, b)-min(a, b)) <= bound })
}
