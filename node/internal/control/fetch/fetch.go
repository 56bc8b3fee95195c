// Package fetch carries the requests for the originals of previews, and their discards, both ways.
package fetch

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/control/message"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/preview"
)

// MaxRequested is how many originals may be asked of one peer at a time. They fit in a message.
const MaxRequested = 1500

// maxGone is how many previews of one peer are kept after their originals have gone.
const maxGone = 1000

// ErrTooMany says that a request would pass MaxRequested.
var ErrTooMany = errors.New("too many originals are asked for")

var (
	fetchBucket = db.Vital("fetch messages").Formerly(db.Plain("fetch messages")) // since nobody repeats a fetch that was confirmed
	goneBucket  = db.Plain("gone messages")
	takenBucket = db.Plain("fetches taken") // a peer's ID and a topic → the stamp of its last message that was acted on in full
	heardBucket = db.Plain("gone heard")    // a peer's ID → the stamp of the last message whose confirmation was acted on
)

// Options are what a Fetcher is made from. All must be set.
type Options struct {
	DB       *db.DB
	Store    *preview.Store
	Peers    *peers.Store
	Messages *message.Service
	Log      *slog.Logger
	Outbox   *outbox.Outbox
}

// A Fetcher asks peers for originals, and hears them ask. It is safe for concurrent use.
type Fetcher struct {
	*preview.Store
	opt                 Options
	fetch, gone         *message.Box
	requesting, telling sync.Mutex
	hearing             sync.Mutex // apart from telling, which the queue takes while it holds an entry
	taking              sync.Map   // the peers whose discards are being carried out, all of which are then told at once
}

// Open must come before any link is served.
func Open(opt Options) (f *Fetcher, err error) {
	f = &Fetcher{Store: opt.Store, opt: opt}
	f.fetch, err = opt.Messages.Open(message.Spec{Topic: "fetch", Bucket: fetchBucket, Check: f.check, Act: f.takeRequest})
	if err != nil {
		return nil, err
	}
	f.gone, err = opt.Messages.Open(message.Spec{Topic: "gone", Bucket: goneBucket, Check: f.check, Act: f.takeGone, Answered: f.afterGone})
	return f, err
}

// Resume does what a crash may have cut short.
func (f *Fetcher) Resume() {
	isPeer := func(id identity.ID) bool { _, err := f.opt.Peers.Get(id); return err == nil }
	for _, b := range []*message.Box{f.fetch, f.gone} {
		// A fleet's rules may take a peer away for a while, and it must still hear what it has missed.
		_ = b.Prune(func(id identity.ID) bool { return isPeer(id) || b.Sent(id).Signed != nil && !b.Confirmed(id) }) // else the next start does
		for _, m := range b.All() {
			_ = b.Act(m) // it logs its errors
		}
	}
	for _, p := range f.opt.Peers.List() {
		f.afterGone(p.ID)
	}
}

func (f *Fetcher) check(m message.Message) error {
	list := new(peerv1.Originals)
	_, err := f.opt.Peers.Trusted(m.From)
	if err = cmp.Or(err, m.Decode(list)); len(list.GetIds())+len(list.GetDiscarded()) > MaxRequested {
		return ErrTooMany
	}
	return err
}

func listIn(m message.Message) *peerv1.Originals {
	list := new(peerv1.Originals)
	_ = m.Decode(list) // as check did
	return list
}

func setOf(ids [][]byte) map[string]bool {
	set := map[string]bool{}
	for _, id := range ids {
		set[string(id)] = true
	}
	return set
}

// Request asks for originals, and takes back their discards. It returns once that is stored, and the peers may be asleep.
func (f *Fetcher) Request(offers ...preview.Offer) error { return f.decide(preview.Requested, offers) }

// Discard is Request for originals that are not wanted. Each preview goes once its peer has let go.
func (f *Fetcher) Discard(offers ...preview.Offer) error { return f.decide(preview.Discarded, offers) }

func (f *Fetcher) decide(state preview.State, offers []preview.Offer) error {
	f.requesting.Lock()
	defer f.requesting.Unlock()
	byPeer, gone := map[identity.ID][]preview.Offer{}, []preview.Offer(nil)
	for _, o := range offers {
		if state == preview.Discarded && o.State == preview.Gone {
			gone = append(gone, o)
		} else {
			byPeer[o.Peer] = append(byPeer[o.Peer], o)
		}
	}
	for peer := range byPeer {
		if _, err := f.opt.Peers.Trusted(peer); err != nil {
			return err
		}
	}
	for peer, decided := range byPeer {
		// In this order, a crash leaves no offer that looks asked for and is not.
		if err := f.sendWishes(peer, state, decided); err != nil {
			return err
		}
		if err := f.SetState(state, decided); err != nil {
			return err
		}
	}
	return f.Remove(gone...)
}

// sendWishes tells a peer all that is asked of it, once some offers have a new state.
// Discards take the room that requests leave, and the rest of them follow when those are gone.
func (f *Fetcher) sendWishes(peer identity.ID, state preview.State, decided []preview.Offer) error {
	list, isDecided := &peerv1.Originals{Nonce: rand.Uint32()}, map[string]bool{}
	for _, o := range decided {
		isDecided[o.ID] = true
	}
	for o, err := range f.Of(peer, "") {
		if err != nil {
			return err
		}
		if isDecided[o.ID] {
			o.State = state
		}
		switch o.State {
		case preview.Requested:
			list.Ids = append(list.Ids, []byte(o.ID))
		case preview.Discarded:
			list.Discarded = append(list.Discarded, []byte(o.ID))
		case preview.Offered, preview.Gone, preview.Coming:
		}
	}
	if len(list.Ids) > MaxRequested {
		return fmt.Errorf("%w: at most %d can wait at one peer; ask for the rest when those have come", ErrTooMany, MaxRequested)
	}
	list.Discarded = list.Discarded[:min(len(list.Discarded), MaxRequested-len(list.Ids))]
	return f.fetch.Send(peer, list)
}

// takeRequest has the originals queued before it returns, so that a flush waits for them.
func (f *Fetcher) takeRequest(m message.Message) error {
	if f.wasTaken(f.fetch, m) {
		return nil
	}
	list := listIn(m)
	missing, fetchErr := f.opt.Outbox.Fetch(m.From, slices.Sorted(maps.Keys(setOf(list.GetIds()))))
	f.taking.Store(m.From, true)
	gone, err := f.opt.Outbox.Discard(m.From, slices.Sorted(maps.Keys(setOf(list.GetDiscarded()))))
	f.taking.Delete(m.From)
	missing, err = append(missing, gone...), cmp.Or(fetchErr, err)
	if err == nil && len(missing) > 0 {
		err = f.opt.Outbox.Withdraw(m.From, missing)
	}
	if err == nil {
		err = f.noteTaken(f.fetch, m)
	}
	if err != nil {
		f.opt.Log.Warn("cannot queue the originals that were asked for, or drop those that were discarded", "peer", m.From.Short(), "err", err)
	}
	f.afterGone(m.From)
	return err
}

func takenKey(b *message.Box, m message.Message) []byte { return append(m.From[:], b.Topic...) }

func (f *Fetcher) noteTaken(b *message.Box, m message.Message) error {
	return f.opt.DB.Update(func(tx *db.Tx) error { tx.PutNumber(takenBucket, takenKey(b, m), stamp(m)); return nil })
}

func (f *Fetcher) wasTaken(b *message.Box, m message.Message) (taken bool) {
	_ = f.opt.DB.View(func(tx *db.Tx) error { // after an error it is taken again, which does no harm
		taken = tx.Number(takenBucket, takenKey(b, m)) == stamp(m)
		return nil
	})
	return taken
}

// stamp tells one message from another, even if its signer has forgotten its serials and uses one twice.
func stamp(m message.Message) uint64 { return binary.BigEndian.Uint64(m.Digest()) }

// wasHeard reports whether afterGone is done with a message, or there is none.
func (f *Fetcher) wasHeard(m message.Message) (heard bool) {
	_ = f.opt.DB.View(func(tx *db.Tx) error { // after an error afterGone does it again
		heard = m.Signed == nil || tx.Number(heardBucket, m.To[:]) == stamp(m)
		return nil
	})
	return heard
}

// afterGone goes on from the last list of gone originals, if the peer has confirmed it. An offer
// in it may have come back to the peer before the list reached it, and is then made again.
func (f *Fetcher) afterGone(peer identity.ID) {
	f.hearing.Lock()
	defer f.hearing.Unlock()
	if m := f.gone.Sent(peer); !f.wasHeard(m) && f.gone.Confirmed(peer) {
		err := f.opt.Outbox.OfferAgain(peer, slices.Sorted(maps.Keys(setOf(listIn(m).GetIds()))))
		if err == nil {
			err = f.opt.DB.Update(func(tx *db.Tx) error { tx.PutNumber(heardBucket, peer[:], stamp(m)); return nil })
		}
		if err != nil { // the next start or request tries again
			f.opt.Log.Warn("cannot offer again what a peer was told is gone", "peer", peer.Short(), "err", err)
		}
	}
	f.TellGone(peer)
}

// TellGone tells a peer which of its previews no longer have an original. Each
// message replaces the one before, so the next waits until afterGone is done with that.
func (f *Fetcher) TellGone(peer identity.ID) {
	f.telling.Lock()
	defer f.telling.Unlock()
	if _, busy := f.taking.Load(peer); busy || !f.wasHeard(f.gone.Sent(peer)) {
		return
	}
	err := f.opt.Outbox.TakeWithdrawn(peer, MaxRequested, func(ids []string) error {
		list := &peerv1.Originals{Nonce: rand.Uint32()}
		for _, id := range ids {
			list.Ids = append(list.Ids, []byte(id))
		}
		return f.gone.Send(peer, list)
	})
	if err != nil {
		f.opt.Log.Warn("cannot tell a peer that originals are gone", "peer", peer.Short(), "err", err)
	}
}

// takeGone removes the discarded offers that have lost their originals. It marks the others, and keeps the newest maxGone of them.
func (f *Fetcher) takeGone(m message.Message) error {
	f.requesting.Lock() // or the request that this answers could mark them afterwards
	defer f.requesting.Unlock()
	if f.wasTaken(f.gone, m) {
		return nil
	}
	ids, asked := setOf(listIn(m).GetIds()), setOf(listIn(f.fetch.Sent(m.From)).GetDiscarded())
	var told, all, done []preview.Offer
	var unanswered, unasked bool // of the discards that are left
	for o := range f.Of(m.From, "") {
		switch {
		case o.State == preview.Discarded && ids[o.ID]:
			done = append(done, o)
		case o.State == preview.Discarded:
			unanswered, unasked = unanswered || asked[o.ID], unasked || !asked[o.ID]
		case ids[o.ID]:
			told, all = append(told, o), append(all, o)
		case o.State == preview.Gone:
			all = append(all, o)
		}
	}
	slices.SortFunc(all, func(a, b preview.Offer) int { return strings.Compare(a.ID, b.ID) }) // a sender's IDs rise
	err := cmp.Or(f.SetState(preview.Gone, told), f.Remove(append(done, all[:max(0, len(all)-maxGone)]...)...))
	// The next discards wait for most of the last, which would otherwise be paid for again.
	if err == nil && unasked && (!unanswered || len(done) > MaxRequested/2) {
		err = f.sendWishes(m.From, 0, nil)
	}
	if err == nil {
		err = f.noteTaken(f.gone, m)
	}
	if err != nil {
		f.opt.Log.Warn("cannot mark the previews whose originals are gone", "peer", m.From.Short(), "err", err)
	}
	return err
}
