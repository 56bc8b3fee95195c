package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/image/tiff"
)

func (b *bench) memory() {
	header("Resident memory, MB", "sender", "receiver")
	huge := must(os.Create(filepath.Join(b.folder(), "huge")))
	must(io.CopyN(huge, rand.Reader, 2e9))
	check(huge.Close())
	for _, load := range [][2]string{
		{"idle, connected", b.file("empty", nil)},
		{"peak for 2000×2000 RGB", b.file("large.ppm", b.mosaic("photo", 2000, 2000))},
		{"peak for the set text", b.set("text")},
		{"peak for a file of 2 GB", huge.Name()},
	} {
		sender, receiver, _ := b.pair(nil)
		sender.send(load[1])
		row("%s | %.0f | %.0f", load[0], sender.megabytes("VmHWM"), receiver.megabytes("VmHWM"))
		b.cleanUp()
	}
	sender, receiver := b.daemon(memorySettings(64)), b.daemon(memorySettings(64))
	introduce(sender, receiver, receiver.Listen)
	sender.send(b.sequence("trap-peru-a"))
	row("peak for trap-peru-a, with each setting at 64 MiB | %.0f | %.0f", sender.megabytes("VmHWM"), receiver.megabytes("VmHWM"))
	b.cleanUp()
	b.bounds()
}

// bounds has two daemons send each other the same files at once.
func (b *bench) bounds() {
	header("Both ways at once, MB", "each setting, MiB", "coded as images", "peak", "the settings plus 40")
	large, small, flat := b.folder(), b.folder(), b.folder()
	b.photographs(large, 8000, 6000)
	b.photographs(small, 4000, 3000)
	b.photographs(small, 2560, 1900)
	b.photographs(small, 2300, 1600)
	for i := range 3 {
		grey := image.NewRGBA(image.Rect(0, 0, 7000, 7000))
		copy(grey.Pix, bytes.Repeat([]byte{byte(i), 99, 200, 255}, 7000*7000))
		save(filepath.Join(flat, fmt.Sprint(i, ".png")), func(w io.Writer) error { return png.Encode(w, grey) })
	}
	for _, load := range []struct {
		name, dir string
		setting   int
	}{
		{"JPEG, PNG and TIFF of 48 megapixels", large, 64}, // as in 256 MB
		{"the same of 12, 5 and 4 megapixels", small, 64},
		{"JPEG, PNG and TIFF of 48 megapixels", large, 320},
		{"three flat PNGs of 49 megapixels", flat, 256},
	} {
		settings := memorySettings(load.setting)
		ends := []*daemon{b.daemon(settings), b.daemon(settings)}
		for i, d := range ends {
			d.ctl("peer", "add", "receiver", ends[1-i].ID, ends[1-i].Listen)
		}
		var both sync.WaitGroup
		both.Go(func() { ends[1].send(load.dir) })
		out := ends[0].send(load.dir)
		both.Wait()
		n := len(files(load.dir))
		row("%s | %d | %d of %d | %.0f | %.0f", load.name, load.setting, n-bytes.Count(out, []byte(`:"bytes"`)), n,
			max(ends[0].megabytes("VmHWM"), ends[1].megabytes("VmHWM")), float64(2*load.setting<<20)/1e6+40)
		b.cleanUp()
	}
}

func memorySettings(mebibytes int) string {
	return fmt.Sprintf("send_memory = '%d MiB'\nreceive_memory = '%[1]d MiB'\n", mebibytes)
}

func (b *bench) photograph(width, height int) *image.RGBA {
	ppm, m := b.mosaic("photo", width, height), image.NewRGBA(image.Rect(0, 0, width, height))
	for i, samples := 0, ppm[len(ppm)-3*width*height:]; i < width*height; i++ {
		m.Pix[4*i+copy(m.Pix[4*i:], samples[3*i:3*i+3])] = 255
	}
	return m
}

// photographs writes a mosaic as JPEG, PNG and TIFF.
func (b *bench) photographs(dir string, width, height int) {
	name, m := filepath.Join(dir, fmt.Sprint(width)), b.photograph(width, height)
	save(name+".jpg", func(w io.Writer) error { return jpeg.Encode(w, m, &jpeg.Options{Quality: 90}) })
	save(name+".png", func(w io.Writer) error { return (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(w, m) })
	save(name+".tif", func(w io.Writer) error { return tiff.Encode(w, m, nil) })
}

func save(path string, write func(io.Writer) error) {
	file := must(os.Create(path))
	check(write(file))
	check(file.Close())
}
