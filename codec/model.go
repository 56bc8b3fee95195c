package codec

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// A ModelID is the start of the SHA-256 of a model's weights.
type ModelID [8]byte

func (id ModelID) String() string { return hex.EncodeToString(id[:]) }

// ParseModelID is the inverse of String.
func ParseModelID(s string) (ModelID, error) {
	b, err := hex.DecodeString(s)
	if err != nil || len(b) != len(ModelID{}) {
		return ModelID{}, fmt.Errorf("%q is not a model ID, which has 16 hex digits", s)
	}
	return ModelID(b), nil
}

// A Model is the weights of the autoencoder and of the residual net.
type Model struct{ file []byte }

// Embedded returns the model that every node has.
func Embedded() *Model { return &Model{} }

// ParseModel reads a model file.
func ParseModel(data []byte) (*Model, error) { return &Model{file: data}, nil }

// ID names the model.
func (m *Model) ID() ModelID {
	sum := sha256.Sum256(m.file)
	return ModelID(sum[:8])
}

// Bytes returns the model's file.
func (m *Model) Bytes() []byte { return m.file }
