package codec

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"io"
	"iter"

	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/pairs"
	"github.com/edged/edged/codec/internal/scene"
)

// MaxReferenceSize bounds what a stored Reference holds besides the scenes on its Shelf.
const MaxReferenceSize = 64 << 20

// A ReferenceID is the start of a hash of all that a Reference holds.
type ReferenceID [8]byte

func (id ReferenceID) String() string { return hex.EncodeToString(id[:]) }

// A Reference is what both ends have learnt from the earlier files of one
// source. What it holds never changes, and it may be used concurrently.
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

// write writes the view's large parts, which sum covers, as writeBlocks would.
func (v *view) write(w io.Writer) {
	count := 1
	if v.scene != nil {
		count += v.scene.Blocks()
	}
	_, _ = w.Write(binary.AppendUvarint(binary.AppendUvarint(nil, uint64(count)), uint64(len(v.rest))))
	if _, _ = w.Write(v.rest); v.scene != nil {
		v.scene.WriteBlocks(w)
	}
}

func (v *view) seal() {
	hash := sha256.New()
	v.write(hash)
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
		blocks[0] = pairs.Encode(r.terms[:])
	}
	for i := range r.views {
		blocks = append(blocks, must(binary.Append(nil, binary.LittleEndian, &r.views[i].viewState)))
	}
	return blocks
}

// newReference takes views that are sealed.
func newReference(views []view, terms *entropy.Terms) *Reference {
	r := &Reference{views: views, terms: terms}
	blocks := append(r.small(), []byte(referenceMagic+"\x01"))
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

// Size is about how many bytes the reference would take with all its scenes in memory.
func (r *Reference) Size() int64 {
	size := int64(2 * len(entropy.Terms{}))
	for i := range r.views {
		size += r.views[i].size()
	}
	return size
}

// Resident is how much of Size is in memory.
func (r *Reference) Resident() int64 {
	size := r.Size()
	for s := range r.scenes() {
		size -= s.Size() - s.Resident()
	}
	return size
}

// Files names the scenes that lie on a Shelf.
func (r *Reference) Files() (names []string) {
	for s := range r.scenes() {
		if name := s.File(); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// LatestIsShelved reports whether the scene of the latest file lies on a Shelf.
func (r *Reference) LatestIsShelved() bool {
	return r.views[0].scene != nil && r.views[0].scene.File() != ""
}

// Shelve moves all but the small scenes from memory to a shelf, also for the
// other references that share them.
func (r *Reference) Shelve(shelf Shelf) (err error) {
	defer survive(&err)
	for s := range r.scenes() {
		if s.Size() > scene.Small {
			s.Shelve(shelf)
		}
	}
	return nil
}

func (r *Reference) scenes() iter.Seq[*scene.Scene] {
	return func(yield func(*scene.Scene) bool) {
		for i := range r.views {
			if s := r.views[i].scene; s != nil && !yield(s) {
				return
			}
		}
	}
}
