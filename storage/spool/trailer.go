package spool

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/edged/edged/crypto/seal"
)

// An entry is the original in sealed chunks, and then a trailer, because the
// record is known last. The trailer is the entry's key, size and record, wrapped
// by the store key; the length of that; and magic.
const (
	magic      = "edged spool v1\n"
	footerSize = 4 + len(magic)
	fixedSize  = seal.SecretSize + 8

	maxRecord  = 1 << 20
	maxWrapped = maxRecord + 1024
)

var errNoTrailer = errors.New("the entry is cut short, or is of an unknown version")

func isDamage(err error) bool {
	return errors.Is(err, errNoTrailer) || errors.Is(err, seal.ErrOpen) || errors.Is(err, syscall.EIO)
}

// label ties a trailer to its file's name, so that a stray copy is not sent too.
func label(id string) string { return magic + id }

func (s *Spool) trailer(e *Entry) []byte {
	key := e.key.Reveal()
	plain := binary.BigEndian.AppendUint64(key[:], uint64(e.Size))
	b := s.key.Wrap(label(e.ID), append(plain, e.Record...))
	b = binary.BigEndian.AppendUint32(b, uint32(len(b)))
	return append(b, magic...)
}

// load reads an entry's trailer.
func (s *Spool) load(id string) (*Entry, error) {
	file, err := os.Open(s.path(id))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	end := info.Size() - int64(footerSize)
	if end < 0 {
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
	plain, err := s.key.Unwrap(label(id), wrapped)
	if err != nil {
		return nil, fmt.Errorf("opening the entry's record: %w", err)
	}
	return &Entry{
		ID:     id,
		Size:   int64(binary.BigEndian.Uint64(plain[seal.SecretSize:])),
		Record: plain[fixedSize:],
		key:    seal.SecretFrom([seal.SecretSize]byte(plain)),
	}, nil
}
