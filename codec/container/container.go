// Package container says what it means to split an image file into samples and
// all its other bytes, and to join them again. Each subpackage does so for one
// file format.
package container

import (
	"bytes"
	"errors"
	"io"
)

// Version is the newest version of the codec's stream.
const Version = 3

// ErrOldReceiver says that a file can only be split into parts of a version that Options do not allow.
var ErrOldReceiver = errors.New("the receiver's edged is too old to rebuild this kind of file")

// Options are what is asked of Split. The zero value asks for exact parts of any version.
type Options struct {
	// Lossy wishes for parts whose samples may be changed.
	Lossy bool
	// Version is the newest stream version that the receiver reads. Zero means the newest there is.
	Version int
	// Spectrum, if set, is filled with a JPEG's coefficients.
	Spectrum *Spectrum
	// Spill lets a format give Spilled in place of Coded.
	Spill bool
	// Trial, if set, says why rasters are not worth coding exactly. See Try.
	Trial func([]*Raster) error
}

// Try is for a format that has all its rasters and a slow step yet to do.
func (o Options) Try(rasters []*Raster) error {
	if o.Trial == nil {
		return nil
	}
	return o.Trial(rasters)
}

// Allows reports whether the receiver reads what came with a version.
func (o Options) Allows(version int) bool { return o.Version == 0 || version <= o.Version }

// Parts is a file taken apart.
type Parts struct {
	// Version is the oldest stream version whose readers can join the parts. Zero
	// means 1. Join is not told it, so Rest must show its own layout.
	Version int
	// Rasters are the file's pages, frames or planes.
	Rasters []*Raster
	// Rest is all else that Join needs: headers, metadata, padding and coding
	// choices. The codec compresses it with zstd.
	Rest []byte
	// Coded is what the format has entropy-coded itself. It travels as it is.
	Coded []byte
	// Spilled, if set, stands for a Coded that is too long for memory. Only a JPEG's can be.
	Spilled *io.SectionReader
	// Lossy says that the samples may be changed before Join, which then writes
	// a valid file of the same kind and not the same bytes.
	Lossy bool
	// Spectrum, if set, is read or filled by Join.
	Spectrum *Spectrum
}

// CodedBytes returns Coded or Spilled.
func (p *Parts) CodedBytes() *io.SectionReader {
	if p.Spilled != nil {
		return io.NewSectionReader(p.Spilled, 0, p.Spilled.Size())
	}
	return InMemory(p.Coded)
}

// A Format splits and joins one kind of file. Its methods may be called
// concurrently, and their results depend on their arguments alone.
type Format interface {
	// Name is the route that send reports, such as "png".
	Name() string

	// Match reports whether a file that starts with head claims to be of this
	// format. head holds the first HeadSize bytes, or all of a shorter file.
	Match(head []byte) bool

	// Split takes the file apart. Unless the result is Lossy, Join gives back
	// the same bytes. A format may decline the wish for lossy parts. Where it
	// has a choice, it makes parts of a version that opt allows. An error tells
	// the user in a few words why the file travels as its own bytes.
	Split(file *io.SectionReader, opt Options, mem *Allowance) (*Parts, error)

	// Join writes the file, and takes no more from mem than Split did, less the
	// rasters. The parts come from a peer and may be forged.
	Join(w io.Writer, p *Parts, mem *Allowance) error
}

// HeadSize is how much of a file Match sees.
const HeadSize = 512

// MaxRasters is the most pages, frames or planes that one file is split into.
const MaxRasters = 4096

// InMemory returns a file that holds data.
func InMemory(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}
