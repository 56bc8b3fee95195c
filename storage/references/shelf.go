package references

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/seal"
)

// A large scene has a file of its own, which references share. Its name is
// PEER.SOURCE.scene.NAME. It is the magic line and then blocks, each wrapped by
// the store key and behind a 4-byte length.
const (
	sceneMagic = "edged scene v1\n"
	sceneRole  = "scene"
)

func (d *disk) scenePath(key Key, name string) string {
	return filepath.Join(d.dir, fmt.Sprintf("%s.%08x.%s.%s", key.Peer, key.Source, sceneRole, name))
}

// A shelf is a source's codec.Shelf.
type shelf struct {
	disk *disk
	key  Key
	// creating is told of each new file before it exists.
	creating func(name string)
}

// shelfOf returns a shelf for a caller that holds the Store's lock.
func (d *disk) shelfOf(src *source) shelf {
	return shelf{d, src.key, func(name string) { src.scenes[name] = 0 }}
}

func (s shelf) label(name string) string {
	return fmt.Sprint(sceneMagic, s.key.Peer, s.key.Source, name)
}

// Create implements codec.Shelf.
func (s shelf) Create() (string, codec.File, error) {
	d, name := s.disk, rand.Text()[:13]
	if err := d.fs.MkdirAll(d.dir, 0o700); err != nil {
		return "", nil, err
	}
	s.creating(name)
	file, err := d.fs.Create(d.scenePath(s.key, name), 0o600)
	if err != nil {
		return "", nil, err
	}
	if _, err := io.WriteString(file.Limited(), sceneMagic); err != nil {
		return "", nil, errors.Join(err, file.Close())
	}
	return name, &sceneFile{file: file, out: file.Limited(), limit: d.limit, key: d.key, label: s.label(name), ends: []int64{int64(len(sceneMagic))}}, nil
}

// Open implements codec.Shelf.
func (s shelf) Open(name string) (codec.File, error) {
	file, err := os.Open(s.disk.scenePath(s.key, name))
	if err != nil {
		return nil, err
	}
	return &sceneFile{file: file, key: s.disk.key, label: s.label(name), ends: []int64{int64(len(sceneMagic))}}, nil
}

type sceneFile struct {
	file interface {
		io.ReaderAt
		io.Closer
	}
	out   io.Writer // nil if it is only read
	limit int64
	key   seal.Secret
	label string
	ends  []int64 // of the magic line, and of each block that has been found
}

// maxBlock is more than a row of a JPEG of the greatest width takes. It bounds what a damaged length costs.
const maxBlock = 8 << 20

func (f *sceneFile) Append(block []byte) error {
	n, end := len(f.ends)-1, f.ends[len(f.ends)-1]
	wrapped := f.key.Wrap(fmt.Sprint(f.label, " ", n), block)
	if end += 4 + int64(len(wrapped)); end > f.limit || len(wrapped) > maxBlock {
		return errors.New("it is larger than reference_limit, or too wide")
	}
	f.ends = append(f.ends, end)
	_, err := f.out.Write(slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(wrapped))), wrapped))
	return err
}

func (f *sceneFile) Block(i int) ([]byte, error) {
	for len(f.ends) < i+2 {
		var length [4]byte
		end := f.ends[len(f.ends)-1]
		if _, err := f.file.ReadAt(length[:], end); err != nil {
			return nil, err
		}
		f.ends = append(f.ends, end+4+int64(min(binary.BigEndian.Uint32(length[:]), maxBlock)))
	}
	wrapped := make([]byte, f.ends[i+1]-f.ends[i]-4)
	if _, err := f.file.ReadAt(wrapped, f.ends[i]+4); err != nil {
		return nil, err
	}
	return f.key.Unwrap(fmt.Sprint(f.label, " ", i), wrapped)
}

func (f *sceneFile) Close() error { return f.file.Close() }

// sweepLocked deletes the scenes of a source that nothing names any more, and counts the others.
func (s *Store) sweepLocked(src *source) {
	var named []string
	for _, f := range src.files {
		named = append(named, f.scenes...)
	}
	for _, ref := range src.held {
		named = append(named, ref.Files()...)
	}
	for _, use := range src.uses {
		if named = append(named, use.created...); use.from != nil {
			named = append(named, use.from.Files()...)
		}
	}
	for name, size := range src.scenes {
		path := s.scenePath(src.key, name)
		if s.used -= size; !slices.Contains(named, name) {
			_ = s.fs.Remove(path) // else the next run finds it
			delete(src.scenes, name)
		} else if info, err := os.Stat(path); err == nil {
			src.scenes[name], s.used = info.Size(), s.used+info.Size()
		} else {
			src.scenes[name] = 0
		}
	}
}

// A Use is one coding of a source's file. The scenes that it reads and writes last until it ends.
type Use struct {
	store *Store
	src   *source

	// The Store's lock guards these.
	from    *codec.Reference
	created []string
}

// Use starts a coding. The caller ends it, after any Put.
func (s *Store) Use(key Key) *Use {
	defer s.enter()()
	src, _ := s.useLocked(key)
	u := &Use{store: s, src: src}
	src.uses = append(src.uses, u)
	return u
}

// Get returns a reference, or nil. It reads none of the large scenes.
func (u *Use) Get(id codec.ReferenceID) *codec.Reference {
	s, src := u.store, u.src
	defer s.enter()()
	if i := src.find(id); i >= 0 {
		u.from = src.held[i]
	} else if r := src.stored(id); r < roles {
		u.from = s.read(src, r)
	}
	return u.from
}

// Shelf returns where the coder may write scenes, or nil if none are kept on disk.
func (u *Use) Shelf() codec.Shelf {
	if u.store.limit == 0 {
		return nil
	}
	return shelf{&u.store.disk, u.src.key, func(name string) {
		defer u.store.enter()()
		u.created, u.src.scenes[name] = append(u.created, name), 0
	}}
}

// End deletes the scenes that only this coding needed.
func (u *Use) End() {
	s, src := u.store, u.src
	defer s.enter()()
	src.uses = slices.DeleteFunc(src.uses, func(other *Use) bool { return other == u })
	s.sweepLocked(src)
	if len(u.created) > 0 {
		s.makeRoomLocked(src)
	}
}
