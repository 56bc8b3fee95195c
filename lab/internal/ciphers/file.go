package ciphers

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"image/png"
	"os"
	"slices"
	"strings"

	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/lab/internal/imagefile"
)

// A cipher file is a PNG whose pixels are the cipher image and nothing else.
// A text chunk holds the version, the scheme, the key's ID and the header.
const (
	labelChunk   = "tEXtedged-lab\x00"
	pngSignature = 8
	afterIHDR    = pngSignature + 25
)

// ErrWrongKey says that a cipher file was made for another key.
var ErrWrongKey = errors.New("wrong key")

// EncryptFile encrypts the image at in to a PNG at out, and returns the cipher image.
func (k *Key) EncryptFile(in, out string) (*measure.Image, error) {
	plain, reduced, err := imagefile.Read(in)
	if err != nil {
		return nil, err
	}
	if reduced {
		return nil, fmt.Errorf("%s has more than 8 bits a sample, which these ciphers would lose: convert it to 8 bits", in)
	}
	cipher, header, err := k.Encrypt(plain)
	if err != nil {
		return nil, err
	}
	file, err := encodePNG(cipher, png.NoCompression)
	if err != nil {
		return nil, err
	}
	label := fmt.Appendf(nil, "%s%s %s %s %s", labelChunk, version, k.Scheme, k.ID(), base64.StdEncoding.EncodeToString(header))
	chunk := append(binary.BigEndian.AppendUint32(nil, uint32(len(label)-4)), label...)
	chunk = binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE(label))
	return cipher, writeFile(out, slices.Insert(file, afterIHDR, chunk...))
}

// DecryptFile decrypts the cipher file at in to a PNG at out, and returns the plain image.
func (k *Key) DecryptFile(in, out string) (*measure.Image, error) {
	file, err := os.ReadFile(in)
	if err != nil {
		return nil, err
	}
	plain, err := k.decryptPNG(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in, err)
	}
	if file, err = encodePNG(plain, png.BestSpeed); err != nil {
		return nil, err
	}
	return plain, writeFile(out, file)
}

func (k *Key) decryptPNG(file []byte) (*measure.Image, error) {
	cipher, _, err := imagefile.Decode(file)
	if err != nil {
		return nil, err
	}
	label := strings.Split(findLabel(file), " ")
	switch {
	case len(label) != 4:
		return nil, errors.New("not made by `edgectl lab encrypt`, or saved again without its text chunk")
	case label[0] != version:
		return nil, errors.New("made by another version of edgectl")
	case label[1] != k.Scheme || label[2] != k.ID():
		return nil, fmt.Errorf("%w: it needs the %s key %s, and this is the %s key %s", ErrWrongKey, label[1], label[2], k.Scheme, k.ID())
	}
	header, err := base64.StdEncoding.DecodeString(label[3])
	if err != nil {
		return nil, fmt.Errorf("its header is damaged: %w", err)
	}
	return k.Decrypt(cipher, header)
}

func findLabel(file []byte) string {
	const framing = 12 // length, type and checksum
	for rest := file[min(len(file), pngSignature):]; len(rest) >= framing; {
		n := binary.BigEndian.Uint32(rest)
		if int64(n) > int64(len(rest)-framing) {
			break
		}
		if label, ok := bytes.CutPrefix(rest[4:8+n], []byte(labelChunk)); ok {
			return string(label)
		}
		rest = rest[framing+n:]
	}
	return ""
}

func encodePNG(m *measure.Image, level png.CompressionLevel) ([]byte, error) {
	var file bytes.Buffer
	err := (&png.Encoder{CompressionLevel: level}).Encode(&file, m.Std())
	return file.Bytes(), err
}
