package delivery

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/edged/edged/internal/manifest"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/inbox"
)

// MemberGone begins the refusal of a manifest one of whose files has come, and has left the inbox since.
const MemberGone = "it takes only whole batches, and no longer has"

// Members returns the files that a manifest lists.
func (o *Outgoing) Members() ([]manifest.Entry, error) {
	return manifest.Read(o.Name, io.NewSectionReader(o.file, 0, o.file.Size()))
}

// batchRole takes a role of a later version for none.
func (in *incoming) batchRole() inbox.BatchRole {
	if role := in.Header.GetBatch(); role == peerv1.BatchRole_BATCH_ROLE_MEMBER || role == peerv1.BatchRole_BATCH_ROLE_MANIFEST {
		return inbox.BatchRole(role)
	}
	return 0
}

// findMembers returns the arrivals that a manifest lists, and refuses it if a file has not come.
func (in *incoming) findMembers(file *io.SectionReader) (members []uint64, err error) {
	x := in.s.x
	p, err := x.opt.Peers.Trusted(in.s.peer)
	if err != nil {
		return nil, err
	}
	entries, err := manifest.Read(string(in.Header.GetName()), io.NewSectionReader(file, 0, file.Size()))
	if err != nil || in.Header.GetLossy() {
		return nil, refuse(peerv1.Reason_REASON_NOT_ACCEPTED, "it cannot read the manifest")
	}
	// Over a relay, the manifest comes right behind files that are still being rebuilt.
	busy := in.others()
	timeout := time.NewTimer(10 * x.opt.Config.ProgressTimeout)
	defer timeout.Stop()
	for len(entries) > 0 {
		seq, had, err := x.opt.Inbox.Had(p.ID, p.Name, entries[0])
		switch {
		case err != nil:
			return nil, err
		case had && (seq != 0 || !x.opt.Inbox.WholeBatches()):
			members, entries = append(members, seq), entries[1:]
		case len(busy) == 0 && had:
			return nil, refuse(peerv1.Reason_REASON_INCOMPLETE, "%s %.100q; send the folder with --again", MemberGone, entries[0].Name)
		case len(busy) == 0:
			return nil, refuse(peerv1.Reason_REASON_INCOMPLETE, "it lacks %.100q; send the folder again, if need be with --again", entries[0].Name)
		default:
			select {
			case <-busy[0].done:
				busy = busy[1:]
			case <-timeout.C:
				busy = nil
			case <-in.ctx.Done():
				return nil, context.Cause(in.ctx)
			}
		}
	}
	return members, nil
}

// others returns the peer's attempts at files that are no manifests.
func (in *incoming) others() []*incoming {
	x := in.s.x
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(x.claims[in.s.peer]), func(other *incoming) bool { return other.batchRole() == inbox.Manifest })
}

// A Batch is a folder that a receiver has signed for.
type Batch struct {
	Folder string
	Files  []manifest.Entry
	// Claimed is when the receiver says that it had them all. Nothing vouches for its clock.
	Claimed time.Time
}

// verifyBatch returns nil for the receipt of a single file.
func verifyBatch(e *peerv1.ExportedReceipt, r *peerv1.Receipt) (*Batch, error) {
	if e.GetManifest() == nil {
		return nil, nil
	}
	if sum := sha256.Sum256(e.GetManifest()); r.BatchComplete == nil || !bytes.Equal(sum[:], e.GetTrailer().GetDigest()) {
		return nil, errors.New("the receipt was not signed for this list of files")
	}
	files, err := manifest.Read(string(e.GetName()), bytes.NewReader(e.GetManifest()))
	return &Batch{Folder: manifest.Folder(string(e.GetName())), Files: files, Claimed: time.Unix(r.GetBatchComplete(), 0)}, err
}
