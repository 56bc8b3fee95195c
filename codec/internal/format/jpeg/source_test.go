package jpeg

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/edged/edged/codec/container"
	ct "github.com/edged/edged/codec/internal/format/containertest"
)

// long returns a file that is too long to be read at once.
func long(file []byte) []byte { return append(bytes.Clone(file), make([]byte, wholeFile)...) }

func TestAFileThatIsReadInStretchesIsCodedAsOneThatIsWhole(t *testing.T) {
	thumbnail := design{width: 40, height: 30, sampling: colour, depth: 5}.generate(t, seeded(1))
	for i, d := range []design{
		{sampling: colour, inside: thumbnail},
		{sampling: colour, interval: 3, oddPads: true, separate: true},
		{sampling: colour, progressive: true, oddRuns: true},
	} {
		d.width, d.height, d.depth = 100, 4800, 14
		file := d.generate(t, seeded(uint64(i)))
		whole, err := ct.Split(Format{}, file, false)
		if err != nil || len(file) < 2*leastRead || len(file) > wholeFile {
			t.Fatalf("design %d has %d bytes: %v", i, len(file), err)
		}
		if p := ct.Exact(t, Format{}, long(file)); !bytes.Equal(p.Coded, whole.Coded) {
			t.Errorf("design %d is coded in another way", i)
		}
	}
}

func TestWhatIsSoundInALongSloppyFileIsCoded(t *testing.T) {
	file := sloppy(t, seeded(1), design{width: 120, height: 100, sampling: colour, depth: 6, interval: 4}, "noise")
	if p := ct.Exact(t, Format{}, long(file)); len(p.Rest) > wholeFile+len(file)/4 {
		t.Errorf("%d of %d bytes are carried", len(p.Rest)-wholeFile, len(file))
	}
}

// A failingFile fails its nth read.
type failingFile struct {
	io.ReaderAt
	n int
}

func (f *failingFile) ReadAt(p []byte, at int64) (int, error) {
	if f.n--; f.n == 0 {
		return 0, io.ErrClosedPipe
	}
	return f.ReaderAt.ReadAt(p, at)
}

func TestAnyReadThatFailsFailsTheSplit(t *testing.T) {
	data := long(design{width: 64, height: 64, sampling: colour, depth: 6}.generate(t, seeded(1)))
	for n := 1; ; n++ {
		file := &failingFile{bytes.NewReader(data), n}
		_, err := Format{}.Split(io.NewSectionReader(file, 0, int64(len(data))), container.Options{}, container.NewAllowance(ct.Plenty))
		if file.n > 0 && err == nil && n > 2 {
			return
		}
		if !errors.Is(err, io.ErrClosedPipe) {
			t.Fatalf("if read %d fails, Split says %v", n, err)
		}
	}
}
