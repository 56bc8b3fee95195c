package fits

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/edged/edged/codec/container"
	ct "github.com/edged/edged/codec/internal/format/containertest"
	"github.com/edged/edged/codec/internal/format/tiff"
)

var format = ct.Nested(Format, Find, tiff.Format{})

func appendUnit(file, data []byte, cards ...string) []byte {
	for _, card := range cards {
		key, value, _ := strings.Cut(card, "=")
		file = fmt.Appendf(file, "%-80s", fmt.Sprintf("%-8s= %20s / a comment", key, value))
	}
	file = fmt.Appendf(file, "%-80s", "END")
	file = append(append(file, bytes.Repeat([]byte{' '}, (blockSize-len(file)%blockSize)%blockSize)...), data...)
	return append(file, make([]byte, (blockSize-len(file)%blockSize)%blockSize)...)
}

func generate(rng *rand.Rand) (file []byte, pictures []*container.Raster) {
	first := "SIMPLE=T"
	if rng.IntN(2) == 0 {
		file = appendUnit(nil, nil, first, "BITPIX=8", "NAXIS=0")
		file = appendUnit(file, ct.Noise(rng, 3010), "XTENSION='BINTABLE'", "BITPIX=8", "NAXIS=2", "NAXIS1=20", "NAXIS2=100", "PCOUNT=1010", "GCOUNT=1")
		first = "XTENSION='IMAGE   '"
	}
	for range 1 + rng.IntN(2) {
		planes, height := 1+rng.IntN(2), 32+rng.IntN(4)
		r := ct.Picture(rng, container.Shape{Width: 32 + rng.IntN(9), Height: planes * height, Channels: 1, Depth: ct.Pick(rng, 8, 16)})
		data := slices.Concat(ct.Rows(rng, r)...)
		for i := 0; i < len(data) && r.Depth == 16; i += 2 {
			data[i] ^= 0x80
		}
		file = appendUnit(file, data, first, fmt.Sprint("BITPIX=", r.Depth), "NAXIS=3",
			fmt.Sprint("NAXIS1=", r.Width), fmt.Sprint("NAXIS2=", height), fmt.Sprint("NAXIS3=", planes), "BZERO=32768")
		pictures, first = append(pictures, r), "XTENSION='IMAGE   '"
	}
	return file, pictures
}

func TestRoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 30 {
		file, pictures := generate(rng)
		ct.SameRasters(t, ct.Exact(t, format, file).Rasters, pictures)
		ct.Frugal(t, format, file)
	}
}

func TestAColourCamerasMosaicBecomesFourChannels(t *testing.T) {
	file := appendUnit(nil, make([]byte, 40*40), "SIMPLE=T", "BITPIX=8", "NAXIS=2", "NAXIS1=40", "NAXIS2=40", "BAYERPAT='RGGB'")
	if got := ct.Exact(t, format, file).Rasters[0].Shape; got != (container.Shape{Width: 20, Height: 20, Channels: 4, Depth: 8}) {
		t.Errorf("the raster is %+v", got)
	}
}

func TestThreePlanesBecomeChannels(t *testing.T) {
	var planes []byte
	for _, colour := range []string{"r", "g", "b"} {
		planes = append(planes, strings.Repeat(colour, 400)...)
	}
	file := appendUnit(nil, planes, "SIMPLE=T", "BITPIX=8", "NAXIS=3", "NAXIS1=20", "NAXIS2=20", "NAXIS3=3")
	if r := ct.Exact(t, format, file).Rasters[0]; string(r.Pix8) != strings.Repeat("rgb", 400) || r.Channels != 3 {
		t.Errorf("the raster is %+v", r.Shape)
	}
}

func TestHuge(t *testing.T) {
	for _, side := range []string{"30000", "2147483647", "-1"} {
		ct.Huge(t, format, appendUnit(nil, make([]byte, 5000), "SIMPLE=T", "BITPIX=16", "NAXIS=3", "NAXIS1="+side, "NAXIS2="+side, "NAXIS3="+side))
	}
}

func FuzzFormat(f *testing.F) {
	ct.Fuzz(f, format, ct.Seeds(4, func(rng *rand.Rand) []byte {
		file, _ := generate(rng)
		return file
	})...)
}
