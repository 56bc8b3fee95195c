package tiff

import (
	"cmp"
	"io"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/rest"
)

// A skeleton is a file with holes where its segments were.
type skeleton struct {
	bones []bone
	size  int64
}

// A bone is the bytes between two holes.
type bone struct {
	offset int64
	data   []byte
}

// takeBones accounts for a skeleton's bones. Split does so too, on Join's behalf.
func takeBones(mem *container.Allowance, holes int64) error { return mem.Take(32 * (holes + 1)) }

func writeSkeleton(out *rest.Writer, file *io.SectionReader, holes []span) {
	out.Int(int64(len(holes)))
	var from int64
	for _, h := range holes {
		out.Copy(file, from, h.offset)
		out.Int(h.size)
		from = h.end()
	}
	out.Copy(file, from, file.Size())
}

func readSkeleton(in *rest.Reader, mem *container.Allowance) (*skeleton, error) {
	holes := in.Int(in.Len())
	if err := takeBones(mem, holes); err != nil {
		return nil, err
	}
	k := &skeleton{bones: make([]bone, holes+1)}
	for i := range k.bones {
		if i > 0 {
			k.size += in.Int(maxNumber - k.size)
		}
		k.bones[i] = bone{k.size, in.Bytes()}
		k.size += int64(len(k.bones[i].data))
	}
	return k, in.Err()
}

// slice returns a part of the file, or nil if any of it lies in a hole.
func (k *skeleton) slice(s span) []byte {
	i, _ := slices.BinarySearchFunc(k.bones, s.offset+1, func(b bone, offset int64) int { return cmp.Compare(b.offset, offset) })
	b := k.bones[i-1]
	if s.end() > b.offset+int64(len(b.data)) {
		return nil
	}
	return b.data[s.offset-b.offset : s.end()-b.offset]
}

func (k *skeleton) ReadAt(p []byte, offset int64) (int, error) {
	if n := copy(p, k.slice(span{offset, int64(len(p))})); n < len(p) {
		return 0, rest.ErrMismatch
	}
	return len(p), nil
}

// fits reports whether these are the skeleton's holes.
func (k *skeleton) fits(holes []span) bool {
	if len(k.bones) != len(holes)+1 {
		return false
	}
	for i, h := range holes {
		if b := k.bones[i]; h.offset != b.offset+int64(len(b.data)) || h.end() != k.bones[i+1].offset {
			return false
		}
	}
	return true
}
