package web

import (
	"encoding/base64"
	"errors"
	"io/fs"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/internal/change"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/storage/inbox"
)

const (
	pageFiles   = 48
	pageFolders = 200
	nearFiles   = 8 // on each side of an open picture
)

var errNoFile = errors.New("this file is no longer here")

// A file is an arrival, or the preview of one that may be fetched.
type file struct {
	ID          string            `json:"id"`           // an arrival's number, or a preview's key
	Was         string            `json:"was,omitzero"` // the ID of the preview that it has replaced
	Place       string            `json:"place"`        // in the order that was asked for
	Path        string            `json:"path"`
	Bytes       int64             `json:"bytes"`
	Arrived     int64             `json:"arrived,omitzero"`
	Taken       string            `json:"taken,omitzero"`
	TakenSource string            `json:"takenSource,omitzero"`
	Change      *inbox.Change     `json:"change,omitzero"`
	Changed     bool              `json:"changed,omitzero"`
	Lossy       bool              `json:"lossy,omitzero"`
	Tags        map[string]string `json:"tags,omitzero"`
	Offer       string            `json:"offer,omitzero"` // a preview's state
	Pages       int               `json:"pages,omitzero"` // of a preview's original, if it has several
}

func keyText(key []byte) string { return base64.RawURLEncoding.EncodeToString(key) }

func keyOf(text string) []byte {
	key, _ := base64.RawURLEncoding.DecodeString(text) // a wrong one is nowhere
	return key
}

func cardOf(found daemon.Found) inbox.Card {
	if found.Offer != nil {
		return found.Offer.Card()
	}
	return found.Arrival.Card()
}

func (s *Site) describe(found daemon.Found) file {
	card := cardOf(found)
	f := file{
		Place: keyText(found.Place), Taken: card.Taken.String(), TakenSource: card.Taken.Source,
		Change: card.Change, Changed: card.Change != nil && card.Change.Score >= change.Threshold,
	}
	if o := found.Offer; o != nil {
		f.ID, f.Path, f.Bytes, f.Tags, f.Offer = keyText(o.Place()), o.PeerName+"/"+o.Name, o.Size, o.Tags, o.State.String()
		f.Pages = o.Pages
		if p, err := s.service.Node.Peers().Get(o.Peer); err == nil {
			f.Path = p.Name + "/" + o.Name
		}
		return f
	}
	a := found.Arrival
	f.ID, f.Was, f.Path, f.Bytes, f.Tags = strconv.FormatUint(a.Seq, 10), keyText(a.Offer), a.Path, a.Size, a.Tags
	f.Arrived, f.Lossy = millisOf(a.Time), a.Fidelity != "" && a.Fidelity != codec.Exact.String()
	return f
}

func millisOf(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// lookUp returns the file with an ID. A preview's ID leads to its original once that has come.
func (s *Site) lookUp(id string) (daemon.Found, error) {
	n := s.service.Node
	var a inbox.Arrival
	seq, err := strconv.ParseUint(id, 10, 64)
	if err == nil {
		a, err = n.Inbox().Get(seq)
	} else if o, known, failed := n.Offers().At(keyOf(id)); known || failed != nil {
		return daemon.Found{Offer: &o}, failed
	} else {
		a, err = n.Inbox().OriginalOf(keyOf(id))
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = errNoFile
	}
	return daemon.Found{Arrival: &a}, err
}

// A page is a part of a listing.
type page struct {
	Files    []file `json:"files"`
	Previous bool   `json:"previous"`
	Next     bool   `json:"next"`
}

// files returns a listing's first page, or that "after" or "before" a place. An empty "before" is the last.
func (s *Site) files(r *http.Request) (any, error) {
	l, err := s.listing(r)
	if err != nil {
		return nil, err
	}
	back, place := r.URL.Query().Has("before"), keyOf(r.FormValue("before")+r.FormValue("after"))
	found, err := l.beyond(place, back, pageFiles+1)
	if err != nil {
		return nil, err
	}
	p := page{Files: found[:min(len(found), pageFiles)], Next: len(found) > pageFiles}
	if len(place) > 0 {
		place = nil // an empty page lies beyond the listing's end
		if len(found) > 0 {
			place = keyOf(found[0].Place)
		}
		found, err = l.beyond(place, !back, 1)
		p.Previous = len(found) > 0
	}
	if back {
		slices.Reverse(p.Files)
		p.Previous, p.Next = p.Next, p.Previous
	}
	return p, err
}

// A neighbourhood is a file and those next to it in a listing, the nearest first.
type neighbourhood struct {
	File     *file  `json:"file"`
	Previous []file `json:"previous"`
	Next     []file `json:"next"`
}

// around returns a file's neighbourhood. If the file has gone, that is around the "place" that it had.
func (s *Site) around(r *http.Request) (any, error) {
	l, err := s.listing(r)
	if err != nil {
		return nil, err
	}
	near, place := neighbourhood{Previous: []file{}, Next: []file{}}, keyOf(r.FormValue("place"))
	found, err := s.lookUp(r.PathValue("id"))
	if err == nil {
		place = l.placeOf(found)
		found.Place = place
		near.File = new(s.describe(found))
	} else if !errors.Is(err, errNoFile) {
		return nil, err
	}
	if len(place) == 0 {
		return near, nil
	}
	if near.Previous, err = l.beyond(place, true, nearFiles); err == nil {
		near.Next, err = l.beyond(place, false, nearFiles)
	}
	return near, err
}

type folderList struct {
	Names []string `json:"names"`
	Next  string   `json:"next,omitzero"` // the first of those that are left out
}

// folders lists those in the folder "in", beginning with "from". Previews are parted only by peer.
func (s *Site) folders(r *http.Request) (any, error) {
	n, folder, list := s.service.Node, r.FormValue("in"), folderList{Names: []string{}}
	if r.FormValue("tab") != "previews" {
		names, err := n.Inbox().Folders(folder, r.FormValue("from"), pageFolders+1)
		if err != nil {
			return nil, err
		}
		if list.Names = append(list.Names, names[:min(len(names), pageFolders)]...); len(names) > pageFolders {
			list.Next = names[pageFolders]
		}
	}
	if folder != "" {
		return list, nil
	}
	for _, p := range n.Peers().List() {
		if has, err := n.Offers().Any(p.ID); err != nil {
			return nil, err
		} else if has {
			list.Names = append(list.Names, p.Name)
		}
	}
	return list, nil
}
