package main

import (
	"crypto/rand"
	"fmt"
	"image/jpeg"
	"io"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/image/tiff"

	"github.com/edged/edged/sim/wire"
)

func noise(p []byte) { must(rand.Read(p)) }

func (b *bench) file(name string, data []byte) string {
	path := filepath.Join(b.folder(), name)
	check(os.WriteFile(path, data, 0o600))
	return path
}

// sizes counts all that passes between two daemons, with their handshake.
func (b *bench) sizes() {
	jpegXL := b.jpegXL()
	header("Set", "files", "edged", "JPEG XL effort 7", "ratio", "rsync -z", "ratio")
	viaRsync := b.link(b.rsyncServer(), wire.Options{})
	for _, set := range []string{"text", "bossbase", "medical", "camera", "photo"} {
		dir, forJPEGXL := b.set(set), b.set(set)
		if set != "camera" {
			forJPEGXL = b.samples(set)
		}
		if set == "photo" {
			dir, set = forJPEGXL, "photo, as PPM"
		}
		var jxl int64
		for _, path := range files(forJPEGXL) {
			coded, _ := jpegXL(path, 7, 1)
			jxl += coded
		}
		sender, _, l := b.pair(&wire.Options{})
		sender.send(dir)
		ours, theirs := l.total(), viaRsync.count(func() { rsync(dir, viaRsync.address, "-z") })
		row("%s | %d | %d | %d | %.3f | %d | %.3f", set, size(files(dir)...), ours, jxl, float64(ours)/float64(jxl), theirs, float64(ours)/float64(theirs))
	}
}

// lossy sends the scans at each fidelity that changes samples.
func (b *bench) lossy() {
	header("Fidelity", "files", "edged")
	sender, _, l := b.pair(&wire.Options{}, "--references=false") // the same files go each time
	sender.send(b.file("opens the connection", nil))
	for _, flags := range [][]string{{"text", "--max-error", "4"}, {"bounded", "--max-error", "2"}, {"latent"}} {
		cost := l.count(func() { sender.send(b.set("text"), append([]string{"--fidelity"}, flags...)...) })
		row("text, `--fidelity %s` | %d | %d", strings.Join(flags, " "), size(files(b.set("text"))...), cost)
	}
}

// large sends pictures that do not fit in a small board's memory.
func (b *bench) large() {
	header("Pictures", "each memory setting, MiB", "files", "edged", "sender's peak, MB", "receiver's")
	line := func(name, dir string, setting int) {
		sender, receiver := b.daemon(memorySettings(setting)), b.daemon(memorySettings(setting))
		l := b.link(receiver.Listen, wire.Options{})
		introduce(sender, receiver, l.address)
		sender.send(dir)
		row("%s | %d | %d | %d | %.0f | %.0f", name, setting, size(files(dir)...), l.total(), sender.megabytes("VmHWM"), receiver.megabytes("VmHWM"))
		b.cleanUp()
	}
	burst, scan := b.folder(), b.folder()
	for n := range 4 {
		m, grain := b.photograph(6720, 4480), mathrand.NewPCG(uint64(n), 1)
		for i, v := range m.Pix {
			m.Pix[i] = uint8(min(int(v)+int(grain.Uint64()%4), 255))
		}
		save(filepath.Join(burst, fmt.Sprint(n, ".jpg")), func(w io.Writer) error { return jpeg.Encode(w, m, &jpeg.Options{Quality: 93}) })
	}
	line("a burst of four JPEGs of 30 megapixels", burst, 64)
	save(filepath.Join(scan, "scan.tif"), func(w io.Writer) error { return tiff.Encode(w, b.photograph(5000, 7000), nil) })
	line("an uncompressed TIFF of 35 megapixels", scan, 64)
	line("the same", scan, 1024)
}

func (b *bench) links() {
	header("Until the last receipt", "edged", "rsync --fsync", "ratio")
	server := b.rsyncServer()
	line := func(name string, ours, theirs time.Duration) {
		row("%s | %.2f s | %.2f s | %.2f", name, ours.Seconds(), theirs.Seconds(), ours.Seconds()/theirs.Seconds())
	}

	slow := wire.Options{Bandwidth: 10e6 / 8}
	sender, _, _ := b.pair(&slow, "--references=false")
	viaRsync := b.link(server, slow)
	text := elapsed(func() { sender.send(b.set("text")) })
	line("text at 10 Mbit/s, rsync with -z", text, elapsed(func() { rsync(b.set("text"), viaRsync.address, "-z") }))

	many := b.meterFrames(1000)
	sender, _, _ = b.pair(nil, "--coding=false")
	// They take turns, so that both meet the same disk and the same neighbours.
	var ours, theirs []time.Duration
	for range 15 {
		ours = append(ours, elapsed(func() { sender.send(many) }))
		theirs = append(theirs, elapsed(func() { rsync(many, server) }))
	}
	line("1,000 JPEGs of 25 KB on loopback, coding off", median(ours), median(theirs))

	far, some := wire.Options{Bandwidth: 2e6 / 8, Delay: 300 * time.Millisecond}, b.meterFrames(200)
	sender, _, l := b.pair(&far, "--references=false")
	sender.send(b.file("opens the connection", nil))
	l.out.Store(0)
	took := elapsed(func() { sender.send(some) })
	line("200 of them at 2 Mbit/s and 600 ms", took, elapsed(func() { rsync(some, b.link(server, far).address) }))
	row("the share of that link that edged fills | %.0f%% | |", 100*float64(l.out.Load())/took.Seconds()/float64(far.Bandwidth))
}
