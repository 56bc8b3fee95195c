package codec

import (
	"errors"
	"slices"
	"sync"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/delta"
	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/page"
	"github.com/edged/edged/codec/internal/panics"
	"github.com/edged/edged/codec/internal/scene"
)

// A match says how a file's picture relates to the view that it is coded against.
type match uint8

const (
	unrelated match = iota // it starts a new view
	similar                // it carries on from the view, which is kept as well
	same                   // it takes the view's place
)

// A citation is the part of a head that says how a reference is used.
type citation struct {
	id    ReferenceID
	view  int
	match match
	way   scene.Way
	// Unless the way is Alone: the picture's place among the rasters, or the numbers in its spectrum.
	raster  int
	numbers int64
	// lattice is that of a lossy picture, unless the way is Alone.
	lattice page.Lattice
}

// A lesson is what one file adds to a reference, on either end.
type lesson struct {
	from *Reference // nil if the stream uses none
	citation
	picture scene.Picture // empty if no scene can hold it
	next    *scene.Scene  // unless the way is Alone
	terms   *entropy.Terms

	limits limits
	memory *share
	to     scene.Storage
	band   int64 // the memory of each goroutine that works on the picture
}

// cited returns the view in use.
func (l *lesson) cited() *view { return &l.from.views[l.view] }

// newTerms returns terms that the file may train.
func (l *lesson) newTerms() *entropy.Terms {
	if l.terms = new(entropy.Terms); l.from.terms != nil {
		*l.terms = *l.from.terms
	}
	return l.terms
}

// limits are what a version of the stream lets a reference hold. Both ends must
// keep to them, or they would learn different things.
type limits struct {
	scene int64 // the Size of one
	views int64 // the Size of a reference that keeps older views
	// A JPEG's spectrum may take so many bytes for each of the file's, up to a most.
	spectrumPerByte, spectrum int64
}

// largeVersion is the stream version that widened the limits, and lets lossy files use references.
const largeVersion = 3

func limitsOf(version int) limits {
	if version < largeVersion {
		return limits{scene: scene.MaxSize, views: 32 << 20, spectrumPerByte: 10, spectrum: scene.MaxSize / 2}
	}
	return limits{scene: 512 << 20, views: 256 << 20, spectrumPerByte: 40, spectrum: 256 << 20}
}

func (l limits) spectrumOf(size int64) int64 {
	return min(l.spectrumPerByte*min(size, l.spectrum)+64<<10, l.spectrum)
}

// newSpectrum returns where the coefficients of a JPEG of some size are to go, and takes their memory.
func (l *lesson) newSpectrum(size int64, mem *container.Allowance) (*container.Spectrum, error) {
	need := l.limits.spectrumOf(size)
	s := &container.Spectrum{Memory: container.NewAllowance(need), Space: mem.Space()}
	if s.Space != nil {
		need = min(need, usualSpectrum(size))
	}
	return s, mem.TakeBulk(need, 0)
}

// usualSpectrum is about twice what the coefficients of a camera's JPEG take.
func usualSpectrum(size int64) int64 { return 10*min(size, mostMemory) + 64<<10 }

// mayHold reports whether a new scene of about some size may stay in memory, which
// spares the card. The views that stay with it count too.
func (l *lesson) mayHold(size int64) bool {
	if l.from != nil {
		if size += l.from.Resident(); l.match == same && l.cited().scene != nil {
			size -= l.cited().scene.Resident()
		}
	}
	return l.memory.disk.Shelf == nil || size <= l.memory.limit/4
}

// takeFirst takes the memory for following a picture that is coded alone, and whose scene has some size.
func (l *lesson) takeFirst(size int64, mem *container.Allowance, spare int64) error {
	if l.to.Shelf = nil; l.memory.disk.Shelf != nil && (!l.mayHold(size) || !mem.Fits(size+spare)) {
		l.to.Shelf, size = l.memory.disk.Shelf, scene.DeskMemory
	}
	return takeLeaving(mem, size, spare)
}

// takeCoding takes the memory for coding the picture in any of some ways, but for
// that of the first goroutine. spare is what the caller has yet to take for that one.
// It returns the most bytes that the streams may have.
func (l *lesson) takeCoding(ways []scene.Way, size int64, mem *container.Allowance, spare func(band int64) int64) (most int64, _ error) {
	need := func(shelve bool) (all scene.Need) {
		all.Streams = size
		for _, way := range ways {
			n := l.cited().scene.Need(way, l.numbers, shelve)
			all = scene.Need{Resident: all.Resident + n.Resident, Band: max(all.Band, n.Band), Next: max(all.Next, n.Next), Streams: min(all.Streams, n.Streams)}
		}
		return all
	}
	n := need(false)
	if err := mem.TakeBulk(n.Streams, 0); err != nil {
		return 0, err
	}
	if l.to = (scene.Storage{Space: mem.Space()}); l.memory.disk.Shelf != nil && (!l.mayHold(max(l.cited().scene.Size(), l.cited().scene.FirstSize(l.numbers), n.Next/2)) || !mem.Fits(n.Resident+spare(n.Band))) {
		l.to.Shelf, n = l.memory.disk.Shelf, need(true)
	}
	l.band = n.Band
	return n.Streams, takeLeaving(mem, n.Resident, spare(n.Band))
}

// takeLeaving takes n bytes, if some more could be taken after them.
func takeLeaving(mem *container.Allowance, n, spare int64) error {
	if !mem.Fits(n + spare) {
		return mem.Take(n + spare) // which fails, and says what is needed
	}
	return mem.Take(n)
}

// mainPicture returns the coefficients of a JPEG, or else the first of the
// largest rasters and its place. It is empty if no scene can hold it.
func (l *lesson) mainPicture(parts *container.Parts, spectrum *container.Spectrum) (p scene.Picture, place int) {
	if spectrum != nil && spectrum.Memory.Taken() > 0 {
		p.Spectrum = spectrum.Components
	} else {
		for i, r := range parts.Rasters {
			if p.Raster == nil || r.Samples() > p.Raster.Samples() {
				p.Raster, place = r, i
			}
		}
	}
	if !p.Codable(l.limits.scene) {
		return scene.Picture{}, 0
	}
	return p, place
}

func (l *lesson) hasPicture() bool { return l.picture.Raster != nil || l.picture.Spectrum != nil }

// firstSize is the memory that following takes if the picture was coded alone.
func (l *lesson) firstSize() int64 {
	layout := l.picture.Layout()
	return layout.FirstSize(l.picture.Numbers())
}

// restMemory is what coding so many bytes against a view, and keeping them, takes.
func restMemory(size int64) int64 { return 4*min(size, delta.MaxSize) + 128<<10 }

// A reference keeps other views beside the latest while they are few and small,
// and lets go of those that no file has matched for a while.
const (
	maxViews               = 6
	maxIdle, maxIdleUnseen = 64, 16
)

// learnFrom returns the next reference, or a fault of the Disk, which does the file itself no harm.
func (l *lesson) learnFrom(rest []byte) (next *Reference, err error) {
	l.memory.compute(func() {
		defer survive(&err)
		next = l.follow(rest)
	})
	if errors.Is(err, ErrInternal) {
		panic(err)
	}
	return next, err
}

// follow returns the next reference, given the file's Rest.
func (l *lesson) follow(rest []byte) *Reference {
	latest := view{viewState: viewState{Seen: 1}, scene: l.next}
	if len(rest) <= delta.MaxSize {
		latest.rest = slices.Clone(rest)
	}
	var like *scene.Scene
	if l.from != nil {
		old := l.cited()
		if like = old.scene; l.match != unrelated {
			latest.Seen, latest.Matched, latest.Alone = max(old.Seen+1, old.Seen&128), l.match == same, l.way == scene.Alone
		}
	}
	if l.hasPicture() {
		if latest.Sketch = l.picture.Sketch(); latest.scene == nil || latest.scene.Size() > l.limits.scene {
			latest.scene = scene.First(l.picture, like, l.to)
		}
	}
	latest.seal()

	next := &Reference{views: []view{latest}}
	for i := 0; l.from != nil && i < len(l.from.views); i++ {
		v := l.from.views[i]
		if v.Idle++; (i != l.view || l.match != same) && v.scene != nil && (v.Idle <= maxIdleUnseen || v.Matched && v.Idle <= maxIdle) {
			next.views = append(next.views, v)
		}
	}
	for len(next.views) > 1 && (len(next.views) > maxViews || next.Size() > l.limits.views) {
		// The newest that was never matched goes first. If the oldest did, too
		// many cameras that take turns would each lose their view just before its use.
		drop := 1 + slices.IndexFunc(next.views[1:], func(v view) bool { return !v.Matched })
		if drop == 0 {
			drop = len(next.views) - 1
		}
		next.views = slices.Delete(next.views, drop, drop+1)
	}
	return newReference(next.views, l.terms)
}

// inBands runs work in its turn, with a way to use as many goroutines as there
// are cores and memory for. The call uses so many bytes with the first.
func (s *share) inBands(used, each int64, work func(scene.Each)) {
	held := s.held
	defer s.shrink(held)
	cores := make(chan struct{}, s.workers(used, each))
	s.compute(func() {
		work(func(n int, band func(int)) {
			var running sync.WaitGroup
			var relay panics.Relay
			for i := range n {
				cores <- struct{}{}
				running.Go(func() {
					relay.Do(func() { band(i) })
					<-cores
				})
			}
			running.Wait()
			relay.Raise()
		})
	})
}
