package outbox

import (
	"bytes"

	"github.com/edged/edged/codec"
)

// A version is one content of a name, and when it was written.
type version struct {
	sha256   []byte
	modified *int64
}

func (v *version) sameTime(other *version) bool {
	return v != nil && other != nil && v.modified != nil && other.modified != nil && *v.modified == *other.modified
}

// precedents are what the queue knows of a name and a peer when a file is added.
type precedents struct {
	queued    *entry          // with the same content
	delivered *deliveryRecord // likewise, or its discard
	latest    *version        // of any content, queued or delivered
	// peerIntact says that the peer has shown, on a connection that is still open, that it has lost nothing.
	peerIntact bool
}

// An admission is what becomes of a file for one peer.
type admission uint8

const (
	sendIt      admission = iota
	sendVersion           // even though the peer has these bytes under this name
	sendAnew              // and even though it knows the fingerprint
	joinQueued
	skipDelivered
	skipDiscarded
	askUnlessIntact
	askForReceipt
)

// admit decides whether a file needs a transfer of its own. It does no I/O.
func admit(r Request, file version, known precedents) admission {
	want := r.Normal()
	changedBack, mtimeAmbiguous := known.changedBack(file)
	changedBack = changedBack && !known.hasStamp(r.Stamp)
	switch {
	case r.Again, r.Latest && changedBack && mtimeAmbiguous:
		return sendAnew
	case r.Latest && changedBack:
		return sendVersion
	case known.queued != nil && meets(known.queued.Quality, want):
		return joinQueued
	case r.Preview && known.delivered.isDiscard():
		return skipDiscarded
	case !known.delivered.meets(want):
		return sendIt
	case r.DeleteSource && r.NewFrom > 0 && known.delivered.number >= r.NewFrom:
		return skipDelivered
	case r.DeleteSource:
		return askForReceipt
	case known.peerIntact:
		return skipDelivered
	}
	return askUnlessIntact
}

// changedBack reports whether a name went A→B→A. The mtime separates that from a
// repeat of the first A, as after a crash. A camera without a clock gives no mtime,
// or the same for all, and then each return counts as a change.
func (known precedents) changedBack(file version) (changedBack, mtimeAmbiguous bool) {
	if known.latest == nil || bytes.Equal(known.latest.sha256, file.sha256) || known.queued == nil && known.delivered == nil {
		return false, false
	}
	if file.modified == nil || file.sameTime(known.latest) {
		return true, true
	}
	repeat := known.queued != nil && file.sameTime(known.queued.version()) || known.delivered != nil && file.sameTime(known.delivered.version())
	return !repeat, false
}

// hasStamp reports whether this very file was queued or delivered, and has not been written since.
func (known precedents) hasStamp(stamp uint32) bool {
	return stamp != 0 && (known.queued != nil && known.queued.Stamp == stamp || known.delivered != nil && known.delivered.Stamp == stamp)
}

func (e entry) version() *version { return &version{e.SHA256, e.Modified} }

func (d *deliveryRecord) version() *version { return &version{d.SHA256, d.Modified} }

// meets reports whether the same content at one quality is as good as at another.
func meets(have, want codec.Quality) bool { return have.Fidelity == codec.Exact || have == want }

// meets reports false for no delivery.
func (d *deliveryRecord) meets(want codec.Quality) bool {
	return d != nil && !d.isDiscard() && meets(codec.Quality{Fidelity: d.Fidelity, MaxError: d.MaxError}, want)
}
