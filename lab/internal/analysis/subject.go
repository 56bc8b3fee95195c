// Package analysis measures the lab's ciphers and the daemon's sealing side by side, and attacks them.
package analysis

import (
	"bytes"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/lab/internal/ciphers"
	"github.com/edged/edged/lab/internal/coded"
	"github.com/edged/edged/lab/internal/qwlstm"
)

// A subject is a cipher under test. load gives a fresh copy, with one bit of its key flipped if nudged is set.
type subject struct {
	name string
	load func(nudged bool) (ciphers.Cipher, error)
}

func keySubject(key *ciphers.Key) subject {
	return subject{key.Scheme, func(nudged bool) (ciphers.Cipher, error) {
		k, err := key.Reload(nudged)
		if err != nil {
			return nil, err
		}
		return k.Cipher, nil
	}}
}

// walkSubject is a qw-lstm key with another source for its matrix.
func walkSubject(key *ciphers.Key, source qwlstm.Source) subject {
	return subject{source.String(), func(nudged bool) (ciphers.Cipher, error) {
		cipher, err := keySubject(key).load(nudged)
		if walk, ok := cipher.(*qwlstm.Key); ok {
			walk.Source = source
		}
		return cipher, err
	}}
}

// sealing is the daemon's way: the codec's stream under a new HPKE context. Here it goes as one frame.
type sealing struct {
	node identity.ID
	key  *seal.PrivateKey
}

func sealingSubject() subject {
	node, secret := identity.Generate(), seal.NewSecret()
	return subject{"edged (HPKE)", func(nudged bool) (ciphers.Cipher, error) {
		seed := secret.Reveal()
		if nudged {
			seed[0] ^= 1
		}
		key, err := seal.NewPrivateKey(node, 1, seal.SecretFrom(seed))
		return sealing{node.ID(), key}, err
	}}
}

func (s sealing) Encrypt(plain *measure.Image) (cipher *measure.Image, header []byte, err error) {
	if cipher, err = coded.Encode(plain, codec.Exact, seal.Overhead); err != nil {
		return nil, nil, err
	}
	header, sender, err := seal.NewSender(s.key.Public(), s.node, nil)
	if err != nil {
		return nil, nil, err
	}
	cipher.Pix, err = sender.Seal(cipher.Pix[:len(cipher.Pix)-seal.Overhead])
	return cipher, header, err
}

func (s sealing) Decrypt(cipher *measure.Image, header []byte) (*measure.Image, error) {
	receiver, err := seal.NewReceiver(s.key, s.node, nil, header)
	if err != nil {
		return nil, err
	}
	stream, err := receiver.Open(bytes.Clone(cipher.Pix))
	if err != nil {
		return nil, err
	}
	return coded.Decode(stream)
}
