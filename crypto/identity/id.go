// Package identity says who a node is: its Ed25519 key, the ID derived from it,
// labelled signatures, and TLS that accepts only pinned IDs.
package identity

import (
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"strings"
)

// An ID names a node. It is the first 160 bits of a hash of its public key.
type ID [20]byte

// An ID is written in Crockford's base 32, which has no look-alike letters and
// nothing that a shell or a double click would split: 32 digits and 4 to check.
const (
	idDigits    = 32
	checkDigits = 4
)

var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// lookAlikes undoes the usual slips of someone who types an ID from a label.
var lookAlikes = strings.NewReplacer("o", "0", "i", "1", "l", "1", "-", "", " ", "")

// ParseID reads an ID as String writes it, in either case.
func ParseID(s string) (ID, error) {
	const next = "copy it again from `edgectl id` on that node"
	s = lookAlikes.Replace(strings.ToLower(strings.TrimSpace(s)))
	if len(s) != idDigits+checkDigits {
		return ID{}, fmt.Errorf("a node ID has %d characters, not %d: %s", idDigits+checkDigits, len(s), next)
	}
	var id ID
	if _, err := idEncoding.Decode(id[:], []byte(s[:idDigits])); err != nil || id.String() != s {
		return ID{}, errors.New("the node ID has a wrong character: " + next)
	}
	return id, nil
}

// IDFromBytes reads an ID in its binary form.
func IDFromBytes(b []byte) (ID, error) {
	if len(b) != len(ID{}) {
		return ID{}, fmt.Errorf("a node ID has %d bytes, not %d", len(ID{}), len(b))
	}
	return ID(b), nil
}

func (id ID) String() string {
	check := sha256.Sum256(id[:])
	return idEncoding.EncodeToString(id[:]) + idEncoding.EncodeToString(check[:5])[:checkDigits]
}

// Short is the start of the ID, for logs and tables. It proves nothing.
func (id ID) Short() string { return id.String()[:8] }

// IsZero reports whether the ID is unset.
func (id ID) IsZero() bool { return id == ID{} }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}
