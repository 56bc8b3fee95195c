package unattended_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// A ledger makes files that all differ, and holds the daemons to what they said of each.
type ledger struct {
	t      *testing.T
	source *rand.ChaCha8
	*rand.Rand
	byHash map[[sha256.Size]byte]*item
	byPath map[string]*item
}

type item struct {
	path     string
	accepted bool // it must arrive; otherwise it may
	arrived  int
}

func newLedger(t *testing.T) *ledger {
	source := rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, *seed)))
	return &ledger{t: t, source: source, Rand: rand.New(source), byHash: map[[sha256.Size]byte]*item{}, byPath: map[string]*item{}}
}

// noise is content that no coding shrinks.
func (l *ledger) noise(size int) []byte {
	b := make([]byte, size)
	_, _ = l.source.Read(b)
	return b
}

// picture is a grey PGM of soft shading with a little grain.
func (l *ledger) picture(side int) []byte {
	b := fmt.Appendf(nil, "P5\n%d %d\n255\n", side, side)
	for i := range side * side {
		b = append(b, byte(i%side*200/side+l.IntN(16)))
	}
	return b
}

// png is such a picture in a format whose end shows, so that a watch need not wait long.
func (l *ledger) png(side int) []byte {
	pgm, img := l.picture(side), image.NewGray(image.Rect(0, 0, side, side))
	img.Pix = pgm[len(pgm)-side*side:]
	var b bytes.Buffer
	check(l.t, png.Encode(&b, img))
	return b.Bytes()
}

// expect enters content that will be at path.
func (l *ledger) expect(path string, content []byte) *item {
	it := &item{path: path}
	l.byHash[sha256.Sum256(content)], l.byPath[path] = it, it
	return it
}

// put writes a file into dir.
func (l *ledger) put(dir string, content []byte) *item {
	l.t.Helper()
	it := l.expect(filepath.Join(dir, fmt.Sprintf("f%05d", len(l.byHash))), content)
	write(l.t, it.path, content)
	return it
}

// accept notes which files the output of send has promised to deliver.
func (l *ledger) accept(lines []line) {
	for _, line := range lines {
		if line["status"] == "queued" || line["status"] == "delivered" {
			l.byPath[line["file"].(string)].accepted = true
		}
	}
}

// collect takes the files out of an inbox, as a consumer would. So a second
// copy cannot be avoided by finding the first.
func (l *ledger) collect(hub *daemon) {
	l.t.Helper()
	for _, path := range filesIn(hub.path("inbox")) {
		it := l.byHash[sha256.Sum256(read(l.t, path))]
		if it == nil {
			l.t.Fatalf("%s is none of the files that were sent", path)
		}
		if it.arrived++; it.arrived > 1 {
			l.t.Fatalf("%s arrived twice", it.path)
		}
		check(l.t, os.Remove(path))
	}
}

// balance waits until cam has sent everything, checks that all it accepted has
// arrived, and returns how many files that is.
func (l *ledger) balance(cam, hub *daemon) (accepted int) {
	l.t.Helper()
	cam.drain()
	l.collect(hub)
	for _, it := range l.byHash {
		if !it.accepted {
			continue
		}
		if accepted++; it.arrived == 0 {
			l.t.Fatalf("%s was accepted and is lost", it.path)
		}
	}
	return accepted
}
