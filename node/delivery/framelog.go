package delivery

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"sync"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/internal/wake"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/inbox"
)

const (
	frameHeaderSize = 5

	// A file of up to smallFile bytes is too short to resume, so its frames stay
	// off the card, as long as those of all such files fit in frameMemory.
	smallFile   = codec.MaxFrame
	frameMemory = 16 << 20
)

func frameHeader(f codec.Frame) []byte {
	return binary.BigEndian.AppendUint32([]byte{byte(f.Kind)}, uint32(len(f.Data)))
}

// A frameLog stands between the network and the decoder, so that neither waits
// for the other. On disk it is also what a later attempt resumes from.
type frameLog struct {
	file  *inbox.Partial // nil if the log is in memory
	limit int64
	grown wake.Signal

	mu       sync.Mutex
	frames   []codec.Frame // those not yet read, if in memory
	size     int64
	finished bool

	read int64 // belongs to the decoder
}

// codedLimit is more than any sensible coding of a file takes. Past it, the
// sender is better off sending the file's own bytes.
func codedLimit(size int64) int64 { return size + size/4 + 16<<10 }

// scan finds the whole frames that earlier attempts left. The file is not
// synced, so its end may be torn or zeroed; the sender checks all the rest.
func (l *frameLog) scan() *peerv1.Held {
	held := new(peerv1.Held)
	if l.file == nil || l.file.Size() == 0 {
		return held
	}
	r, sum := bufio.NewReader(io.NewSectionReader(l.file, 0, l.file.Size())), sha256.New()
	buf := make([]byte, frameHeaderSize+codec.MaxFrame)
	for {
		header := buf[:frameHeaderSize]
		if _, err := io.ReadFull(r, header); err != nil {
			break
		}
		n := binary.BigEndian.Uint32(header[1:])
		if n > codec.MaxFrame || bytes.Count(header, []byte{0}) == frameHeaderSize {
			break
		}
		record := buf[:frameHeaderSize+n]
		if _, err := io.ReadFull(r, record[frameHeaderSize:]); err != nil {
			break
		}
		sum.Write(record)
		held.Frames++
		l.size += int64(len(record))
	}
	held.Digest = sum.Sum(nil)
	return held
}

// begin keeps what scan found, or nothing.
func (l *frameLog) begin(resume bool) error {
	if !resume {
		l.size = 0
	}
	if l.file == nil || l.file.Size() == l.size {
		return nil
	}
	return l.file.Truncate(l.size)
}

func (l *frameLog) length() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.size
}

func (l *frameLog) append(f codec.Frame) error {
	n := int64(frameHeaderSize + len(f.Data))
	if l.length()+n > l.limit {
		return refuse(peerv1.Reason_REASON_UNDECODABLE, "the coded stream is much longer than the file")
	}
	if l.file != nil {
		if err := l.file.Append(append(frameHeader(f), f.Data...)); err != nil {
			return err
		}
	}
	l.change(func() {
		l.size += n
		if l.file == nil {
			l.frames = append(l.frames, f)
		}
	})
	return nil
}

// finish says that no more frames will come.
func (l *frameLog) finish() { l.change(func() { l.finished = true }) }

func (l *frameLog) change(f func()) {
	l.mu.Lock()
	f()
	l.mu.Unlock()
	l.grown.Raise()
}

// next waits for the next frame.
func (l *frameLog) next(ctx context.Context) (f codec.Frame, err error) {
	for {
		l.mu.Lock()
		ready, finished := l.read < l.size, l.finished
		if ready && l.file == nil {
			f, l.frames = l.frames[0], l.frames[1:]
		}
		l.mu.Unlock()
		if ready {
			break
		}
		if finished {
			return f, codec.ErrCorrupt
		}
		select {
		case <-l.grown:
		case <-ctx.Done():
			return f, context.Cause(ctx)
		}
	}
	if l.file != nil {
		f, err = l.readFrame()
	}
	l.read += int64(frameHeaderSize + len(f.Data))
	return f, err
}

func (l *frameLog) readFrame() (codec.Frame, error) {
	r := io.NewSectionReader(l.file, l.read, frameHeaderSize+codec.MaxFrame)
	var header [frameHeaderSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return codec.Frame{}, err
	}
	f := codec.Frame{Kind: codec.Kind(header[0]), Data: make([]byte, min(binary.BigEndian.Uint32(header[1:]), codec.MaxFrame))}
	_, err := io.ReadFull(r, f.Data)
	return f, err
}
