package web

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"

	"github.com/edged/edged/internal/change"
	"github.com/edged/edged/internal/taken"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/storage/inbox"
)

var errBadRequest = errors.New("the request is not valid")

// A listing is the files that a page's address picks, in its order.
type listing struct {
	site      *Site
	query     inbox.Query
	byArrival bool // the last first; only the query's folder counts then
}

func (s *Site) listing(r *http.Request) (l listing, err error) {
	order, previews := r.FormValue("order"), r.FormValue("tab") == "previews"
	q := inbox.Query{Folder: r.FormValue("in"), Backward: order != "oldest"}
	if previews {
		q.Only = inbox.Offered
	}
	if order == "change" {
		q.Order = inbox.ByChange
	}
	switch r.FormValue("show") {
	case "changed":
		q.MinChange = change.Threshold
	case "unchanged":
		q.MaxChange = change.Threshold
	}
	if day := r.FormValue("from"); day != "" {
		q.From, err = taken.Parse(day)
	}
	if day := r.FormValue("until"); day != "" && err == nil {
		q.Until, err = taken.ParseEnd(day)
	}
	if err != nil {
		return l, fmt.Errorf("%w: %w", errBadRequest, err)
	}
	return listing{s, q, order == "arrived" && !previews}, nil
}

// placeOf returns where a file stands in the listing's order, or nil if it has no place there.
func (l listing) placeOf(found daemon.Found) []byte {
	switch {
	case !l.byArrival:
		return cardOf(found).Place(l.query.Order)
	case found.Arrival != nil:
		return binary.BigEndian.AppendUint64(nil, found.Arrival.Seq)
	}
	return nil
}

// beyond returns up to limit files that follow a place, or with back those that
// lead up to it, the nearest first. Without a place it begins at the listing's start, or its end.
func (l listing) beyond(place []byte, back bool, limit int) ([]file, error) {
	if l.byArrival {
		return l.arrivedBeyond(place, back, limit)
	}
	files, q := []file{}, l.query
	q.After, q.Backward = place, q.Backward != back
	for found, err := range l.site.service.Node.Find(q) {
		if err != nil {
			return nil, err
		}
		if files = append(files, l.site.describe(found)); len(files) == limit {
			break
		}
	}
	return files, nil
}

func (l listing) arrivedBeyond(place []byte, back bool, limit int) ([]file, error) {
	files, want := []file{}, inbox.Selection{Folder: l.query.Folder, Oldest: back, Limit: limit}
	if len(place) == 8 && back {
		want.After = binary.BigEndian.Uint64(place)
	} else if len(place) == 8 {
		want.Before = binary.BigEndian.Uint64(place)
	}
	arrivals, err := l.site.service.Node.Inbox().Select(want)
	for _, a := range arrivals {
		found := daemon.Found{Arrival: &a}
		found.Place = l.placeOf(found)
		files = append(files, l.site.describe(found))
	}
	return files, err
}
