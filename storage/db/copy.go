package db

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	bolt "go.etcd.io/bbolt"

	"github.com/edged/edged/internal/durable"
)

// The second copy and a backup are copyMagic and then blocks: length, checksum
// and records. The first block holds all vital records, and each later one the
// changes of one commit.
const (
	copyFamily  = "edged records v"
	copyMagic   = copyFamily + "1\n"
	blockHeader = 8

	// copySlack is how far the copy may grow past twice its first block before it is rewritten.
	copySlack = 1 << 20
)

// errNewer says that a later version of edged wrote the data.
var errNewer = errors.New("it was written by a newer edged: upgrade this one")

// A secondCopy is a log that follows the vital buckets. Appending to it costs
// one write and one sync, where a second bbolt file would cost several of each.
type secondCopy struct {
	fs      *durable.FS
	path    string
	file    *durable.File // nil while the copy may be behind
	room    int           // bytes left until it is rewritten
	failing bool
}

// follow records a commit's changes.
func (c *secondCopy) follow(b *bolt.DB, changes []record) error {
	var err error
	switch {
	case c.file == nil || c.room < 0:
		err = c.rewrite(b)
	case len(changes) > 0:
		block := appendBlock(nil, changes)
		c.room -= len(block)
		if _, err = c.file.Write(block); err == nil {
			err = c.file.Sync()
		}
	}
	if c.failing = err != nil; c.failing {
		c.abandon()
	}
	return err
}

func (c *secondCopy) rewrite(b *bolt.DB) error {
	c.abandon()
	content, err := snapshot(b)
	if err != nil {
		return err
	}
	if err := c.fs.WriteFile(c.path, content); err != nil {
		return err
	}
	c.room = len(content) + copySlack
	c.file, err = c.fs.Append(c.path)
	return err
}

// abandon closes the file, so that the next commit rewrites it.
func (c *secondCopy) abandon() {
	if c.file != nil {
		_ = c.file.Close() // all that matters in it is synced
		c.file = nil
	}
}

// snapshot returns the vital records as a copy with one block.
func snapshot(b *bolt.DB) (content []byte, err error) {
	err = b.View(func(tx *bolt.Tx) error {
		var records []record
		err := eachRecord(tx, vitalPrefix, func(r record) error {
			records = append(records, r)
			return nil
		})
		content = appendBlock([]byte(copyMagic), records)
		return err
	})
	return content, err
}

// appendBlock writes each record as its bucket, key and value. Each of the
// three follows its length plus one, and a length of zero marks a deletion.
func appendBlock(b []byte, records []record) []byte {
	start := len(b)
	b = append(b, make([]byte, blockHeader)...)
	for _, r := range records {
		for _, field := range [][]byte{[]byte(r.bucket.name), r.key, r.value} {
			if field == nil {
				b = append(b, 0)
				continue
			}
			b = append(binary.AppendUvarint(b, uint64(len(field))+1), field...)
		}
	}
	body := b[start+blockHeader:]
	binary.BigEndian.PutUint32(b[start:], uint32(len(body)))
	binary.BigEndian.PutUint32(b[start+4:], crc32.Checksum(body, crcTable))
	return b
}

// parseCopy returns a copy's records in the order written. It stops at the
// first block that is not whole, as the last may be after a power cut.
func parseCopy(content []byte) ([]record, error) {
	rest, ok := bytes.CutPrefix(content, []byte(copyMagic))
	if !ok && bytes.HasPrefix(content, []byte(copyFamily)) {
		return nil, errNewer
	}
	var records []record
	for ok {
		var block []record
		block, rest, ok = cutBlock(rest)
		records = append(records, block...)
	}
	if latest(records, nodeBucket, keysKey) == nil {
		return nil, errors.New("it is damaged, or is not a copy of edged's records")
	}
	return records, nil
}

func cutBlock(b []byte) (records []record, rest []byte, ok bool) {
	if len(b) < blockHeader || uint64(binary.BigEndian.Uint32(b)) > uint64(len(b)-blockHeader) {
		return nil, nil, false
	}
	end := blockHeader + int(binary.BigEndian.Uint32(b))
	body := b[blockHeader:end]
	if crc32.Checksum(body, crcTable) != binary.BigEndian.Uint32(b[4:]) {
		return nil, nil, false
	}
	for len(body) > 0 {
		var fields [3][]byte
		for i := range fields {
			length, n := binary.Uvarint(body)
			if n <= 0 || length > uint64(len(body)-n)+1 {
				return nil, nil, false
			}
			if body = body[n:]; length > 0 {
				fields[i], body = body[:length-1], body[length-1:]
			}
		}
		records = append(records, record{Bucket{string(fields[0])}, fields[1], fields[2]})
	}
	return records, b[end:], true
}

// latest returns the value that records leave under key.
func latest(records []record, b Bucket, key []byte) (value []byte) {
	for _, r := range records {
		if r.bucket == b && bytes.Equal(r.key, key) {
			value = r.value
		}
	}
	return value
}

func numberRecord(key []byte, n uint64) record {
	return record{nodeBucket, key, binary.AppendUvarint(nil, n)}
}

func latestNumber(records []record, key []byte) uint64 {
	n, _ := binary.Uvarint(latest(records, nodeBucket, key))
	return n
}

func checkVersion(version uint64) error {
	if version > formatVersion {
		return fmt.Errorf("the database has version %d: %w", version, errNewer)
	}
	return nil
}
