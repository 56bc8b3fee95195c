package codec

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/edged/edged/codec/entropy"
	"github.com/edged/edged/codec/internal/delta"
	"github.com/edged/edged/codec/internal/scene"
)

// MaxReferenceSize bounds a Reference's Size.
const MaxReferenceSize = 64 << 20

// A ReferenceID is the start of a hash of all that a Reference holds.
type ReferenceID [8]byte

func (id ReferenceID) String() string { return hex.EncodeToString(id[:]) }

// A Reference is what both ends have learnt from the earlier files of one
// source. It never changes, and may be used concurrently.
type Reference struct {
	id    ReferenceID
	views []view // the latest first
	// terms have learnt the bytes around the pictures. They are nil at first.
	terms *entropy.Terms
}

// A view is what is known of one camera, or of one in one kind of light.
type view struct {
	viewState
	rest  []byte       // of its latest file, unless that was too long
	scene *scene.Scene // nil if no scene could hold the picture
	sum   [sha256.Size]byte
}

// A viewState is stored in little-endian order.
type viewState struct {
	Seen    uint8 // how many files it has had; after 255 comes 128
	Idle    uint8 // how many files of other views have come since
	Matched bool  // whether its latest file took the place of an earlier one
	Alone   bool  // whether its latest picture was coded without the scene
	Sketch  scene.Sketch
}

// blocks returns the view's large parts, which sum covers.
func (v *view) blocks() [][]byte {
	if v.scene == nil {
		return [][]byte{v.rest}
	}
	return append([][]byte{v.rest}, v.scene.Blocks()...)
}

func (v *view) seal() {
	hash := sha256.New()
	writeBlocks(hash, v.blocks())
	hash.Sum(v.sum[:0])
}

func (v *view) size() int64 {
	size := int64(1024 + len(v.rest))
	if v.scene != nil {
		size += v.scene.Size()
	}
	return size
}

// writeBlocks writes a count, and each block behind its length. The writer's error must stick.
func writeBlocks(w io.Writer, blocks [][]byte) {
	_, _ = w.Write(binary.AppendUvarint(nil, uint64(len(blocks))))
	for _, b := range blocks {
		_, _ = w.Write(binary.AppendUvarint(nil, uint64(len(b))))
		_, _ = w.Write(b)
	}
}

// small returns the reference's own blocks: the terms, and the state of each view.
func (r *Reference) small() [][]byte {
	blocks := [][]byte{nil}
	if r.terms != nil {
		blocks[0] = must(binary.Append(nil, binary.LittleEndian, r.terms[:]))
	}
	for i := range r.views {
		blocks = append(blocks, must(binary.Append(nil, binary.LittleEndian, &r.views[i].viewState)))
	}
	return blocks
}

// newReference takes views that are sealed.
func newReference(views []view, terms *entropy.Terms) *Reference {
	r := &Reference{views: views, terms: terms}
	blocks := append(r.small(), []byte(referenceMagic))
	for i := range views {
		blocks = append(blocks, views[i].sum[:])
	}
	hash := sha256.New()
	writeBlocks(hash, blocks)
	copy(r.id[:], hash.Sum(nil))
	return r
}

// ID names the reference in streams.
func (r *Reference) ID() ReferenceID { return r.id }

// Size is about how many bytes of memory the reference holds.
func (r *Reference) Size() int64 {
	size := int64(2 * len(entropy.Terms{}))
	for i := range r.views {
		size += r.views[i].size()
	}
	return size
}

// referenceMagic starts a stored reference, and ends with its version.
const referenceMagic = "edged reference\n\x01"

const referenceWindow = 128 << 10

// MarshalBinary returns the reference in a compressed form for ParseReference.
func (r *Reference) MarshalBinary() ([]byte, error) {
	out := bytes.NewBuffer(append([]byte(referenceMagic), r.id[:]...))
	z, err := zstd.NewWriter(out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithAllLitEntropyCompression(true), zstd.WithWindowSize(referenceWindow), zstd.WithLowerEncoderMem(true))
	if err != nil {
		return nil, err
	}
	writeBlocks(z, r.small())
	for i := range r.views {
		writeBlocks(z, r.views[i].blocks())
	}
	err = z.Close()
	return out.Bytes(), err
}

// ParseReference is the inverse of MarshalBinary. It refuses damaged data.
func ParseReference(data []byte) (*Reference, error) {
	var id ReferenceID
	data, ok := bytes.CutPrefix(data, []byte(referenceMagic))
	if !ok {
		return nil, errors.New("not a reference of a version that this edged reads")
	}
	data = data[copy(id[:], data):]
	z, err := zstd.NewReader(bytes.NewReader(data), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(referenceWindow), zstd.WithDecoderLowmem(true))
	if err != nil {
		return nil, err
	}
	defer z.Close()
	r, err := readReference(&blockReader{bufio.NewReader(z), MaxReferenceSize})
	if err == nil && r.id != id {
		err = errors.New("its hash is wrong")
	}
	if err != nil {
		return nil, fmt.Errorf("the reference is damaged: %w", err)
	}
	return r, nil
}

var errReferenceShape = errors.New("its parts do not fit together")

func readReference(in *blockReader) (*Reference, error) {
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
		if _, err := binary.Decode(small[0], binary.LittleEndian, terms[:]); err != nil {
			return nil, err
		}
	}
	views := make([]view, len(small)-1)
	for i := range views {
		v := &views[i]
		if _, err := binary.Decode(small[1+i], binary.LittleEndian, &v.viewState); err != nil {
			return nil, err
		}
		blocks, err := in.blocks()
		if err != nil {
			return nil, err
		}
		if len(blocks) == 0 || len(blocks[0]) > delta.MaxSize {
			return nil, errReferenceShape
		}
		if v.rest = blocks[0]; len(blocks) > 1 {
			if v.scene, err = scene.FromBlocks(blocks[1:]); err != nil {
				return nil, err
			}
		}
		v.seal()
	}
	if _, err := in.ReadByte(); !errors.Is(err, io.EOF) {
		return nil, errors.Join(errReferenceShape, err)
	}
	return newReference(views, terms), nil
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

func (r *blockReader) blocks() (blocks [][]byte, _ error) {
	count, err := r.count(32)
	for ; count > 0 && err == nil; count-- {
		var size int
		if size, err = r.count(1); err == nil {
			blocks = append(blocks, make([]byte, size))
			_, err = io.ReadFull(r, blocks[len(blocks)-1])
		}
	}
	return blocks, err
}
