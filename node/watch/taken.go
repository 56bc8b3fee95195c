package watch

import (
	"bytes"
	"crypto/sha256"
	"fmt"

	"github.com/edged/edged/storage/db"
)

// takenBucket holds, for each file that was queued and stays in its folder, a
// digest of its stamp. It is vital, since losing it would send every file
// again, and therefore holds digests, which are short.
var takenBucket = db.Vital("watch.taken")

const digestSize = 8

// A takenKey is the digest of a folder's path, and a longer one of a file's path in it.
type takenKey [digestSize + 12]byte

func digest(s string) []byte {
	sum := sha256.Sum256([]byte(s))
	return sum[:digestSize]
}

func (f *folder) key(rel string) (key takenKey) {
	sum := sha256.Sum256([]byte(rel))
	copy(key[copy(key[:], f.prefix):], sum[:])
	return key
}

func (s stamp) digest() []byte { return digest(fmt.Sprint(s.Size, s.Modified, s.Changed)) }

func (f *folder) wasTaken(file *file) (taken bool, err error) {
	key := f.key(file.rel)
	err = f.opt.DB.View(func(tx *db.Tx) error {
		taken = bytes.Equal(tx.Get(takenBucket, key[:]), file.stamp.digest())
		return nil
	})
	return taken, err
}

func (f *folder) markTaken(files []*file) error {
	if len(files) == 0 {
		return nil
	}
	return f.opt.DB.Update(func(tx *db.Tx) error {
		for _, file := range files {
			key := f.key(file.rel)
			tx.Put(takenBucket, key[:], file.stamp.digest())
		}
		return nil
	})
}

func (f *folder) forgetAllBut(present map[takenKey]bool) error {
	var gone [][]byte
	err := f.opt.DB.View(func(tx *db.Tx) error {
		for key := range tx.Scan(takenBucket, f.prefix) {
			if !present[takenKey(key)] {
				gone = append(gone, key)
			}
		}
		return nil
	})
	if err != nil || len(gone) == 0 {
		return err
	}
	return f.opt.DB.Update(func(tx *db.Tx) error {
		for _, key := range gone {
			tx.Delete(takenBucket, key)
		}
		return nil
	})
}
