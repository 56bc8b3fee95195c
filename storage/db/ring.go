package db

import "encoding/binary"

// maxDropped keeps commits small while a ring shrinks to a lowered limit.
const maxDropped = 16

// Append adds a value to a bucket that keeps its latest values under rising numbers,
// and returns its number. Each that is deleted to stay within limit is given to dropped.
func (tx *Tx) Append(ring Bucket, value []byte, limit int, dropped func(number uint64, value []byte)) uint64 {
	n := tx.NextSequence(ring)
	tx.Put(ring, binary.BigEndian.AppendUint64(nil, n), value)
	count := 0
	for key, value := range tx.Scan(ring, nil) {
		oldest := binary.BigEndian.Uint64(key)
		if count++; n-oldest < uint64(limit) || count > maxDropped {
			break
		}
		tx.Delete(ring, key)
		dropped(oldest, value)
	}
	return n
}
