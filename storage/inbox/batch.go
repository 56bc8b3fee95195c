package inbox

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"os"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/manifest"
	"github.com/edged/edged/storage/db"
)

// A BatchRole is a file's part in a batch, if it has one. The numbers are stored and sent.
type BatchRole uint8

const (
	// Member is a file of the folder.
	Member BatchRole = 1 + iota
	// Manifest lists the members. It arrives only once they all have.
	Manifest
)

func (r BatchRole) String() string { return [...]string{"", "member", "manifest"}[r] }

// memberKey leads from proofs to a member's arrival number, so that it counts
// towards its batch even if a program has taken it away by then.
func memberKey(peer identity.ID, name string, sum Hash) []byte {
	key := sha256.Sum256(append(sum[:], name...))
	return slices.Concat(peer[:], key[:])
}

// Now returns the time that an arrival would get.
func (in *Inbox) Now() time.Time { return in.opts.Now() }

// Had reports whether a file of a manifest has come from a peer. Its number is 0
// if it is no longer in the index.
func (in *Inbox) Had(peer identity.ID, peerName string, e manifest.Entry) (seq uint64, had bool, err error) {
	name := escape(e.Name, unicode.IsControl)
	err = in.db.View(func(tx *db.Tx) error {
		matches := func(n uint64) bool {
			var a Arrival
			if json.Unmarshal(tx.Get(arrivals, seqKey(n)), &a) == nil && a.Peer == peer && a.Name == name && a.SHA256 == e.SHA256 {
				seq, had = n, true
			}
			return seq != 0
		}
		if value := tx.Get(proofs, memberKey(peer, name, e.SHA256)); value != nil {
			if had = true; matches(binary.BigEndian.Uint64(value)) {
				return nil
			}
		}
		// It may have been sent earlier, outside any batch.
		rel := path.Join(safePath(peerName, name, false)...)
		if matches(tx.Number(paths, []byte(rel))) {
			return nil
		}
		other := path.Join(path.Dir(rel), numbered(path.Base(rel), 0))
		for key := range tx.Scan(paths, []byte(other[:strings.LastIndex(other, "~0")+1])) {
			if matches(tx.Number(paths, key)) {
				break
			}
		}
		return nil
	})
	return seq, had, err
}

// markMembers notes in each arrival which manifest completes it.
func (in *Inbox) markMembers(members []uint64, manifestSeq uint64) error {
	for some := range slices.Chunk(members, commitSize) {
		err := in.db.Update(func(tx *db.Tx) error {
			for _, seq := range some {
				var a Arrival
				if json.Unmarshal(tx.Get(arrivals, seqKey(seq)), &a) != nil {
					continue // it has been removed
				}
				a.Batch, a.CompletedBy = Member, manifestSeq
				if err := putJSON(tx, arrivals, seqKey(seq), a); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Members returns the files of a manifest's batch that are still there.
func (in *Inbox) Members(m Arrival) (members []Arrival, err error) {
	file, err := os.Open(in.path(m.Path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	entries, err := manifest.Read(m.Name, file)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		seq, _, err := in.Had(m.Peer, m.PeerName, e)
		if err != nil {
			return nil, err
		}
		for a, err := range in.present(seq-1, seq) {
			if err != nil {
				return nil, err
			}
			members = append(members, a)
		}
	}
	return members, nil
}

// BatchFolder returns the folder of a manifest's batch, within Dir.
func BatchFolder(m Arrival) string {
	return path.Join(safePath(m.PeerName, manifest.Folder(m.Name), false)...)
}
