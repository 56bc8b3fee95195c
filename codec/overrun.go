package codec

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"
)

// ErrOverrun says that coding a file took so long that it is taken to be stuck.
// The file can still go as its own bytes.
var ErrOverrun = errors.New("coding it as an image took too long")

// A file may be worked on for a fixed time, and longer for each of its bytes and
// samples. An ARMv6 board needs less than a tenth of that.
const (
	leastTime     = 15 * time.Minute
	timePerByte   = 2 * time.Millisecond
	timePerSample = 100 * time.Microsecond
	mostTime      = 7 * 24 * time.Hour
)

// A timeLimit ends a call that has worked for too long. Waiting for memory, for
// a core or for the link does not count. A nil one never does.
type timeLimit struct {
	left atomic.Int64 // nanoseconds
	stop context.CancelCauseFunc
}

// allow adds the time for n things.
func (l *timeLimit) allow(n int64, each time.Duration) {
	if l != nil {
		l.left.Add(min(n, int64(mostTime/each)) * int64(each))
	}
}

// count runs work, and takes its time from the limit.
func (l *timeLimit) count(work func()) {
	if l == nil {
		work()
		return
	}
	start, timer := time.Now(), time.AfterFunc(time.Duration(l.left.Load()), func() { l.stop(ErrOverrun) })
	defer timer.Stop()
	work()
	if l.left.Add(-int64(time.Since(start))) < 0 {
		l.stop(ErrOverrun)
	}
}

// untilDone returns a file that fails once ctx has ended, which stops whatever parses it.
func untilDone(ctx context.Context, file *io.SectionReader) *io.SectionReader {
	return io.NewSectionReader(contextFile{ctx, file}, 0, file.Size())
}

type contextFile struct {
	ctx  context.Context
	file io.ReaderAt
}

func (f contextFile) ReadAt(p []byte, at int64) (int, error) {
	if err := f.ctx.Err(); err != nil {
		return 0, err
	}
	return f.file.ReadAt(p, at)
}
