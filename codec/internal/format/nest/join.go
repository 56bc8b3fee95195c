package nest

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"iter"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/rest"
)

const bufferSize = 32 << 10

// A joiner writes a file from the bytes of its spans, which are written to it,
// and from those between them.
type joiner struct {
	out     *bufio.Writer
	in      *rest.Reader
	unused  container.Parts
	between io.Reader
	blanks  bool // between has zeros where the spans were

	pieces       int64 // of this span, not yet begun
	prefix, size int64 // what is to come of this piece
	credit       int64 // how many made-up bytes may follow
}

func (f *format) joinSpans(w io.Writer, p *container.Parts, mem *container.Allowance) error {
	j := &joiner{out: bufio.NewWriterSize(w, bufferSize), in: rest.NewReader(p.Rest, rest.Nested), unused: *p}
	if p.Spilled != nil {
		if err := mem.Take(p.Spilled.Size()); err != nil {
			return err
		}
		j.unused.Coded = make([]byte, p.Spilled.Size())
		if _, err := io.ReadFull(p.CodedBytes(), j.unused.Coded); err != nil {
			return err
		}
	}
	if j.blanks = j.in.Int(1) == 1; j.blanks {
		parts := j.nextParts()
		need := j.in.Int(maxMemory)
		if err := cmp.Or(j.in.Err(), mem.Take(need)); err != nil {
			return err
		}
		outer := pull(func(w io.Writer) error { return f.Format.Join(w, parts, container.NewAllowance(need)) })
		defer outer.stop()
		j.between = outer
	} else {
		j.between = bytes.NewReader(j.in.Bytes())
	}
	for range j.in.Int(container.MaxRasters) {
		name, parts := string(j.in.Bytes()), j.nextParts()
		i := slices.IndexFunc(f.set.Formats, func(f container.Format) bool { return f.Name() == name })
		if j.pieces = j.in.Int(j.in.Len()); i < 0 || j.in.Err() != nil {
			return rest.ErrMismatch
		}
		start := mem.Taken()
		j.credit = maxPrefix
		if err := f.inner(f.set.Formats[i]).Join(j, parts, mem); err != nil {
			return err
		}
		mem.Release(start)
		if j.pieces+j.prefix+j.size > 0 {
			return rest.ErrMismatch
		}
	}
	if j.in.Err() != nil || j.in.Len() > 0 || len(j.unused.Rasters)+len(j.unused.Coded) > 0 {
		return rest.ErrMismatch
	}
	if _, err := io.Copy(j.out, j.between); err != nil {
		return err
	}
	return j.out.Flush()
}

func (j *joiner) nextParts() *container.Parts {
	u := &j.unused
	rasters, coded := j.in.Int(int64(len(u.Rasters))), j.in.Int(int64(len(u.Coded)))
	p := &container.Parts{Rasters: u.Rasters[:rasters:rasters], Coded: u.Coded[:coded:coded], Rest: j.in.Bytes()}
	u.Rasters, u.Coded = u.Rasters[rasters:], u.Coded[coded:]
	return p
}

// Write takes the bytes of the current span.
func (j *joiner) Write(b []byte) (int, error) {
	for left := b; len(left) > 0; {
		if j.prefix+j.size == 0 {
			if err := j.nextPiece(); err != nil {
				return 0, err
			}
		}
		dropped := min(j.prefix, int64(len(left)))
		kept := min(j.size, int64(len(left))-dropped)
		if _, err := j.out.Write(left[dropped:][:kept]); err != nil {
			return 0, err
		}
		if j.blanks {
			if _, err := io.CopyN(io.Discard, j.between, kept); err != nil {
				return 0, err
			}
		}
		j.prefix, j.size, left = j.prefix-dropped, j.size-kept, left[dropped+kept:]
	}
	return len(b), nil
}

func (j *joiner) nextPiece() error {
	if j.pieces--; j.pieces < 0 {
		return rest.ErrMismatch
	}
	prefix, gap, size := j.in.Int(j.credit), j.in.Int(maxMemory), j.in.Int(maxMemory)
	j.prefix, j.size, j.credit = prefix, size, j.credit-prefix+size
	_, err := io.CopyN(j.out, j.between, gap)
	return cmp.Or(j.in.Err(), err)
}

// A puller lets what a function writes be read, without a buffer between them.
type puller struct {
	next   func() ([]byte, bool)
	stop   func()
	unread []byte
	err    error
}

var errStopped = errors.New("nothing more is read")

type yielder func([]byte) bool

func (y yielder) Write(b []byte) (int, error) {
	if !y(b) {
		return 0, errStopped
	}
	return len(b), nil
}

func pull(write func(io.Writer) error) *puller {
	p := new(puller)
	p.next, p.stop = iter.Pull(func(yield func([]byte) bool) {
		stopped := false
		p.err = cmp.Or(write(yielder(func(b []byte) bool {
			stopped = stopped || !yield(b)
			return !stopped
		})), io.EOF)
	})
	return p
}

func (p *puller) Read(b []byte) (int, error) {
	for len(p.unread) == 0 && p.err == nil {
		p.unread, _ = p.next()
	}
	if len(p.unread) == 0 {
		return 0, p.err
	}
	n := copy(b, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}
