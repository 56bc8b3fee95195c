package page

import (
	"errors"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/autoencoder"
	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/residual"
	"github.com/edged/edged/internal/fuzzy"
)

// Settings are what both ends must agree on.
type Settings struct {
	Autoencoder *autoencoder.Model
	Residual    *residual.Model

	MaxError   int  // how far a sample may be off
	ExactText  bool // but not in a text cell
	LatentOnly bool // there is no residual

	BlockMeans bool // whether the raster is likely to be a JPEG's DC
	Version    int  // the newest stream version that the sender may use, or 0 for any
}

// tolerance is how far a sample of the raster may be off. A shallow image's step
// is coarse, so the error allowed shrinks with it.
func (p *Page) tolerance() int { return min(p.MaxError, p.MaxError*p.Raster.Max()/255) }

// A Page is a raster on its way. Once it has its sketch, different tiles may
// be coded concurrently.
type Page struct {
	// Raster is the original on the sender, and the receiver's picture as far as
	// its tiles are decoded. A lossy sender's becomes the receiver's too.
	Raster *container.Raster

	Settings
	palette  []colour
	coded    *container.Raster // Raster, or its indices into the palette
	channels []channel         // in coding order
	columns  int               // of patches
	cells    []fuzzy.Cells
	text     []bool // for each patch, whether it has a text cell
	cost     int64  // what Analyse has found
	analysed bool
}

// New returns a page that is ready for Analyse or ReadSketch.
func New(r *container.Raster, s Settings) *Page {
	p := &Page{Raster: r, coded: r, Settings: s, columns: ceil(r.Width, fuzzy.Side)}
	patches := p.columns * ceil(r.Height, fuzzy.Side)
	p.cells, p.text = make([]fuzzy.Cells, patches), make([]bool, patches)
	for i := range r.Channels {
		p.channels = append(p.channels, channel{index: i})
	}
	// Green has the most to say about the others.
	if r.Channels >= 3 {
		p.channels[0].index, p.channels[1].index = 1, 0
	}
	return p
}

// Memory is about how many bytes a page holds besides its raster. The bulk of
// them lies where the raster does.
func Memory(s container.Shape, latentOnly bool) (resident, bulk int64) {
	patches := int64(ceil(s.Width, fuzzy.Side)) * int64(ceil(s.Height, fuzzy.Side))
	values := min(int64(s.Max()+1), int64(s.Width)*int64(s.Height))
	if bulk = patches * 2 * autoencoder.Latents; latentOnly {
		bulk *= int64(s.Channels)
	}
	if mayHavePalette(s) {
		bulk += 2 * int64(s.Width) * int64(s.Height)
	}
	return int64(s.Channels) * (6*patches + 2*values + 256), bulk
}

// Forget lets go of the samples. The page's shape and text patches stay known.
func (p *Page) Forget() {
	p.Raster.Drop()
	p.coded.Drop()
	for i := range p.channels {
		p.channels[i].codes.Drop()
	}
	p.Raster, p.coded = &container.Raster{Shape: p.Raster.Shape}, &container.Raster{Shape: p.coded.Shape}
}

func ceil(n, unit int) int { return (n + unit - 1) / unit }

// Sketch returns the sketch of a page that has been analysed.
func (p *Page) Sketch() []byte {
	enc := entropy.NewBitEncoder()
	// Only a forged sketch can be wrong.
	_ = p.codeSketch(entropy.Writing(enc))
	return enc.Finish()
}

// ReadSketch is the inverse of Sketch.
func (p *Page) ReadSketch(data []byte) error { return p.codeSketch(entropy.Reading(data)) }

func (p *Page) codeSketch(c entropy.Coder) error {
	if mayHavePalette(p.Raster.Shape) {
		p.codePalette(c)
	}
	for i := range p.channels {
		if !p.codeChannel(c, i) {
			return errors.New("a channel's plan is impossible")
		}
	}
	p.codeMask(c)
	for i, ch := range p.sketched() {
		p.makeCodes(ch, i == 0)
		ch.codes.Code(c, p.text)
	}
	return nil
}

func (p *Page) makeCodes(ch *channel, main bool) {
	if ch.codes.Means != nil {
		return
	}
	if ch.codes = autoencoder.NewPlane(p.columns, len(p.text)/p.columns); main || ch.way == painted && p.LatentOnly {
		ch.codes.AddLatents(p.Raster.Space())
	}
}

// sketched returns the channels that have latents. The first is the main one,
// and the others are sketched as their difference from it.
func (p *Page) sketched() (channels []*channel) {
	for i := range p.channels {
		ch := &p.channels[i]
		colour := p.coded.Channels >= 3 && ch.index < 3
		if ch.way >= bilevel && (channels == nil || colour || ch.way == painted) {
			channels = append(channels, ch)
		}
	}
	return channels
}
