// Package fetch carries the requests for the originals of previews, both ways.
package fetch

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/message"
	"github.com/edged/edged/node/peers"
	"github.com/edged/edged/node/preview"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

// MaxRequested is how many originals may be asked of one peer at a time. They fit in a message.
const MaxRequested = 1500

// ErrTooMany says that a request would pass MaxRequested.
var ErrTooMany = errors.New("too many originals are asked for")

var (
	fetchBucket = db.Plain("fetch messages")
	goneBucket  = db.Plain("gone messages")
)

// Options are what a Fetcher is made from. All must be set.
type Options struct {
	Store    *preview.Store
	Peers    *peers.Store
	Messages *message.Service
	Log      *slog.Logger
	// Release sends a peer the original of something that it was offered, and reports whether there is one.
	Release func(peer identity.ID, id string) (found bool, err error)
}

// A Fetcher asks peers for originals, and hears them ask. It is safe for concurrent use.
type Fetcher struct {
	*preview.Store
	opt         Options
	fetch, gone *message.Box
	requesting  sync.Mutex
}

// Open must come before any link is served.
func Open(opt Options) (f *Fetcher, err error) {
	f = &Fetcher{Store: opt.Store, opt: opt}
	open := func(topic message.Topic, bucket db.Bucket, taken func(before, after message.Message, _ time.Time)) (*message.Box, error) {
		return opt.Messages.Open(message.Spec{Topic: topic, Mode: message.Addressed, Bucket: bucket, Check: f.check, Taken: taken})
	}
	if f.fetch, err = open("fetch", fetchBucket, f.takeRequest); err != nil {
		return nil, err
	}
	f.gone, err = open("gone", goneBucket, f.takeGone)
	return f, err
}

// Resume acts on the stored requests, which a crash may have cut short.
func (f *Fetcher) Resume() {
	isPeer := func(id identity.ID) bool { _, err := f.opt.Peers.Get(id); return err == nil }
	_ = errors.Join(f.fetch.Prune(isPeer), f.gone.Prune(isPeer)) // else the next start does
	for _, m := range f.fetch.All() {
		f.takeRequest(m, m, time.Time{})
	}
}

func (f *Fetcher) check(m message.Message) error {
	list := new(peerv1.Originals)
	_, err := f.opt.Peers.Trusted(m.From)
	if err = cmp.Or(err, m.Decode(list)); len(list.GetIds()) > MaxRequested {
		return ErrTooMany
	}
	return err
}

func idsIn(m message.Message) map[string]bool {
	list, ids := new(peerv1.Originals), map[string]bool{}
	_ = m.Decode(list) // as check did
	for _, id := range list.GetIds() {
		ids[string(id)] = true
	}
	return ids
}

// Request asks for originals. It returns once that is stored, and the peers may be asleep.
func (f *Fetcher) Request(offers ...preview.Offer) error {
	f.requesting.Lock()
	defer f.requesting.Unlock()
	byPeer := map[identity.ID][]preview.Offer{}
	for _, o := range offers {
		byPeer[o.Peer] = append(byPeer[o.Peer], o)
	}
	for peer, wanted := range byPeer {
		if _, err := f.opt.Peers.Trusted(peer); err != nil {
			return err
		}
		list, isWanted := new(peerv1.Originals), map[string]bool{}
		for _, o := range wanted {
			isWanted[o.ID] = true
		}
		for o, err := range f.Of(peer, "") {
			if err != nil {
				return err
			}
			if o.State == preview.Requested || isWanted[o.ID] {
				list.Ids = append(list.Ids, []byte(o.ID))
			}
		}
		if len(list.Ids) > MaxRequested {
			return fmt.Errorf("%w: at most %d can wait at one peer; ask for the rest when those have come", ErrTooMany, MaxRequested)
		}
		if err := f.SetState(preview.Requested, wanted); err != nil {
			return err
		}
		if err := f.fetch.Send(peer, list); err != nil {
			return err
		}
	}
	return nil
}

// takeRequest has the originals queued before it returns, so that a flush waits for them.
func (f *Fetcher) takeRequest(before, after message.Message, _ time.Time) {
	gone := new(peerv1.Originals)
	for id := range idsIn(after) {
		switch found, err := f.opt.Release(after.From, id); {
		case err != nil:
			f.opt.Log.Warn("cannot queue an original that was asked for", "peer", after.From.Short(), "err", err)
		case !found:
			gone.Ids = append(gone.Ids, []byte(id))
		}
	}
	if len(gone.Ids) == 0 || before.Serial == after.Serial {
		return
	}
	slices.SortFunc(gone.Ids, slices.Compare)
	if err := f.gone.Send(after.From, gone); err != nil {
		f.opt.Log.Warn("cannot tell a peer that originals are gone", "peer", after.From.Short(), "err", err)
	}
}

func (f *Fetcher) takeGone(_, m message.Message, _ time.Time) {
	ids := idsIn(m)
	var gone []preview.Offer
	for o := range f.Of(m.From, "") {
		if ids[o.ID] {
			gone = append(gone, o)
		}
	}
	_ = f.SetState(preview.Gone, gone) // else they go on showing as requested
}
