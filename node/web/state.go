package web

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/queue"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// The page shows no more than this, so that a hub's costs little to keep open.
const (
	shownPeers     = 48
	shownTransfers = 12
	shownFiles     = 24
)

// state is all that the page shows.
type state struct {
	Status map[string]any   `json:"status"`
	Peers  []map[string]any `json:"peers"`
	Queue  []map[string]any `json:"queue"`
	Inbox  []tile           `json:"inbox"`
}

// A tile is one file in the gallery.
type tile struct {
	Name     string `json:"name"`
	Peer     string `json:"peer"`
	Bytes    int64  `json:"bytes"`
	Arriving bool   `json:"arriving"`
	Picture  string `json:"picture"`
}

func (s *Site) serveState(w http.ResponseWriter, r *http.Request) {
	status, statusErr := s.service.GetStatus(r.Context(), nil)
	inbox, inboxErr := s.gallery()
	if err := cmp.Or(statusErr, inboxErr); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(state{admin.Plain(status), s.peers(r.Context()), s.queue(), inbox})
}

// peers puts first those that need attention.
func (s *Site) peers(ctx context.Context) []map[string]any {
	order := []string{admin.Evicted, admin.Cloned, admin.Unreachable, admin.Connected, admin.ByRelay, admin.Idle}
	all := s.service.Peers()
	slices.SortStableFunc(all, func(p, q *adminv1.Peer) int { return slices.Index(order, p.State) - slices.Index(order, q.State) })
	shown := []map[string]any{}
	for _, p := range all[:min(len(all), shownPeers)] {
		if details, err := s.service.GetPeer(ctx, &adminv1.GetPeerRequest{Peer: p.Id}); err == nil { // else just removed
			shown = append(shown, admin.Plain(details))
		}
	}
	return shown
}

// queue puts first the files that have come furthest.
func (s *Site) queue() []map[string]any {
	var all []queue.Status
	for status, err := range s.service.Node.Queue().All() {
		if err != nil || len(all) == 16*shownTransfers { // a backlog can be very long
			break
		}
		all = append(all, status)
	}
	slices.SortStableFunc(all, func(a, b queue.Status) int { return cmp.Compare(b.Progress, a.Progress) })
	shown := []map[string]any{}
	for _, status := range all[:min(len(all), shownTransfers)] {
		shown = append(shown, admin.Plain(admin.Transfer(status)))
	}
	return shown
}

// gallery lists what is arriving, and then the newest files.
func (s *Site) gallery() ([]tile, error) {
	n := s.service.Node
	tiles := []tile{}
	for _, a := range n.Previews() {
		p, _ := n.Peers().Get(a.Peer)
		t := tile{Name: a.Name, Peer: p.Name, Bytes: a.Size, Arriving: true}
		if a.Preview != nil {
			t.Picture = "preview/" + url.PathEscape(a.Key)
		}
		tiles = append(tiles, t)
	}
	slices.SortFunc(tiles, func(a, b tile) int { return cmp.Or(cmp.Compare(b.Picture, a.Picture), cmp.Compare(a.Name, b.Name)) })
	tiles = tiles[:min(len(tiles), shownFiles/2)]

	latest, err := n.Inbox().Latest(shownFiles)
	for _, a := range slices.Backward(latest) {
		tiles = append(tiles, tile{Name: a.Name, Peer: a.PeerName, Bytes: a.Size, Picture: fmt.Sprint("thumbnail/", a.Seq)})
	}
	return tiles, err
}
