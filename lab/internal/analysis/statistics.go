package analysis

import (
	"encoding/json"
	"image"
	"math"
	"math/rand/v2"
	"runtime"

	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/lab/internal/ciphers"
)

// significance is the chance that a truly random cipher image fails one test.
const significance = 0.001

// Number is a figure that may be infinite or undefined, which JSON writes as null.
type Number float64

// MarshalJSON implements json.Marshaler.
func (n Number) MarshalJSON() ([]byte, error) {
	if math.IsInf(float64(n), 0) || math.IsNaN(float64(n)) {
		return []byte("null"), nil
	}
	return json.Marshal(float64(n))
}

// Recovery says how near an image came to the plain one.
type Recovery struct {
	Refused      bool   `json:"refused,omitempty"` // decryption gave an error and no image
	Exact        bool   `json:"exact"`
	PSNR         Number `json:"psnr"`
	SSIM         Number `json:"ssim"`
	BitErrorRate Number `json:"bit_error_rate"`

	picture image.Image
}

func compare(plain, got *measure.Image) Recovery {
	errors := measure.BitErrorRate(plain.Pix, got.Pix)
	return Recovery{
		Exact: errors == 0, PSNR: Number(measure.PSNR(plain.Pix, got.Pix)), SSIM: Number(measure.SSIM(plain, got)),
		BitErrorRate: Number(errors), picture: thumbnail(got),
	}
}

// Change says how far two cipher images lie apart, over the samples that both have.
type Change struct {
	NPCR   float64 `json:"npcr"`
	UACI   float64 `json:"uaci"`
	Passes bool    `json:"passes"`
}

func change(a, b *measure.Image) Change {
	n := min(len(a.Pix), len(b.Pix))
	d := measure.Differ(a.Pix[:n], b.Pix[:n])
	return Change{d.NPCR, d.UACI, measure.CriticalValues(n, significance).Admits(d)}
}

var directions = [3]struct {
	name string
	step image.Point
}{{"horizontal", image.Pt(1, 0)}, {"vertical", image.Pt(0, 1)}, {"diagonal", image.Pt(1, 1)}}

// Statistics are what the papers measure, for one cipher and one image.
type Statistics struct {
	Name           string    `json:"cipher"`
	Samples        int       `json:"samples"`
	EncryptSeconds float64   `json:"encrypt_cpu_seconds"`
	DecryptSeconds float64   `json:"decrypt_cpu_seconds"`
	Allocated      uint64    `json:"encrypt_allocated_bytes"`
	Decrypted      Recovery  `json:"decrypted"`
	Entropy        float64   `json:"entropy"`
	ChiSquared     float64   `json:"chi_squared"`
	Correlation    [3]Number `json:"correlation"` // horizontal, vertical, diagonal
	Repeated       Change    `json:"repeated"`
	PixelChanged   Change    `json:"pixel_changed"`
	KeyChanged     Change    `json:"key_changed"`

	cipher *measure.Image
	header []byte
}

func allocated() uint64 {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m.TotalAlloc
}

func (s subject) encrypt(plain *measure.Image, nudged bool) (cipher *measure.Image, header []byte, err error) {
	c, err := s.load(nudged)
	if err != nil {
		return nil, nil, err
	}
	return c.Encrypt(plain)
}

func (s subject) decrypt(cipher *measure.Image, header []byte) (*measure.Image, error) {
	c, err := s.load(false)
	if err != nil {
		return nil, err
	}
	return c.Decrypt(cipher, header)
}

func (s subject) statistics(plain *measure.Image) (st Statistics, err error) {
	runtime.GC() // or this cipher's time would include the last one's garbage
	memory, start := allocated(), ciphers.CPUTime()
	if st.cipher, st.header, err = s.encrypt(plain, false); err != nil {
		return st, err
	}
	middle := ciphers.CPUTime()
	st.Allocated = allocated() - memory
	back, err := s.decrypt(st.cipher, st.header)
	if err != nil {
		return st, err
	}
	st.EncryptSeconds, st.DecryptSeconds = (middle - start).Seconds(), (ciphers.CPUTime() - middle).Seconds()

	st.Name, st.Samples, st.Decrypted = s.name, len(st.cipher.Pix), compare(plain, back)
	st.Entropy, st.ChiSquared = measure.Entropy(st.cipher.Pix), measure.ChiSquared(st.cipher.Pix)
	for i, d := range directions {
		st.Correlation[i] = Number(measure.Correlation(measure.Neighbours(st.cipher, d.step)))
	}

	touched := plain.Clone()
	touched.Pixel(plain.Width/2, plain.Height/2)[0] ^= 1
	for _, trial := range []struct {
		result *Change
		plain  *measure.Image
		nudged bool
	}{{&st.Repeated, plain, false}, {&st.PixelChanged, touched, false}, {&st.KeyChanged, plain, true}} {
		other, _, err := s.encrypt(trial.plain, trial.nudged)
		if err != nil {
			return st, err
		}
		*trial.result = change(st.cipher, other)
	}
	return st, nil
}

// damages are done to the cipher image before it is decrypted.
var damages = []struct {
	key, name string
	apply     func(r *rand.Rand, m *measure.Image)
}{
	{"gaussian", "Gaussian noise, σ = 2", func(r *rand.Rand, m *measure.Image) {
		for i, v := range m.Pix {
			m.Pix[i] = clamp(float64(v) + 2*r.NormFloat64())
		}
	}},
	{"salt_and_pepper", "Salt and pepper on 1%", func(r *rand.Rand, m *measure.Image) {
		for range len(m.Pix)/100 + 1 {
			m.Pix[r.IntN(len(m.Pix))] = uint8(255 * r.IntN(2))
		}
	}},
	{"cropped", "A sixteenth cropped", func(_ *rand.Rand, m *measure.Image) {
		for y := range (m.Height + 3) / 4 {
			clear(m.Pix[y*m.Width*m.Channels:][:(m.Width+3)/4*m.Channels])
		}
	}},
}

func clamp(v float64) uint8 { return uint8(max(0, min(255, math.Round(v)))) }

func (s subject) damaged(plain *measure.Image, st Statistics) map[string]Recovery {
	results, none := map[string]Recovery{}, Number(math.NaN())
	for _, d := range damages {
		cipher := st.cipher.Clone()
		d.apply(rand.New(rand.NewPCG(1, 1)), cipher)
		results[d.key] = Recovery{Refused: true, PSNR: none, SSIM: none, BitErrorRate: none}
		if back, err := s.decrypt(cipher, st.header); err == nil {
			results[d.key] = compare(plain, back)
		}
	}
	return results
}
