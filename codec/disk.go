package codec

import (
	"errors"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/scene"
	"github.com/edged/edged/codec/internal/spill"
)

// A File is a list of blocks that the caller keeps on disk for the codec. They
// hold pictures, so it should encrypt them.
type File = spill.File

// A Shelf keeps the large scenes of references, each in a File of its own.
// Reference.Files says which are in use. The caller deletes the others.
type Shelf = scene.Shelf

// A Disk lets a call work on more than its Budget holds. Without one, an image
// and its reference must fit in memory whole. The frames do not depend on what lies where.
type Disk struct {
	// Scratch returns an empty File that is not needed after Close.
	Scratch func() (File, error)
	Shelf   Shelf
}

// The faults of a Disk.
var (
	ErrNoScratch = errors.New("the image does not fit in memory, and the disk does not take the rest")
	ErrNotStored = scene.ErrNotStored
)

// What lies in a scratch file is bounded, and so is the work that a short stream can cause.
const (
	mostSpilled    = 1<<31 - 1 // so that an int counts any raster's samples
	spilledPerByte = 256       // of the file, beyond what memory would hold
)

// allowance returns all of the limit, and a scratch file, for work on a file of
// some size. What lay in the share's last allowance is gone.
func (s *share) allowance(size int64) *container.Allowance {
	mem := container.NewAllowance(s.limit)
	if s.space.Close(); s.disk.Scratch != nil {
		s.space = spill.NewCache(0).On(s.disk.Scratch, ErrNoScratch)
		mem.SpillTo(s.space, min(s.limit+spilledPerByte*min(size, mostSpilled), mostSpilled))
	}
	return mem
}

// close gives back the share's memory and its scratch file.
func (s *share) close() {
	s.space.Close()
	s.shrink(0)
}
