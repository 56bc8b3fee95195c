package outbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/picture"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
)

// A Request asks for a file to be sent.
type Request struct {
	Name    string // a path with forward slashes
	ModTime time.Time
	Body    io.Reader
	Size    int64 // if known, so that a file past a limit is refused unread
	To      []identity.ID
	Via     map[identity.ID]Via // for those of To that were named as members of a group

	codec.Quality
	// Again sends the file even to a peer that got, or is about to get, the
	// same content under this name.
	Again bool
	// Latest compares the file only with the last version of its name, so that
	// a camera's snapshot that changes and changes back is sent each time.
	Latest bool
	// Stamp, unless it is 0, changes whenever the source is written. With Latest, it tells a file that
	// was written again from one that has only been away, on a card that was taken out.
	Stamp uint32
	// DeleteSource says that the caller will delete the source once it is delivered. Only
	// a new receipt then counts, and the copy may go below min_free.
	DeleteSource bool
	// NewFrom, unless it is 0, has the deliveries from that NextDelivery on count as new.
	NewFrom uint64

	Priority Priority
	// NewestFirst sends the file before the earlier ones of its priority.
	NewestFirst bool
	// Preview sends a small picture, and keeps the file until it is fetched.
	Preview bool
	// PreviewSize is that picture's longer side, or 0 for the usual one.
	PreviewSize int
	// SendChanged has the file follow its preview unasked, unless it is a picture that has not changed.
	SendChanged bool
	// Source, if set, tells apart cameras whose pictures are sent under the same folders.
	Source string

	// Tags arrive with the file. Those of a duplicate do not.
	Tags map[string]string
	// Batch is Manifest for the list of a folder, which is added after its Members.
	Batch inbox.BatchRole

	// These keep files in order that are added at the same time, and may be nil. A file
	// takes its place in the queue once After is closed. Placed is called then, or when Add fails.
	After  <-chan struct{}
	Placed func()
}

// check returns the senders of a request that is worth copying.
func (o *Outbox) check(r Request) (senders []*sender, err error) {
	switch {
	case len(r.To) == 0:
		return nil, fmt.Errorf("%w: name a peer to send it to", ErrInvalid)
	case r.Name == "" || len(r.Name) > delivery.MaxName:
		return nil, fmt.Errorf("%w: its name must have 1 to %d bytes", ErrInvalid, delivery.MaxName)
	case r.Preview && len(r.Name+delivery.PreviewSuffix) > delivery.MaxName:
		return nil, fmt.Errorf("%w: its name is too long for a preview", ErrInvalid)
	case r.Preview && r.Batch != 0:
		return nil, fmt.Errorf("%w: a batch is sent whole, never as previews", ErrInvalid)
	case r.Priority < Low || r.Priority > Urgent:
		return nil, fmt.Errorf("%w: there is no priority %d", ErrInvalid, r.Priority)
	}
	if err := cmp.Or(r.Check(), CheckPreview(r.Preview, r.PreviewSize, r.SendChanged)); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	for _, peer := range r.To {
		if _, err := o.opt.Peers.Get(peer); err != nil {
			return nil, err
		}
		s, err := o.sender(peer)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(senders, s) {
			senders = append(senders, s)
		}
	}
	if err := o.checkSize(r.Size); err != nil {
		return nil, err
	}
	return senders, o.checkTakers(r, senders)
}

// ParseOriginals returns the SendChanged that a name stands for. An empty one is "asked".
func ParseOriginals(name string) (sendChanged bool, err error) {
	if name != "" && name != "asked" && name != "changed" {
		return false, fmt.Errorf("originals are sent when they are \"asked\" for or have \"changed\", not %q", name)
	}
	return name == "changed", nil
}

// CheckPreview says what is wrong with those three fields of a Request, if anything.
func CheckPreview(preview bool, size int, sendChanged bool) error {
	switch {
	case !preview && (size != 0 || sendChanged):
		return errors.New("a preview's size and the choice of originals need previews: add --preview, or preview = true")
	case size != 0 && (size < picture.MinPreviewSide || size > picture.MaxPreviewSide):
		return fmt.Errorf("a preview's longer side has from %d to %d pixels", picture.MinPreviewSide, picture.MaxPreviewSide)
	}
	return nil
}

// checkTakers spares the card a copy that every peer would refuse.
func (o *Outbox) checkTakers(r Request, senders []*sender) error {
	var refusals []error
	for _, s := range senders {
		err := o.maySend(s.peer)
		if err == nil {
			if err = s.checkQuota(s.totals(), r.Size); err != nil && o.hasName(s.peer, r.Name) {
				err = nil // a duplicate takes no room
			}
		}
		if err == nil {
			return nil
		}
		refusals = append(refusals, err)
	}
	return errors.Join(refusals...)
}

func (o *Outbox) hasName(peer identity.ID, name string) (has bool) {
	_ = o.opt.DB.View(func(tx *db.Tx) error { // after an error, the file is refused
		has = tx.Get(nameBucket, o.index.nameKey(peer, []byte(name), nil)) != nil
		return nil
	})
	return has
}

func (s *sender) checkQuota(queued Totals, size int64) error {
	if quota := s.outbox.opt.Config.SpoolQuota; quota > 0 && queued.Bytes+queued.offeredBytes+size > quota {
		return fmt.Errorf("%w: the files queued for this peer would exceed the spool quota of %d bytes; wait, or cancel some with `edgectl queue`", durable.ErrFull, quota)
	}
	return nil
}

func (o *Outbox) checkSize(size int64) error {
	if limit := o.opt.Config.MaxFileSize; size > limit {
		return fmt.Errorf("%w: the limit is %d bytes; raise max_file_size on both nodes", ErrTooLarge, limit)
	}
	return nil
}
