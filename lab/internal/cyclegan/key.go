package cyclegan

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/lab/internal/layer"
)

// Key is a pair of generators. It is not safe for concurrent use.
type Key struct {
	profile          Profile
	encrypt, decrypt *layer.Network
}

func newKey(p Profile, r *rand.Rand) *Key { return &Key{p, newGenerator(p, r), newGenerator(p, r)} }

// Bytes returns the profile's name, a zero byte, and the weights that decrypt and encrypt.
func (k *Key) Bytes() []byte {
	data := append([]byte(k.profile.Name), 0)
	for _, w := range slices.Concat(k.decrypt.Params, k.encrypt.Params) {
		data = binary.BigEndian.AppendUint32(data, math.Float32bits(w))
	}
	return data
}

// ParseKey reads what [Key.Bytes] wrote.
func ParseKey(data []byte) (*Key, error) {
	end := slices.Index(data[:min(len(data), 16)], 0)
	p, err := ParseProfile(string(data[:max(end, 0)]))
	if err != nil {
		return nil, err
	}
	k, weights := newKey(p, rand.New(rand.NewPCG(0, 0))), data[end+1:]
	if len(weights) != 8*len(k.encrypt.Params) {
		return nil, fmt.Errorf("the weights do not fit the %s profile", p.Name)
	}
	for _, net := range []*layer.Network{k.decrypt, k.encrypt} {
		for i := range net.Params {
			net.Params[i], weights = math.Float32frombits(binary.BigEndian.Uint32(weights)), weights[4:]
		}
	}
	return k, nil
}

// size is the header of a cipher image: the plain image's, before it was padded to whole tiles.
type size struct{ Width, Height, Channels uint32 }

// Encrypt returns the cipher image, and a header that Decrypt needs.
func (k *Key) Encrypt(plain *measure.Image) (cipher *measure.Image, header []byte, err error) {
	if k.profile.Channels == 3 && plain.Channels == 4 {
		return nil, nil, errors.New("a colour key cannot carry transparency: flatten the image first")
	}
	cipher = k.padded(plain.Width, plain.Height, plain.Channels)
	k.mapTiles(cipher, plain, k.encrypt.Forward)
	header, err = binary.Append(nil, binary.BigEndian, size{uint32(plain.Width), uint32(plain.Height), uint32(plain.Channels)})
	return cipher, header, err
}

// Decrypt returns an approximation of the plain image.
func (k *Key) Decrypt(cipher *measure.Image, header []byte) (*measure.Image, error) {
	var s size
	if _, err := binary.Decode(header, binary.BigEndian, &s); err != nil || !k.fits(s, cipher) {
		return nil, errors.New("the cipher image is not of the size that its header states")
	}
	plain := measure.NewImage(int(s.Width), int(s.Height), int(s.Channels))
	k.mapTiles(plain, cipher, k.decrypt.Forward)
	return plain, nil
}

func (k *Key) fits(s size, cipher *measure.Image) bool {
	pads := func(plain uint32, cipher int) bool {
		return plain > 0 && int64(plain) <= int64(cipher) && int(plain) > cipher-k.profile.Side
	}
	return pads(s.Width, cipher.Width) && pads(s.Height, cipher.Height) &&
		(s.Channels == 1 || int(s.Channels) == cipher.Channels)
}

func (k *Key) padded(width, height, channels int) *measure.Image {
	side := k.profile.Side
	return measure.NewImage((width+side-1)/side*side, (height+side-1)/side*side, max(channels, k.profile.Channels))
}

// mapTiles fills dst with f of each tile of src. A grey key takes colour one channel at a time.
func (k *Key) mapTiles(dst, src *measure.Image, f func(tile []float32) []float32) {
	p := k.profile
	tile := make([]float32, p.shape().Len())
	for channel := 0; channel < dst.Channels; channel += p.Channels {
		for top := 0; top < dst.Height; top += p.Side {
			for left := 0; left < dst.Width; left += p.Side {
				p.cut(tile, src, left, top, channel)
				p.paste(dst, f(tile), left, top, channel)
			}
		}
	}
}

// cut reads a tile, repeating the image's edge and last channel where it runs out.
func (p Profile) cut(tile []float32, m *measure.Image, left, top, channel int) {
	for y := range p.Side {
		for x := range p.Side {
			pixel := m.Pixel(max(0, min(left+x, m.Width-1)), max(0, min(top+y, m.Height-1)))
			for c := range p.Channels {
				tile[(y*p.Side+x)*p.Channels+c] = toFloat(pixel[min(channel+c, m.Channels-1)])
			}
		}
	}
}

// paste writes as much of a tile as the image has room for.
func (p Profile) paste(m *measure.Image, tile []float32, left, top, channel int) {
	for y := range min(p.Side, m.Height-top) {
		for x := range min(p.Side, m.Width-left) {
			pixel := m.Pixel(left+x, top+y)[channel:]
			for c := range min(p.Channels, len(pixel)) {
				pixel[c] = toSample(tile[(y*p.Side+x)*p.Channels+c])
			}
		}
	}
}

// The 256 sample values share -1 to 1 equally, so that a flat histogram stays flat when it is saved.
func toFloat(v uint8) float32  { return (float32(v) - 127.5) / 128 }
func toSample(v float32) uint8 { return uint8(max(0, min(255, v*128+128))) }
