package codec

import (
	"context"
	"errors"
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

	ways    []scene.Way         // to be tried, besides Alone
	most    int64               // bytes that a receiver accepts for the streams
	streams []*io.SectionReader // of the picture

	page         *page.Page // of a lossy file
	spectrumSize int64      // as a receiver counts it
}

// The least likeness of sketches for each match.
const similarLikeness, sameLikeness = 40, 75

// trialPeriod is how many pictures of a view come from one trial to the next.
const trialPeriod = 32

// prepare takes a file apart, and codes its picture against the reference if that pays.
func prepare(ctx context.Context, file *io.SectionReader, opt EncodeOptions, memory *share, asBytes func() int64) (*outgoing, error) {
	if opt.Reference == nil && !opt.Learn || !(container.Options{Version: opt.Version}).Allows(referenceVersion) {
		return takeApart(ctx, file, opt, memory, asBytes, nil)
	}
	img, err := refer(ctx, file, opt, memory, asBytes)
	if errors.Is(err, scene.ErrLost) {
		opt.Reference = nil
		img, err = refer(ctx, file, opt, memory, asBytes)
	}
	if why := err; memory.err == nil && (container.IsTooLarge(err) || errors.Is(err, ErrNotStored) || errors.Is(err, ErrNoScratch)) {
		if img, err = takeApart(ctx, file, opt, memory, asBytes, nil); err == nil && opt.Reference != nil {
			img.withoutReference(why)
			if errors.Is(why, ErrNotStored) {
				img.result.Unlearnt = why
			}
		}
	} else if err == nil && img.referral != nil {
		img.head.version = max(img.head.version, img.referral.needsVersion(img.head))
	}
	return img, err
}

func (img *outgoing) withoutReference(why error) {
	img.result.Reason, img.result.ShortOfMemory = "it went without its reference: "+why.Error(), !errors.Is(why, ErrNotStored)
}

// limits returns the widest that the receiver and the Disk allow.
func (opt *EncodeOptions) limits() limits {
	if opt.Disk.Scratch == nil || opt.Disk.Shelf == nil || !(container.Options{Version: opt.Version}).Allows(largeVersion) {
		return limitsOf(referenceVersion)
	}
	return limitsOf(largeVersion)
}

// needsVersion returns largeVersion if the earlier limits might teach something else than those in use.
func (r *referral) needsVersion(h head) int {
	old, size := limitsOf(referenceVersion), r.firstSize()
	if r.next != nil {
		size = max(size, r.next.Size())
	}
	if r.page != nil && r.from != nil || r.limits != old && (size > old.scene || r.spectrumSize > old.spectrumOf(h.size) || r.from != nil && r.from.Size()+size+restMemory(h.rest) > old.views) {
		return largeVersion
	}
	return 1
}

func refer(ctx context.Context, file *io.SectionReader, opt EncodeOptions, memory *share, asBytes func() int64) (img *outgoing, err error) {
	defer survive(&err)
	// Which way suits a JPEG shows only once it is split, and each needs a split of its own.
	split := func(apart bool) bool {
		if img == nil || img.referral.picture.Raster == nil && img.referral.apart != apart {
			img, err = takeApart(ctx, file, opt, memory, asBytes, &referral{lesson: lesson{from: opt.Reference, limits: opt.limits(), memory: memory}, learn: opt.Learn, apart: apart})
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
	if img.referral.trial && !img.referral.invests(img.head.maxError) {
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
		memory.inBands(memory.held, r.band, func(each scene.Each) {
			if streams, next := r.cited().scene.Encode(r.picture, way, each, r.to); i == 0 || totalSize(streams) < totalSize(r.streams) {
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
	if img.result.Referenced = true; r.picture.Raster != nil {
		img.head.shapes = slices.Delete(img.head.shapes, r.raster, r.raster+1)
		img.parts.Rasters = slices.Delete(img.parts.Rasters, r.raster, r.raster+1)
		img.result.pages = slices.Delete(img.result.pages, r.raster, r.raster+1)
	}
	return img, nil
}

// expectsSpectrum guesses whether a scene will code the next JPEG. A wrong yes
// costs a fifth of a wrong no. r may be nil.
func (r *Reference) expectsSpectrum() bool {
	return r != nil && slices.ContainsFunc(r.views, func(v view) bool { return v.scene != nil && v.scene.IsSpectrum() && !v.Alone })
}

func totalSize(streams []*io.SectionReader) (n int64) {
	for _, s := range streams {
		n += s.Size()
	}
	return n
}

// sizeAlone returns what the main picture and Coded take without a scene.
func (img *outgoing) sizeAlone(ctx context.Context) (size int64, err error) {
	rasters := img.parts.Rasters
	if img.parts.Lossy {
		rasters = []*container.Raster{rasters[0].Clone()} // Coding changes it.
	} else if r := img.referral.picture.Raster; r != nil {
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
	s, err := r.newSpectrum(size, mem)
	s.Apart = r.apart
	return s, err
}

// plan chooses how a file that has been split uses the reference, and takes the memory for it.
func (r *referral) plan(img *outgoing, spectrum *container.Spectrum, mem *container.Allowance) error {
	img.referral = r
	if r.page == nil {
		r.picture, r.raster = r.mainPicture(img.parts, spectrum)
	}
	need := restMemory(img.head.rest)
	if spectrum != nil {
		r.spectrumSize = spectrum.Memory.Taken()
		if spectrum.Space == nil {
			need += r.spectrumSize
		}
		for i := range spectrum.Components {
			need += 2 * int64(len(spectrum.Components[i].DC))
		}
	}
	if r.from != nil {
		img.head.version, img.head.citation, img.result.Referenced = referenceVersion, &r.citation, r.page == nil
		r.id, r.numbers, need = r.from.id, r.picture.Numbers(), need+r.from.Resident()
	}
	if err := mem.Take(need); err != nil {
		return err
	}
	if r.choose(); r.ways != nil {
		// A goroutine works on a band or on a tile, never on both.
		kept, spare := mem.Taken(), func(band int64) int64 { return max(band-img.worker, 0) }
		var err error
		if r.most, err = r.takeCoding(r.ways, img.head.size, mem, spare); err == nil {
			r.way = r.ways[0]
			return mem.Take(spare(r.band))
		}
		if short, ok := errors.AsType[*container.TooLargeError](err); ok && short.Need <= short.Limit {
			return err // Others hold the memory just now.
		}
		mem.Release(kept)
		img.withoutReference(err)
		r.learn = false // The next scene would be of no more use.
		return nil
	}
	return r.takeFirst(r.firstSize(), mem, 0)
}

// choose picks the view that is most like the picture, and the ways to code it.
func (r *referral) choose() {
	if r.from == nil || !r.hasPicture() {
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
	v, period, first := r.cited(), uint8(trialPeriod), uint8(1)
	if layout.IsSpectrum() {
		first = 8
	}
	if v.Alone {
		period = 8
	}
	if r.trial = v.Seen%period == first%period || r.page != nil && v.Seen%trialPeriod == 2; r.trial || !v.Alone {
		r.ways = v.scene.Suggest(r.picture, r.trial && best >= similarLikeness)
	}
}

// writeReferenced writes the picture's streams, and Rest against the view's.
func (img *outgoing) writeReferenced(ctx context.Context, w *frameWriter) error {
	r, bulk := img.referral, img.parts.Rest
	for _, stream := range r.streams {
		w.number(KindBytes, stream.Size())
		w.copy(KindBytes, whole(stream), int(stream.Size()))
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
	r := img.referral
	if r == nil {
		return
	}
	if r.page != nil {
		r.memory.compute(func() { r.finishRounded(img.result) })
	} else if img.result.Referenced {
		img.result.pages, img.result.originals = nil, nil
	}
	if r.learn {
		img.result.Next, img.result.Unlearnt = r.learnFrom(img.parts.Rest)
	}
}
