package codec_test

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
)

// view returns the samples of picture n of a fixed camera: a patchwork with a
// fine pattern, some grain, and a square that moves. It uses integers alone.
func view(camera, n int, s container.Shape) func(x, y, c int) int {
	grain := rand.NewPCG(uint64(camera), uint64(n))
	hash := func(x, y int) int { return int(rand.NewPCG(uint64(camera), uint64(x<<16+y)).Uint64() >> 57) }
	return func(x, y, c int) int {
		v := 30 + 9*c + hash(x*8/s.Width, y*8/s.Height) + hash(99+x, y)/2 + int(grain.Uint64()%3)
		if image.Pt(x-2*n, y).In(image.Rect(4, 4, 12, 12)) {
			v = 250 - x
		}
		return v * s.Max() / 255
	}
}

func still(camera, n int, s container.Shape) []byte { return netpbm(s, view(camera, n, s)) }

func jpegOf(t testing.TB, s container.Shape, quality int, at func(x, y, c int) int) []byte {
	rect := image.Rect(0, 0, s.Width, s.Height)
	grey, rgba := image.NewGray(rect), image.NewRGBA(rect)
	for i := range rgba.Pix {
		rgba.Pix[i] = uint8(at(i/4%s.Width, i/4/s.Width, i%4))
		grey.Pix[i/4] = rgba.Pix[i]
	}
	var file bytes.Buffer
	if err := jpeg.Encode(&file, map[int]image.Image{1: grey, 3: rgba}[s.Channels], &jpeg.Options{Quality: quality}); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// snapshot is a JPEG with a long comment, as cameras write them.
func snapshot(t testing.TB, camera, n int, s container.Shape, quality int) []byte {
	file := jpegOf(t, s, quality, view(camera, n, s))
	comment := fmt.Appendf(nil, "frame %d of camera ", 99+n)
	for i := range 12 {
		comment = fmt.Appendf(comment, "%x", rand.NewPCG(uint64(camera), uint64(i)).Uint64())
	}
	return slices.Concat(file[:2], []byte{0xff, 0xfe, 0, byte(2 + len(comment))}, comment, file[2:])
}

// dashboard is a screen of which one line scrolls sideways.
func dashboard(n int, s container.Shape) []byte {
	file := screen(s)
	stride := int(s.Bytes()) / s.Height
	for y := 14; y < min(28, s.Height); y++ {
		row := file[len(file)-(s.Height-y)*stride:][:stride]
		by := 7 * n % s.Width * stride / s.Width
		copy(row, slices.Concat(row[by:], row[:by]))
	}
	return file
}

var (
	smallGrey   = container.Shape{Width: 96, Height: 64, Channels: 1, Depth: 8}
	smallColour = container.Shape{Width: 96, Height: 64, Channels: 3, Depth: 8}
	smallDeep   = container.Shape{Width: 50, Height: 40, Channels: 1, Depth: 16}
)

// A link is both ends of one source.
type link struct {
	sender, receiver *codec.Reference
	budget           *codec.Budget
	disk             codec.Disk
	version          int
}

func (l *link) options() codec.DecodeOptions {
	return codec.DecodeOptions{Learn: true, Budget: l.budget, Disk: l.disk, References: func(codec.ReferenceID) *codec.Reference { return l.receiver }}
}

// send checks that a file arrives and passes its audit, and that both ends learn
// the same. The receiver's reference goes through its stored form.
func (l *link) send(t testing.TB, file []byte) []codec.Frame {
	t.Helper()
	frames, sent := encode(t, file, codec.EncodeOptions{Reference: l.sender, Learn: true, Budget: l.budget, Disk: l.disk, Version: l.version})
	sent.Close()
	got, arrived, err := tryDecode(t, frames, l.options())
	if err != nil || !bytes.Equal(got, file) {
		t.Fatalf("the file does not arrive: %v", err)
	}
	arrived.Close()
	id, needed := codec.ReferenceOf(frames[0])
	if needed != sent.Referenced || needed != arrived.Referenced || needed && id != l.sender.ID() {
		t.Fatalf("the stream needs %v (%v), and the ends say %v and %v", id, needed, sent.Referenced, arrived.Referenced)
	}
	if sent.Next == nil && arrived.Next == nil {
		return frames
	}
	if sent.Next == nil || arrived.Next == nil || sent.Next.ID() != arrived.Next.ID() {
		t.Fatal("the ends have learnt different things")
	}
	l.sender = sent.Next
	if l.receiver, err = codec.OpenReference(stored(t, arrived.Next), l.disk.Shelf); err != nil {
		t.Fatal(err)
	}
	return frames
}

func stored(t testing.TB, r *codec.Reference) []byte {
	t.Helper()
	data, err := r.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// percentOfAlone sends files in turn, and compares the bytes of all but the first few with what they take alone.
func percentOfAlone(t *testing.T, skip, count int, file func(n int) []byte) int {
	var l link
	var with, alone int
	for n := range count {
		if frames := l.send(t, file(n)); n >= skip {
			plain, _ := encode(t, file(n), codec.EncodeOptions{})
			with, alone = with+streamSize(frames), alone+streamSize(plain)
		}
	}
	return 100 * with / alone
}

func TestReferencesShrinkTheFilesOfOneSource(t *testing.T) {
	for name, c := range map[string]struct {
		file func(n int) []byte
		most int
	}{
		"JPEG":                  {func(n int) []byte { return snapshot(t, 1, n, smallColour, 80) }, 50},
		"JPEG with new tables":  {func(n int) []byte { return snapshot(t, 1, n, smallGrey, 70+3*n) }, 65},
		"raster":                {func(n int) []byte { return still(1, n, smallColour) }, 75},
		"16 bits":               {func(n int) []byte { return still(1, n, smallDeep) }, 101},
		"rendered page":         {func(n int) []byte { return dashboard(n, smallColour) }, 15},
		"three cameras in turn": {func(n int) []byte { return snapshot(t, n%3, n/3, smallGrey, 80) }, 55},
	} {
		t.Run(name, func(t *testing.T) {
			if got := percentOfAlone(t, 3, 6, c.file); got > c.most {
				t.Errorf("files take %d%% of their bytes alone, want at most %d%%", got, c.most)
			}
		})
	}
}

func TestUnrelatedPicturesCostLittleMoreThanAlone(t *testing.T) {
	for name, file := range map[string]func(n int) []byte{
		"JPEG":   func(n int) []byte { return snapshot(t, n, 0, smallGrey, 80) },
		"raster": func(n int) []byte { return still(n, 0, smallGrey) },
		"other sizes": func(n int) []byte {
			return still(1, 0, container.Shape{Width: 70 + n, Height: 64, Channels: 1, Depth: 8})
		},
	} {
		if got := percentOfAlone(t, 1, 9, file); got > 101 {
			t.Errorf("%s: files take %d%% of their bytes alone", name, got)
		}
	}
}

func TestMoreCamerasThanViewsStillGain(t *testing.T) {
	const cameras = 8
	if got := percentOfAlone(t, cameras, 3*cameras, func(n int) []byte { return snapshot(t, n%cameras, n/cameras, smallGrey, 80) }); got > 75 {
		t.Errorf("files take %d%% of their bytes alone", got)
	}
}

func TestRandomSequencesRoundTrip(t *testing.T) {
	for seed := range uint64(30) {
		rng, l := rand.New(rand.NewPCG(seed, 9)), new(link)
		var s container.Shape
		var kind int
		for n := range 6 {
			if n == 0 || rng.IntN(6) == 0 {
				side := func() int { return []int{1, 2, 17, 33 + rng.IntN(40)}[min(rng.IntN(8), 3)] }
				s, kind = container.Shape{Width: side(), Height: side(), Channels: 1 + 2*rng.IntN(2), Depth: 1 + rng.IntN(16)}, rng.IntN(3)
			}
			switch camera := rng.IntN(5) / 4; kind {
			case 0:
				s.Depth = 8
				l.send(t, snapshot(t, camera, n, s, 1+rng.IntN(100)))
			case 1:
				l.send(t, still(camera, n/2, s))
			default:
				s.Width, s.Height = 14*(1+s.Width/14), 14*(1+s.Height/14)
				l.send(t, dashboard(n, s))
			}
		}
	}
}

func TestFirstFileIsCodedAsWithoutLearning(t *testing.T) {
	for _, file := range [][]byte{snapshot(t, 1, 0, smallColour, 80), still(1, 0, smallGrey)} {
		plain, _ := encode(t, file, codec.EncodeOptions{})
		if l := new(link); !bytes.Equal(flatten(l.send(t, file)), flatten(plain)) || l.sender == nil {
			t.Error("learning changes the stream, or gives no reference")
		}
	}
}

func TestReferenceIsLeftOutWhereItCannotServe(t *testing.T) {
	var l link
	l.send(t, still(1, 0, smallGrey))
	for name, opt := range map[string]codec.EncodeOptions{
		"old receiver":                      {Version: 1},
		"lossy, to a receiver of version 2": {Quality: codec.Quality{Fidelity: codec.Bounded, MaxError: 2}, Version: 2},
		"latent":                            {Quality: codec.Quality{Fidelity: codec.Latent}},
		"bytes":                             {AsBytes: true},
	} {
		plain, _ := encode(t, still(1, 1, smallGrey), opt)
		opt.Reference, opt.Learn = l.sender, true
		if frames, sent := encode(t, still(1, 1, smallGrey), opt); !bytes.Equal(flatten(frames), flatten(plain)) || sent.Next != nil {
			t.Errorf("%s: the reference is used", name)
		}
	}
}

func TestReceiverWithoutTheReferenceSaysSo(t *testing.T) {
	var l, other link
	l.send(t, still(1, 0, smallGrey))
	other.send(t, still(2, 0, smallGrey))
	frames, _ := encode(t, still(1, 1, smallGrey), codec.EncodeOptions{Reference: l.sender})
	l.budget = codec.NewBudget(600 << 10)
	for name, opt := range map[string]codec.DecodeOptions{"none": {}, "lost": new(link).options(), "stale": other.options(), "no memory": l.options()} {
		if got, _, err := tryDecode(t, frames, opt); !errors.Is(err, codec.ErrUnknownReference) || len(got) > 0 {
			t.Errorf("%s: got %d bytes and %v", name, len(got), err)
		}
	}
}

func TestReferencedFileHasTheSameAuditOnBothEnds(t *testing.T) {
	for _, camera := range []int{1, 2} {
		var l link
		l.send(t, snapshot(t, 1, 0, smallColour, 80))
		file := snapshot(t, camera, 1, smallColour, 80)
		frames, sent := encode(t, file, codec.EncodeOptions{Reference: l.sender})
		_, arrived, err := tryDecode(t, frames, l.options())
		if err != nil {
			t.Fatal(err)
		}
		var content bytes.Buffer
		want, err1 := sent.Sample([32]byte{7}, container.InMemory(file))
		got, err2 := arrived.Sample([32]byte{7}, container.InMemory(file))
		if err := errors.Join(err1, err2, arrived.Content(&content, container.InMemory(file))); err != nil {
			t.Fatal(err)
		}
		if len(got.Values) != codec.AuditSamples || !slices.Equal(got.Values, want.Values) || !bytes.Equal(content.Bytes(), file) {
			t.Error("the ends' samples or content differ")
		}
	}
}

func TestSenderWithLittleMemoryDoesWithoutReferences(t *testing.T) {
	s := container.Shape{Width: 256, Height: 256, Channels: 3, Depth: 8}
	var l link
	l.send(t, still(1, 0, s))
	file, ways := still(1, 1, s), map[string]bool{}
	for budget := int64(1 << 20); budget < 32<<20; budget += budget / 2 {
		_, plain := encode(t, file, codec.EncodeOptions{Budget: codec.NewBudget(budget)})
		frames, sent := encode(t, file, codec.EncodeOptions{Reference: l.sender, Learn: true, Budget: codec.NewBudget(budget)})
		if got, _, err := tryDecode(t, frames, l.options()); err != nil || !bytes.Equal(got, file) || sent.Route != plain.Route {
			t.Fatalf("with %d bytes it goes as %s, not %s: %v", budget, sent.Route, plain.Route, err)
		}
		ways[fmt.Sprint(sent.Route, sent.Referenced)] = true
	}
	if !ways["bytesfalse"] || !ways["pnmtrue"] {
		t.Errorf("the budgets gave only %v", ways)
	}
}

func TestDamagedReferenceIsRefused(t *testing.T) {
	var l link
	l.send(t, snapshot(t, 1, 0, smallGrey, 50))
	l.send(t, still(1, 0, smallDeep))
	data, rng := stored(t, l.sender), rand.New(rand.NewPCG(1, 2))
	for i := range 200 {
		damaged := slices.Clone(data)
		if i%4 == 0 {
			damaged = damaged[:rng.IntN(len(data))]
		} else if i < 40 {
			damaged[i] ^= 1 << rng.IntN(8)
		} else {
			damaged[rng.IntN(len(data))] ^= 1 << rng.IntN(8)
		}
		// A bit that the compressor leaves unused may change nothing.
		if r, err := codec.ParseReference(damaged); err == nil && !bytes.Equal(stored(t, r), data) {
			t.Fatalf("damage %d is not noticed", i)
		}
	}
}

func TestSourceOfTellsFormatsAndSizesApart(t *testing.T) {
	for want, file := range map[string][]byte{
		"jpeg 96x64 221111": snapshot(t, 1, 0, smallColour, 80),
		"jpeg 96x64 11":     snapshot(t, 1, 0, smallGrey, 80),
		"jpeg":              {0xff, 0xd8, 0xff},
		"pnm 50x40 5":       still(1, 0, smallDeep),
		"png 0x0 0 0":       []byte("\x89PNG\r\n\x1a\n"),
		"":                  []byte("readings"),
	} {
		if got, ok := codec.SourceOf(container.InMemory(file)); got != want || ok != (want != "") {
			t.Errorf("got %q and %v, want %q", got, ok, want)
		}
	}
}
