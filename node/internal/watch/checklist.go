package watch

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/edged/edged/storage/db"
)

// A folder's checklist has a mark for each file that the watch is done with, so
// that a start can pass over those by their names alone. It is a log, to which a
// mark is added in the same commit as its record. A later one replaces an earlier.
var checklistBucket = db.Derived("watch.checklist") // a folder's digest, its terms and a page's number → marks

// A quick scan looks at the marked files at both ends of the list, which are
// those that a camera writes over, and at one slice. A slice is a page, or more in a very long list.
var marksPerPage, marksAtEnd = 480, 64

const (
	maxSlices = 256
	// A list of up to so many pages is not worth passing over.
	shortList = 2
	// If more marked files than this have changed, others may have too.
	maxDiffering = 16
)

// A mark is, from the top, 46 bits of a record's key, 16 that stand for the file's inode, and a state.
type mark uint64

const (
	unmarked mark = iota // the file has gone, or needs work again
	done
	doneLooped
	rewritten // done, but its name is used again and again

	stateMask = 1<<2 - 1
	inodeMask = 1<<18 - 1 - stateMask
	// anyInode is for file systems whose numbers do not last.
	anyInode = 0
)

func inodeBits(number uint64) mark { return mark(number%(1<<16-1)+1) << 2 }

func (k recordKey) mark() mark { return mark(k.short()).name() }

func (m mark) name() mark  { return m &^ (inodeMask | stateMask) }
func (m mark) state() mark { return m & stateMask }

func (r *record) markState() mark {
	switch {
	case r.looped:
		return doneLooped
	case r.unwanted:
		return unmarked // so that each scan reads its record, and lists it
	}
	return done
}

// markFor returns what a file's new record adds to the checklist, if anything. old is the one before.
func (f *folder) markFor(file *file, key recordKey, old record) (mark, bool) {
	switch m := key.mark() | inodeBits(file.inode); {
	case file.deleted || file.unwanted || !f.isDone(file):
		return key.mark(), old.taken && len(old.owed) == 0
	case old.taken && !old.unhashed && old.hash != file.hash:
		return m | rewritten, true
	default:
		return m | file.markState(), true
	}
}

// What is done with under one watch's terms is not under another's.
func (f *folder) checklistPrefix() []byte {
	return binary.BigEndian.AppendUint32(slices.Clone(f.prefix[:]), f.terms)
}

func (f *folder) appendMarks(tx *db.Tx, marks []mark) {
	if len(marks) == 0 {
		return
	}
	prefix := f.checklistPrefix()
	var number uint32
	var page []byte
	for key, value := range tx.Below(checklistBucket, db.WithPrefix(prefix).End) {
		if rest, ours := bytes.CutPrefix(key, prefix); ours {
			number, page = binary.BigEndian.Uint32(rest), value
		}
		break
	}
	for i, m := range marks {
		if len(page) >= 8*marksPerPage {
			number, page = number+1, nil
		}
		page = binary.BigEndian.AppendUint64(page, uint64(m))
		if len(page) >= 8*marksPerPage || i == len(marks)-1 {
			tx.Put(checklistBucket, binary.BigEndian.AppendUint32(slices.Clip(prefix), number), page)
		}
	}
}

func (f *folder) dropChecklist(tx *db.Tx) {
	for key := range tx.Scan(checklistBucket, f.prefix[:]) {
		tx.Delete(checklistBucket, key)
	}
}

// A checklist is the log during one scan.
type checklist struct {
	quick  bool
	marks  []mark         // unmarked where a later one has replaced it
	index  map[mark]int32 // by name, of the others
	flags  []uint8
	stale  bool // the database has pages under other terms
	added  []addition
	differ int // marked files that turned out to need work
}

// The flags of a mark.
const (
	toLookAt = 1 << iota
	met
	otherInode
)

type addition struct {
	mark
	modified int64
}

// readChecklist returns an empty list after an error, and then every file is looked at.
func (f *folder) readChecklist(quick bool) *checklist {
	c, prefix := new(checklist), f.checklistPrefix()
	for r, err := range f.opt.DB.Records(checklistBucket, db.WithPrefix(f.prefix[:])) {
		if err != nil || !bytes.HasPrefix(r.Key, prefix) {
			c.stale, c.marks = true, nil
			break
		}
		for b := range slices.Chunk(r.Value, 8) {
			c.marks = append(c.marks, mark(binary.BigEndian.Uint64(b)))
		}
	}
	c.index, c.flags = make(map[mark]int32, len(c.marks)), make([]uint8, len(c.marks))
	for i, m := range c.marks {
		if earlier, found := c.index[m.name()]; found {
			c.marks[earlier] = unmarked
		}
		c.index[m.name()] = int32(i)
		if m.state() == unmarked {
			delete(c.index, m.name())
		}
	}
	c.quick = quick && len(c.index) > shortList*marksPerPage
	// With a power of two, a list that grows keeps no page from its turn.
	count, live := min(maxSlices, uint64(1)<<bits.Len(uint(len(c.marks)/marksPerPage))), 0
	for i, m := range c.marks {
		if m.state() == unmarked {
			continue
		}
		atEnd := live < marksAtEnd || live >= len(c.index)-marksAtEnd
		live++
		if !c.quick || atEnd || m.state() == rewritten || uint64(i/marksPerPage)%count == f.opt.DB.Run()%count {
			c.flags[i] = toLookAt
		}
	}
	return c
}

// passesOver returns the state of a file that need not be looked at, or unmarked. inode is as its folder lists it.
func (c *checklist) passesOver(key recordKey, inode uint64) mark {
	i, found := c.index[key.mark()]
	if !found {
		return unmarked
	}
	if marked := c.marks[i] & inodeMask; marked != anyInode && marked != inodeBits(inode) {
		c.flags[i] |= otherInode
	}
	if c.flags[i] != 0 {
		return unmarked
	}
	c.flags[i] = met
	return c.marks[i].state()
}

// note takes what a look at a file has shown.
func (c *checklist) note(key recordKey, found inode, state mark) {
	i, marked := c.index[key.mark()]
	m := key.mark() | state
	if marked {
		c.flags[i] |= met
	}
	switch {
	case state == unmarked && marked && c.marks[i].state() != rewritten:
		c.added, c.differ = append(c.added, addition{mark: m}), c.differ+1
	case state == unmarked:
	case !marked:
		c.added = append(c.added, addition{m | inodeBits(found.number), found.Modified})
	case c.flags[i]&otherInode != 0: // though it is the same file
		c.added = append(c.added, addition{c.marks[i]&^inodeMask | anyInode, found.Modified})
	}
}

// gone returns the marks of the files that the scan has not met.
func (c *checklist) gone() (gone []mark) {
	for i, m := range c.marks {
		if m.state() != unmarked && c.flags[i]&met == 0 {
			gone = append(gone, m.name())
		}
	}
	return gone
}

// saveChecklist adds what a scan has found. It writes the list anew once most of it has been replaced.
func (f *folder) saveChecklist(tx *db.Tx, c *checklist, gone []mark) {
	slices.SortFunc(c.added, func(a, b addition) int { return cmp.Compare(a.modified, b.modified) })
	marks := gone
	for _, a := range c.added {
		marks = append(marks, a.mark)
	}
	if c.stale || len(c.marks)+len(marks) > 2*(len(c.index)-len(gone))+len(c.added)+marksPerPage {
		for _, m := range marks {
			if i, found := c.index[m.name()]; found {
				c.marks[i] = unmarked
			}
		}
		marks = slices.DeleteFunc(append(c.marks, marks...), func(m mark) bool { return m.state() == unmarked })
		f.dropChecklist(tx)
	}
	f.appendMarks(tx, marks)
}

// partsToSweep returns how the keys begin, after the folder's prefix, among which to look for the records of files that
// have gone. After a quick scan, that is one part in turn and those that the list points to. After any other, it is all.
func (f *folder) partsToSweep(c *checklist, gone []mark) [][]byte {
	if !c.quick {
		return [][]byte{nil}
	}
	parts := []byte{byte(f.opt.DB.Run())}
	for _, m := range gone {
		parts = append(parts, partOf(uint64(m)))
	}
	slices.Sort(parts)
	return slices.Collect(slices.Chunk(slices.Compact(parts), 1))
}
