package ciphers

import (
	"bytes"
	"errors"
	"image/png"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/lab/internal/coded"
	"github.com/edged/edged/lab/internal/imagefile"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestExactSchemesRoundTripThroughFilesAndNameAWrongKey(t *testing.T) {
	for _, scheme := range []string{BBGAN, QWLSTM} {
		dir := t.TempDir()
		in, cipher, out := filepath.Join(dir, "in"), filepath.Join(dir, "cipher"), filepath.Join(dir, "out")
		files := must(must(NewKey(t.Context(), scheme)).Write(filepath.Join(dir, "key")))
		key, sender := must(ReadKey(files[0], scheme)), must(ReadKey(files[len(files)-1], ""))
		for _, s := range [][3]int{{1, 1, 1}, {45, 33, 3}, {7, 40, 4}} {
			plain := measure.NewImage(s[0], s[1], s[2])
			_, _ = rand.NewChaCha8([32]byte{}).Read(plain.Pix)
			if err := writeFile(in, must(encodePNG(plain, png.BestSpeed))); err != nil {
				t.Fatal(err)
			}
			must(sender.EncryptFile(in, cipher))
			must(key.DecryptFile(cipher, out))
			if !bytes.Equal(must(os.ReadFile(in)), must(os.ReadFile(out))) {
				t.Errorf("%s changed an image of %v", scheme, s)
			}
		}
		if _, err := must(key.Reload(true)).DecryptFile(cipher, out); !errors.Is(err, ErrWrongKey) {
			t.Errorf("%s with a wrong key: %v", scheme, err)
		}
	}
}

func TestBBGANUsesANewNonceAndNoticesDamage(t *testing.T) {
	key, plain := must(NewKey(t.Context(), BBGAN)), imagefile.Synthetic(1, 160)[0]
	a, header, _ := key.Encrypt(plain)
	b, _, _ := key.Encrypt(plain)
	// The nonce is random, so these bounds are wide enough never to fail by chance.
	if d := measure.Differ(a.Pix, b.Pix); d.NPCR < 98 {
		t.Errorf("two encryptions differ by %+v", d)
	}
	if mean, deviation := measure.IdealEntropy(len(a.Pix)); math.Abs(measure.Entropy(a.Pix)-mean) > 7*deviation {
		t.Errorf("entropy = %v, ideal %v", measure.Entropy(a.Pix), mean)
	}
	if _, err := must(key.Reload(true)).Decrypt(a, header); !errors.Is(err, coded.ErrDamaged) {
		t.Errorf("with another secret: %v", err)
	}
	a.Pix[len(a.Pix)/2] ^= 1
	if _, err := key.Decrypt(a, header); !errors.Is(err, coded.ErrDamaged) {
		t.Errorf("with a flipped bit: %v", err)
	}
}

func TestMalformedKeysAreRefused(t *testing.T) {
	for _, scheme := range append(Schemes(), "rot13") {
		for _, data := range [][]byte{nil, []byte("tiny\x00"), make([]byte, 16), make([]byte, 32), bytes.Repeat([]byte{255}, 16), bytes.Repeat([]byte{255}, 256)} {
			if _, err := ParseKey(scheme, data); err == nil {
				t.Errorf("%s accepts %x", scheme, data)
			}
		}
	}
}
