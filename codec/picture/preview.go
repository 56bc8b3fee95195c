package picture

import (
	"bytes"
	"cmp"
	"image"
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

// The longer sides that a preview may be asked to have.
const (
	MinPreviewSide = 64
	MaxPreviewSide = 1280
)

// A preview of a chosen side takes bytes in proportion to its area, within these bounds.
const minChosen, maxChosen = 2_000, 120_000

// Preview returns a small JPEG of a file's first picture: the best that fits the share
// of a preview. It is the same each time on one machine. A side of 0 is chosen by that share.
// It also returns the picture that it was made from, whose side is at least leastDrawn.
func Preview(file *io.SectionReader, side, leastDrawn int, memory int64) ([]byte, *image.RGBA, error) {
	limit, usual := min(max(file.Size()/previewShare, minPreview), maxPreview), 480
	if limit < 10_000 {
		usual = 320
	}
	drawn, err := Draw(file, max(cmp.Or(side, usual), leastDrawn), memory)
	if err != nil {
		return nil, nil, err
	}
	longer := min(cmp.Or(side, usual), max(drawn.Rect.Dx(), drawn.Rect.Dy()))
	if side != 0 {
		if side >= usual {
			usual = min(usual, longer) // a small original has no more pixels at the usual side
		}
		limit = min(max(limit*int64(longer*longer)/int64(usual*usual), minChosen), maxChosen)
	}
	for small := drawn; ; longer = longer * 3 / 4 { // only noise takes a second round
		if longer < max(drawn.Rect.Dx(), drawn.Rect.Dy()) {
			small = shrink(fromImage(drawn), longer)
		}
		if preview := bestWithin(small, int(limit)); len(preview) <= maxChosen {
			return preview, drawn, nil
		}
	}
}

func bestWithin(small image.Image, limit int) []byte {
	encode := func(quality int) []byte {
		var b bytes.Buffer
		_ = jpeg.Encode(&b, small, &jpeg.Options{Quality: quality}) // a buffer cannot fail, and the sides are small
		return b.Bytes()
	}
	qualities := []int{15, 20, 25, 30, 40, 50, 65, 80} // below the first, colours go astray
	tooLarge := sort.Search(len(qualities), func(i int) bool { return len(encode(qualities[i])) > limit })
	return encode(qualities[max(tooLarge-1, 0)])
}
