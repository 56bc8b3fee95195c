package cyclegan

import (
	"math"
	"slices"

	"github.com/edged/edged/internal/measure"
)

// Perturb moves each sample of plain by at most reach, so that it decrypts as badly
// as possible: projected gradient descent (Eq. 19) on the cycle and SSIM losses.
func (k *Key) Perturb(plain *measure.Image, reach, steps int) *measure.Image {
	ssim, grad := newSSIMLoss(k.profile.shape()), make([]float32, k.profile.shape().Len())
	limit := float32(reach) / 128
	stride := float64(limit) / float64(steps) * 2.5
	perturbed := plain.Clone()
	k.mapTiles(perturbed, plain, func(clean []float32) []float32 {
		tile := slices.Clone(clean)
		for range steps {
			back := k.decrypt.Forward(k.encrypt.Forward(tile))
			clear(grad)
			cycleLoss(back, clean, 1, grad)
			ssim.loss(back, clean, 1, grad)
			for i, g := range k.encrypt.InputGradient(k.decrypt.InputGradient(grad)) {
				moved := tile[i] + float32(math.Copysign(stride, float64(g)))
				tile[i] = max(clean[i]-limit, -1, min(clean[i]+limit, 1, moved))
			}
		}
		return tile
	})
	return perturbed
}
