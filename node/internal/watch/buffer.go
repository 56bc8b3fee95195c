package watch

import (
	"bytes"
	"io"
	"path/filepath"

	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/durable"
)

// maxInMemory is the size from which a camera's picture waits in a file.
const maxInMemory = 512 << 10

// A buffer holds a camera's picture until it is queued. Its file has no name, is
// never synced and lives for moments, so as a rule none of it reaches the card.
type buffer struct {
	fs   *durable.FS
	dir  string
	file *durable.File
}

func (b *buffer) fill(body io.Reader) (*io.SectionReader, error) {
	start, err := io.ReadAll(io.LimitReader(body, maxInMemory))
	if len(start) < maxInMemory {
		return io.NewSectionReader(bytes.NewReader(start), 0, int64(len(start))), err
	}
	if err := b.fs.MkdirAll(b.dir, 0o700); err != nil {
		return nil, err
	}
	if b.file, err = b.fs.Create(filepath.Join(b.dir, "buffer"+durable.TempSuffix), 0o600); err != nil {
		return nil, err
	}
	if err := b.fs.Remove(b.file.Name()); err != nil {
		return nil, err
	}
	key := seal.NewSecret()
	size, err := seal.Encrypt(b.file.Limited(), io.MultiReader(bytes.NewReader(start), body), key)
	return io.NewSectionReader(seal.NewDecrypter(b.file, size, key), 0, size), err
}

func (b *buffer) close() {
	if b.file != nil {
		b.file.Close()
	}
}
