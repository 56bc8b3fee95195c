package inbox

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"path"
	"regexp"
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

// WholeBatches reports whether a manifest is to be taken only while all of its files are in the inbox.
func (in *Inbox) WholeBatches() bool { return in.opts.WholeBatches() }

// Had reports whether a file of a manifest has come from a peer. Its number is 0
// if it is no longer in the inbox.
func (in *Inbox) Had(peer identity.ID, peerName string, e manifest.Entry) (seq uint64, had bool, err error) {
	a, had, err := in.findMember(peer, peerName, e)
	return a.Seq, had, err
}

func (in *Inbox) findMember(peer identity.ID, peerName string, e manifest.Entry) (found Arrival, had bool, err error) {
	name := escape(e.Name, unicode.IsControl)
	rel := path.Join(safePath(peerName, name, false)...)
	var likely []uint64
	err = in.db.View(func(tx *db.Tx) error {
		if value := tx.Get(proofs, memberKey(peer, name, e.SHA256)); value != nil {
			likely, had = append(likely, binary.BigEndian.Uint64(value)), true
		}
		likely = append(likely, tx.Number(paths, []byte(rel))) // it may have been sent earlier, outside any batch
		return nil
	})
	// try reports whether the search is over.
	try := func(seq uint64) bool {
		for a, indexErr := range in.indexed(seq-1, seq) {
			sent := (a.Peer == peer || peer.IsZero()) && a.Name == name && a.SHA256 == e.SHA256
			// What came under the peer's earlier name lies outside the batch's folder.
			if a.PeerName == peerName && (sent && !in.gone(a) || indexErr == nil && a.SHA256 == (Hash{}) && in.hasContent(a, e.SHA256)) {
				found = a
			}
			had, err = had || sent || found.Seq != 0, indexErr
		}
		return found.Seq != 0 || err != nil
	}
	if err != nil || slices.ContainsFunc(likely, try) {
		return found, had, err
	}
	other := path.Join(path.Dir(rel), numbered(path.Base(rel), 0))
	for rec, scanErr := range in.db.Records(paths, db.WithPrefix([]byte(other[:strings.LastIndex(other, "~0")+1]))) {
		if scanErr != nil {
			return found, had, scanErr
		}
		if seq, _ := binary.Uvarint(rec.Value); try(seq) {
			break
		}
	}
	return found, had, err
}

// isSpareMember reports whether a file would be a second copy in a whole batch's
// folder, which no manifest would ever list. It then gives a the path of the first.
// If the batch is being sent anew, the first is held for its new manifest as a new file would be.
func (in *Inbox) isSpareMember(a *Arrival, anew bool) (bool, error) {
	if a.Batch != Member || !in.WholeBatches() {
		return false, nil
	}
	first, _, err := in.findMember(a.Peer, a.PeerName, manifest.Entry{Name: a.Name, SHA256: a.SHA256})
	if err != nil || first.Seq == 0 || !in.hasContent(first, a.SHA256) {
		return false, err
	}
	if a.Path = first.Path; anew {
		seqs := []uint64{first.Seq}
		err = in.keepingMembers(seqs, func() error { return in.markMembers(seqs, 0) })
	}
	return true, err
}

// keepingMembers runs land for a file. For the manifest of a whole batch, it makes
// sure that no member is deleted before the manifest holds it.
func (in *Inbox) keepingMembers(members []uint64, land func() error) error {
	if len(members) == 0 || !in.WholeBatches() {
		return land()
	}
	in.deleting.Lock()
	defer in.deleting.Unlock()
	for _, seq := range members {
		there := false
		for _, err := range in.present(seq-1, seq) {
			there = err == nil
		}
		if !there {
			return errors.New("a file of the batch has just been deleted")
		}
	}
	return land()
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
func (in *Inbox) Members(m Arrival) ([]Arrival, error) {
	members, _, err := in.CheckBatch(m)
	return members, err
}

// CheckBatch is Members, and also names the files that have gone.
func (in *Inbox) CheckBatch(m Arrival) (members []Arrival, missing []string, err error) {
	entries, err := in.readManifest(m)
	if err != nil {
		return nil, nil, err
	}
	for _, e := range entries {
		switch a, _, err := in.findMember(m.Peer, m.PeerName, e); {
		case err != nil:
			return nil, nil, err
		case a.Seq == 0:
			missing = append(missing, e.Name)
		default:
			members = append(members, a)
		}
	}
	return members, missing, nil
}

func (in *Inbox) readManifest(m Arrival) ([]manifest.Entry, error) {
	file, err := os.Open(in.path(m.Path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return manifest.Read(m.Name, file)
}

// Reopen makes the members of the manifests after since and up to until part of no complete batch.
func (in *Inbox) Reopen(since, until uint64) error {
	members := filter(in.scanArrivals(arrivals, db.Keys{}, []byte(`"completed_by"`)), func(a Arrival) bool {
		return a.CompletedBy > since && a.CompletedBy <= until
	})
	return inChunks(members, func(chunk []Arrival) error { return in.markMembers(numbersOf(chunk), 0) })
}

func numbersOf(list []Arrival) (seqs []uint64) {
	for _, a := range list {
		seqs = append(seqs, a.Seq)
	}
	return seqs
}

var numberedManifest = regexp.MustCompile(`~\d+` + regexp.QuoteMeta(manifest.Suffix) + `$`)

// recognizeManifest restores a batch from a file that a rebuild has found, if that is its manifest.
func (in *Inbox) recognizeManifest(m Arrival) error {
	if !strings.HasSuffix(m.Name, manifest.Suffix) {
		return nil
	}
	m.Name, m.Batch = numberedManifest.ReplaceAllString(m.Name, manifest.Suffix), Manifest
	if _, notOne := in.readManifest(m); notOne != nil {
		return nil //nolint:nilerr // It is a plain file.
	}
	members, err := in.Members(m)
	if err == nil {
		err = in.markMembers(numbersOf(members), m.Seq)
	}
	if err != nil {
		return err
	}
	return in.db.Update(func(tx *db.Tx) error { return putJSON(tx, arrivals, seqKey(m.Seq), m) })
}

// BatchFolder returns the folder of a manifest's batch, within Dir.
func BatchFolder(m Arrival) string {
	return path.Join(safePath(m.PeerName, manifest.Folder(m.Name), false)...)
}
