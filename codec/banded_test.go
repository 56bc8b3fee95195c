package codec_test

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/spill/spilltest"
	"github.com/edged/edged/internal/suite"
)

func onDisk(d *spilltest.Disk) codec.Disk { return codec.Disk{Scratch: d.Scratch, Shelf: d} }

// Pictures of this width need little memory for a tile, so a test can outgrow its budget quickly.
func tall(height, channels, depth int) container.Shape {
	return container.Shape{Width: 96, Height: height, Channels: channels, Depth: depth}
}

// Only a small file can be coded within tinyBudget, even with a disk.
const tinyBudget, smallBudget = 6 << 20, 12 << 20

// strip is picture n of a camera, like view but quicker to draw.
func strip(camera, n int) func(x, y, c int) int {
	grain := rand.NewPCG(uint64(camera), uint64(n))
	return func(x, y, c int) int {
		hash := func(v int) int { return int(uint32(v+camera*7919) * 2654435761 * uint32(v|1) >> 25) }
		return 20 + 9*c + hash(x/8+y/512*99) + hash(x*65599+y)/2 + int(grain.Uint64()%3)
	}
}

func pngOf(t *testing.T, s container.Shape, at func(x, y, c int) int) []byte {
	img := image.NewRGBA(image.Rect(0, 0, s.Width, s.Height))
	for i := range img.Pix {
		img.Pix[i] = uint8(at(i/4%s.Width, i/4/s.Width, i%4) | i%4/3*255)
	}
	var file bytes.Buffer
	if err := (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&file, img); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func audited(t *testing.T, r *codec.Result, file []byte) (content []byte, samples []uint16) {
	t.Helper()
	defer r.Close()
	var all bytes.Buffer
	err := r.Content(&all, container.InMemory(file))
	s, sampleErr := r.Sample([32]byte{3}, container.InMemory(file))
	if err := errors.Join(err, sampleErr); err != nil {
		t.Fatal(err)
	}
	return all.Bytes(), s.Values
}

func TestImagesBeyondTheBudgetAreCodedAsOnALargeMachine(t *testing.T) {
	for name, c := range map[string]struct {
		file     func() []byte
		fidelity codec.Fidelity
		budget   int64
	}{
		"deep":  {func() []byte { return scan(tall(26_000, 1, 16)) }, codec.Exact, 10 << 20},
		"lossy": {func() []byte { return scan(tall(20_000, 3, 8)) }, codec.Text, smallBudget},
		"palette": {func() []byte {
			return pngOf(t, tall(12_000, 3, 8), func(x, y, c int) int { return (x*x + y) / 99 % 5 * (20 + 9*c) })
		}, codec.Exact, tinyBudget},
		"JPEG": {func() []byte {
			return jpegOf(t, container.Shape{Width: 640, Height: 2400, Channels: 1, Depth: 8}, 100, strip(1, 0))
		}, codec.Exact, tinyBudget},
	} {
		t.Run(name, func(t *testing.T) {
			suite.Sample(t, "palette", "JPEG")
			t.Parallel()
			file, opt := c.file(), codec.EncodeOptions{Quality: codec.Quality{Fidelity: c.fidelity, MaxError: 2}}
			want, whole := encode(t, file, opt)
			wantContent, wantSamples := audited(t, whole, file)

			opt.Budget = codec.NewBudget(c.budget)
			if _, sent := encode(t, file, opt); sent.Route != codec.RouteBytes || !sent.ShortOfMemory {
				t.Fatalf("without a disk it goes as %s, because %q", sent.Route, sent.Reason)
			}
			if name != "JPEG" { // which is written as it comes
				if _, _, err := tryDecode(t, want, codec.DecodeOptions{Budget: opt.Budget}); !errors.Is(err, codec.ErrTooLarge) {
					t.Fatalf("a receiver without a disk says %v", err)
				}
			}
			disk := new(spilltest.Disk)
			opt.Disk = onDisk(disk)
			frames, sent := encode(t, file, opt)
			if whole.Route == codec.RouteBytes || !reflect.DeepEqual(frames, want) {
				t.Fatalf("it goes as %s, not as the same %s stream: %s", sent.Route, whole.Route, sent.Reason)
			}
			check := func(end string, r *codec.Result, file []byte) {
				if content, samples := audited(t, r, file); !bytes.Equal(content, wantContent) || !slices.Equal(samples, wantSamples) {
					t.Errorf("the %s's content or samples differ", end)
				}
			}
			check("sender", sent, file)
			got, arrived, err := tryDecode(t, frames, codec.DecodeOptions{Budget: opt.Budget, Disk: opt.Disk})
			if err != nil {
				t.Fatal(err)
			}
			check("receiver", arrived, got)
			if _, open := disk.Counts(); open != 0 {
				t.Errorf("%d files are left open", open)
			}
		})
	}
}

func TestAFullDiskSendsALargeImageAsBytes(t *testing.T) {
	suite.Slow(t)
	file := scan(tall(17_000, 3, 8))
	frames, _ := encode(t, file, codec.EncodeOptions{})
	disk := &spilltest.Disk{Room: 100_000}
	budget := codec.NewBudget(10 << 20)
	if _, sent := encode(t, file, codec.EncodeOptions{Budget: budget, Disk: onDisk(disk)}); sent.Route != codec.RouteBytes || !sent.ShortOfMemory || !strings.Contains(sent.Reason, "disk") {
		t.Errorf("it goes as %s, because %q", sent.Route, sent.Reason)
	}
	if _, _, err := tryDecode(t, frames, codec.DecodeOptions{Budget: budget, Disk: onDisk(disk)}); !errors.Is(err, codec.ErrTooLarge) {
		t.Errorf("the receiver says %v", err)
	}
	if _, open := disk.Counts(); open != 0 {
		t.Errorf("%d files are left open", open)
	}
}

func smallLink() (*link, *spilltest.Disk) {
	disk := new(spilltest.Disk)
	return &link{budget: codec.NewBudget(smallBudget), disk: onDisk(disk)}, disk
}

func wideJPEG(t *testing.T, camera, n int) []byte {
	return jpegOf(t, container.Shape{Width: 256, Height: 4096, Channels: 1, Depth: 8}, 85, strip(camera, n))
}

func TestScenesBeyondTheBudgetTeachTheSameAsInMemory(t *testing.T) {
	suite.Slow(t)
	for name, file := range map[string]func(n int) []byte{
		"JPEG":   func(n int) []byte { return wideJPEG(t, 1, n) },
		"raster": func(n int) []byte { return netpbm(tall(8000, 1, 8), strip(1, n)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			small, _ := smallLink()
			var large link
			var first int
			for n := range 3 {
				frames := small.send(t, file(n))
				if !reflect.DeepEqual(frames, large.send(t, file(n))) || small.sender.ID() != large.sender.ID() {
					t.Fatalf("file %d has another stream, or teaches something else", n)
				}
				if first = max(first, streamSize(frames)); n > 0 && streamSize(frames) > first*3/4 {
					t.Errorf("file %d takes %d bytes, and the first %d", n, streamSize(frames), first)
				}
			}
			if r := small.receiver; r.Resident() > r.Size()/10 || len(stored(t, r)) > 64<<10 {
				t.Errorf("of the reference's %d bytes, %d are in memory", r.Size(), r.Resident())
			}
		})
	}
}

func TestOnlyTheCitedViewIsRead(t *testing.T) {
	suite.Slow(t)
	l, disk := smallLink()
	l.send(t, wideJPEG(t, 1, 0))
	first := slices.Concat(l.sender.Files(), l.receiver.Files())
	l.send(t, wideJPEG(t, 2, 0))
	both := slices.Concat(l.sender.Files(), l.receiver.Files())
	disk.TakeRead()
	l.send(t, wideJPEG(t, 1, 1))
	read := disk.TakeRead()
	for _, name := range both {
		if read[name] != slices.Contains(first, name) || len(both) != 4 {
			t.Fatalf("of the scenes %v, %v are cited and %v read", both, first, read)
		}
	}
}

func TestALostSceneCostsOnlyItsSaving(t *testing.T) {
	suite.Slow(t)
	l, disk := smallLink()
	l.send(t, wideJPEG(t, 1, 0))
	frames, _ := encode(t, wideJPEG(t, 1, 1), codec.EncodeOptions{Reference: l.sender})
	disk.Lose()
	if _, _, err := tryDecode(t, frames, l.options()); !errors.Is(err, codec.ErrUnknownReference) {
		t.Errorf("the receiver says %v", err)
	}
	alone, next := l.send(t, wideJPEG(t, 1, 1)), l.send(t, wideJPEG(t, 1, 2))
	if _, cites := codec.ReferenceOf(alone[0]); cites || streamSize(next) > streamSize(alone)*3/4 {
		t.Errorf("after the loss, files take %d and %d bytes", streamSize(alone), streamSize(next))
	}
}

func TestAReferenceThatWasStoredWholeMovesToTheShelf(t *testing.T) {
	var whole link
	whole.send(t, netpbm(tall(8000, 1, 8), strip(1, 0)))
	data := stored(t, whole.sender)
	l, disk := smallLink()
	r, err := codec.OpenReference(data, disk)
	if err != nil || data[len("edged reference\n")] != 1 || r.ID() != whole.sender.ID() || len(r.Files()) != 1 {
		t.Fatalf("got %v and %v", r, err)
	}
	l.sender, l.receiver = r, r
	if file := netpbm(tall(8000, 1, 8), strip(1, 1)); !reflect.DeepEqual(l.send(t, file), whole.send(t, file)) {
		t.Error("it gives another stream")
	}
}

func TestOnlyAReceiverOfVersion3LearnsFromWhatEarlierOnesCannotHold(t *testing.T) {
	s := container.Shape{Width: 512, Height: 384, Channels: 1, Depth: 8}
	file := jpegOf(t, s, 50, func(x, y, _ int) int { return faintWave(x, y) + x/8*y/8%23 })
	for version, want := range map[int]string{2: "1 false", 3: "3 true"} {
		l := link{disk: onDisk(new(spilltest.Disk)), version: version}
		first := l.send(t, file)
		if got := fmt.Sprint(first[0].Data[0], " ", l.sender.Size() > 512<<10); got != want {
			t.Errorf("for version %d, the stream's version and whether it teaches a scene are %s", version, got)
		}
		l.send(t, file)
	}
}

func TestAFileSaysWhenItGoesWithoutItsReferenceForWantOfMemory(t *testing.T) {
	var l link
	l.send(t, netpbm(tall(8000, 1, 8), strip(1, 0)))
	for budget, short := range map[int64]bool{smallBudget: true, 64 << 20: false} {
		_, sent := encode(t, netpbm(tall(8000, 1, 8), strip(1, 1)), codec.EncodeOptions{Reference: l.sender, Budget: codec.NewBudget(budget)})
		if sent.Route != "pnm" || sent.ShortOfMemory != short || strings.Contains(sent.Reason, "without its reference") != short {
			t.Errorf("in %d MiB it goes as %s, because %q", budget>>20, sent.Route, sent.Reason)
		}
	}
}
