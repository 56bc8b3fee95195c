package cyclegan

import (
	"context"
	"fmt"
	"image"
	"math"

	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/lab/internal/imagefile"
)

// ImageSide is the size to which images are scaled for training, as in the paper.
const ImageSide = 128

// Data is a folder of images, of which every fifth is held out.
type Data struct{ Train, HeldOut []*measure.Image }

// LoadData reads and scales the images in dir.
func LoadData(ctx context.Context, dir string) (d Data, err error) {
	n := 0
	err = imagefile.Walk(ctx, []string{dir}, func(_ string, m *measure.Image) {
		m = imagefile.Resize(m, ImageSide, ImageSide)
		if n++; n%5 == 0 {
			d.HeldOut = append(d.HeldOut, m)
		} else {
			d.Train = append(d.Train, m)
		}
	})
	if err == nil && n < 2 {
		err = fmt.Errorf("%s holds one image, and training needs another to hold out", dir)
	}
	if err == nil && n < 5 {
		d.Train, d.HeldOut = d.Train[:n-1], d.Train[n-1:]
	}
	return d, err
}

// Score holds means over a set of images.
type Score struct {
	Images      int     `json:"images"`
	PSNR        float64 `json:"psnr"`
	SSIM        float64 `json:"ssim"`
	Entropy     float64 `json:"entropy"`
	ChiSquared  float64 `json:"chi_squared"`
	Correlation float64 `json:"correlation"` // the size of the cipher image's, over three directions
}

// Score encrypts each image to the 8-bit samples that a cipher file holds, and decrypts those.
func (k *Key) Score(images []*measure.Image) (Score, error) {
	s, n := Score{Images: len(images)}, float64(len(images))
	for _, plain := range images {
		cipher, header, err := k.Encrypt(plain)
		if err != nil {
			return s, err
		}
		back, err := k.Decrypt(cipher, header)
		if err != nil {
			return s, err
		}
		s.PSNR += min(measure.PSNR(plain.Pix, back.Pix), 100) / n // an exact image would make the mean infinite
		s.SSIM += measure.SSIM(plain, back) / n
		s.Entropy += measure.Entropy(cipher.Pix) / n
		s.ChiSquared += measure.ChiSquared(cipher.Pix) / n
		for _, step := range []image.Point{{1, 0}, {0, 1}, {1, 1}} {
			r := measure.Correlation(measure.Neighbours(cipher, step))
			if math.IsNaN(r) { // a constant image
				r = 1
			}
			s.Correlation += math.Abs(r) / (3 * n)
		}
	}
	return s, nil
}
