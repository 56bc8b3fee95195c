package taken

import (
	"encoding/binary"
	"slices"
)

// Stamp returns a JPEG without EXIF data with the time added as its DateTimeOriginal.
func (t Time) Stamp(jpeg []byte) []byte {
	const (
		exifDirectory, dateTimeOriginal, offsetTimeOriginal = 0x8769, 0x9003, 0x9011
		ascii, long                                         = 2, 4
		header, entrySize, framing                          = 8, 12, 6 // a directory has a count and a link
	)
	type entry struct {
		Tag, Type    uint16
		Count, Value uint32
	}
	date := t.clock.Format("2006:01:02 15:04:05\x00")
	texts, entries := date, []entry{{dateTimeOriginal, ascii, uint32(len(date)), 0}}
	if t.zoned {
		zone := t.clock.Format("-07:00\x00")
		texts, entries = date+zone, append(entries, entry{offsetTimeOriginal, ascii, uint32(len(zone)), uint32(len(date))})
	}
	const second = header + framing + entrySize
	for i := range entries {
		entries[i].Value += uint32(second + framing + entrySize*len(entries))
	}
	exif := []byte("Exif\x00\x00MM\x00*\x00\x00\x00\x08")
	for _, directory := range [][]entry{{{exifDirectory, long, 1, second}}, entries} {
		exif = binary.BigEndian.AppendUint16(exif, uint16(len(directory)))
		exif, _ = binary.Append(exif, binary.BigEndian, directory) // entries have a fixed size
		exif = append(exif, 0, 0, 0, 0)
	}
	marker := binary.BigEndian.AppendUint16([]byte{0xff, 0xe1}, uint16(2+len(exif)+len(texts)))
	return slices.Concat(jpeg[:2], marker, exif, []byte(texts), jpeg[2:])
}
