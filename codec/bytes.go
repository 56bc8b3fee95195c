package codec

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// chunkSize is how many bytes are compressed at a time. It bounds the memory
// that a file of any size needs on the bytes route.
const chunkSize = 1 << 20

// Pools let an idle daemon give the coders' tables back.
var (
	quick, thorough = encoders(zstd.SpeedFastest), encoders(zstd.SpeedBetterCompression)

	zstdDecoders = sync.Pool{New: func() any {
		return must(zstd.NewReader(nil, zstd.WithDecoderMaxMemory(chunkSize), zstd.WithDecoderConcurrency(1)))
	}}
)

var frameBuffers = sync.Pool{New: func() any { return new([MaxFrame]byte) }}

// borrow returns n bytes of any content, until done is called. Small files come
// by the thousand, and a buffer for each keeps the collector busy.
func borrow(n int64) (buf []byte, done func()) {
	if n > MaxFrame {
		return make([]byte, n), func() {}
	}
	pooled := frameBuffers.Get().(*[MaxFrame]byte)
	return pooled[:n], func() { frameBuffers.Put(pooled) }
}

// must is for calls that fail only if this program is built wrongly.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func encoders(level zstd.EncoderLevel) *sync.Pool {
	return &sync.Pool{New: func() any {
		return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithEncoderCRC(false),
			zstd.WithAllLitEntropyCompression(true), zstd.WithWindowSize(chunkSize),
			zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true)))
	}}
}

// pack appends pieces to dst, each compressed as a zstd frame of its own.
func pack(dst []byte, encoders *sync.Pool, pieces ...[]byte) []byte {
	enc := encoders.Get().(*zstd.Encoder)
	defer encoders.Put(enc)
	for _, piece := range pieces {
		dst = enc.EncodeAll(piece, dst)
	}
	return dst
}

// compressing bounds the chunks that the process compresses at once, and
// compressingThoroughly those that have the larger tables. All that they hold
// comes to about 13 MB.
var (
	compressing           = make(chan struct{}, 2)
	compressingThoroughly sync.Mutex
)

// A scratch holds a chunk and its compressed forms.
type scratch struct{ chunk, quick, thorough []byte }

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// compressChunk returns src compressed, or nil if that is no shorter.
func compressChunk(ctx context.Context, src *io.SectionReader) ([]byte, error) {
	select {
	case compressing <- struct{}{}:
		defer func() { <-compressing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	s, n := scratches.Get().(*scratch), int(src.Size())
	defer scratches.Put(s)
	s.chunk = slices.Grow(s.chunk[:0], n)[:n]
	if _, err := io.ReadFull(whole(src), s.chunk); err != nil {
		return nil, fmt.Errorf("reading the file: %w", err)
	}
	// A compressed format keeps its metadata at its ends. zstd finds that only
	// if it is not drowned in the rest.
	const end = 1 << 10
	pieces := [][]byte{s.chunk}
	if n > 8*end {
		pieces = [][]byte{s.chunk[:end], s.chunk[end : n-end], s.chunk[n-end:]}
	}
	s.quick = pack(s.quick[:0], quick, pieces...)
	best := s.quick
	// More time is spent only on data that has shown that it shrinks.
	if len(best) < n-n/50 {
		compressingThoroughly.Lock()
		defer compressingThoroughly.Unlock()
		if s.thorough = pack(s.thorough[:0], thorough, s.chunk); len(s.thorough) < len(best) {
			best = s.thorough
		}
	}
	if len(best) >= n {
		return nil, nil
	}
	return bytes.Clone(best), nil
}

// writeBytes sends src in chunks. The reader knows the size, so a chunk's own
// length tells whether it is compressed.
func writeBytes(ctx context.Context, w *frameWriter, src *io.SectionReader, compress bool) error {
	for at := int64(0); at < src.Size() && w.err == nil; at += chunkSize {
		chunk := io.NewSectionReader(src, at, min(src.Size()-at, chunkSize))
		var packed []byte
		err := ctx.Err()
		if compress && err == nil {
			packed, err = compressChunk(ctx, chunk)
		}
		if err != nil {
			return err
		}
		if packed != nil {
			w.block(KindBytes, packed)
		} else {
			w.number(KindBytes, chunk.Size())
			w.copy(KindBytes, chunk, int(chunk.Size()))
		}
	}
	return w.err
}

// readBytes is the inverse of writeBytes.
func readBytes(ctx context.Context, dst io.Writer, r *frameReader, size int64) error {
	var plain []byte
	sent, done := borrow(min(size, chunkSize))
	defer done()
	for ; size > 0; size -= chunkSize {
		if err := ctx.Err(); err != nil {
			return err
		}
		want := min(size, chunkSize)
		sent = r.read(KindBytes, sent[:0], r.number(KindBytes, want))
		chunk := sent
		if r.err == nil && int64(len(sent)) < want {
			dec := zstdDecoders.Get().(*zstd.Decoder)
			var err error
			plain, err = dec.DecodeAll(sent, plain[:0])
			zstdDecoders.Put(dec)
			if chunk = plain; err != nil || int64(len(plain)) != want {
				r.corrupt("a chunk does not decompress to its size")
			}
		}
		if r.err != nil {
			return r.err
		}
		if _, err := dst.Write(chunk); err != nil {
			return fmt.Errorf("writing the file: %w", err)
		}
	}
	return nil
}

// bytesMemory is about what the bytes route takes for a file of that size.
func bytesMemory(size int64) int64 { return 3 * min(size, chunkSize) }

// estimateBytes guesses the cost of the bytes route from stretches of file. They
// step on by the golden ratio, so that they do not all fall in one kind of area.
func estimateBytes(file *io.SectionReader) int64 {
	// A shorter stretch would not shrink at all, so a tiny file is measured whole.
	const shortest, longest = 4 << 10, 32 << 10
	buf, done := borrow(min(max(file.Size()/8, shortest), longest, file.Size()))
	defer done()
	var plain, packed int64
	for i := range min(2+file.Size()/chunkSize, 32) {
		// An error here comes up again when the file is read in earnest.
		n, _ := file.ReadAt(buf, (file.Size()-int64(len(buf)))*((i+1)*633%1024)/1024)
		plain, packed = plain+int64(n), packed+int64(min(len(pack(nil, quick, buf[:n])), n))
	}
	return file.Size() * (1024 * packed / max(plain, 1)) / 1024
}
