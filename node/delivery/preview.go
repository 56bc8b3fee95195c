package delivery

import (
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"math"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/picture"
	"github.com/edged/edged/internal/taken"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/inbox"
	"github.com/edged/edged/storage/preview"
	"github.com/edged/edged/storage/spool"
)

// PreviewSuffix ends the name that a preview travels under, so that its receipt never passes for the original's.
const PreviewSuffix = ".preview.jpg"

// countingMemory is enough to count the pages of a scanned document of some thousands.
const countingMemory = 2 << 20

// NewPreview is NewOutgoing for the preview of a file, which is empty if the
// file is no image. It closes file.
func (x *Exchange) NewPreview(ctx context.Context, t Transfer, file *spool.Reader) (*Outgoing, error) {
	defer file.Close()
	original := &peerv1.Offer{OriginalSize: new(uint64(file.Size())), Coming: t.Coming}
	small := x.drawings.find(t.SHA256, t.PreviewSize)
	if small == nil {
		var cause error
		switch small, _, cause = x.Draw(ctx, file.SectionReader, t.SHA256, t.PreviewSize); {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case spool.IsDamage(cause):
			return nil, ErrOwnCopy
		case container.IsTooLarge(cause):
			original.Reason = "the sender lacks the memory to draw it; raise send_memory there"
			x.opt.Log.Warn("a preview goes without its picture, for lack of memory; raise send_memory", "name", t.Name)
		case cause != nil:
			original.Reason = "it is no picture that edged can draw"
		}
	}
	if pages := picture.Pages(file.SectionReader, countingMemory); pages > 1 {
		original.Pages = uint32(min(pages, math.MaxInt32))
	}
	if when := taken.Of(file.SectionReader, time.Time{}); !when.IsZero() {
		text, _ := when.MarshalText() // it cannot fail
		original.Taken = string(text)
		if small != nil {
			small = when.Stamp(small)
		}
	}
	t.Name, t.SHA256, t.Quality, t.Fingerprint = t.Name+PreviewSuffix, sha256.Sum256(small), codec.Quality{}, nil
	o := x.NewOutgoing(t, &spool.Reader{SectionReader: container.InMemory(small), Closer: io.NopCloser(nil)})
	o.original = original
	return o, nil
}

// Size returns the length of what is sent.
func (o *Outgoing) Size() int64 { return o.file.Size() }

func (o *Outgoing) offer() *peerv1.Offer {
	if o.Offer == "" {
		return nil
	}
	offer := cmp.Or(proto.CloneOf(o.original), new(peerv1.Offer))
	offer.Id = []byte(o.Offer)
	if o.Change != nil {
		whole := func(share float64) uint32 { return uint32(math.Round(share * 1000)) }
		c := o.Change
		offer.Change = &peerv1.Change{Score: whole(c.Score), X: whole(c.X), Y: whole(c.Y), Width: whole(c.Width), Height: whole(c.Height)}
	}
	return offer
}

func (in *incoming) isPreview() bool {
	return in.Header.GetOffer() != nil && in.Header.GetOffer().OriginalSize != nil
}

func (in *incoming) admitOffer() error {
	offer := in.Header.GetOffer()
	if len(offer.GetId()) > preview.MaxID || offer.GetOriginalSize() > 1<<62 ||
		in.isPreview() && (in.Header.GetSize() > preview.MaxSize || in.Header.GetLossy() || in.Header.GetFingerprint() != nil) {
		return refuse(peerv1.Reason_REASON_NOT_ACCEPTED, "the preview is too large or malformed")
	}
	return nil
}

// offered is the preview that the header is, or whose original it is.
func (in *incoming) offered() preview.Offer {
	o := preview.Offer{Peer: in.s.peer, ID: string(in.Header.GetOffer().GetId()), Name: string(in.Header.GetName())}
	if in.isPreview() {
		o.Name = strings.TrimSuffix(o.Name, PreviewSuffix)
	}
	return o
}

// listed returns the state of that preview. One that is not there counts as gone.
func (in *incoming) listed() preview.State {
	if in.Header.GetOffer() != nil {
		if o, known, _ := in.s.x.opt.Previews.At(in.offered().Place()); known { // after an error it comes again
			return o.State
		}
	}
	return preview.Gone
}

func notHeld(held *peerv1.Held) error {
	if held.GetPreview() {
		return ErrOnlyPreview
	}
	return ErrNotHeld
}

// dropOffer removes the preview whose original this is, if there is one.
func (in *incoming) dropOffer() error {
	if in.Header.GetOffer() == nil || in.isPreview() {
		return nil
	}
	return in.s.x.opt.Previews.Remove(in.offered())
}

// maxReason is how much is kept of a peer's words on an empty preview.
const maxReason = 200

// takeOffer stores a preview, or drops the one whose original this is. It comes
// before the receipt, since a crash in between makes the sender try again.
func (in *incoming) takeOffer(staged *inbox.Staged, a *inbox.Arrival) error {
	offer, o := in.Header.GetOffer(), in.offered()
	if offer == nil {
		return nil
	}
	a.Change, a.Offer = changeFrom(offer.GetChange()), o.Place()
	if !in.isPreview() {
		return in.dropOffer()
	}
	file, err := staged.Finish()
	if err != nil {
		return err
	}
	o.PeerName, o.Size, o.ModTime, o.Tags, o.Change = a.PeerName, int64(offer.GetOriginalSize()), a.ModTime, a.Tags, a.Change
	o.Reason = strings.ToValidUTF8(offer.GetReason()[:min(len(offer.GetReason()), maxReason)], "")
	o.Pages = int(min(offer.GetPages(), math.MaxInt32))
	if offer.GetComing() {
		o.State = preview.Coming
	}
	_ = o.Taken.UnmarshalText([]byte(offer.GetTaken())) // it cannot fail
	return in.s.x.opt.Previews.Put(o, file)
}

func changeFrom(c *peerv1.Change) *inbox.Change {
	if c == nil {
		return nil
	}
	share := func(thousandths uint32) float64 { return float64(min(thousandths, 1000)) / 1000 }
	return &inbox.Change{Score: share(c.GetScore()), X: share(c.GetX()), Y: share(c.GetY()), Width: share(c.GetWidth()), Height: share(c.GetHeight())}
}
