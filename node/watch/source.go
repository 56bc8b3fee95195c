package watch

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

var (
	errOver      = errors.New("this version of the file is no longer there")
	errOpen      = errors.New("a program still has it open for writing")
	errTruncated = errors.New("the image is not complete yet")
)

func isUnfinished(err error) bool { return errors.Is(err, errOpen) || errors.Is(err, errTruncated) }

// A stamp tells versions of a file apart. Its times are only ever compared for
// equality, never with a clock. Changed moves even if a writer puts Modified back.
type stamp struct{ Size, Modified, Changed int64 }

func newStamp(st *unix.Stat_t, err error) (stamp, error) {
	if isGone(err) || err == nil && st.Mode&unix.S_IFMT != unix.S_IFREG {
		return stamp{}, errOver
	}
	return stamp{st.Size, st.Mtim.Nano(), st.Ctim.Nano()}, err
}

func isGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func stampOf(path string) (stamp, error) {
	var st unix.Stat_t
	return newStamp(&st, unix.Lstat(path, &st))
}

// A source is one version of a file. Reading it to its end fails if it has changed meanwhile.
type source struct {
	file  *os.File
	stamp stamp
}

// openSource opens a regular file that nobody is known to be writing.
func openSource(path string) (*source, error) {
	// It may have become a link or a pipe since it was last looked at.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if isGone(err) {
		return nil, errOver
	} else if err != nil {
		return nil, err
	}
	s := &source{file: file}
	if s.stamp, err = s.now(); err == nil && hasWriter(file) {
		err = errOpen
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return s, nil
}

func (s *source) now() (stamp, error) {
	var st unix.Stat_t
	return newStamp(&st, unix.Fstat(int(s.file.Fd()), &st))
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.file.Read(p)
	if errors.Is(err, io.EOF) {
		if now, statErr := s.now(); statErr != nil || now != s.stamp {
			return n, errOver
		}
	}
	return n, err
}

// endMarks are how formats that mark their end begin and end.
var endMarks = map[string]string{
	"\xff\xd8\xff":      "\xff\xd9",
	"\x89PNG\r\n\x1a\n": "IEND\xaeB`\x82",
}

// looksTruncated reports whether the file begins as an image and lacks its end.
func (s *source) looksTruncated() bool {
	head, tail := make([]byte, 8), make([]byte, min(s.stamp.Size, 1024))
	// A failed read shows again when the file is copied.
	_, _ = s.file.ReadAt(head, 0)
	_, _ = s.file.ReadAt(tail, s.stamp.Size-int64(len(tail)))
	for begin, end := range endMarks {
		if bytes.HasPrefix(head, []byte(begin)) {
			return !bytes.Contains(tail, []byte(end))
		}
	}
	return false
}
