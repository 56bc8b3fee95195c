package codec

import (
	"context"
	"io"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/delta"
	"github.com/edged/edged/codec/internal/page"
	"github.com/edged/edged/codec/internal/scene"
)

// A referral is a sender's lesson, with the choices that led to it.
type referral struct {
	lesson
	learn bool
	apart bool // whether Split is to leave a JPEG's coefficients uncoded
	trial bool // whether the picture is to be coded both ways

	ways    []scene.Way // to be tried, besides Alone
	most    int64       // bytes that a receiver accepts for the streams
	band    int64       // the memory of one goroutine
	streams [][]byte    // of the picture
}

// The least likeness of sketches for each match.
const similarLikeness, sameLikeness = 40, 75

// prepare takes a file apart, and codes its picture against the reference if that pays.
func prepare(ctx context.Context, file *io.SectionReader, opt EncodeOptions, memory *share, asBytes func() int64) (*outgoing, error) {
	if (opt.Reference != nil || opt.Learn) && (container.Options{Version: opt.Version}).Allows(referenceVersion) {
		img, err := refer(ctx, file, opt, memory, asBytes)
		if !container.IsTooLarge(err) || memory.err != nil {
			return img, err
		}
	}
	return takeApart(ctx, file, opt, memory, asBytes, nil)
}

func refer(ctx context.Context, file *io.SectionReader, opt EncodeOptions, memory *share, asBytes func() int64) (img *outgoing, err error) {
	// Which way suits a JPEG shows only once it is split, and each needs a split of its own.
	split := func(apart bool) bool {
		if img == nil || img.referral.picture.Raster == nil && img.referral.apart != apart {
			img, err = takeApart(ctx, file, opt, memory, asBytes, &referral{lesson: lesson{from: opt.Reference}, learn: opt.Learn, apart: apart})
		}
		return err == nil && img.referral != nil
	}
	if !split(opt.Reference.expectsSpectrum()) {
		return img, err
	}
	if img.referral.way == scene.Alone {
		split(false)
		return img, err
	}
	alone := int64(mostMemory)
	if img.referral.trial {
		if !split(false) {
			return img, err
		}
		if alone, err = img.sizeAlone(ctx); err != nil {
			return nil, err
		}
	}
	if !split(true) || img.referral.way == scene.Alone {
		split(false)
		return img, err
	}
	r := img.referral
	for i, way := range r.ways {
		memory.inBands(r.band, func(each scene.Each) {
			if streams, next := r.cited().scene.Encode(r.picture, way, each); i == 0 || totalSize(streams) < totalSize(r.streams) {
				r.way, r.streams, r.next = way, streams, next
			}
		})
	}
	// A scene that is in use gets better, so it is given a little credit.
	if size := totalSize(r.streams); size+img.head.coded > alone+alone/32 || size > r.most {
		if split(false) {
			r = img.referral
			r.way, r.streams, r.next = scene.Alone, nil, nil
		}
		return img, err
	}
	if r.picture.Raster != nil {
		img.head.shapes = slices.Delete(img.head.shapes, r.raster, r.raster+1)
		img.parts.Rasters = slices.Delete(img.parts.Rasters, r.raster, r.raster+1)
		img.result.pages = slices.Delete(img.result.pages, r.raster, r.raster+1)
	}
	return img, nil
}

// expectsSpectrum guesses from the last file whether a scene will code the next
// JPEG. r may be nil.
func (r *Reference) expectsSpectrum() bool {
	if r == nil {
		return false
	}
	v := &r.views[0]
	return v.scene != nil && v.scene.IsSpectrum() && !v.Alone && (v.Seen > 1 || len(r.views) == 1)
}

func totalSize(streams [][]byte) (n int64) {
	for _, s := range streams {
		n += int64(len(s))
	}
	return n
}

// sizeAlone returns what the main picture and Coded take without a scene.
func (img *outgoing) sizeAlone(ctx context.Context) (size int64, err error) {
	rasters := img.parts.Rasters
	if r := img.referral.picture.Raster; r != nil {
		rasters = []*container.Raster{r}
	}
	img.result.memory.compute(func() {
		for i := 0; i < len(rasters) && err == nil; i++ {
			var n int64
			n, err = codedSize(ctx, page.New(rasters[i], img.settings))
			size += n
		}
	})
	return size + img.head.coded, err
}

// spectrum returns where Split is to put a JPEG's coefficients, and takes their memory.
func (r *referral) spectrum(format container.Format, size int64, mem *container.Allowance) (*container.Spectrum, error) {
	if r == nil || format.Name() != "jpeg" {
		return nil, nil
	}
	return &container.Spectrum{Apart: r.apart, Memory: container.NewAllowance(spectrumMemory(size))}, mem.Take(spectrumMemory(size))
}

// plan chooses how a file that has been split uses the reference, and takes the memory for it.
func (r *referral) plan(img *outgoing, spectrum *container.Spectrum, mem *container.Allowance, limit int64) error {
	img.referral = r
	r.picture, r.raster = mainPicture(img.parts, spectrum)
	need := restMemory(img.head.rest)
	if spectrum != nil {
		need += spectrum.Memory.Taken()
	}
	if r.from == nil {
		return mem.Take(need + r.firstSize())
	}
	img.head.version, img.head.citation, img.result.Referenced = referenceVersion, &r.citation, true
	r.id, r.numbers, need = r.from.id, r.picture.Numbers(), need+r.from.Size()
	r.choose()
	coding := need
	r.most = img.head.size
	for _, way := range r.ways {
		picture, band := r.cited().scene.Memory(way, r.numbers)
		coding, r.band, r.most = coding+picture, max(r.band, band), min(r.most, picture)
	}
	if r.ways != nil && mem.Taken()+coding+r.band <= limit {
		r.way = r.ways[0]
		return mem.Take(coding + r.band)
	}
	return mem.Take(need + r.firstSize())
}

// choose picks the view that is most like the picture, and the ways to code it.
func (r *referral) choose() {
	if !r.hasPicture() {
		return
	}
	layout, sketch, best := r.picture.Layout(), r.picture.Sketch(), -1
	for i := range r.from.views {
		if v := &r.from.views[i]; v.scene != nil && v.scene.Layout == layout {
			// A later view has to be clearly more like it, since it knows less of what came last.
			if likeness := sketch.Likeness(&v.Sketch); likeness > best+2*min(i, 1) || best < 0 {
				r.view, best = i, likeness
			}
		}
	}
	// A page that looks quite different still has the letters of the last.
	if best < 0 || best < similarLikeness && r.cited().scene.Suggest(r.picture, false)[0] != scene.Drawn {
		return
	}
	if r.match = similar; best >= sameLikeness {
		r.match = same
	}
	// Now and then both ways are tried, and the shorter is kept to until the next
	// time. A JPEG seldom loses by its scene, so its first trial can wait.
	v, period, first := r.cited(), uint8(32), uint8(1)
	if layout.IsSpectrum() {
		first = 8
	}
	if v.Alone {
		period = 8
	}
	if r.trial = v.Seen%period == first%period; r.trial || !v.Alone {
		r.ways = v.scene.Suggest(r.picture, r.trial && best >= similarLikeness)
	}
}

// writeReferenced writes the picture's streams, and Rest against the view's.
func (img *outgoing) writeReferenced(ctx context.Context, w *frameWriter) error {
	r, bulk := img.referral, img.parts.Rest
	for _, stream := range r.streams {
		w.block(KindBytes, stream)
	}
	if terms := r.newTerms(); len(bulk) <= delta.MaxSize {
		var stream []byte
		img.result.memory.compute(func() { stream, bulk = delta.Encode(bulk, r.cited().rest, terms) })
		w.block(KindBytes, stream)
		w.number(KindBytes, int64(len(bulk)))
	}
	return writeBytes(ctx, w, container.InMemory(bulk), true)
}

// finish completes the result of a file that has been written.
func (img *outgoing) finish() {
	if r := img.referral; r != nil && r.learn {
		img.result.memory.compute(func() { img.result.Next = r.follow(img.parts.Rest) })
	}
	if img.result.Referenced {
		img.result.pages, img.result.originals = nil, nil
	}
}
