package spool

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/edged/edged/crypto/seal"
)

// An entry is the original in sealed chunks, and then a trailer, because the
// record is known last. The trailer is the entry's key, size and record, wrapped
// by the store key; the length of that; and magic. A file is one entry after another.
const (
	magic      = "edged spool v1\n"
	footerSize = 4 + len(magic)
	fixedSize  = seal.SecretSize + 8

	maxRecord  = 1 << 20
	maxWrapped = maxRecord + 1024
)

var errNoTrailer = errors.New("the entry is cut short, or is of an unknown version")

// IsDamage reports whether err says that an entry is damaged or gone.
func IsDamage(err error) bool {
	return slices.ContainsFunc([]error{errNoTrailer, seal.ErrOpen, syscall.EIO, io.EOF, fs.ErrNotExist}, func(kind error) bool { return errors.Is(err, kind) })
}

// label ties a trailer to its file's name, so that a stray copy is not sent too.
func label(file string) string { return magic + file }

func (s *Spool) trailer(e *Entry) []byte {
	key := e.key.Reveal()
	plain := binary.BigEndian.AppendUint64(key[:], uint64(e.Size))
	b := s.key.Wrap(label(e.File), append(plain, e.Record...))
	b = binary.BigEndian.AppendUint32(b, uint32(len(b)))
	return append(b, magic...)
}

// load reads a file's entries, from the last back. It goes on past one that is
// damaged, and returns that error beside the rest.
func (s *Spool) load(name string) (entries []*Entry, damage error) {
	file, err := os.Open(s.path(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	for end := lastEnd(file, info.Size()); ; {
		switch e, err := s.entryBefore(file, name, end); {
		case err == nil:
			entries, end = append(entries, e), e.offset
		case IsDamage(err):
			damage, end = err, earlierEnd(file, end)
		default:
			return nil, err
		}
		if end == 0 {
			break
		}
	}
	slices.Reverse(entries)
	for _, e := range entries {
		e.Entries = len(entries)
	}
	return entries, damage
}

// earlierEnd finds where the entry before a damaged one ends, or returns 0.
func earlierEnd(file io.ReaderAt, end int64) int64 {
	from := max(0, end-2*(maxHeld+maxWrapped))
	window := make([]byte, max(0, end-1-from))
	n, _ := file.ReadAt(window, from) // what cannot be read is not searched
	if i := bytes.LastIndex(window[:n], []byte(magic)); i >= 0 {
		return from + int64(i+len(magic))
	}
	return 0
}

// entryBefore reads the entry that ends at an offset.
func (s *Spool) entryBefore(file io.ReaderAt, name string, end int64) (*Entry, error) {
	at := Location{name, end}
	if end -= int64(footerSize); end < 0 {
		return nil, errNoTrailer
	}
	var footer [footerSize]byte
	if _, err := file.ReadAt(footer[:], end); err != nil {
		return nil, err
	}
	length := int64(binary.BigEndian.Uint32(footer[:]))
	if string(footer[4:]) != magic || length > min(end, maxWrapped) {
		return nil, errNoTrailer
	}
	wrapped := make([]byte, length)
	if _, err := file.ReadAt(wrapped, end-length); err != nil {
		return nil, err
	}
	plain, err := s.key.Unwrap(label(name), wrapped)
	if err != nil {
		return nil, fmt.Errorf("opening the entry's record: %w", err)
	}
	e := &Entry{
		Location: at,
		Size:     int64(binary.BigEndian.Uint64(plain[seal.SecretSize:])),
		Record:   plain[fixedSize:],
		key:      seal.SecretFrom([seal.SecretSize]byte(plain)),
	}
	if e.offset = end - length - seal.EncryptedSize(e.Size); e.offset < 0 {
		return nil, errNoTrailer
	}
	return e, nil
}
