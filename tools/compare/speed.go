package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
)

// times are those of coding one way and the other.
type times struct{ encode, decode time.Duration }

func (t *times) add(u times) { t.encode, t.decode = t.encode+u.encode, t.decode+u.decode }

func (t *times) keepBest(u times) {
	t.encode, t.decode = min(t.encode, u.encode), min(t.decode, u.decode)
}

// timeCodec codes a file in memory, on so many cores, and returns the best of some rounds.
func timeCodec(file []byte, cores, rounds int) (t times) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
	var frames []codec.Frame
	t.encode = fastest(rounds, func() time.Duration {
		frames = nil
		return elapsed(func() {
			result := must(codec.Encode(context.Background(), container.InMemory(file), codec.EncodeOptions{}, func(f codec.Frame) error {
				frames = append(frames, f)
				return nil
			}))
			if result.Route == codec.RouteBytes {
				panic("the image went as bytes: " + result.Reason)
			}
		})
	})
	out := bytes.NewBuffer(slices.Clone(file))
	t.decode = fastest(rounds, func() time.Duration {
		out.Reset()
		left := frames
		return elapsed(func() {
			must(codec.Decode(context.Background(), out, func() (f codec.Frame, _ error) {
				f, left = left[0], left[1:]
				return f, nil
			}, codec.DecodeOptions{}))
		})
	})
	if !bytes.Equal(out.Bytes(), file) {
		panic("the file came back changed")
	}
	return t
}

// jpegXL builds a program around libjxl, and returns a function that codes a file with it.
func (b *bench) jpegXL() func(path string, effort, rounds int) (int64, times) {
	program := filepath.Join(b.work, "jxl")
	run("gcc", "-O2", "-o", program, "tools/compare/c/jxl.c", "-ljxl")
	version, _ := run(program)
	fmt.Printf("\n%s", version)
	return func(path string, effort, rounds int) (size int64, t times) {
		out, _ := run(program, path, fmt.Sprint(effort), fmt.Sprint(rounds))
		must(fmt.Sscan(string(out), &size, &t.encode, &t.decode))
		return size, t
	}
}

func (b *bench) speed() {
	const rounds = 3
	jpegXL := b.jpegXL()
	header("One core, MB/s of input", "edged", "JPEG XL effort 7", "ratio", "effort 3", "ratio")
	for _, set := range []string{"photo", "bossbase", "camera"} {
		dir := b.set(set)
		if set == "photo" {
			dir = b.samples(set)
		}
		var ours, seven, three times
		for _, path := range files(dir) {
			ours.add(timeCodec(must(os.ReadFile(path)), 1, rounds))
			_, t := jpegXL(path, 7, rounds)
			seven.add(t)
			_, t = jpegXL(path, 3, rounds)
			three.add(t)
		}
		line := func(way string, ours, seven, three time.Duration) {
			rate := func(t time.Duration) float64 { return float64(size(files(dir)...)) / 1e6 / t.Seconds() }
			row("%s, %s | %.1f | %.1f | %.2f | %.1f | %.2f", set, way, rate(ours), rate(seven), rate(ours)/rate(seven), rate(three), rate(ours)/rate(three))
		}
		line("encode", ours.encode, seven.encode, three.encode)
		line("decode", ours.decode, seven.decode, three.decode)
	}
}

func (b *bench) scaling() {
	header("Image", "encode, one core", "decode, one core", "encode on two", "decode on two")
	small := timeCodec(b.mosaic("bossbase", 256, 256), 1, 51)
	row("256×256 grey | %.1f ms | %.1f ms | |", small.encode.Seconds()*1e3, small.decode.Seconds()*1e3)
	for _, shape := range [][2]int{{2000, 2000}, {8000, 5000}} {
		file, megapixels := b.mosaic("photo", shape[0], shape[1]), float64(shape[0]*shape[1])/1e6
		// Taking turns and keeping the best leaves out what a shared host adds.
		one, two := timeCodec(file, 1, 1), timeCodec(file, 2, 1)
		for range 5 {
			one.keepBest(timeCodec(file, 1, 1))
			two.keepBest(timeCodec(file, 2, 1))
		}
		row("%.0f megapixels RGB | %.0f ms a megapixel | %.0f ms a megapixel | %.2f × | %.2f ×", megapixels,
			one.encode.Seconds()*1e3/megapixels, one.decode.Seconds()*1e3/megapixels,
			one.encode.Seconds()/two.encode.Seconds(), one.decode.Seconds()/two.decode.Seconds())
	}
}
