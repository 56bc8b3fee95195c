package web

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"

	"github.com/edged/edged/storage/inbox"
	"github.com/edged/edged/storage/preview"
)

const (
	mostSelected = 5000
	largestWish  = 16 << 20 // in bytes: so many IDs, with long names
)

func (s *Site) servePreview(w http.ResponseWriter, r *http.Request) {
	o, known, err := s.service.Node.Offers().At(keyOf(r.PathValue("id")))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	small, err := os.ReadFile(o.Path)
	switch {
	case !known:
		http.Error(w, "The original has come, or its preview was removed.", http.StatusNotFound)
	case o.Reason != "" && err != nil:
		http.Error(w, "This file came without a preview: "+o.Reason, http.StatusNotFound)
	case err != nil:
		serveDrawn(w, r, nil)
	default:
		serveInert(w, r, "image/jpeg", bytes.NewReader(small))
	}
}

// undecided returns a listing's previews whose originals are neither on their way nor
// discarded. The page acts on these very ones, and so never on one that comes later.
func (s *Site) undecided(r *http.Request) (any, error) {
	l, err := s.listing(r)
	if err != nil {
		return nil, err
	}
	p := page{Files: []file{}}
	l.query.Only = inbox.Offered
	for found, err := range s.service.Node.Find(l.query) {
		if err != nil {
			return nil, err
		}
		if state := found.Offer.State; state != preview.Offered && state != preview.Gone {
			continue
		}
		if p.Next = len(p.Files) == mostSelected; p.Next {
			break
		}
		f := s.describe(found)
		p.Files = append(p.Files, file{ID: f.ID, Bytes: f.Bytes, Changed: f.Changed, Offer: f.Offer, Pages: f.Pages})
	}
	return p, nil
}

// decide is the page's only write. It fetches or discards the previews whose IDs are
// posted, as far as they are still here, and answers with how many those are.
func (s *Site) decide(act func(...preview.Offer) error) http.HandlerFunc {
	return asJSON(func(r *http.Request) (any, error) {
		var ids []string
		if err := json.NewDecoder(http.MaxBytesReader(nil, r.Body, largestWish)).Decode(&ids); err != nil {
			return nil, fmt.Errorf("%w: %w", errBadRequest, err)
		}
		var offers []preview.Offer
		for _, id := range ids {
			if o, known, err := s.service.Node.Offers().At(keyOf(id)); err != nil {
				return nil, err
			} else if known {
				offers = append(offers, o)
			}
		}
		if len(offers) == 0 {
			return nil, errNoFile
		}
		return len(offers), act(offers...)
	})
}
