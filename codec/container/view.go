package container

import "io"

// A View is a file's first picture, with what it takes to show it. It has a
// Raster, or JPEGs, or Layers.
type View struct {
	*Raster
	Model ColourModel
	Alpha bool // the last channel is opacity
	// Premultiplied says that the other channels are scaled by it already.
	Premultiplied bool
	// Planes, if set, hold one channel each, and Raster is the first.
	Planes []*Raster
	// Palette, if set, holds the red, green and blue of each sample.
	Palette [][3]uint8

	// Negative says that the samples run from the greatest to the least.
	Negative bool

	JPEGs  []Tile
	Layers []Layer // from the bottom up
	Size   [2]int  // of the picture that the layers make up, or the JPEGs if there are several

	Orientation int     // as in TIFF and EXIF; 0 if none is given
	Aspect      float64 // a pixel's height over its width; 0 if none is given
}

// A Layer is a picture or a colour that is laid on a page. It is decoded when its turn comes.
type Layer struct {
	// Without Paint the layer has the colour Fill. It shows where Mask is white, or everywhere if there is none.
	Paint, Mask func(*Allowance) (*View, error)
	Fill        [3]uint8
	// Place is the affine map from the layer to the page, row by row. Both are unit
	// squares that begin at the top left.
	Place [6]float64
}

// A Tile is a JPEG that lies at some place in a picture.
type Tile struct {
	File *io.SectionReader
	X, Y int
}

// A ColourModel says what a picture's channels mean.
type ColourModel uint8

// The colour models.
const (
	Direct   ColourModel = iota // grey or RGB; for a JPEG, what it says itself
	RGB                         // even if a JPEG does not say so
	Grey                        // the first channel alone
	Inverted                    // likewise, and the least is white
	YCbCr
	YCbCr422 // two pixels: their lumas, then the chromas that they share
	CMYK
	Mosaic // four colour filters in an unknown order
)

// A Viewer is a Format that can show a file. The other formats' first raster is Direct.
type Viewer interface {
	View(file *io.SectionReader, mem *Allowance) (*View, error)
}
