package analysis

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/lab/internal/imagefile"
)

func TestMatchingBreaksAFixedMaskAndPermutationButNotFreshOnes(t *testing.T) {
	for _, fresh := range []bool{false, true} {
		var pairs []pair
		for i, m := range imagefile.Synthetic(knownImages+1, 32) {
			r := rand.New(rand.NewPCG(1, 0))
			if fresh {
				r = rand.New(rand.NewPCG(1, uint64(i)))
			}
			p := pair{plain: m.Pix}
			for _, from := range r.Perm(len(m.Pix)) {
				p.cipher = append(p.cipher, m.Pix[from]^uint8(r.Uint32()))
			}
			pairs = append(pairs, p)
		}
		if broken := bytes.Equal(match(pairs[1:], pairs[0].cipher), pairs[0].plain); broken == fresh {
			t.Errorf("fresh masks: %v, broken: %v", fresh, broken)
		}
	}
}

func TestSealingIsExactAndRefusesEveryDamage(t *testing.T) {
	s, plain := sealingSubject(), imagefile.Synthetic(1, 64)[0]
	st, err := s.statistics(plain)
	if err != nil || !st.Decrypted.Exact || st.Repeated.NPCR < 95 {
		t.Fatalf("%+v, error %v", st, err)
	}
	for name, recovery := range s.damaged(plain, st) {
		if !recovery.Refused {
			t.Errorf("%s gives %v", name, recovery)
		}
	}
}

func TestPicturesFitForAnyShape(t *testing.T) {
	for _, m := range []*measure.Image{measure.NewImage(7, 3000, 4), measure.NewImage(300, 7, 1)} {
		for _, size := range []int{thumbnail(m).Bounds().Dx() * thumbnail(m).Bounds().Dy(), middle(m).Bounds().Dx() * middle(m).Bounds().Dy()} {
			if size < 1 || size > 7*thumbnailSide {
				t.Errorf("%d×%d is shown as %d pixels", m.Width, m.Height, size)
			}
		}
	}
}
