package jpeg

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"image"
	stdjpeg "image/jpeg"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/containertest"
)

var colour = []byte{0x22, 0x11, 0x11}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 7)) }

// photo returns a JPEG from an encoder other than ours.
func photo(t testing.TB, width, height int) []byte {
	t.Helper()
	r := containertest.Picture(seeded(1), container.Shape{Width: width, Height: height, Channels: 4, Depth: 8})
	var file bytes.Buffer
	if err := stdjpeg.Encode(&file, &image.RGBA{Pix: r.Pix8, Stride: 4 * width, Rect: image.Rect(0, 0, width, height)}, nil); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestRandomFilesRoundTrip(t *testing.T) {
	for seed := range uint64(300) {
		rng := seeded(seed)
		d := randomDesign(rng)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Logf("%+v", d)
			containertest.Exact(t, Format{}, d.generate(t, rng))
		})
	}
}

func TestDamagedFilesAreDeclinedOrExact(t *testing.T) {
	split := 0
	for seed := range uint64(400) {
		rng := seeded(seed)
		file := randomDesign(rng).generate(t, rng)
		file[len(signature)+rng.IntN(len(file)-len(signature))] ^= 1 << rng.IntN(8)
		if _, err := containertest.Split(Format{}, file, false); err == nil {
			containertest.Exact(t, Format{}, file)
			split++
		}
	}
	if split == 0 || split == 400 {
		t.Errorf("%d of 400 damaged files were split, want some of each", split)
	}
}

func TestPhotoShrinksAndItsTablesCostNothing(t *testing.T) {
	file := photo(t, 320, 240)
	p, err := containertest.Split(Format{}, file, true)
	if err != nil {
		t.Fatal(err)
	}
	if p.Lossy || len(p.Coded) > len(file)*3/4 || len(p.Rest) > 100 {
		t.Errorf("%d bytes became %d coded and %d other; lossy: %v", len(file), len(p.Coded), len(p.Rest), p.Lossy)
	}
	containertest.Exact(t, Format{}, file)
	containertest.Frugal(t, Format{}, file)
}

func TestDCPlanesAreTheSmallPicture(t *testing.T) {
	img := image.NewGray(image.Rect(0, 0, 24, 16))
	for i := range img.Pix {
		img.Pix[i] = byte(50 + i%24/8*2 + i/24/8*10)
	}
	var file bytes.Buffer
	if err := stdjpeg.Encode(&file, img, &stdjpeg.Options{Quality: 75}); err != nil { // one step of DC is one grey level
		t.Fatal(err)
	}
	containertest.SameRasters(t, containertest.Exact(t, Format{}, file.Bytes()).Rasters, []*container.Raster{
		{Shape: container.Shape{Width: 3, Height: 2, Channels: 1, Depth: 4}, Pix8: []byte{0, 2, 4, 10, 12, 14}},
	})
}

func TestWhatSurroundsThePictureIsKept(t *testing.T) {
	small, main := photo(t, 40, 30), photo(t, 64, 48)
	end := len(main) - 2
	nested := design{width: 33, height: 17, sampling: colour, depth: 6, inside: small}.generate(t, seeded(1))
	for name, c := range map[string]struct {
		file     []byte
		pictures int
	}{
		"thumbnail":           {nested, 2},
		"views in a row":      {slices.Concat(nested, make([]byte, 9), nested, main), 5},
		"too many views":      {bytes.Repeat(small, maxPictures+3), maxPictures},
		"damaged second view": {slices.Concat(main, small[:len(small)-40]), 1},
		"trailing bytes":      {slices.Concat(main, containertest.Noise(seeded(2), 5000), signature), 1},
		"no end marker":       {main[:end], 1},
		"bytes before it":     {slices.Concat(main[:end], []byte{0, 1, 0xff, 0, 0xff, 0xd3, 0xff, 0xff}, main[end:]), 1},
		"filling in headers":  {slices.Concat(main[:2], []byte{0xff, 0xff}, main[2:]), 1},
	} {
		t.Run(name, func(t *testing.T) {
			if got := len(containertest.Exact(t, Format{}, c.file).Rasters) / 2; got != c.pictures {
				t.Errorf("%d pictures were split, want %d", got, c.pictures)
			}
			containertest.Frugal(t, Format{}, c.file)
		})
	}
}

func TestMainPictureComesBeforeItsThumbnail(t *testing.T) {
	file := design{width: 160, height: 80, sampling: colour, depth: 4, inside: photo(t, 16, 16)}.generate(t, seeded(1))
	if first := containertest.Exact(t, Format{}, file).Rasters[0]; first.Width != 20 || first.Height != 10 {
		t.Errorf("the first raster is %+v, want the main picture's luma", first.Shape)
	}
}

func TestDeclinedFilesSayWhy(t *testing.T) {
	file := photo(t, 64, 48)
	framed := func(marker byte) []byte {
		return bytes.Replace(file, []byte{0xff, markerBaseline}, []byte{0xff, marker}, 1)
	}
	for reason, file := range map[string][]byte{
		"arithmetic": framed(markerArithmetic),
		"lossless":   framed(0xc3),
		"headers":    file[:100],
		"cut short":  file[:len(file)-50],
	} {
		if _, err := containertest.Split(Format{}, file, false); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("Split says %v, want %q", err, reason)
		}
	}
}

func TestSmallFileThatDeclaresAHugeImage(t *testing.T) {
	for _, progressive := range []bool{false, true} {
		containertest.Huge(t, Format{}, design{width: 65535, height: 65535, sampling: colour, progressive: progressive}.headers())
	}
}

func TestForgedSizesAreRefusedBeforeTheyAreAllocated(t *testing.T) {
	headers := design{width: 65535, height: 65535, sampling: colour}.headers()
	for _, size := range []int{1000, 20 << 20, maxFileSize - len(headers)} {
		r := recipe{size: len(headers) + size, headers: headers, cuts: []cut{{streams: make([]int, maxStrips), scans: []quirks{{size: size}}}}}
		forged, err := r.marshal(container.NewAllowance(containertest.Plenty))
		if err != nil {
			t.Fatal(err)
		}
		const limit = 32 << 20
		if n := allocated(func() { err = Format{}.Join(io.Discard, &container.Parts{Rest: forged}, container.NewAllowance(limit)) }); err == nil || n > limit {
			t.Errorf("with a scan of %d bytes, Join allocated %d and said %v", size, n, err)
		}
	}
}

func TestUnfinishedProgressionHoldsOnlyWhatItsScansCarry(t *testing.T) {
	file := design{width: 64, height: 64, sampling: []byte{0x11}, depth: 6, progressive: true}.generate(t, seeded(1))
	p, err := parse(file, 0, allScans)
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range p.scans {
		containertest.Exact(t, Format{}, file[:s.end])
	}
	// With the first scan alone, coefficients would add nothing to the file.
	parts := containertest.Exact(t, Format{}, file[:p.scans[0].end])
	clear(parts.Coded)
	if err := (Format{}).Join(io.Discard, parts, container.NewAllowance(containertest.Plenty)); err == nil {
		t.Error("Join decoded coefficients that no scan carries")
	}
}

func allocated(f func()) int64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int64(after.TotalAlloc - before.TotalAlloc)
}

// The picture is large enough for two strips and for the longest run of empty blocks.
func TestLargePictureNeedsLittleMemory(t *testing.T) {
	var file bytes.Buffer
	if err := stdjpeg.Encode(&file, image.NewGray(image.Rect(0, 0, 4000, 2000)), nil); err != nil {
		t.Fatal(err)
	}
	blank := design{width: 4000, height: 2000, sampling: []byte{0x11}, progressive: true}
	for _, file := range [][]byte{file.Bytes(), blank.generate(t, seeded(1))} {
		containertest.Exact(t, Format{}, file)
		mem := container.NewAllowance(8 << 20)
		var err error
		n := allocated(func() {
			_, err = Format{}.Split(container.InMemory(file), container.Options{}, mem)
		})
		if err != nil || n > mem.Taken() {
			t.Errorf("Split took %d bytes, allocated %d and said %v", mem.Taken(), n, err)
		}
	}
}

// A change of this hash means that old and new nodes disagree: raise modelVersion.
func TestGoldenParts(t *testing.T) {
	const want = "b4aad8ae44b4966e1bc99b844a83ead39aeef3202c8e1cde4fd1301172b87bcb"
	hash := sha256.New()
	for _, d := range []design{
		{width: 200, height: 120, sampling: colour, depth: 5, noTables: true},
		{width: 97, height: 75, sampling: []byte{0x11, 0x11, 0x11, 0x21}, depth: 15, interval: 5, oddPads: true},
		{width: 150, height: 90, sampling: []byte{0x21, 0x11, 0x11}, depth: 8, progressive: true, sparse: true, oddRuns: true},
		{width: 4000, height: 2000, sampling: []byte{0x11}, depth: 3, sparse: true},
	} {
		p := containertest.Exact(t, Format{}, d.generate(t, seeded(1)))
		hash.Write(slices.Concat(p.Rest, p.Coded))
		for _, r := range p.Rasters {
			hash.Write(append(fmt.Append(nil, r.Shape, r.Pix16), r.Pix8...))
		}
	}
	if got := fmt.Sprintf("%x", hash.Sum(nil)); got != want {
		t.Errorf("the parts hash to %s, want %s", got, want)
	}
}

func TestTrainingBeatsBlankPriors(t *testing.T) {
	file := photo(t, 128, 128)
	trained, err := Train(slices.Repeat([][]byte{file}, 8))
	if err != nil {
		t.Fatal(err)
	}
	size := func(set *priorSet) int {
		mem := container.NewAllowance(containertest.Plenty)
		p, err := parse(file, 0, allScans)
		if err == nil {
			err = p.prepare(mem)
		}
		if err != nil {
			t.Fatal(err)
		}
		streams, err := p.encode(inMemory(file), []*strip{newStrip(p, 0, p.cols, set)}, nil, mem)
		if err != nil {
			t.Fatal(err)
		}
		return int(streams[0].Size())
	}
	if with, without := size(loadPriors(trained)), size(new(priorSet)); with > without*9/10 {
		t.Errorf("%d bytes with trained priors, %d without", with, without)
	}
}

func TestCorpusRoutes(t *testing.T) {
	declined := map[string]string{"arithmetic.jpg": "arithmetic-coded"}
	for _, dir := range []string{"formats/jpeg", "bench/camera", "bench/medical128", "train/text"} {
		t.Run(dir, func(t *testing.T) { containertest.Routes(t, Format{}, dir, declined, ".jpg", ".mpo") })
	}
}

func FuzzJPEG(f *testing.F) {
	seeds := [][]byte{photo(f, 24, 16), design{width: 9, height: 9, sampling: colour, depth: 4, noTables: true, inside: photo(f, 8, 8)}.generate(f, seeded(1))}
	for seed := range uint64(12) {
		rng := seeded(seed)
		d := randomDesign(rng)
		d.width, d.height = d.width/3+1, d.height/4+1
		seeds = append(seeds, d.generate(f, rng))
	}
	containertest.Fuzz(f, Format{}, seeds...)
}

// BenchmarkCamera codes the corpus's camera files, or a generated photo if
// EDGED_CORPUS is not set.
func BenchmarkCamera(b *testing.B) {
	files := [][]byte{photo(b, 1600, 1200)}
	if root := os.Getenv("EDGED_CORPUS"); root != "" {
		files = readAll(b, filepath.Join(root, "bench", "camera"))
	}
	size := len(slices.Concat(files...))
	parts := make([]*container.Parts, len(files))
	for i, file := range files {
		parts[i] = containertest.Exact(b, Format{}, file)
	}
	run := func(name string, code func(i int) error) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(size))
			for b.Loop() {
				for i := range files {
					if err := code(i); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
	run("Split", func(i int) error {
		_, err := containertest.Split(Format{}, files[i], false)
		return err
	})
	run("Join", func(i int) error {
		return Format{}.Join(io.Discard, parts[i], container.NewAllowance(containertest.Plenty))
	})
}

func readAll(t testing.TB, dir string) (files [][]byte) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		file, readErr := os.ReadFile(filepath.Join(dir, e.Name()))
		files, err = append(files, file), errors.Join(err, readErr)
	}
	if err != nil {
		t.Fatal(err)
	}
	return files
}
