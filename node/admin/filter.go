package admin

import (
	"bytes"
	"errors"
	"io/fs"
	"iter"
	"slices"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/taken"
	"github.com/edged/edged/node/daemon"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
	"github.com/edged/edged/storage/inbox"
)

// query returns what a filter picks, and whether it asks for an order.
func (s *Service) query(f *adminv1.Filter, kind inbox.Kind) (q inbox.Query, sorted bool, err error) {
	q = inbox.Query{Folder: f.GetPeer(), Only: kind, MinChange: f.GetMinChange()}
	if !(q.MinChange >= 0 && q.MinChange <= 1) {
		return q, false, invalid("a change is from 0 to 1, not %v", q.MinChange)
	}
	if f.GetPeer() != "" {
		if q.Peer, err = s.sender(f.GetPeer()); err != nil {
			return q, false, err
		}
	}
	if f.GetFrom() != "" {
		q.From, err = taken.Parse(f.GetFrom())
	}
	if f.GetUntil() != "" && err == nil {
		q.Until, err = taken.ParseEnd(f.GetUntil())
	}
	switch {
	case err != nil:
		return q, false, invalid("%v", err)
	case !q.Until.IsZero() && !q.From.Before(q.Until):
		return q, false, invalid("no time is from %s and until %s", f.GetFrom(), f.GetUntil())
	case f.GetOrder() == "change":
		q.Order, q.Backward = inbox.ByChange, true
	case f.GetOrder() != "" && f.GetOrder() != "taken":
		return q, false, invalid(`the order is "taken" or "change", not %q`, f.GetOrder())
	}
	return q, f.GetOrder() != "", nil
}

// sender returns a peer's ID, or none for a former peer whose files are still here.
func (s *Service) sender(name string) (identity.ID, error) {
	p, err := s.Node.Peers().Find(name)
	if err != nil {
		for _, err := range s.Node.Find(inbox.Query{Folder: name}) {
			return identity.ID{}, err
		}
	}
	return p.ID, err
}

// found yields the arrivals or the previews that a query picks.
func found[T any](s *Service, q inbox.Query, part func(daemon.Found) *T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for f, err := range s.Node.Find(q) {
			var item T
			if err == nil {
				item = *part(f)
			}
			if !yield(item, err) {
				return
			}
		}
	}
}

// inOrderOfArrival holds only the keys of the arrivals that a query picks.
func (s *Service) inOrderOfArrival(q inbox.Query) iter.Seq2[inbox.Arrival, error] {
	return func(yield func(inbox.Arrival, error) bool) {
		var hits []inbox.Hit
		for hit, err := range s.Node.Search(q) {
			if err != nil {
				yield(inbox.Arrival{}, err)
				return
			}
			hits = append(hits, inbox.Hit{Key: bytes.Clone(hit.Key)})
		}
		slices.SortFunc(hits, func(a, b inbox.Hit) int { return bytes.Compare(a.Key, b.Key) })
		for _, hit := range hits {
			if a, err := s.Node.Inbox().Arrival(hit); !errors.Is(err, fs.ErrNotExist) && !yield(a, err) {
				return
			}
		}
	}
}

func change(c *inbox.Change) (score *float64, region *adminv1.Region) {
	if c == nil {
		return nil, nil
	}
	if c.Width > 0 {
		region = &adminv1.Region{X: c.X, Y: c.Y, Width: c.Width, Height: c.Height}
	}
	return &c.Score, region
}
