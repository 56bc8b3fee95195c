// Package coded lays the codec's stream for an image out as a grey image of its own, ready to be masked.
package coded

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"

	"golang.org/x/image/tiff"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/lab/internal/imagefile"
)

// ErrDamaged says that a stream is not as Encode made it.
var ErrDamaged = errors.New("the cipher image was changed, and a coded stream survives no change")

// budget is ample for the largest image that the lab reads.
const budget = 24 * imagefile.MaxPixels

// Encode returns a nearly square image that holds a checksum, the frames, and
// zeros. Its last spare bytes are no part of the stream, and are the caller's to fill.
func Encode(plain *measure.Image, fidelity codec.Fidelity, spare int) (*measure.Image, error) {
	file, err := uncompressed(plain)
	if err != nil {
		return nil, err
	}
	stream := binary.BigEndian.AppendUint32(nil, 0) // room for the checksum
	options := codec.EncodeOptions{Quality: codec.Quality{Fidelity: fidelity, MaxError: codec.DefaultMaxError}, Budget: codec.NewBudget(budget)}
	result, err := codec.Encode(context.Background(), container.InMemory(file), options, func(f codec.Frame) error {
		stream = append(binary.AppendUvarint(append(stream, byte(f.Kind)), uint64(len(f.Data))), f.Data...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	result.Close()
	size := len(stream) + spare
	width := int(math.Ceil(math.Sqrt(float64(size))))
	m := measure.NewImage(width, (size+width-1)/width, 1)
	copy(m.Pix, stream)
	binary.BigEndian.PutUint32(m.Pix, crc32.ChecksumIEEE(m.Pix[crc32.Size:len(m.Pix)-spare]))
	return m, nil
}

func uncompressed(m *measure.Image) ([]byte, error) {
	if m.Channels != 4 {
		return m.PNM(), nil
	}
	var file bytes.Buffer
	err := tiff.Encode(&file, m.Std(), nil) // PNM has no alpha
	return file.Bytes(), err
}

// Decode takes the samples of what Encode returned, without the spare ones.
func Decode(stream []byte) (*measure.Image, error) {
	if len(stream) < crc32.Size || binary.BigEndian.Uint32(stream) != crc32.ChecksumIEEE(stream[crc32.Size:]) {
		return nil, ErrDamaged
	}
	frames := bytes.NewBuffer(stream[crc32.Size:])
	next := func() (codec.Frame, error) {
		kind, _ := frames.ReadByte() // if it fails, so does the length
		n, err := binary.ReadUvarint(frames)
		if err != nil || n > uint64(frames.Len()) {
			return codec.Frame{}, ErrDamaged
		}
		return codec.Frame{Kind: codec.Kind(kind), Data: frames.Next(int(n))}, nil
	}
	var file bytes.Buffer
	result, err := codec.Decode(context.Background(), &file, next, codec.DecodeOptions{Budget: codec.NewBudget(budget), MaxSize: 5 * imagefile.MaxPixels})
	if err != nil {
		return nil, err
	}
	result.Close()
	plain, _, err := imagefile.Decode(file.Bytes())
	return plain, err
}
