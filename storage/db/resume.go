package db

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"os"
)

// A bookmark ends the snapshot and each commit in the second copy, so that a
// start can go on appending after it has read the last block and one slice.
type bookmark struct {
	limit     int64 // the size past which the copy is rewritten
	nextSlice int64 // the offset of a block, or 0 for the first
}

var bookmarkKey = []byte("copy")

func (m bookmark) record() record {
	return record{nodeBucket, bookmarkKey, binary.AppendVarint(binary.AppendVarint(nil, m.limit), m.nextSlice)}
}

func parseBookmark(b []byte) (m bookmark) {
	r := bytes.NewReader(b)
	m.limit, _ = binary.ReadVarint(r) // without one, the copy is past its limit
	m.nextSlice, _ = binary.ReadVarint(r)
	return m
}

// resume opens the copy for appending if it ends with the database's last
// commit, and its next slice is intact. slice gives that one's size from the copy's.
func (c *secondCopy) resume(commits uint64, slice func(size int64) int64) bool {
	file, err := os.Open(c.path)
	if err != nil {
		return false
	}
	defer file.Close()
	size, _ := file.Seek(0, io.SeekEnd) // after an error there is no last block
	h, records := lastBlock(file, size)
	var last summary
	_ = listed(records...)(last.note) // which never fails
	mark, line := parseBookmark(last.bookmark), make([]byte, len(copyMagic))
	_, _ = file.ReadAt(line, 0) // likewise no line
	if string(line) != copyMagic || last.commits != commits || size > mark.limit || c.markedBehind() {
		return false
	}
	at := mark.nextSlice
	if at == 0 || size <= slice(size) {
		at = int64(len(line))
	}
	in := bufio.NewReaderSize(io.NewSectionReader(file, at, size-at), 64<<10)
	for end := min(size, at+slice(size)); at < end; {
		block, _, ok := nextBlock(in)
		if !ok {
			return false
		}
		at += headerSize + int64(block.length)
	}
	mark.nextSlice = at % size
	c.bookmark, c.size, c.guarded = mark, size, h.guarded
	c.file, err = c.fs.Append(c.path)
	return err == nil
}

// nextBlock reads one block, and reports whether it is intact.
func nextBlock(in io.Reader) (h header, body []byte, ok bool) {
	b := make([]byte, headerSize)
	if _, err := io.ReadFull(in, b); err != nil {
		return h, nil, false
	}
	if h, ok = parseHeader(b); !ok || h.length > maxPage {
		return h, nil, false
	}
	body = make([]byte, h.length)
	_, err := io.ReadFull(in, body)
	return h, body, err == nil && h.matches(body)
}

// lastBlock returns the intact block that a file ends with, or no records.
func lastBlock(file io.ReaderAt, size int64) (header, []record) {
	for _, length := range []int64{16 << 10, 256 << 10, 4 << 20} {
		end := make([]byte, min(length, size))
		if _, err := file.ReadAt(end, size-int64(len(end))); err != nil {
			break
		}
		for at := len(end) - headerSize; at >= 0; at-- {
			if int64(binary.BigEndian.Uint32(end[at:])) != int64(len(end)-at-headerSize) {
				continue
			}
			if h, body, ok := nextBlock(bytes.NewReader(end[at:])); ok && h.kind != snapshotBlock {
				records, _ := parseRecords(body)
				return h, records
			}
		}
	}
	return header{}, nil
}
