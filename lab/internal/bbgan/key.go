package bbgan

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"math/big"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/lab/internal/coded"
)

// The a and c of PubK = aᵇ mod c (Eq. 2) are the 2048-bit group of RFC 3526.
var (
	base       = big.NewInt(2)
	modulus, _ = new(big.Int).SetString(""+
		"FFFFFFFFFFFFFFFFC90FDAA22168C234C4C6628B80DC1CD129024E088A67CC74020BBEA63B139B22514A08"+
		"798E3404DDEF9519B3CD3A431B302B0A6DF25F14374FE1356D6D51C245E485B576625E7EC6F44C42E9A637"+
		"ED6B0BFF5CB6F406B7EDEE386BFB5A899FA5AE9F24117C4B1FE649286651ECE45B3DC2007CB8A163BF0598"+
		"DA48361C55D39A69163FA8FD24CF5F83655D23DCA3AD961C62F356208552BB9ED529077096966D670C354E"+
		"4ABC9804F1746C08CA18217C32905E462E36CE3BE39E772C180E86039B2783A2EC07A28FB5C55DF06F4C52"+
		"C9DE2BCBF6955817183995497CEA956AE515D2261898FA051015728E5A8AACAA68FFFFFFFFFFFFFFFF", 16)
)

const (
	publicSize = 256
	secretSize = 32
)

// Key encrypts, and decrypts too if it holds the secret.
type Key struct {
	Fidelity codec.Fidelity

	public, secret *big.Int
}

// NewKey returns a random key.
func NewKey() *Key {
	var b [secretSize]byte
	_, _ = rand.Read(b[:]) // never fails
	return fromSecret(b[:])
}

func fromSecret(b []byte) *Key {
	secret := new(big.Int).SetBytes(b)
	return &Key{public: new(big.Int).Exp(base, secret, modulus), secret: secret}
}

// Bytes returns the secret exponent, or the public key if there is no secret.
func (k *Key) Bytes() []byte {
	if k.secret == nil {
		return k.PublicBytes()
	}
	return k.secret.FillBytes(make([]byte, secretSize))
}

// PublicBytes returns the key with which others encrypt.
func (k *Key) PublicBytes() []byte { return k.public.FillBytes(make([]byte, publicSize)) }

// ParseKey reads what [Key.Bytes] or [Key.PublicBytes] wrote.
func ParseKey(data []byte) (*Key, error) {
	k := &Key{public: new(big.Int).SetBytes(data)}
	if len(data) == secretSize {
		k = fromSecret(data)
	} else if len(data) != publicSize {
		return nil, errors.New("it has the wrong length")
	}
	// 0, 1 and c-1 would give a shared secret that anyone can guess.
	if k.public.BitLen() < 2 || new(big.Int).Sub(modulus, k.public).Cmp(base) < 0 {
		return nil, errors.New("it lies outside the group")
	}
	return k, nil
}

func twister(own, other *Key, nonce []byte) *seal.Twister {
	shared := new(big.Int).Exp(other.public, own.secret, modulus).FillBytes(make([]byte, publicSize))
	return seal.NewTwister(seal.SecretFrom(sha256.Sum256(append(shared, nonce...))))
}

// Encrypt returns the cipher image, whose size is that of the coded stream.
// The header is the nonce: the public half of a key that is used once.
func (k *Key) Encrypt(plain *measure.Image) (cipher *measure.Image, header []byte, err error) {
	if cipher, err = coded.Encode(plain, k.Fidelity, 0); err != nil {
		return nil, nil, err
	}
	once := NewKey()
	header = once.PublicBytes()
	twister(once, k, header).Scramble(cipher.Pix)
	return cipher, header, nil
}

// Decrypt undoes Encrypt.
func (k *Key) Decrypt(cipher *measure.Image, header []byte) (*measure.Image, error) {
	if k.secret == nil {
		return nil, errors.New("a public key cannot decrypt: use the private key, whose name lacks .pub")
	}
	once, err := ParseKey(header)
	if err != nil {
		return nil, coded.ErrDamaged
	}
	stream := cipher.Clone().Pix
	twister(k, once, header).Unscramble(stream)
	return coded.Decode(stream)
}
