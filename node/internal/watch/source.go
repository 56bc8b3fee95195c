package watch

import (
	"crypto/sha256"
	"errors"
	"hash"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

var errOver = errors.New("this version of the file is no longer there")

// A stamp tells versions of a file apart. Its times are never compared with a
// clock. Changed moves even if a writer puts Modified back.
type stamp struct{ Size, Modified, Changed int64 }

// An inode is what stat says of a file.
type inode struct {
	stamp
	number   uint64
	kind     uint32 // the S_IFMT bits of its mode
	modTime  time.Time
	unlinked bool
}

func isGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// plainStat describes path without following a link, or fd if path is empty. On 32 bits its times end in 2038.
func plainStat(fd int, path string) (inode, error) {
	var st unix.Stat_t
	var err error
	if path == "" {
		err = unix.Fstat(fd, &st)
	} else {
		err = unix.Lstat(path, &st)
	}
	kind := uint32(st.Mode) & unix.S_IFMT //nolint:unconvert // The types differ between systems.
	return inode{stamp{st.Size, st.Mtim.Nano(), st.Ctim.Nano()}, st.Ino, kind, time.Unix(st.Mtim.Unix()), st.Nlink == 0}, err
}

func lstat(path string) (inode, error) { return stat(unix.AT_FDCWD, path) }

func (s *share) lstat(path string) (inode, error) {
	return call(s, func() (inode, error) { return lstat(path) })
}

// A source is one version of a file. Reading it to its end fails if it has changed meanwhile.
type source struct {
	inode
	share  *share
	file   *os.File
	buffer []byte // see ReadAt
	read   int64
	sum    hash.Hash // of what was read

	unopened bool // it is known that nobody is writing it
}

// openSource opens a regular file that nobody is known to be writing.
func (s *share) openSource(path string) (*source, error) {
	return call(s, func() (*source, error) { return openOn(s, path) })
}

func openOn(on *share, path string) (*source, error) {
	// It may have become a link or a pipe since it was last looked at.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if isGone(err) {
		return nil, errOver
	} else if err != nil {
		return nil, err
	}
	s := &source{share: on, file: file, sum: sha256.New()}
	switch s.inode, err = stat(int(file.Fd()), ""); {
	case err != nil:
	case s.kind != unix.S_IFREG:
		err = errOver
	default:
		open, known := hasWriter(file)
		if s.unopened = known && !open; !open {
			return s, nil
		}
		err = errOpen
	}
	file.Close()
	return nil, err
}

func (s *source) close() { s.share.close(s.file) }

// ReadAt reads through a buffer of its own, since a call that is left behind may fill it at any time.
func (s *source) ReadAt(p []byte, offset int64) (int, error) {
	if len(s.buffer) < len(p) {
		s.buffer = make([]byte, len(p))
	}
	buffer := s.buffer[:len(p)]
	n, err := call(s.share, func() (int, error) { return s.file.ReadAt(buffer, offset) })
	return copy(p, buffer[:n]), err
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.ReadAt(p, s.read)
	s.read += int64(n)
	s.sum.Write(p[:n])
	if errors.Is(err, io.EOF) {
		now, statErr := call(s.share, func() (inode, error) { return stat(int(s.file.Fd()), "") })
		if now.unlinked { // another file was renamed over it, which leaves its content as it was
			now.Changed = s.Changed
		}
		if statErr != nil || now.stamp != s.stamp {
			return n, errOver
		}
	}
	return n, err
}

// hash reads the rest of the file, returns the hash of all of it, and goes back to its start.
func (s *source) hash() (contentHash, error) {
	_, err := io.Copy(io.Discard, s)
	sum := contentHash(s.sum.Sum(nil))
	s.read = 0
	s.sum.Reset()
	return sum, err
}

// checksumBefore returns a checksum of the last few bytes before end.
func (s *source) checksumBefore(end int64) uint32 {
	b := make([]byte, min(end, 256))
	n, _ := s.ReadAt(b, end-int64(len(b))) // a failed read shows again when the file is copied
	return crc32.ChecksumIEEE(b[:n])
}

func (s *source) isJPEG() bool {
	var head [2]byte
	_, err := s.ReadAt(head[:], 0)
	return err == nil && head == [2]byte{0xff, 0xd8}
}
