package web

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/storage/inbox"
)

const (
	pageFiles   = 48
	pageFolders = 200
)

// A page is a part of the gallery, newest first.
type page struct {
	Files []file `json:"files"`
	Newer bool   `json:"newer"`
	Older bool   `json:"older"`
}

// A file is an arrival, or the preview of one that may be fetched.
type file struct {
	ID       string            `json:"id"`
	Path     string            `json:"path"` // no two arrivals have the same
	Size     string            `json:"size"`
	Arrived  int64             `json:"arrived,omitzero"`
	Modified int64             `json:"modified,omitzero"`
	Lossy    bool              `json:"lossy,omitzero"`
	Tags     map[string]string `json:"tags,omitzero"`
	Offer    string            `json:"offer,omitzero"` // a preview's state
}

func describe(a inbox.Arrival) file {
	return file{
		ID: strconv.FormatUint(a.Seq, 10), Path: a.Path, Size: size(a.Size), Arrived: millisOf(a.Time), Modified: millisOf(a.ModTime),
		Lossy: a.Fidelity != "" && a.Fidelity != codec.Exact.String(), Tags: a.Tags,
	}
}

func millisOf(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

type folderList struct {
	Names []string `json:"names"`
	Next  string   `json:"next,omitzero"` // the first of those that are left out
}

// files returns a page of the folder "in": the newest, those just "before" or
// "after" a number, the last "until" a time, or the newest "since" a number.
func (s *Site) files(r *http.Request) (_ any, err error) {
	in, query := s.service.Node.Inbox(), r.URL.Query()
	number := func(name string) uint64 {
		n, _ := strconv.ParseUint(query.Get(name), 10, 63)
		return n
	}
	want := inbox.Selection{
		Folder: query.Get("in"), Before: number("before"), After: max(number("after"), number("since")),
		Oldest: query.Has("after"), Limit: pageFiles + 1,
	}
	if query.Has("until") {
		if want.Before, err = in.FirstAt(time.UnixMilli(int64(number("until")))); err != nil {
			return nil, err
		}
	}
	found, err := in.Select(want)
	if err != nil {
		return nil, err
	}
	p := page{Files: []file{}}
	for _, a := range found[:min(len(found), pageFiles)] {
		p.Files = append(p.Files, describe(a))
	}
	var behind []inbox.Arrival
	switch more := len(found) > pageFiles; {
	case want.Oldest:
		slices.Reverse(p.Files)
		behind, err = in.Select(inbox.Selection{Folder: want.Folder, Before: want.After + 1, Limit: 1})
		p.Newer, p.Older = more, len(behind) > 0
	case want.Before > 0:
		behind, err = in.Select(inbox.Selection{Folder: want.Folder, After: want.Before - 1, Oldest: true, Limit: 1})
		p.Newer, p.Older = len(behind) > 0, more
	default:
		p.Older = more
	}
	return p, err
}

// folders lists those in the folder "in", beginning with "from".
func (s *Site) folders(r *http.Request) (any, error) {
	names, err := s.service.Node.Inbox().Folders(r.FormValue("in"), r.FormValue("from"), pageFolders+1)
	list := folderList{Names: append([]string{}, names[:min(len(names), pageFolders)]...)}
	if len(names) > pageFolders {
		list.Next = names[pageFolders]
	}
	return list, err
}
