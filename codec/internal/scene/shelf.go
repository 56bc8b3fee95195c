package scene

import (
	"errors"

	"github.com/edged/edged/codec/internal/spill"
)

// A Shelf keeps large scenes, each in a file of its own.
type Shelf interface {
	// Create returns an empty file, and the name by which Open finds it.
	Create() (name string, file spill.File, err error)
	Open(name string) (spill.File, error)
}

// The faults of a Shelf, one of which each spill.DiskError of its files wraps.
var (
	ErrLost      = errors.New("a stored reference cannot be read")
	ErrNotStored = errors.New("the disk does not take the reference")
)

// Storage says where what a call makes is to lie. The zero value is memory.
type Storage struct {
	Shelf Shelf        // for the next scene, which is written as it is made
	Space *spill.Space // for streams and a decoded picture
}

// A piece is one of a scene's tables. raster.go, spectrum.go and drawn.go say what they hold.
type piece = spill.Table[byte]

// A body is a scene's pieces, or else says where they lie on a shelf.
type body struct {
	size   int64 // see Scene.Size
	pieces []*piece

	shelf   Shelf
	name    string
	indexes []spill.Index
}

// A pieceShape has no width if its rows differ in it. They then start with so many counts.
type pieceShape struct{ height, width, counts int }

// A desk is where one call reads and writes scenes. Of those on a shelf, it holds the rows in use.
type desk struct {
	Storage
	cache  *spill.Cache
	spaces []*spill.Space
}

// DeskMemory is what it takes to go through scenes on a shelf row by row, with the compressor's tables.
const DeskMemory = 20 * spill.ChunkSize

// The caller closes the desk.
func newDesk(to Storage) *desk { return &desk{Storage: to, cache: spill.NewCache(DeskMemory / 2)} }

func (d *desk) close() {
	for _, space := range d.spaces {
		space.Close()
	}
}

func (d *desk) on(open func() (spill.File, error), fault error) *spill.Space {
	space := d.cache.On(open, fault)
	d.spaces = append(d.spaces, space)
	return space
}

// open returns a scene's pieces, to be read.
func (d *desk) open(s *Scene) (pieces []*piece) {
	b := s.body.Load()
	if b.shelf == nil {
		return b.pieces
	}
	space := d.on(func() (spill.File, error) { return b.shelf.Open(b.name) }, ErrLost)
	for i, shape := range s.pieceShapes() {
		pieces = append(pieces, spill.Open(space, shape.height, shape.width, b.indexes[i]))
	}
	return pieces
}

// create returns blank pieces for a scene. Once they are filled, finish makes them the scene's.
func (d *desk) create(s *Scene) (pieces []*piece, finish func()) {
	b := &body{shelf: d.Shelf}
	var space *spill.Space
	if d.Shelf != nil {
		space = d.on(func() (file spill.File, err error) {
			b.name, file, err = d.Shelf.Create()
			return file, err
		}, ErrNotStored)
	}
	for _, shape := range s.pieceShapes() {
		if shape.width > 0 {
			pieces = append(pieces, spill.NewTable[byte](space, shape.height, shape.width))
		} else {
			const usualRecords = 24
			pieces = append(pieces, spill.NewRagged[byte](space, shape.height, shape.counts*usualRecords*recordBytes))
		}
	}
	return pieces, func() {
		if b.shelf == nil {
			b.pieces = pieces
		}
		for i := 0; i < len(pieces) && b.shelf != nil; i++ {
			b.indexes = append(b.indexes, pieces[i].Flush())
		}
		b.size = sizeOf(pieces)
		s.body.Store(b)
	}
}

// Shelve moves a scene that is in memory to a shelf. It may be in use meanwhile.
func (s *Scene) Shelve(shelf Shelf) {
	if s.File() != "" {
		return
	}
	d := newDesk(Storage{Shelf: shelf})
	defer d.close()
	from := d.open(s)
	to, finish := d.create(s)
	for i := range to {
		to[i].Fill(from[i])
	}
	finish()
}

// File names the scene's file on its shelf. It is empty if the scene is in memory.
func (s *Scene) File() string { return s.body.Load().name }
