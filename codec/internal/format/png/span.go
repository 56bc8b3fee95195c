package png

import (
	"hash/crc32"
	"io"
	"strings"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/nest"
)

// Span makes a PNG of a zlib stream of filtered rows that lies in another file.
func Span(s container.Shape, file io.ReaderAt, stream nest.Piece) (nest.Span, error) {
	ihdr := be.AppendUint32(be.AppendUint32([]byte("IHDR"), uint32(s.Width)), uint32(s.Height))
	ihdr = append(ihdr, byte(s.Depth), []byte{grey, greyAlpha, rgb, rgba}[s.Channels-1], 0, 0, 0)
	head := append(be.AppendUint32([]byte(signature), 13), ihdr...)
	head = be.AppendUint32(head, crc32.ChecksumIEEE(ihdr))
	stream.Prefix = append(be.AppendUint32(head, uint32(stream.Size)), "IDAT"...)
	crc := crc32.NewIEEE()
	_, err := io.Copy(crc, io.MultiReader(strings.NewReader("IDAT"), io.NewSectionReader(file, stream.Offset, stream.Size)))
	return nest.Span{Format: Format{}, Pieces: []nest.Piece{stream, {Prefix: crc.Sum(nil)}}, Memory: s.Bytes()}, err
}
