package change

import (
	"errors"
	"fmt"
	"math"

	"github.com/edged/edged/internal/fuzzy"
)

// A place holds the looks that one patch of the picture has had.
type place [4]look

// A look is one way in which a place has appeared.
type look struct {
	patch  patch
	usual  uint8 // how far from it the patches nearest to it have been, in quarters
	seen   uint8 // in how many pictures, up to familiar; 0 marks a free slot
	weight uint8 // rises when it is seen and fades when not; the lightest look makes room
}

const (
	// familiar is how often a look is seen before it is part of the scene. Trail cameras
	// take bursts of three, and an animal may keep still through one.
	familiar = 3
	// sighting is the weight that a look gains when it is seen. It loses 4% with each picture.
	sighting = 10
	// firstUsual is the usual distance of a new look, as a share of its contrast.
	firstUsual = 0.3
)

// observe returns how new a patch is to its place, from 0 to 1, and learns it.
func (pl *place) observe(p *patch, t tuning) float32 {
	contrast := p.contrast()
	var known, best, bestDistance, bestReach float32
	var nearest *look
	for i := range pl {
		l := &pl[i]
		if l.seen == 0 {
			continue
		}
		l.weight = uint8(uint(l.weight) * 245 / 256)
		distance, reach := p.distance(&l.patch), l.reach(contrast, t)
		member := fuzzy.Membership(distance, 2*reach)
		if l.seen == familiar {
			known = max(known, member)
		}
		if nearest == nil || distance*bestReach < bestDistance*reach {
			nearest, best, bestDistance, bestReach = l, member, distance, reach
		}
	}
	if nearest != nil {
		// The distance is clipped, so that a passing animal widens the look but little.
		nearest.usual = quarters(0.75*float32(nearest.usual)/4 + 0.25*min(bestDistance, 2*bestReach))
	}
	if best > 0.5 {
		nearest.absorb(p)
	} else {
		*pl.lightest() = look{patch: *p, usual: quarters(firstUsual * contrast), seen: 1, weight: sighting}
	}
	return max(1-2*known, 0)
}

// reach is how far a patch may be from the look and still show the same thing.
// However restless the place, that is hardly more than the contrast of the plainer
// of the two. Unrelated patches are further apart, so fur is not taken for leaves.
func (l *look) reach(contrast float32, t tuning) float32 {
	contrast = min(contrast, l.patch.contrast())
	return min(max(t.slack*float32(l.usual)/4, t.grain+t.sway*contrast), t.grain+contrast)
}

// absorb moves the look half way to a patch that shows the same thing.
func (l *look) absorb(p *patch) {
	for i := range p {
		l.patch[i] = int8(int(p[i]) + (int(l.patch[i])-int(p[i]))/2)
	}
	l.seen = min(l.seen+1, familiar)
	l.weight += sighting
}

func (pl *place) lightest() *look {
	least := &pl[0]
	for i := range pl {
		if l := &pl[i]; l.weight < least.weight || l.weight == least.weight && l.seen < least.seen {
			least = l
		}
	}
	return least
}

func quarters(distance float32) uint8 { return uint8(min(4*distance+0.5, math.MaxUint8)) }

// A stored scene is its version, and then the fields of each look in their order.
const (
	version    = 1
	lookBytes  = len(patch{}) + 3
	sceneBytes = 1 + patches*len(place{})*lookBytes
)

// MarshalBinary returns the scene in 61 kB, from which its pictures can be made out.
func (s *Scene) MarshalBinary() ([]byte, error) {
	data := append(make([]byte, 0, sceneBytes), version)
	for i := range s.places {
		for _, l := range &s.places[i] {
			for _, v := range l.patch {
				data = append(data, byte(v))
			}
			data = append(data, l.usual, l.seen, l.weight)
		}
	}
	return data, nil
}

// UnmarshalBinary reads what MarshalBinary wrote. After an error the scene knows nothing.
func (s *Scene) UnmarshalBinary(data []byte) error {
	*s = Scene{}
	if len(data) > 0 && data[0] != version {
		return fmt.Errorf("the stored scene has version %d, and only %d is known", data[0], version)
	}
	if len(data) != sceneBytes {
		return errors.New("the stored scene has the wrong length")
	}
	data = data[1:]
	for i := range s.places {
		for k := range s.places[i] {
			l := &s.places[i][k]
			for c := range l.patch {
				l.patch[c] = int8(data[c])
			}
			l.usual, l.seen, l.weight = data[lookBytes-3], data[lookBytes-2], data[lookBytes-1]
			data = data[lookBytes:]
		}
	}
	return nil
}
