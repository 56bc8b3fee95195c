package seal

import (
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
)

// MAC returns the HMAC-SHA256 of parts, each behind its length, under a key that
// is derived for label alone.
func (s Secret) MAC(label string, parts ...[]byte) [sha256.Size]byte {
	key, err := hkdf.Expand(sha256.New, s.key(), "edged mac "+label, sha256.Size)
	if err != nil {
		panic(err) // only for a far longer key
	}
	mac := hmac.New(sha256.New, key)
	for _, part := range parts {
		mac.Write(binary.BigEndian.AppendUint32(nil, uint32(len(part))))
		mac.Write(part)
	}
	return [sha256.Size]byte(mac.Sum(nil))
}
