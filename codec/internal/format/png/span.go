package png

import (
	"hash/crc32"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/nest"
)

// Span makes a PNG of a zlib stream of filtered rows that lies in another file.
// data is the content of that range.
func Span(s container.Shape, stream nest.Piece, data []byte) nest.Span {
	ihdr := be.AppendUint32(be.AppendUint32([]byte("IHDR"), uint32(s.Width)), uint32(s.Height))
	ihdr = append(ihdr, byte(s.Depth), []byte{grey, greyAlpha, rgb, rgba}[s.Channels-1], 0, 0, 0)
	head := append(be.AppendUint32([]byte(signature), 13), ihdr...)
	head = be.AppendUint32(head, crc32.ChecksumIEEE(ihdr))
	stream.Prefix = append(be.AppendUint32(head, uint32(len(data))), "IDAT"...)
	crc := crc32.Update(crc32.ChecksumIEEE([]byte("IDAT")), crc32.IEEETable, data)
	return nest.Span{Format: Format{}, Pieces: []nest.Piece{stream, {Prefix: be.AppendUint32(nil, crc)}}, Memory: s.Bytes()}
}
