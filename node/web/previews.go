package web

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"os"
	"slices"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/preview"
)

func placeOf(text string) []byte {
	place, _ := base64.RawURLEncoding.DecodeString(text) // a wrong one is nowhere
	return place
}

// previews is files for the offers of the peer "in", or of all. The last name comes first.
func (s *Site) previews(r *http.Request) (any, error) {
	n, query := s.service.Node, r.URL.Query()
	p := page{Files: []file{}}
	var peer identity.ID
	if name := query.Get("in"); name != "" {
		found, err := n.Peers().Find(name)
		if err != nil {
			return nil, err
		}
		peer = found.ID
	}
	after, place := query.Has("after"), placeOf(query.Get("before")+query.Get("after"))
	found, err := n.Offers().Beside(peer, place, after, pageFiles+1)
	if err != nil {
		return nil, err
	}
	for _, o := range found[:min(len(found), pageFiles)] {
		if known, err := n.Peers().Get(o.Peer); err == nil {
			o.PeerName = known.Name
		}
		p.Files = append(p.Files, file{
			ID: base64.RawURLEncoding.EncodeToString(o.Place()), Path: o.PeerName + "/" + o.Name,
			Size: size(o.Size), Modified: millisOf(o.ModTime), Offer: o.State.String(),
		})
	}
	if len(found) > 0 {
		place = found[0].Place()
	}
	behind, err := n.Offers().Beside(peer, place, !after, 1)
	if p.Newer, p.Older = len(behind) > 0, len(found) > pageFiles; after {
		slices.Reverse(p.Files)
		p.Newer, p.Older = p.Older, p.Newer
	}
	return p, err
}

// previewPeers is folders for the previews, which are parted only by peer.
func (s *Site) previewPeers(r *http.Request) (any, error) {
	list := folderList{Names: []string{}}
	if r.FormValue("in") != "" {
		return list, nil
	}
	for _, p := range s.service.Node.Peers().List() {
		first, err := s.service.Node.Offers().Beside(p.ID, nil, true, 1)
		if err != nil {
			return nil, err
		}
		if len(first) > 0 {
			list.Names = append(list.Names, p.Name)
		}
	}
	return list, nil
}

func (s *Site) withOffer(serve func(http.ResponseWriter, *http.Request, preview.Offer)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch o, known, err := s.service.Node.Offers().At(placeOf(r.PathValue("place"))); {
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		case !known:
			http.Error(w, "The original has come, or its preview was removed.", http.StatusNotFound)
		default:
			serve(w, r, o)
		}
	}
}

func servePreview(w http.ResponseWriter, r *http.Request, o preview.Offer) {
	small, err := os.ReadFile(o.Path)
	if err != nil {
		serveDrawn(w, r, nil)
		return
	}
	serveInert(w, r, "image/jpeg", bytes.NewReader(small))
}

// fetchOriginal is the page's only write.
func (s *Site) fetchOriginal(w http.ResponseWriter, _ *http.Request, o preview.Offer) {
	if err := s.service.Node.Offers().Request(o); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
