package spool

import (
	"errors"
	"strconv"
	"sync"

	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/durable"
)

// A Scratch is a list of blocks on disk that lasts until Close. Its file has no
// name and its key is never stored. One goroutine may append while others read.
type Scratch struct {
	file *durable.File
	key  seal.Secret

	mu   sync.Mutex
	ends []int64 // of each block, after a zero
}

// NewScratch returns an empty Scratch.
func (s *Spool) NewScratch() (*Scratch, error) {
	file, err := s.fs.Create(s.path(s.newName()+durable.TempSuffix), 0o600)
	if err != nil {
		return nil, err
	}
	if err := s.fs.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Scratch{file: file, key: seal.NewSecret(), ends: []int64{0}}, nil
}

// Append adds a block. After an error, nothing more may be added.
func (s *Scratch) Append(block []byte) error {
	n, err := s.file.Limited().Write(s.key.Wrap(strconv.Itoa(len(s.ends)-1), block))
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ends = append(s.ends, s.ends[len(s.ends)-1]+int64(n))
	return nil
}

// Block reads a block that has been added.
func (s *Scratch) Block(i int) ([]byte, error) {
	s.mu.Lock()
	start, end := s.ends[i], s.ends[i+1]
	s.mu.Unlock()
	wrapped := make([]byte, end-start)
	if _, err := s.file.ReadAt(wrapped, start); err != nil {
		return nil, err
	}
	return s.key.Unwrap(strconv.Itoa(i), wrapped)
}

// Close gives the room back.
func (s *Scratch) Close() error { return s.file.Close() }
