package codec

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/edged/edged/codec/internal/delta"
	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/pairs"
	"github.com/edged/edged/codec/internal/scene"
)

// referenceMagic starts a stored reference. Its version follows: 2 if it has a
// scene on a Shelf, and else 1.
const referenceMagic = "edged reference\n"

const referenceWindow = 128 << 10

// MarshalBinary returns the reference in a compressed form for ParseReference. Of
// a scene on a Shelf it holds only the name.
func (r *Reference) MarshalBinary() (_ []byte, err error) {
	defer survive(&err)
	out := bytes.NewBuffer(append([]byte(referenceMagic+"\x01"), r.id[:]...))
	z, err := zstd.NewWriter(out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithAllLitEntropyCompression(true), zstd.WithWindowSize(referenceWindow), zstd.WithLowerEncoderMem(true))
	if err != nil {
		return nil, err
	}
	writeBlocks(z, r.small())
	version := byte(1)
	for i := range r.views {
		if v := &r.views[i]; v.scene == nil || v.scene.File() == "" {
			v.write(z)
		} else {
			version = 2
			writeBlocks(z, nil) // No view that is written out has no blocks.
			writeBlocks(z, append([][]byte{v.rest, v.sum[:]}, v.scene.Stub()...))
		}
	}
	err = z.Close()
	out.Bytes()[len(referenceMagic)] = version
	return out.Bytes(), err
}

// ParseReference is the inverse of MarshalBinary. It refuses damaged data.
func ParseReference(data []byte) (*Reference, error) { return OpenReference(data, nil) }

// OpenReference is ParseReference for a reference whose scenes may lie on a shelf.
// It reads none of those. A large scene that data hold is written to the shelf.
func OpenReference(data []byte, shelf Shelf) (_ *Reference, err error) {
	defer survive(&err)
	var id ReferenceID
	data, ok := bytes.CutPrefix(data, []byte(referenceMagic))
	if !ok || len(data) == 0 || data[0] < 1 || data[0] > 2 {
		return nil, errors.New("not a reference of a version that this edged reads")
	}
	data = data[1+copy(id[:], data[1:]):]
	z, err := zstd.NewReader(bytes.NewReader(data), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(referenceWindow), zstd.WithDecoderLowmem(true))
	if err != nil {
		return nil, err
	}
	defer z.Close()
	r, err := readReference(&blockReader{bufio.NewReader(io.LimitReader(z, MaxReferenceSize)), MaxReferenceSize}, shelf)
	if err == nil && r.id != id {
		err = errors.New("its hash is wrong")
	}
	if err != nil {
		return nil, fmt.Errorf("the reference is damaged: %w", err)
	}
	return r, nil
}

var errReferenceShape = errors.New("its parts do not fit together")

func readReference(in *blockReader, shelf Shelf) (*Reference, error) {
	small, err := in.blocks()
	if err != nil {
		return nil, err
	}
	if len(small) < 2 || len(small) > 1+maxViews {
		return nil, errReferenceShape
	}
	var terms *entropy.Terms
	if len(small[0]) > 0 {
		terms = new(entropy.Terms)
		if _, err := pairs.Decode(small[0], terms[:]); err != nil {
			return nil, err
		}
	}
	views := make([]view, len(small)-1)
	for i := range views {
		v := &views[i]
		if _, err := binary.Decode(small[1+i], binary.LittleEndian, &v.viewState); err != nil {
			return nil, err
		}
		if err := v.read(in, shelf); err != nil {
			return nil, err
		}
	}
	if _, err := in.ReadByte(); !errors.Is(err, io.EOF) {
		return nil, errors.Join(errReferenceShape, err)
	}
	return newReference(views, terms), nil
}

func (v *view) read(in *blockReader, shelf Shelf) error {
	count, err := in.count(32)
	if err != nil {
		return err
	}
	if count == 0 {
		blocks, err := in.blocks()
		if err != nil || len(blocks) < 2 || len(blocks[0]) > delta.MaxSize || len(blocks[1]) != len(v.sum) {
			return errors.Join(errReferenceShape, err)
		}
		v.rest, v.sum = blocks[0], [len(v.sum)]byte(blocks[1])
		v.scene, err = scene.FromStub(blocks[2:], shelf)
		return err
	}
	if v.rest, err = in.block(); err != nil || len(v.rest) > delta.MaxSize {
		return errors.Join(errReferenceShape, err)
	}
	if count > 1 {
		if v.scene, err = scene.ReadBlocks(in.Reader, count-1, shelf); err != nil {
			return err
		}
	}
	v.seal()
	return nil
}

// A blockReader reads what writeBlocks wrote, within so many bytes of memory.
type blockReader struct {
	*bufio.Reader
	left uint64
}

// count reads a number of things that each take so many bytes.
func (r *blockReader) count(each uint64) (int, error) {
	n, err := binary.ReadUvarint(r)
	if err != nil {
		return 0, err
	}
	if n > r.left/each {
		return 0, errors.New("it is too large")
	}
	r.left -= n * each
	return int(n), nil
}

func (r *blockReader) block() ([]byte, error) {
	size, err := r.count(1)
	block := make([]byte, size)
	if err == nil {
		_, err = io.ReadFull(r, block)
	}
	return block, err
}

func (r *blockReader) blocks() (blocks [][]byte, _ error) {
	count, err := r.count(32)
	for ; count > 0 && err == nil; count-- {
		var block []byte
		block, err = r.block()
		blocks = append(blocks, block)
	}
	return blocks, err
}
