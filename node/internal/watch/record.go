package watch

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/structure"
	"github.com/edged/edged/storage/db"
)

var (
	// recordsBucket holds a record for each file that was taken and is still in its
	// folder, or that has to wait long. It is vital, since losing it would send
	// every file again, and holds digests, since those are short.
	recordsBucket = db.Vital("watch.taken")
	clocksBucket  = db.Vital("watch.clocks") // a folder's digest → its clock's last reading
)

type (
	digest      [8]byte
	contentHash [16]byte // the start of a SHA-256
	// A recordKey is the digest of a folder's path, and a longer one of a file's path in it.
	recordKey [len(digest{}) + 12]byte
)

func digestOf(s string) digest {
	sum := sha256.Sum256([]byte(s))
	return digest(sum[:])
}

func (s stamp) digest() digest { return digestOf(fmt.Sprint(s.Size, s.Modified, s.Changed)) }

func (f *folder) key(rel string) (key recordKey) {
	sum := sha256.Sum256(append(make([]byte, 0, 128), rel...)) // which needs no allocation
	copy(key[copy(key[:], f.prefix[:]):], sum[:])
	return key
}

// A record describes the version of a file that was last examined.
type record struct {
	stamp digest
	seen  time.Duration // when it was first found, by the folder's clock
	size  int64
	shape structure.Shape // its Extent is that of the last whole version
	tail  uint32          // the checksum of the last bytes that were written
	trend trend

	hash contentHash   // once it is taken
	owed []identity.ID // once it is taken: the peers that it is not queued for or, under Delete, that have not signed

	taken    bool
	unhashed bool // taken, but only stamp and owed are known
	wasWhole bool // it or a recent version was whole
	arrived  bool // it is in the inbox as a peer sent it
	looped   bool // every peer has had it, so it is neither sent nor deleted
	unwanted bool // under Delete: a person has cancelled a transfer of it, so it is kept and not sent there again
	deferred bool // it waits long or has failed, so that other files go first

	volume uint32 // see folder.volume
	terms  uint32 // under which owed was drawn up; see termsOf
}

// recordVersion is the first byte of a record. Version 1 had none, and was the stamp alone. Version 2 had no terms.
const recordVersion = 3

func (r *record) flags() []*bool {
	return []*bool{&r.taken, &r.unhashed, &r.wasWhole, &r.arrived, &r.looped, &r.deferred, &r.unwanted}
}

func (r *record) encode() []byte {
	var flags byte
	for i, flag := range r.flags() {
		if *flag {
			flags |= 1 << i
		}
	}
	b := slices.Concat([]byte{recordVersion, flags, byte(r.shape.Kind)<<4 | byte(r.trend)}, r.stamp[:], r.hash[:])
	for _, n := range []int64{r.seen.Milliseconds(), r.size, r.size - r.shape.Written, r.shape.Extent, int64(r.tail), int64(r.volume), int64(r.terms)} {
		b = binary.AppendUvarint(b, uint64(n))
	}
	for _, peer := range r.owed {
		b = append(b, peer[:]...)
	}
	return b
}

// decodeRecord returns the zero record for what it cannot read, so that the file is taken again.
func decodeRecord(b []byte) (r record) {
	const fixed = 3 + len(r.stamp) + len(r.hash)
	if len(b) == len(r.stamp) {
		return record{stamp: digest(b), taken: true, unhashed: true}
	}
	if len(b) < fixed || b[0] < 2 || b[0] > recordVersion {
		return record{}
	}
	for i, flag := range r.flags() {
		*flag = b[1]>>i&1 == 1
	}
	var numbers [7]int64
	count := len(numbers)
	if b[0] == 2 {
		count--
	}
	r.shape.Kind, r.trend = structure.Kind(b[2]>>4), trend(b[2]&15)
	r.stamp, r.hash, b = digest(b[3:]), contentHash(b[3+len(r.stamp):]), b[fixed:]
	for i := range count {
		n, length := binary.Uvarint(b)
		if length <= 0 {
			return record{}
		}
		numbers[i], b = int64(n), b[length:]
	}
	r.seen, r.size, r.shape.Written = time.Duration(numbers[0])*time.Millisecond, numbers[1], numbers[1]-numbers[2]
	r.shape.Extent, r.tail, r.volume, r.terms = numbers[3], uint32(numbers[4]), uint32(numbers[5]), uint32(numbers[6])
	for ; len(b) >= len(identity.ID{}); b = b[len(identity.ID{}):] {
		r.owed = append(r.owed, identity.ID(b))
	}
	return r
}

// holds reports whether the version that was taken may have this SHA-256.
func (r *record) holds(sum [sha256.Size]byte) bool {
	return r.taken && (r.unhashed || r.hash == contentHash(sum[:]))
}

func (f *folder) loadRecord(rel string) (r record, stored bool, err error) {
	key := f.key(rel)
	err = f.opt.DB.View(func(tx *db.Tx) error {
		value := tx.Get(recordsBucket, key[:])
		r, stored = decodeRecord(value), value != nil
		return nil
	})
	// Under other settings the file may only have been queued, or sent lossy, or
	// sent elsewhere. So it is taken anew, which asks each destination for a receipt.
	// One that was cancelled is never deleted, and so needs none.
	if f.Delete && r.terms != f.terms && !r.unwanted {
		if r.taken, r.owed = false, nil; r.unhashed {
			r = record{}
		}
	}
	r.owed = f.follow(r.owed)
	return r, stored, err
}

// save stores the records of some files, and the clock that their times refer to.
func (f *folder) save(files []*file) error {
	for _, file := range files {
		file.terms = f.terms
	}
	now := f.clock.now()
	f.clock.saved = now
	err := f.opt.DB.Update(func(tx *db.Tx) error {
		tx.PutNumber(clocksBucket, f.prefix[:], uint64(now))
		var marks []mark
		for _, file := range files {
			key := f.key(file.rel)
			if m, changed := f.markFor(file, key, decodeRecord(tx.Get(recordsBucket, key[:]))); changed {
				marks = append(marks, m)
			}
			if file.deleted {
				tx.Delete(recordsBucket, key[:])
			} else {
				tx.Put(recordsBucket, key[:], file.encode())
			}
		}
		f.appendMarks(tx, marks)
		return nil
	})
	if err != nil {
		// The files are offered again later, and the queue knows them.
		f.warnOnce("cannot record which files were taken", "err", err)
		return err
	}
	for _, file := range files {
		file.stored = true
	}
	return nil
}

// short is as much of a key as a scan needs to tell which files are still there.
func (k recordKey) short() uint64 { return binary.BigEndian.Uint64(k[len(digest{}):]) }

// partOf returns the byte that follows the folder's digest in a key.
func partOf(short uint64) byte { return byte(short >> 56) }

// forgetAllBut deletes the records of files that have gone, and stores the scan's checklist. It spares
// the records of a volume that shows no file at all, which may be a card that is not mounted.
func (f *folder) forgetAllBut(present []uint64, mounted map[uint32]bool, list *checklist) error {
	gone := list.gone()
	parts := f.partsToSweep(list, gone)
	if list.quick { // which spares sorting the rest
		var swept [256]bool
		for _, part := range parts {
			swept[part[0]] = true
		}
		present = slices.DeleteFunc(present, func(short uint64) bool { return !swept[partOf(short)] })
	}
	slices.Sort(present)
	var obsolete []recordKey
	for _, part := range parts {
		for r, err := range f.opt.DB.Records(recordsBucket, db.WithPrefix(append(f.prefix[:], part...))) {
			if err != nil {
				return err
			}
			if _, found := slices.BinarySearch(present, recordKey(r.Key).short()); !found && mounted[decodeRecord(r.Value).volume] {
				obsolete = append(obsolete, recordKey(r.Key))
			}
		}
	}
	for first := true; first || len(obsolete) > 0; first = false {
		batch := obsolete[:min(len(obsolete), batchSize)]
		obsolete = obsolete[len(batch):]
		err := f.opt.DB.Update(func(tx *db.Tx) error {
			if first {
				f.saveChecklist(tx, list, gone)
			}
			for _, key := range batch {
				tx.Delete(recordsBucket, key[:])
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// A clock measures how long a folder has been watched, over all runs of the
// daemon, so that long waits end on a gateway that is only ever up for a minute.
// It never runs ahead of real time, whatever the date is set to.
type clock struct {
	started     time.Time // only its monotonic reading is used
	base, saved time.Duration
}

func (c *clock) now() time.Duration { return c.base + time.Since(c.started) }

// saveDue spaces the saves so that a power cut loses at most half of a run.
func (c *clock) saveDue(settle time.Duration) time.Duration {
	return c.saved + max(c.saved-c.base, 2*settle)
}
