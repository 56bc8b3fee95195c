package picture

import (
	"bytes"
	"image/jpeg"
	"io"
	"sort"
)

// A preview may take a 45th of its original, within these bounds. The codec
// saves another third of that on the wire.
const (
	minPreview, maxPreview = 5_000, 14_000
	previewShare           = 45
)

// Preview returns a small JPEG of a file's first picture: the best that fits
// the share of a preview. It is the same each time on one machine.
func Preview(file *io.SectionReader, memory int64) ([]byte, error) {
	limit, side := int(min(max(file.Size()/previewShare, minPreview), maxPreview)), 480
	if limit < 10_000 {
		side = 320
	}
	small, err := Draw(file, side, memory)
	if err != nil {
		return nil, err
	}
	encode := func(quality int) []byte {
		var b bytes.Buffer
		_ = jpeg.Encode(&b, small, &jpeg.Options{Quality: quality}) // a buffer cannot fail, and the sides are small
		return b.Bytes()
	}
	qualities := []int{15, 20, 25, 30, 40, 50, 65, 80} // below the first, colours go astray
	tooLarge := sort.Search(len(qualities), func(i int) bool { return len(encode(qualities[i])) > limit })
	return encode(qualities[max(tooLarge-1, 0)]), nil
}
