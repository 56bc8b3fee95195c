package scene

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/edged/edged/codec/container"
)

func together(n int, work func(int)) {
	var running sync.WaitGroup
	for i := range n {
		running.Go(func() { work(i) })
	}
	running.Wait()
}

func rasterOfFunc(s container.Shape, at func(x, y, c int) int) Picture {
	r := container.RasterIn(nil, s)
	for i := range int(s.Samples()) {
		r.Set(i, uint16(at(i/s.Channels%s.Width, i/s.Channels/s.Width, i%s.Channels)&s.Max()))
	}
	return Picture{Raster: r}
}

// anyValue is mostly small, and now and then at either end of its range.
func anyValue(rng *rand.Rand, most int) int {
	return []int{0, 0, rng.IntN(3) - 1, rng.IntN(2*most+1) - most, most, -most}[rng.IntN(6)]
}

func anyGrids(rng *rand.Rand) (grids []container.Grid) {
	cols, rows := 1+rng.IntN(9), 1+rng.IntN(4)
	for range 1 + rng.IntN(4) {
		h, v := 1+rng.IntN(4)*rng.IntN(2), 1+rng.IntN(4)*rng.IntN(2)
		grids = append(grids, container.Grid{Cols: cols * h, Rows: rows * v, H: h, V: v})
	}
	return grids
}

// anySpectrum has blocks of up to longest AC coefficients.
func anySpectrum(rng *rand.Rand, grids []container.Grid, longest int) (p Picture) {
	for _, g := range grids {
		c := container.Component{Grid: g, AC: g.NewAC(nil)}
		for k := range c.Steps {
			c.Steps[k] = uint16(1 + rng.IntN(2047)>>rng.IntN(12))
		}
		for i := range g.Cols * g.Rows {
			block := make([]int16, 1+rng.IntN(longest+1)*rng.IntN(2))
			for k := range block {
				block[k] = int16(anyValue(rng, 2047/int(c.Steps[k])))
			}
			for len(block) > 1 && block[len(block)-1] == 0 {
				block = block[:len(block)-1]
			}
			c.DC, block[0] = append(c.DC, block[0]), int16(len(block)-1)
			c.AC.Set(i/g.Cols, append(c.AC.Row(i/g.Cols), block...))
		}
		p.Spectrum = append(p.Spectrum, c)
	}
	return p
}

// roundTrip returns the next scene, through its stored form, and the bytes that p took.
func roundTrip(t *testing.T, s *Scene, p Picture, way Way) (*Scene, int) {
	t.Helper()
	streams, next := s.Encode(p, way, InTurn, Storage{})
	got, learnt, err := s.Decode(streams, way, p.Numbers(), together, Storage{})
	if err != nil || !reflect.DeepEqual(got, p) || !slices.EqualFunc(blocksOf(learnt), blocksOf(next), bytes.Equal) {
		t.Fatalf("%+v by way %d: the picture or the next scene differs: %v", s.Layout, way, err)
	}
	if most := s.Need(way, p.Numbers(), false).Next; next.Size() > most {
		t.Errorf("%+v: the next scene has %d bytes, and Need said %d", s.Layout, next.Size(), most)
	}
	if next, err = fromBlocks(blocksOf(next)); err != nil {
		t.Fatal(err)
	}
	size := 0
	for _, stream := range streams {
		size += int(stream.Size())
	}
	return next, size
}

func firstIn(p Picture, way Way) *Scene { return newDesk(Storage{}).in(First(p, nil, Storage{}), way) }

func blocksOf(s *Scene) (blocks [][]byte) {
	var all bytes.Buffer
	for s.WriteBlocks(&all); all.Len() > 0; {
		n, _ := binary.ReadUvarint(&all)
		blocks = append(blocks, all.Next(int(n)))
	}
	return blocks
}

func fromBlocks(blocks [][]byte) (*Scene, error) {
	var all []byte
	for _, b := range blocks {
		all = append(binary.AppendUvarint(all, uint64(len(b))), b...)
	}
	return ReadBlocks(bufio.NewReader(bytes.NewReader(all)), len(blocks), nil)
}

func TestAnyRasterRoundTrips(t *testing.T) {
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 1))
		shape := container.Shape{Width: 1 + rng.IntN(40)>>rng.IntN(5), Height: 1 + rng.IntN(40)>>rng.IntN(5), Channels: 1 + rng.IntN(4), Depth: 1 + rng.IntN(16)}
		picture := func() Picture {
			unused, flat := rng.IntN(2)*rng.IntN(16), rng.IntN(40)
			return rasterOfFunc(shape, func(x, _, _ int) int { return anyValue(rng, shape.Max()) * int(oneIf(x >= flat)) << unused })
		}
		s := First(picture(), nil, Storage{})
		for range 4 {
			s, _ = roundTrip(t, s, picture(), Predicted+Way(rng.IntN(2)))
		}
	}
}

func TestAnySpectrumRoundTrips(t *testing.T) {
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 2))
		grids := anyGrids(rng)
		s := First(anySpectrum(rng, grids, 63), nil, Storage{})
		for range 3 {
			s, _ = roundTrip(t, s, anySpectrum(rng, grids, 63), Predicted)
		}
	}
}

func TestPicturesOfSeveralBandsAndTilesRoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 3))
	raster := func() Picture {
		return rasterOfFunc(container.Shape{Width: tileWidth + 3, Height: 2*minBandSamples/tileWidth + 1, Channels: 1, Depth: 8}, func(x, y, _ int) int { return x + y/3 + rng.IntN(3) })
	}
	spectrum := func() Picture {
		return anySpectrum(rng, []container.Grid{{Cols: 600, Rows: 2 * (minBandBlocks/600 + 1), H: 1, V: 2}}, 1)
	}
	for _, picture := range []func() Picture{raster, spectrum} {
		s := First(picture(), nil, Storage{})
		if roundTrip(t, s, picture(), Predicted); s.Streams(Predicted) != 3 {
			t.Errorf("%+v has %d streams, want a plan and two bands", s.Layout, s.Streams(Predicted))
		}
	}
}

func TestMotionAndUnusedBitsCostLittle(t *testing.T) {
	cost := func(depth, shift int) int {
		frame := func(n int) Picture {
			grain := rand.NewPCG(5, uint64(n))
			return rasterOfFunc(container.Shape{Width: 128, Height: 96, Channels: 1, Depth: depth}, func(x, y, _ int) int {
				x += n * shift
				fixed := int(rand.NewPCG(uint64(x), uint64(y)).Uint64() % 16)
				return (x*x/9%400 + y*y/7%300 + 4*fixed + int(grain.Uint64()%3)) << (depth - 12)
			})
		}
		_, size := roundTrip(t, First(frame(0), nil, Storage{}), frame(1), Predicted)
		return size
	}
	if plain, moved, wide := cost(12, 0), cost(12, 2), cost(16, 0); moved > plain*3/2 || wide > plain*11/10 {
		t.Errorf("a still picture takes %d bytes, a moved one %d, and one in 16 bits %d", plain, moved, wide)
	}
}

func TestCoefficientsOutOfRangeAreNotCodable(t *testing.T) {
	for name, spoil := range map[string]func(c *container.Component){
		"DC":   func(c *container.Component) { c.DC[0] = -2048 },
		"AC":   func(c *container.Component) { c.AC.Set(0, []int16{2, 0, 2048}) },
		"step": func(c *container.Component) { c.Steps[9] = 2048 },
	} {
		p := anySpectrum(rand.New(rand.NewPCG(1, 4)), []container.Grid{{Cols: 1, Rows: 1, H: 1, V: 1}}, 63)
		before := p.Codable(MaxSize)
		if spoil(&p.Spectrum[0]); !before || p.Codable(MaxSize) {
			t.Errorf("%s: codable before %v, and after %v", name, before, p.Codable(MaxSize))
		}
	}
}

func TestPriorsFitTheNets(t *testing.T) {
	if want := 2 * (weightCount(rasterNets) + weightCount(spectrumNets)); len(embeddedPriors) != want {
		t.Errorf("priors.bin has %d bytes, want %d", len(embeddedPriors), want)
	}
}

func TestTrainingBeatsRandomWeights(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 5))
	frame := func() Picture {
		return rasterOfFunc(container.Shape{Width: 48, Height: 48, Channels: 1, Depth: 8}, func(x, y, _ int) int { return x*y%99 + rng.IntN(20) })
	}
	cost := func(weights []int16) int {
		s := firstIn(frame(), Predicted)
		s.weights = s.priorsIn(weights)
		_, size := roundTrip(t, s, frame(), Predicted)
		return size
	}
	trained := Train(30, func() []Picture { return []Picture{frame(), frame(), frame()} })
	if before, after := cost(randomWeights(rng)), cost(trained); after > before*9/10 {
		t.Errorf("a picture takes %d bytes before training, and %d after", before, after)
	}
}

// FuzzScene damages one block of a stored scene. If that is still accepted, it
// must code exactly, and must survive a forged stream.
func FuzzScene(f *testing.F) {
	rng := rand.New(rand.NewPCG(1, 6))
	raster := rasterOfFunc(container.Shape{Width: 20, Height: 18, Channels: 2, Depth: 11}, func(x, y, c int) int { return x*y + c })
	spectrum := anySpectrum(rng, []container.Grid{{Cols: 4, Rows: 2, H: 2, V: 1}, {Cols: 2, Rows: 2, H: 1, V: 1}}, 20)
	scenes := []*Scene{First(raster, nil, Storage{}), firstIn(raster, Predicted), firstIn(raster, Drawn), First(spectrum, nil, Storage{})}
	for i := range 60 {
		noise := make([]byte, 1+rng.IntN(400)>>rng.IntN(9))
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(noise)
		f.Add(uint8(i), uint8(i/4), uint16(rng.IntN(60)), noise)
	}
	f.Fuzz(func(t *testing.T, which, block uint8, at uint16, patch []byte) {
		sound := scenes[int(which)%len(scenes)]
		blocks := blocksOf(sound)
		b := &blocks[int(block)%len(blocks)]
		*b = slices.Clone(*b)
		copy((*b)[min(int(at), len(*b)):], patch)
		s, err := fromBlocks(blocks)
		if err != nil {
			return
		}
		for way := Predicted; s.Allows(way); way++ {
			_, _, _ = s.Decode(slices.Repeat([]*io.SectionReader{container.InMemory(patch)}, s.Streams(way)), way, s.MaxNumbers(), InTurn, Storage{})
			if s.Layout == sound.Layout {
				roundTrip(t, s, map[bool]Picture{false: raster, true: spectrum}[s.IsSpectrum()], way)
			}
		}
	})
}
