package main

import (
	"bytes"
	"fmt"
	"image/jpeg"
	"image/png"
	"io"
	"math/rand/v2"
	"path/filepath"

	"golang.org/x/image/tiff"

	"github.com/edged/edged/sim/wire"
)

// bands sends pictures that, with their references, are larger than the memory settings.
func (b *bench) bands() {
	header("One way", "each setting, MiB", "files, bytes", "on the wire", "sender's peak, MB", "receiver's")
	burst, tiffs, pngs := b.folder(), b.folder(), b.folder()
	for n := range uint64(4) {
		m, grain := b.photograph(6720, 4480), rand.NewPCG(n, 1)
		for i, v := range m.Pix {
			m.Pix[i] = uint8(min(int(v)+int(grain.Uint64()%4), 255))
		}
		save(filepath.Join(burst, fmt.Sprint(n, ".jpg")), func(w io.Writer) error { return jpeg.Encode(w, m, &jpeg.Options{Quality: 93}) })
	}
	m := b.photograph(5000, 7000)
	save(filepath.Join(tiffs, "large.tif"), func(w io.Writer) error { return tiff.Encode(w, m, nil) })
	save(filepath.Join(pngs, "large.png"), func(w io.Writer) error { return (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(w, m) })
	for _, load := range []struct {
		name, dir string
		settings  []int
	}{
		{"a camera trap by day and night", b.sequence("trap-peru-a"), []int{32, 64}},
		{"a burst of four JPEGs of 30 megapixels", burst, []int{32, 64}},
		{"an uncompressed TIFF of 35 megapixels", tiffs, []int{32, 64, 1024}},
		{"the same as PNG", pngs, []int{64}},
	} {
		for _, setting := range load.settings {
			sender, receiver := b.daemon(memorySettings(setting)), b.daemon(memorySettings(setting))
			l := b.link(receiver.Listen, wire.Options{})
			receiver.ctl("peer", "add", "sender", sender.ID)
			sender.ctl("peer", "add", "receiver", receiver.ID, l.address)
			var total int64
			for _, path := range files(load.dir) {
				total += size(path)
			}
			var out []byte
			cost := l.count(func() { out = sender.send(load.dir) })
			if bytes.Contains(out, []byte("memory")) {
				fmt.Printf("%s", out)
			}
			row("%s | %d | %d | %d | %.0f | %.0f", load.name, setting, total, cost, sender.megabytes("VmHWM"), receiver.megabytes("VmHWM"))
			b.cleanUp()
		}
	}
}
