package delivery

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"sync/atomic"

	"github.com/edged/edged/codec"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/inbox"
)

// A file of up to smallFile bytes is too short to resume, so its frames stay
// off the card, as long as those of all such files fit in frameMemory.
const smallFile = codec.MaxFrame

// storedFrames holds what has come of a file until it is all there, so that the
// decoder never waits for the network. On disk it is also what a later attempt
// resumes from.
type storedFrames struct {
	file   *inbox.Partial // nil if the frames are in memory
	frames []codec.Frame
	limit  int64
	size   atomic.Int64 // with the frames' headers
	// pastLatents says that there is enough on disk for a preview.
	pastLatents atomic.Bool
}

// codedLimit is more than any sensible coding of a file takes. Past it, the
// sender is better off sending the file's own bytes.
func codedLimit(size int64) int64 { return size + size/4 + 16<<10 }

// scan finds the whole frames that earlier attempts left. The file is not
// synced, so its end may be torn or zeroed; the sender checks all the rest.
func (s *storedFrames) scan() *peerv1.Held { return s.scanUpTo(math.MaxUint64) }

// scanUpTo stops once the frames have so many bytes.
func (s *storedFrames) scanUpTo(bytes uint64) *peerv1.Held {
	held := new(peerv1.Held)
	if s.file == nil || s.file.Size() == 0 {
		return held
	}
	data, frames := sha256.New(), uint64(0)
	for next := s.readFile(s.file.Size()); held.Bytes < bytes; {
		f, err := next()
		if err != nil {
			break
		}
		data.Write(f.Data)
		frames++
		held.Bytes += uint64(len(f.Data))
	}
	s.size.Store(int64(held.Bytes + frames*frameHeaderSize))
	held.BytesDigest = data.Sum(nil)
	return held
}

// begin keeps what scan found, or nothing.
func (s *storedFrames) begin(resume bool) error {
	if !resume {
		s.size.Store(0)
	}
	if s.file == nil || s.file.Size() == s.size.Load() {
		return nil
	}
	return s.file.Truncate(s.size.Load())
}

func (s *storedFrames) append(f codec.Frame) error {
	n := int64(frameHeaderSize + len(f.Data))
	if s.size.Load()+n > s.limit {
		return refuse(peerv1.Reason_REASON_UNDECODABLE, "the coded stream is much longer than the file")
	}
	if s.file == nil {
		s.frames = append(s.frames, f)
	} else if err := s.file.Append(append(frameHeader(f), f.Data...)); err != nil {
		return err
	}
	s.size.Add(n)
	if s.file != nil && f.Kind > codec.KindLatent {
		s.pastLatents.Store(true)
	}
	return nil
}

// read returns a function that gives each frame in turn. With discard, those on
// disk give their room back as they are read.
func (s *storedFrames) read(discard bool) func() (codec.Frame, error) {
	if s.file == nil {
		left := s.frames
		return func() (f codec.Frame, _ error) {
			if len(left) == 0 {
				return f, codec.ErrCorrupt
			}
			f, left = left[0], left[1:]
			return f, nil
		}
	}
	next, read := s.readFile(s.size.Load()), int64(0)
	return func() (codec.Frame, error) {
		f, err := next()
		if read += int64(frameHeaderSize + len(f.Data)); err == nil && discard {
			err = s.file.Discard(read)
		}
		return f, err
	}
}

func (s *storedFrames) readFile(size int64) func() (codec.Frame, error) {
	r := bufio.NewReader(io.NewSectionReader(s.file, 0, size))
	return func() (f codec.Frame, err error) {
		var header [frameHeaderSize]byte
		if _, err = io.ReadFull(r, header[:]); err == nil {
			n := binary.BigEndian.Uint32(header[1:])
			if n == 0 || n > codec.MaxFrame {
				return f, codec.ErrCorrupt
			}
			f = codec.Frame{Kind: codec.Kind(header[0]), Data: make([]byte, n)}
			_, err = io.ReadFull(r, f.Data)
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = codec.ErrCorrupt
		}
		return f, err
	}
}
