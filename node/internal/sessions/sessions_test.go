package sessions

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T) *Store {
	d, err := db.Open(t.TempDir(), db.Options{})
	must(t, err)
	t.Cleanup(func() { d.Close() })
	return New(d)
}

func TestSecretIsEncryptedAndOverwrittenInPlace(t *testing.T) {
	s, peer, long := newStore(t), identity.ID{1}, bytes.Repeat([]byte("secret"), 300)
	must(t, s.Put(peer, Context, long))
	// An open file goes on showing its blocks, even if it is replaced or removed.
	file, err := os.Open(filepath.Join(s.dir, name(peer, Context)))
	must(t, err)
	defer file.Close()
	blocks := func() []byte {
		b, err := io.ReadAll(io.NewSectionReader(file, 0, 2*fileSize))
		must(t, err)
		return bytes.TrimRight(b, "\x00")
	}
	if !bytes.Equal(s.Get(peer, Context), long) || bytes.Contains(blocks(), []byte("secret")) {
		t.Error("the secret was lost, or stored in the clear")
	}
	must(t, s.Put(peer, Context, []byte("short")))
	if string(s.Get(peer, Context)) != "short" || len(blocks()) > 100 {
		t.Errorf("%d bytes are left under a short secret", len(blocks()))
	}
	must(t, s.Forget(peer))
	if s.Get(peer, Context) != nil || len(blocks()) > 0 {
		t.Errorf("%d bytes are left of an erased secret", len(blocks()))
	}
}

func TestDamagedOrMisplacedSecretIsNone(t *testing.T) {
	s, peer := newStore(t), identity.ID{1}
	must(t, s.Put(peer, ClientTicket, []byte("x")))
	path := filepath.Join(s.dir, name(peer, ClientTicket))
	good, err := os.ReadFile(path)
	must(t, err)
	for i := range len(magic) + 2 + 41 {
		flipped := bytes.Clone(good)
		flipped[i] ^= 0x80
		for _, bad := range [][]byte{flipped, good[:i]} {
			must(t, os.WriteFile(path, bad, 0o600))
			if s.Get(peer, ClientTicket) != nil {
				t.Errorf("damage at byte %d passed", i)
			}
		}
	}
	must(t, os.WriteFile(filepath.Join(s.dir, name(peer, ServerTicket)), good, 0o600))
	if s.Get(peer, ServerTicket) != nil {
		t.Error("one kind passed for another")
	}
}
