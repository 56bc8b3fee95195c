package codec

import (
	"slices"
	"sync"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/entropy"
	"github.com/edged/edged/codec/internal/delta"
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
}

// A lesson is what one file adds to a reference, on either end.
type lesson struct {
	from *Reference // nil if the stream uses none
	citation
	picture scene.Picture // empty if no scene can hold it
	next    *scene.Scene  // unless the way is Alone
	terms   *entropy.Terms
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

// spectrumMemory is what the coefficients of a JPEG of some size may take. Cameras' need about half of it.
func spectrumMemory(size int64) int64 { return min(10*size+64<<10, scene.MaxSize/2) }

// mainPicture returns the coefficients of a JPEG, or else the first of the
// largest rasters and its place. It is empty if no scene can hold it.
func mainPicture(parts *container.Parts, spectrum *container.Spectrum) (p scene.Picture, place int) {
	if spectrum != nil && spectrum.Memory.Taken() > 0 {
		p.Spectrum = spectrum.Components
	} else {
		for i, r := range parts.Rasters {
			if p.Raster == nil || r.Samples() > p.Raster.Samples() {
				p.Raster, place = r, i
			}
		}
	}
	if !p.Codable() {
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
	maxViewsSize           = 32 << 20
	maxIdle, maxIdleUnseen = 64, 16
)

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
		if latest.Sketch = l.picture.Sketch(); latest.scene == nil || latest.scene.Size() > scene.MaxSize {
			latest.scene = scene.First(l.picture, like)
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
	for len(next.views) > 1 && (len(next.views) > maxViews || next.Size() > maxViewsSize) {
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
// are cores and memory for. The first is paid for.
func (s *share) inBands(each int64, work func(scene.Each)) {
	held := s.held
	defer s.shrink(held)
	cores := make(chan struct{}, s.workers(each))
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
