// Package spill holds what may be larger than memory: the rows of a picture or
// a scene, and long streams. Rows are grouped into chunks. A cache keeps the
// chunks that were used last, and the others lie compressed in a file.
//
// Coders ask for rows in their inner loops, so a fault of the disk is a panic
// with a DiskError, which the codec turns into an error.
package spill

import (
	"container/list"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// A File is a list of blocks on disk, which it encrypts. Only one goroutine uses it at a time.
type File interface {
	Append(block []byte) error
	Block(i int) ([]byte, error)
	Close() error
}

// A DiskError is what this package panics with.
type DiskError struct{ error }

func (e DiskError) Unwrap() error { return e.error }

// ChunkSize is about how many bytes a chunk holds, unless one row has more.
const ChunkSize = 128 << 10

const (
	// rowOverhead is what a row takes besides its bytes.
	rowOverhead = 24
	// maxWrites is how often a chunk may be written. More would wear out the card
	// for a picture whose order of rows does not suit the cache.
	maxWrites = 64
)

// A Cache is the memory that the tables of one call share.
type Cache struct {
	// lock is held while the disk works, so it is not a mutex: simulated time
	// would stand still for one.
	lock           chan struct{}
	capacity, used int64
	chunks         list.List // in memory, the latest first
	plain, packed  []byte
}

// NewCache returns a cache of so many bytes. It always keeps the chunk in use.
func NewCache(capacity int64) *Cache { return &Cache{lock: make(chan struct{}, 1), capacity: capacity} }

func (c *Cache) enter() { c.lock <- struct{}{} }
func (c *Cache) leave() { <-c.lock }

// Resize changes the capacity by n bytes.
func (c *Cache) Resize(n int64) {
	c.enter()
	defer c.leave()
	c.capacity += n
	c.trim()
}

func (c *Cache) trim() {
	for c.used > c.capacity && c.chunks.Len() > 1 {
		oldest := c.chunks.Back().Value.(*chunk)
		oldest.write()
		oldest.forget()
	}
}

// A Space is a cache and a file. Tables that are given a nil one stay in memory.
type Space struct {
	*Cache
	fault  error
	open   func() (File, error)
	file   File
	blocks int32
}

// On returns a space whose file is opened when it is first needed. Its DiskErrors wrap fault.
func (c *Cache) On(open func() (File, error), fault error) *Space {
	return &Space{Cache: c, open: open, fault: fault}
}

func (s *Space) check(err error) {
	if err != nil {
		panic(DiskError{fmt.Errorf("%w: %w", s.fault, err)})
	}
}

func (s *Space) opened() File {
	if s.file == nil {
		file, err := s.open()
		s.check(err)
		s.file = file
	}
	return s.file
}

// Close closes the file, and ends the use of the space's tables. s may be nil.
func (s *Space) Close() {
	if s == nil {
		return
	}
	s.enter()
	defer s.leave()
	for e := s.chunks.Front(); e != nil; {
		k := e.Value.(*chunk)
		if e = e.Next(); k.space == s {
			k.forget()
		}
	}
	if s.file != nil {
		_ = s.file.Close() // What did not reach the disk fails when it is read.
	}
	s.file, s.open = nil, func() (File, error) { return nil, errors.New("it is closed") }
}

// A chunk is some rows that follow each other. Its cache's lock guards it.
// A row's memory is never used again, so it may be read without the lock.
type chunk struct {
	space  *Space
	rows   [][]byte      // nil unless it is in memory
	place  *list.Element // likewise
	size   int64
	block  int32 // 1 + its number in the file, or 0
	writes int8
	dirty  bool
}

var (
	encoders = sync.Pool{New: func() any {
		enc, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false),
			zstd.WithAllLitEntropyCompression(true), zstd.WithWindowSize(ChunkSize), zstd.WithLowerEncoderMem(true)) // The options are valid.
		return enc
	}}
	decoders = sync.Pool{New: func() any {
		dec, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // So are these.
		return dec
	}}
)

// load brings a chunk of so many rows into memory, as the latest.
func (k *chunk) load(count int) {
	s := k.space
	if k.rows != nil {
		s.chunks.MoveToFront(k.place)
		return
	}
	rows, size := make([][]byte, count), 0
	if k.block > 0 {
		packed, err := s.opened().Block(int(k.block - 1))
		s.check(err)
		dec := decoders.Get().(*zstd.Decoder)
		plain, err := dec.DecodeAll(packed, nil)
		decoders.Put(dec)
		s.check(err)
		lengths, data := plain[:4*count], plain[4*count:]
		size = len(data)
		for i := range rows {
			n := binary.LittleEndian.Uint32(lengths[4*i:])
			rows[i], data = data[:n:n], data[n:]
		}
	}
	k.rows, k.place = rows, s.chunks.PushFront(k)
	k.grow(size + count*rowOverhead)
}

func (k *chunk) grow(n int) {
	k.size, k.space.used = k.size+int64(n), k.space.used+int64(n)
	k.space.trim()
}

// write adds a chunk that has changed to the file: the length of each row, and then all their bytes.
func (k *chunk) write() {
	if !k.dirty {
		return
	}
	s := k.space
	if k.writes++; k.writes > maxWrites {
		s.check(errors.New("its rows come in an order that takes more memory"))
	}
	s.plain = s.plain[:0]
	for _, row := range k.rows {
		s.plain = binary.LittleEndian.AppendUint32(s.plain, uint32(len(row)))
	}
	for _, row := range k.rows {
		s.plain = append(s.plain, row...)
	}
	enc := encoders.Get().(*zstd.Encoder)
	s.packed = enc.EncodeAll(s.plain, s.packed[:0])
	encoders.Put(enc)
	s.check(s.opened().Append(s.packed))
	s.blocks++
	k.block, k.dirty = s.blocks, false
}

func (k *chunk) forget() {
	if k.rows != nil {
		k.space.chunks.Remove(k.place)
		k.space.used -= k.size
		k.rows, k.place, k.size, k.dirty = nil, nil, 0, false
	}
}
