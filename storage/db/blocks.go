package db

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
)

// The second copy and a backup are a line that names the format, and then
// blocks of records. doc.go has the layout.
const (
	copyFamily  = "edged records v"
	copyMagic   = copyFamily + "2\n"
	copyMagicV1 = copyFamily + "1\n"

	headerSize   = 17
	headerSizeV1 = 8
	maxSizeV1    = 256 << 20
)

// The kinds of block, in the order in which they come.
const (
	snapshotBlock = iota + 1 // one record, so that damage costs no other
	endBlock                 // of the snapshot
	commitBlock              // the changes of one commit
)

type header struct {
	length, sum uint32 // of the records
	kind        byte
	// guarded counts the commits since the snapshot, this one included, that
	// changed a guarded bucket. It shows whether lost blocks held such a change.
	guarded uint32
}

func parseHeader(b []byte) (h header, ok bool) {
	h = header{binary.BigEndian.Uint32(b), binary.BigEndian.Uint32(b[4:]), b[8], binary.BigEndian.Uint32(b[9:])}
	return h, h.kind != 0 && binary.BigEndian.Uint32(b[13:]) == crc32.Checksum(b[:13], crcTable)
}

func (h header) matches(body []byte) bool { return crc32.Checksum(body, crcTable) == h.sum }

// appendBlock writes each record as its bucket, key and value. Each of the
// three follows its length plus one, and a length of zero marks a deletion.
func appendBlock(b []byte, kind byte, guarded uint32, records ...record) []byte {
	start := len(b)
	b = append(b, make([]byte, headerSize)...)
	for _, r := range records {
		for _, field := range [][]byte{[]byte(r.bucket.name), r.key, r.value} {
			if field == nil {
				b = append(b, 0)
				continue
			}
			b = append(binary.AppendUvarint(b, uint64(len(field))+1), field...)
		}
	}
	h, body := b[start:], b[start+headerSize:]
	binary.BigEndian.PutUint32(h, uint32(len(body)))
	binary.BigEndian.PutUint32(h[4:], crc32.Checksum(body, crcTable))
	h[8] = kind
	binary.BigEndian.PutUint32(h[9:], guarded)
	binary.BigEndian.PutUint32(h[13:], crc32.Checksum(h[:13], crcTable))
	return b
}

func parseRecords(body []byte) (records []record, ok bool) {
	for len(body) > 0 {
		var fields [3][]byte
		for i := range fields {
			length, n := binary.Uvarint(body)
			if n <= 0 || length > uint64(len(body)-n)+1 {
				return nil, false
			}
			if body = body[n:]; length > 0 {
				fields[i], body = body[:length-1], body[length-1:]
			}
		}
		records = append(records, record{Bucket{string(fields[0])}, fields[1], fields[2]})
	}
	return records, true
}

// A copyState says what one reading of a second copy or a backup found.
type copyState struct {
	records int  // that were intact
	ended   bool // the snapshot has its end

	cutShort    bool // it ends within a block
	lost        bool // some block is damaged
	lostGuarded bool // a damaged block may have held a guarded record
	lostLast    bool // no intact block follows the damage
	// The guarded records among the first so many may have been changed by a damaged block.
	doubtful int
}

func (s copyState) whole() bool { return s.ended && !s.lost }

// A blockReader goes on past damage, at the next block whose checksums are right.
type blockReader struct {
	copyState
	put     func(record) error
	guarded uint32 // of the last header
	skipped bool   // bytes since the last header
}

// readBlocks calls put with each intact record, in the order written. Damage is no error.
func readBlocks(file io.Reader, put func(record) error) (copyState, error) {
	in, r := bufio.NewReaderSize(file, 64<<10), &blockReader{put: put}
	line := make([]byte, len(copyMagic))
	_, _ = io.ReadFull(in, line) // a short file has no blocks
	read := r.read
	if string(line) == copyMagicV1 {
		read = r.readV1
	}
	err := read(in)
	if r.skipped {
		r.lost, r.lostLast, r.lostGuarded, r.doubtful = true, true, true, r.records
	}
	known := string(line) == copyMagic || string(line) == copyMagicV1
	if err == nil && !known && r.records == 0 && bytes.HasPrefix(line, []byte(copyFamily)) {
		err = errNewer
	}
	return r.copyState, err
}

// read stops at a block that is cut short. That is no damage, since a power cut leaves one whose commit was never confirmed.
func (r *blockReader) read(in *bufio.Reader) error {
	var body bytes.Buffer
	for {
		b, err := in.Peek(headerSize)
		if err != nil {
			r.cutShort = len(b) > 0
			return ignoreEOF(err)
		}
		h, ok := parseHeader(b)
		if !ok {
			r.skipped = true
			_, _ = in.Discard(1) // it was peeked
			continue
		}
		body.Reset()
		if _, err := io.CopyN(&body, in, headerSize+int64(h.length)); err != nil {
			r.cutShort = true
			return ignoreEOF(err)
		}
		if err := r.block(h, body.Bytes()[headerSize:]); err != nil {
			return err
		}
	}
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// readV1 reads version 1, where the snapshot is one block and a header is only a length and a sum.
func (r *blockReader) readV1(in *bufio.Reader) error {
	b, err := io.ReadAll(io.LimitReader(in, maxSizeV1))
	for err == nil && len(b) > headerSizeV1 {
		h, body := header{length: binary.BigEndian.Uint32(b), sum: binary.BigEndian.Uint32(b[4:]), kind: commitBlock}, b[headerSizeV1:]
		if uint64(h.length) > uint64(len(body)) || !bytes.HasPrefix(body[1:], []byte(vitalPrefix)) || crc32.Checksum(body[:h.length], crcTable) != h.sum {
			r.skipped, b = true, b[1:]
			continue
		}
		if r.skipped {
			r.lostGuarded, r.doubtful = true, r.records
		}
		err, b = r.block(h, body[:h.length]), body[h.length:]
	}
	return err
}

// block passes on a block's records, and notes what damage before it or in it may have cost.
func (r *blockReader) block(h header, body []byte) error {
	records, ok := parseRecords(body)
	if ok = ok && h.matches(body); !ok {
		records = nil
	}
	if r.lostLast = !ok; r.skipped || !ok {
		r.lost = true
		seen := r.guarded
		if changesGuarded(records) {
			seen++
		}
		switch {
		case h.kind == commitBlock && h.guarded != seen:
			r.lostGuarded, r.doubtful = true, r.records
		case !r.ended:
			r.lostGuarded = true // a key is in the snapshot once, so the records before stay right
		}
	}
	r.ended = r.ended || h.kind != snapshotBlock
	r.guarded, r.skipped = h.guarded, false
	r.records += len(records)
	return listed(records...)(r.put)
}

func changesGuarded(records []record) bool {
	for _, r := range records {
		if r.bucket.guarded() {
			return true
		}
	}
	return false
}

// sectors reads zeros in place of what a card cannot read, so that a bad sector costs only its own blocks.
type sectors struct{ file io.ReaderAt }

func (s sectors) ReadAt(p []byte, offset int64) (int, error) {
	const sector = 4096
	for done := 0; done < len(p); {
		n, err := s.file.ReadAt(p[done:], offset+int64(done))
		if done += n; err != nil && !errors.Is(err, io.EOF) {
			bad := p[done:min(len(p), done+sector-int((offset+int64(done))%sector))]
			clear(bad)
			done += len(bad)
		} else if done < len(p) {
			clear(p[done:]) // the file has shrunk
			break
		}
	}
	return len(p), nil
}
