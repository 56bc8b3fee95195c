// Package sessions keeps the secrets with which a node resumes its sessions
// with peers after a restart: TLS tickets, and the next key of a sealing context.
//
// A used secret could open recorded traffic, so it must not stay on the card.
// The database keeps old values in its free pages and its second copy. Here each
// secret is a file that is overwritten in place. Any of them is safe to lose.
package sessions

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/storage/db"
)

// A Kind is one of the secrets that a node may keep for each peer.
type Kind string

// The kinds, which end the files' names.
const (
	ClientTicket Kind = "client"  // resumes a connection that this node dials
	ServerTicket Kind = "server"  // resumes one that the peer dials
	Context      Kind = "context" // seals the next files to the peer
)

// A file is the magic line, a 2-byte length, the wrapped secret, and zeros.
const (
	magic    = "edged session v1\n"
	fileSize = 4096
)

// A Store is the folder of secrets. It is safe for concurrent use.
type Store struct {
	dir string
	fs  *durable.FS
	key seal.Secret
}

// New returns the store in d's data folder.
func New(d *db.DB) *Store {
	return &Store{dir: filepath.Join(d.Dir(), "sessions"), fs: d.FS(), key: d.StoreKey()}
}

func name(peer identity.ID, kind Kind) string { return peer.String() + "." + string(kind) }

// Get returns a secret, or nil if there is none or it is damaged.
func (s *Store) Get(peer identity.ID, kind Kind) []byte {
	content, _ := os.ReadFile(filepath.Join(s.dir, name(peer, kind)))
	content, ok := bytes.CutPrefix(content, []byte(magic))
	if !ok || len(content) < 2 {
		return nil
	}
	length := min(int(binary.BigEndian.Uint16(content)), len(content)-2)
	secret, _ := s.key.Unwrap(magic+name(peer, kind), content[2:2+length])
	return secret
}

// Put writes a secret over the one before, and syncs it. After an error,
// the card may hold either, or a damaged one.
func (s *Store) Put(peer identity.ID, kind Kind, secret []byte) error {
	wrapped := s.key.Wrap(magic+name(peer, kind), secret)
	content := append(binary.BigEndian.AppendUint16([]byte(magic), uint16(len(wrapped))), wrapped...)
	if len(content) > fileSize {
		return fmt.Errorf("a session of %d bytes is too large to keep", len(secret))
	}
	if err := s.fs.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	return s.overwrite(filepath.Join(s.dir, name(peer, kind)), content)
}

// Erase overwrites and removes a secret, if it is there.
func (s *Store) Erase(peer identity.ID, kind Kind) error {
	path := filepath.Join(s.dir, name(peer, kind))
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := s.overwrite(path, nil); err != nil {
		return err
	}
	return s.fs.Remove(path)
}

// Forget erases all of a peer's secrets.
func (s *Store) Forget(peer identity.ID) error {
	return errors.Join(s.Erase(peer, ClientTicket), s.Erase(peer, ServerTicket), s.Erase(peer, Context))
}

func (s *Store) overwrite(path string, content []byte) error {
	block := make([]byte, fileSize)
	copy(block, content)
	return s.fs.Overwrite(path, block)
}
