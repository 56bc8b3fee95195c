package db

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"slices"
)

// bbolt's file format, version 2. Its integers are in the machine's byte order.
const (
	boltMagic, boltVersion = 0xED0CDAED, 2

	pageHeaderSize   = 16 // page number, type, count of elements, count of overflow pages
	elementSize      = 16
	bucketHeaderSize = 16 // root page, or 0 if the bucket's one page follows inline

	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10
	bucketElement                      = 0x01

	maxTreeDepth = 64
)

var native = binary.NativeEndian

type meta struct {
	Magic, Version, PageSize, Flags                 uint32
	Root, Sequence, Freelist, Pages, TxID, Checksum uint64
}

// A survey is what one reading of the database's file found. bbolt itself
// cannot be asked: on a damaged page it panics or loops, and all that it reads stays resident.
type survey struct {
	problem  error           // the first one, or nil if the file is sound
	bothMeta bool            // otherwise the last commit may be lost
	whole    map[Bucket]bool // for each bucket that was found, whether all of it was read
	hidden   bool            // whole buckets may be missing
}

// A pageReader walks the file's trees with plain reads, and goes on past damage.
type pageReader struct {
	survey
	file io.ReaderAt
	size int64
	meta meta
	put  func(record) error
	err  error // from put

	// enter, if set, says which parts of a bucket's tree are read.
	enter func(Bucket, span) bool

	pages     uint64 // that the file has
	marks     []byte // by page number; nil while commits go on
	bytesRead int64
	freeKnown bool // the freelist is readable, and the trees agree with it
	faults    int
	names     []Bucket // those to try on a record whose bucket is not known
}

// The marks of a page.
const (
	isFree = 1 << iota
	isReached
)

func (r *pageReader) marked(id uint64, mark byte) bool {
	return r.marks != nil && r.marks[id]&mark != 0
}

func newPageReader(file *os.File, put func(record) error) (*pageReader, error) {
	size, err := file.Seek(0, io.SeekEnd)
	return &pageReader{survey: survey{whole: map[Bucket]bool{}}, file: file, size: size, put: put, names: declared()}, err
}

// readPages calls put with each intact record of the database's last commit.
// The record's bytes are valid during the call. Damage is no error.
func readPages(path string, put func(record) error) (survey, error) {
	file, err := os.Open(path)
	if err != nil {
		return survey{problem: err, hidden: true}, err
	}
	defer file.Close()
	r, err := newPageReader(file, put)
	if err != nil {
		return survey{}, err
	}
	if !r.readMeta() {
		r.hidden = true
		return r.survey, nil
	}
	r.readFreelist()
	r.hidden = !r.tree(r.meta.Root, place{}, r.bucket)
	r.orphans()
	return r.survey, r.err
}

func (r *pageReader) fault(format string, args ...any) {
	r.faults++
	if r.problem == nil {
		r.problem = fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
	}
}

func (r *pageReader) metaAt(offset int64) (m meta, ok bool) {
	b := make([]byte, binary.Size(m))
	if _, err := r.file.ReadAt(b, offset+pageHeaderSize); err != nil {
		return m, false
	}
	_, _ = binary.Decode(b, native, &m) // b has the right size
	sum := fnv.New64a()
	sum.Write(b[:len(b)-8])
	return m, m.Magic == boltMagic && m.Version == boltVersion && m.Checksum == sum.Sum64() && m.PageSize >= 1<<10
}

// readMeta finds the later of the two meta pages, and reports whether there is one.
func (r *pageReader) readMeta() bool {
	first, ok := r.metaAt(0)
	if ok {
		r.meta = first
	}
	for size := int64(1 << 10); size <= 1<<16; size *= 2 {
		if second, found := r.metaAt(size); found && int64(second.PageSize) == size {
			if r.bothMeta = ok; !ok || second.TxID > first.TxID {
				r.meta = second
			}
			break
		}
	}
	if !r.bothMeta {
		r.fault("a meta page cannot be read")
	}
	if r.meta.PageSize == 0 {
		return false
	}
	pages := min(r.meta.Pages, uint64(r.size)/uint64(r.meta.PageSize))
	if pages < r.meta.Pages {
		r.fault("the file is cut short")
	}
	r.pages, r.marks = pages, make([]byte, pages)
	return true
}

// A page is read with its overflow pages.
type page []byte

func (p page) kind() uint16 { return native.Uint16(p[8:]) }
func (p page) count() int   { return int(native.Uint16(p[10:])) }

// maxPage is more than a page of the largest records takes.
const maxPage = 128 << 20

// read returns a page that has not been read before, or nil.
func (r *pageReader) read(id uint64) page {
	size := uint64(r.meta.PageSize)
	if id < 2 || id >= r.pages || r.marked(id, isReached) {
		r.fault("page %d is out of range or used twice", id)
		return nil
	}
	p := make(page, size)
	if _, err := r.file.ReadAt(p, int64(id*size)); err != nil || native.Uint64(p) != id {
		r.fault("page %d cannot be read", id)
		return nil
	}
	end := id + 1 + uint64(native.Uint32(p[12:]))
	reached := func(mark byte) bool { return mark&isReached != 0 }
	if end > r.pages || (end-id)*size > maxPage || r.marks != nil && slices.ContainsFunc(r.marks[id:end], reached) {
		r.fault("page %d has a wrong length", id)
		end = id + 1
	}
	if end > id+1 {
		p = slices.Grow(p, int((end-id-1)*size))[:(end-id)*size]
		if _, err := r.file.ReadAt(p[size:], int64((id+1)*size)); err != nil {
			r.fault("the end of page %d cannot be read", id)
		}
	}
	r.bytesRead += int64(len(p))
	for i := id; i < end && r.marks != nil; i++ {
		r.marks[i] |= isReached
		if r.marked(i, isFree) {
			r.freeKnown = false
			r.fault("page %d is both in use and free", i)
		}
	}
	return p
}

func (r *pageReader) readFreelist() {
	p := r.read(r.meta.Freelist)
	if p == nil || p.kind() != freelistPage {
		r.fault("the freelist cannot be read")
		return
	}
	count, ids := uint64(p.count()), p[pageHeaderSize:]
	if count == 0xFFFF {
		count, ids = native.Uint64(ids), ids[8:]
	}
	// A count that is too low would make free pages, and their old records, look current.
	ok := count <= uint64(len(ids)/8) && blank(ids[count*8:])
	for i, last := uint64(0), uint64(1); ok && i < count; i++ {
		id := native.Uint64(ids[i*8:])
		if ok = id > last && id < r.meta.Pages; ok && id < r.pages {
			r.marks[id] |= isFree
			ok = !r.marked(id, isReached)
		}
		last = id
	}
	if r.freeKnown = ok; !ok {
		for id := range r.marks {
			r.marks[id] &^= isFree
		}
		r.fault("the freelist is wrong")
	}
}

// blank reports whether b begins as the unused part of a page does.
func blank(b []byte) bool { return len(bytes.TrimLeft(b[:min(len(b), 8)], "\x00")) == 0 }

// An element is a key with a value, or in a branch with a child.
type element struct {
	key, value []byte
	child      uint64
	flags      uint32
	doubtful   bool // it was reached through a free page, so it may be from an older commit
}

// elements returns those elements of p that lie within it.
func (r *pageReader) elements(p page) (list []element) {
	next := uint64(pageHeaderSize + p.count()*elementSize) // the keys and values follow without gaps
	if next > uint64(len(p)) || p.count() == 0 && (p.kind() == branchPage || !blank(p[pageHeaderSize:])) {
		r.fault("a page has a wrong count")
	}
	for at := pageHeaderSize; at < pageHeaderSize+p.count()*elementSize && at+elementSize <= len(p); at += elementSize {
		field := func(i int) uint64 { return uint64(native.Uint32(p[at+4*i:])) }
		e := element{flags: uint32(field(0))}
		start, keySize, valueSize := uint64(at)+field(1), field(2), field(3)
		if p.kind() == branchPage {
			e = element{child: native.Uint64(p[at+8:])}
			start, keySize, valueSize = uint64(at)+field(0), field(1), 0
		}
		end := start + keySize + valueSize
		inside := end <= uint64(len(p)) && keySize > 0
		if start != next || !inside {
			r.fault("an element is out of place")
		}
		if next = end; inside {
			e.key, e.value = p[start:start+keySize], p[start+keySize:end]
		}
		if inside || p.kind() == branchPage {
			list = append(list, e)
		}
	}
	return list
}

// A place is what a page's ancestors say about it.
type place struct {
	bucket   Bucket // none in the list of buckets
	span            // the keys that lead to it
	first    []byte // none of its keys is lower
	depth    int
	doubtful bool
}

// tree visits the leaf elements below a page, and reports whether their pages were sound.
func (r *pageReader) tree(id uint64, at place, visit func(element) bool) bool {
	if r.enter != nil && at.bucket.name != "" && (r.problem != nil || !r.enter(at.bucket, at.span)) {
		return true
	}
	before := r.faults
	p := r.read(id)
	sound := r.faults == before
	if p == nil {
		return false
	}
	at.doubtful = at.doubtful || r.marked(id, isFree)
	return r.node(p, at, visit) && sound
}

func (r *pageReader) node(p page, at place, visit func(element) bool) bool {
	if p.kind() != branchPage && p.kind() != leafPage || at.depth > maxTreeDepth {
		r.fault("a page has a wrong type")
		return false
	}
	before := r.faults
	list := r.elements(p)
	for i, e := range list {
		if bytes.Compare(e.key, at.first) < 0 || at.endsBy(e.key) || i > 0 && bytes.Compare(list[i-1].key, e.key) >= 0 {
			r.fault("keys are out of order")
		}
	}
	sound := r.faults == before
	for i, e := range list {
		if r.err != nil {
			break
		}
		if p.kind() == leafPage {
			e.doubtful = at.doubtful
			sound = visit(e) && sound
			continue
		}
		below := place{at.bucket, at.span, e.key, at.depth + 1, at.doubtful}
		if i > 0 {
			below.low = e.key
		}
		if i+1 < len(list) {
			below.high = list[i+1].key
		}
		sound = r.tree(e.child, below, visit) && sound
	}
	return sound
}

// bucket reads the bucket that an element of the root tree stands for.
func (r *pageReader) bucket(e element) bool {
	b := Bucket{string(e.key)}
	if e.flags != bucketElement || len(e.value) < bucketHeaderSize || !b.vital() && !b.plain() {
		r.fault("a bucket's entry is wrong")
		return false
	}
	visit := func(e element) bool { return r.record(b, e) }
	at := place{bucket: b, doubtful: e.doubtful}
	if root, inline := native.Uint64(e.value), page(e.value[bucketHeaderSize:]); root != 0 {
		r.whole[b] = r.tree(root, at, visit)
	} else if len(inline) >= pageHeaderSize && inline.kind() == leafPage {
		r.whole[b] = r.node(inline, at, visit)
	} else {
		r.fault("the bucket %.40q has no page", b.name)
		r.whole[b] = false
	}
	r.whole[b] = r.whole[b] && !e.doubtful
	return true
}

// record passes on a record of b if it is intact. If b's name is what is
// damaged, or is not known, the record's checksum tells which bucket it is from.
func (r *pageReader) record(b Bucket, e element) bool {
	value, err := checked(b, e.key, e.value)
	sound := err == nil && e.flags == 0
	if !sound {
		r.fault("a record in %.40q has a wrong checksum", b.name)
	}
	for i := 0; err != nil && i < len(r.names); i++ {
		b = r.names[i]
		if value, err = checked(b, e.key, e.value); err == nil {
			r.whole[b] = false
		}
	}
	if err == nil && (!e.doubtful || !b.vital()) {
		r.err = cmp.Or(r.err, r.put(record{b, e.key, value}))
	}
	return sound
}

// orphans reads the leaves below damaged branches. They are the pages that are
// neither reached nor free; without a freelist they cannot be told from old ones.
func (r *pageReader) orphans() {
	for id := uint64(2); id < r.pages && r.freeKnown && r.err == nil; id++ {
		if r.marked(id, isReached|isFree) {
			continue
		}
		r.fault("page %d is neither in use nor free", id)
		// The root tree's leaves lead to their buckets' pages, which may have been read already.
		if p := r.read(id); p != nil && p.kind() == leafPage {
			r.node(p, place{}, func(e element) bool {
				if e.flags == bucketElement {
					return r.bucket(e)
				}
				return r.record(Bucket{}, e)
			})
		}
	}
}
