package seal

import (
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"golang.org/x/crypto/chacha20poly1305"
)

// A file at rest is cut into chunks, each sealed under its number and a flag
// for the last one: the STREAM construction. The last chunk is never full, so
// it may be empty.
const (
	chunkSize       = 64 << 10
	sealedChunkSize = chunkSize + Overhead
)

var chunkBuffers = sync.Pool{New: func() any { return new([sealedChunkSize]byte) }}

func chunkNonce(index int64, last bool) []byte {
	nonce := make([]byte, chacha20poly1305.NonceSizeX)
	binary.BigEndian.PutUint64(nonce, uint64(index))
	if last {
		nonce[8] = 1
	}
	return nonce
}

// Encrypt copies src to dst in sealed chunks, and returns how much it read.
// key must be used for nothing else.
func Encrypt(dst io.Writer, src io.Reader, key Secret) (size int64, err error) {
	buf := chunkBuffers.Get().(*[sealedChunkSize]byte)
	defer chunkBuffers.Put(buf)
	aead := key.aead()
	for {
		n, err := fill(src, buf[:chunkSize])
		if err != nil {
			return size, err
		}
		last := n < chunkSize
		if _, err := dst.Write(aead.Seal(buf[:0], chunkNonce(size/chunkSize, last), buf[:n], nil)); err != nil {
			return size, err
		}
		size += int64(n)
		if last {
			return size, nil
		}
	}
}

// EncryptedSize returns how many bytes Encrypt writes for size of them.
func EncryptedSize(size int64) int64 { return size + (size/chunkSize+1)*Overhead }

// fill reads until p is full or src ends. Unlike io.ReadFull, it cannot mistake
// src's own io.ErrUnexpectedEOF for the end.
func fill(src io.Reader, p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var m int
		m, err = src.Read(p[n:])
		n += m
	}
	if err == io.EOF { // a wrapped EOF is a failure
		err = nil
	}
	return n, err
}

// A Decrypter reads any part of what Encrypt wrote. It is safe for concurrent use.
type Decrypter struct {
	src  io.ReaderAt
	size int64
	aead cipher.AEAD

	mu    sync.Mutex
	buf   []byte
	index int64 // the chunk that lies open in buf, or -1
}

// NewDecrypter reads from src a file for which Encrypt returned size.
func NewDecrypter(src io.ReaderAt, size int64, key Secret) *Decrypter {
	return &Decrypter{src: src, size: size, aead: key.aead(), buf: make([]byte, min(size, chunkSize)+Overhead), index: -1}
}

// ReadAt implements io.ReaderAt. It returns ErrOpen for a damaged or missing chunk.
func (d *Decrypter) ReadAt(p []byte, off int64) (n int, err error) {
	if off < 0 {
		return 0, errors.New("seal: negative offset")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for n < len(p) {
		if off >= d.size {
			return n, io.EOF
		}
		chunk, err := d.chunk(off / chunkSize)
		if err != nil {
			return n, err
		}
		m := copy(p[n:], chunk[off%chunkSize:])
		n += m
		off += int64(m)
	}
	return n, nil
}

func (d *Decrypter) chunk(index int64) ([]byte, error) {
	length := min(d.size-index*chunkSize, chunkSize)
	if index != d.index {
		d.index = -1
		sealed := d.buf[:length+Overhead]
		if n, err := d.src.ReadAt(sealed, index*sealedChunkSize); n < len(sealed) {
			if errors.Is(err, io.EOF) {
				err = ErrOpen
			}
			return nil, err
		}
		if _, err := d.aead.Open(sealed[:0], chunkNonce(index, length < chunkSize), sealed, nil); err != nil {
			return nil, ErrOpen
		}
		d.index = index
	}
	return d.buf[:length], nil
}
