// Package ciphers gives the lab's three ciphers key files and cipher files. Each has a package of its own.
package ciphers

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/lab/internal/bbgan"
	"github.com/edged/edged/lab/internal/cyclegan"
	"github.com/edged/edged/lab/internal/imagefile"
	"github.com/edged/edged/lab/internal/qwlstm"
)

// The names of the schemes.
const (
	BBGAN    = "tpr-bbgan"
	QWLSTM   = "qw-lstm"
	CycleGAN = "ur-cyclegan"
)

// Schemes lists the schemes' names.
func Schemes() []string { return []string{BBGAN, QWLSTM, CycleGAN} }

// A Cipher is a scheme with its key. The header is what Decrypt needs besides the cipher image.
type Cipher interface {
	Encrypt(plain *measure.Image) (cipher *measure.Image, header []byte, err error)
	Decrypt(cipher *measure.Image, header []byte) (*measure.Image, error)
}

// Key is a Cipher that can be saved.
type Key struct {
	Cipher
	Scheme string

	data   []byte
	public []byte // nil for a symmetric scheme
}

const (
	keyType = "EDGED LAB KEY"
	version = "1" // of key files and cipher files
)

// CheckScheme reports a name that is no scheme's.
func CheckScheme(name string) error {
	if !slices.Contains(Schemes(), name) {
		return fmt.Errorf("unknown scheme %q: use one of %s", name, strings.Join(Schemes(), ", "))
	}
	return nil
}

// NewKey returns a random key. The CycleGAN's is a starter, briefly trained on synthetic images.
func NewKey(ctx context.Context, scheme string) (*Key, error) {
	switch scheme {
	case BBGAN:
		return ParseKey(scheme, bbgan.NewKey().Bytes())
	case QWLSTM:
		return ParseKey(scheme, qwlstm.NewKey().Bytes())
	case CycleGAN:
		k, err := cyclegan.StarterKey(ctx, imagefile.Synthetic(32, cyclegan.ImageSide))
		if err != nil {
			return nil, err
		}
		return ParseKey(scheme, k.Bytes())
	}
	return nil, CheckScheme(scheme)
}

// ParseKey takes the bytes that a scheme's own key type gives.
func ParseKey(scheme string, data []byte) (*Key, error) {
	k, err := &Key{Scheme: scheme, data: data}, CheckScheme(scheme)
	switch scheme {
	case BBGAN:
		var pair *bbgan.Key
		if pair, err = bbgan.ParseKey(data); err == nil {
			k.Cipher, k.public = pair, pair.PublicBytes()
		}
	case QWLSTM:
		k.Cipher, err = qwlstm.ParseKey(data)
	case CycleGAN:
		k.Cipher, err = cyclegan.ParseKey(data)
	}
	if err != nil {
		return nil, err
	}
	return k, nil
}

// ReadKey reads a key file. Unless scheme is empty, the key must be for it.
func ReadKey(path, scheme string) (*Key, error) {
	if err := CheckScheme(scheme); scheme != "" && err != nil {
		return nil, err
	}
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode(file)
	if block == nil || block.Type != keyType {
		return nil, fmt.Errorf("%s is not a lab key: make one with `edgectl lab keygen`", path)
	}
	if block.Headers["Version"] != version {
		return nil, fmt.Errorf("%s is a key from another version of edgectl", path)
	}
	k, err := ParseKey(block.Headers["Scheme"], block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("the key %s is damaged: %w", path, err)
	}
	if scheme != "" && k.Scheme != scheme {
		return nil, fmt.Errorf("wrong key: %s is for %s, not %s", path, k.Scheme, scheme)
	}
	return k, nil
}

// Write saves the key at path, and a public half at path.pub. It returns the files that it made.
func (k *Key) Write(path string) ([]string, error) {
	paths, contents := []string{path}, [][]byte{k.data}
	if k.public != nil {
		paths, contents = append(paths, path+".pub"), append(contents, k.public)
	}
	for _, path := range paths {
		if err := CheckNewKeyPath(path); err != nil {
			return nil, err
		}
	}
	for i, path := range paths {
		block := &pem.Block{Type: keyType, Headers: map[string]string{"Scheme": k.Scheme, "Version": version}, Bytes: contents[i]}
		if err := writeFile(path, pem.EncodeToMemory(block)); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// ID names the key in its cipher files. Both halves of a pair have the same.
func (k *Key) ID() string {
	named := k.public
	if named == nil {
		named = k.data
	}
	sum := sha256.Sum256(named)
	return hex.EncodeToString(sum[:8])
}

// Reload returns a fresh copy of the key. If nudged is set, one bit of its last byte is flipped:
// in the secret exponent, in the low digits of the coin's angle, or in those of one weight.
func (k *Key) Reload(nudged bool) (*Key, error) {
	data := slices.Clone(k.data)
	if nudged {
		data[len(data)-1] ^= 0x80
	}
	return ParseKey(k.Scheme, data)
}

// SetFidelity chooses how much of the residual TPR-BBGAN keeps. The other schemes have no choice.
func (k *Key) SetFidelity(fidelity codec.Fidelity) error {
	pair, ok := k.Cipher.(*bbgan.Key)
	if !ok {
		return fmt.Errorf("only %s has a choice of fidelity", BBGAN)
	}
	pair.Fidelity = fidelity
	return nil
}
