package png

import (
	"io"
	"slices"

	"github.com/edged/edged/codec/internal/format/internal/rest"
)

// stillTrue lists the chunks that are marked unsafe to copy, but hold whatever
// small errors the samples have.
var stillTrue = []string{
	"bKGD", "cHRM", "cICP", "cLLI", "gAMA", "hIST", "iCCP", "mDCV", "sBIT", "sPLT", "sRGB", "tIME", "tRNS",
	"pCAL", "sCAL", "sTER", "acTL", "fcTL", "fdAT",
}

// outdated reports whether the PNG standard has an editor drop a chunk once it
// has changed the samples: an ancillary one that is not marked safe to copy, and
// that the editor does not know. Signatures are of that kind.
func (c chunk) outdated() bool {
	const lowerCase = 0x20
	return c.kind[0]&lowerCase != 0 && c.kind[3]&lowerCase == 0 && !slices.Contains(stillTrue, c.kind)
}

// copySafe is out.Copy for whole chunks, and leaves out those that are outdated.
func copySafe(out *rest.Writer, file *io.SectionReader, from, to int64) {
	kept := func(use func(from, to int64)) {
		start := from
		for at := max(from, int64(len(signature))); at < to; {
			c, err := chunkAt(file, at)
			if err != nil || c.kind == "IEND" {
				break
			}
			if at = c.end(); c.outdated() {
				use(start, c.offset)
				start = at
			}
		}
		use(start, to)
	}
	var size int64
	kept(func(from, to int64) { size += to - from })
	out.Int(size)
	kept(func(from, to int64) { out.CopyRaw(file, from, to) })
}
