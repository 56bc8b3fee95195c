// Package preview keeps the previews that peers have sent in place of files,
// apart from the inbox.
package preview

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/taken"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
)

// Limits on what a peer offers.
const (
	MaxSize = 128 << 10 // of a preview
	MaxID   = 64
)

// offerBucket holds each Offer under its peer, name and ID.
// It is vital, since an original whose offer is lost could never be fetched.
var offerBucket = db.Vital("previews").Formerly(db.Kept("previews v1"))

// A State says what has become of an offer.
type State uint8

// The states of an offer. Their numbers are stored.
const (
	Offered   State = iota
	Requested       // the original has been asked for
	Gone            // the peer no longer has it
	Coming          // the peer sends it unasked
	Discarded       // it has been turned down, and the peer has yet to let go of it
)

func (s State) String() string {
	return [...]string{"offered", "requested", "gone", "coming", "discarded"}[s]
}

// An Offer is a file that a peer keeps until it is asked for.
type Offer struct {
	Peer     identity.ID `json:"peer"`
	PeerName string      `json:"peer_name"` // when the preview came
	ID       string      `json:"-"`         // the peer's own
	Name     string      `json:"name"`
	Size     int64       `json:"size"` // of the original
	ModTime  time.Time   `json:"modified"`
	State    State       `json:"state,omitzero"`

	Taken  taken.Time        `json:"taken,omitzero"`
	Change *inbox.Change     `json:"change,omitzero"`
	Tags   map[string]string `json:"tags,omitempty"`
	Pages  int               `json:"pages,omitzero"` // of the original, if it has more than one

	Reason      string `json:"reason,omitzero"` // why it came without a picture, in the peer's words
	PreviewSize int64  `json:"preview_size"`
	Path        string `json:"-"` // of the preview; empty if the file is no image, or the picture is lost
}

func (o Offer) key() []byte {
	return slices.Concat(o.Peer[:], []byte(validName(o.Name)), []byte{0}, []byte(o.ID))
}

// Card returns the offer's card in the catalog.
func (o Offer) Card() inbox.Card {
	return inbox.Card{Kind: inbox.Offered, Key: o.key(), Peer: o.Peer, PeerName: o.PeerName, Name: o.Name, Taken: o.Taken, Change: o.Change}
}

func validName(name string) string { return strings.ReplaceAll(inbox.ValidName(name), "\x00", "%00") }

// A Store is the offers that a node has been made. It is safe for concurrent use.
type Store struct {
	db          *db.DB
	quota       int64 // for each peer; 0 for none
	groupAccess bool

	changes atomic.Uint64

	mu sync.Mutex // held for each change
}

// Open returns the offers in a database.
func Open(d *db.DB, quota int64, groupAccess bool) (*Store, error) {
	return &Store{db: d, quota: quota, groupAccess: groupAccess}, nil
}

// path is flat, and has only harmless characters of the name.
func (s *Store) path(o Offer) string {
	name := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, o.Name)
	name = strings.TrimLeft(strings.ToValidUTF8(name[max(0, len(name)-200):], ""), ".-")
	sum := sha256.Sum256(o.key())
	dir, _ := filepath.Abs(s.db.Dir())
	return filepath.Join(dir, "previews", o.PeerName, fmt.Sprintf("%s.%x.preview.jpg", name, sum[:5]))
}

// Put stores an offer with its preview, unless it is known.
func (s *Store) Put(o Offer, preview *io.SectionReader) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	o.Name, o.PreviewSize = validName(o.Name), preview.Size()
	if o.Taken.IsZero() {
		o.Taken = taken.OfFile(o.ModTime)
	}
	switch old, known, err := s.At(o.key()); {
	// The original has come back to this node's queue at the peer, or will not come unasked after all.
	case known && (old.State == Gone || old.State == Coming):
		old.State = o.State
		return s.save(old)
	case known || err != nil:
		return err
	}
	// A file that is queued anew comes under another ID.
	for old := range s.scan(append(o.key()[:len(o.Peer)+len(o.Name)], 0)) {
		if old.State == Gone && old.Size == o.Size && old.ModTime.Equal(o.ModTime) {
			_ = s.removeLocked(old) // else the file is listed twice
		}
	}
	if err := s.checkQuota(o); err != nil {
		return err
	}
	if o.PreviewSize > 0 {
		if err := s.write(s.path(o), preview); err != nil {
			return err
		}
	}
	return s.save(o)
}

func (s *Store) write(path string, content io.Reader) error {
	disk, dir := s.db.FS(), filepath.Dir(path)
	if err := disk.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := disk.Replace(path, func(w io.Writer) error { _, err := io.Copy(w, content); return err }); err != nil || !s.groupAccess {
		return err
	}
	return errors.Join(disk.SetMode(filepath.Dir(dir), 0o750), disk.SetMode(dir, 0o750), disk.SetMode(path, 0o640))
}

func (s *Store) update(offers []Offer, change func(*db.Tx, Offer) error) error {
	defer s.changes.Add(1)
	return s.db.Update(func(tx *db.Tx) (err error) {
		for i := 0; i < len(offers) && err == nil; i++ {
			err = change(tx, offers[i])
		}
		return err
	})
}

func (s *Store) save(offers ...Offer) error {
	return s.update(offers, func(tx *db.Tx, o Offer) error {
		value, err := json.Marshal(o)
		if err == nil {
			count(tx, o, +1)
			tx.Put(offerBucket, o.key(), value)
			o.Card().Put(tx)
		}
		return err
	})
}

func (s *Store) parse(key, value []byte) (o Offer, err error) {
	err = json.Unmarshal(value, &o)
	if o.Taken.IsZero() { // as 0.2 stored it
		o.Taken = taken.OfFile(o.ModTime)
	}
	_, id, _ := bytes.Cut(key[len(o.Peer):], []byte{0})
	if o.ID = string(id); o.PreviewSize > 0 {
		o.Path = s.path(o)
		if _, err := os.Lstat(o.Path); errors.Is(err, fs.ErrNotExist) { // a backup has no pictures
			o.Path = ""
		}
	}
	return o, err
}

// Remove forgets those of some offers that are known. The peers keep the originals.
func (s *Store) Remove(offers ...Offer) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.removeLocked(offers...)
}

func (s *Store) removeLocked(offers ...Offer) error {
	for chunk := range slices.Chunk(offers, db.PageSize) {
		known, err := s.current(chunk)
		for i := 0; i < len(known) && err == nil; i++ {
			if known[i].Path != "" {
				err = s.db.FS().Remove(known[i].Path)
			}
		}
		if err == nil && len(known) > 0 {
			err = s.update(known, func(tx *db.Tx, o Offer) error {
				count(tx, o, -1)
				tx.Delete(offerBucket, o.key())
				o.Card().Delete(tx)
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// current returns those of some offers that are still known, as they are now.
func (s *Store) current(offers []Offer) (found []Offer, err error) {
	for _, o := range offers {
		o, known, err := s.At(o.key())
		if err != nil {
			return nil, err
		}
		if known {
			found = append(found, o)
		}
	}
	return found, nil
}

// SetState changes the offers that are still known.
func (s *Store) SetState(state State, offers []Offer) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed, err := s.current(offers)
	if err != nil {
		return err
	}
	for i := range changed {
		changed[i].State = state
	}
	return s.save(changed...)
}

// All yields every offer, by peer and name.
func (s *Store) All() iter.Seq2[Offer, error] { return s.scan(nil) }

// Of yields a peer's offers whose names start with prefix.
func (s *Store) Of(peer identity.ID, prefix string) iter.Seq2[Offer, error] {
	return s.scan(append(peer[:], prefix...))
}

func (s *Store) scan(prefix []byte) iter.Seq2[Offer, error] {
	return func(yield func(Offer, error) bool) {
		for r, err := range s.db.Records(offerBucket, db.WithPrefix(prefix)) {
			var o Offer
			if err == nil {
				o, err = s.parse(r.Key, r.Value)
			}
			if !yield(o, err) || err != nil {
				return
			}
		}
	}
}
