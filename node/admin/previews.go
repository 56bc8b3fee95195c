package admin

import (
	"context"
	"iter"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/daemon"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
	"github.com/edged/edged/storage/inbox"
	"github.com/edged/edged/storage/preview"
)

func (s *Service) preview(o preview.Offer) *adminv1.Preview {
	if p, err := s.Node.Peers().Get(o.Peer); err == nil {
		o.PeerName = p.Name
	}
	out := &adminv1.Preview{
		Peer: o.PeerName, Name: text(o.Name), Bytes: o.Size, Modified: ifKnown(o.ModTime), Path: text(o.Path), State: o.State.String(),
		Taken: o.Taken.String(), TakenSource: o.Taken.Source, Tags: o.Tags, Reason: o.Reason,
	}
	out.Change, out.ChangeRegion = change(o.Change)
	return out
}

// ListPreviews streams the previews whose originals have not come.
func (s *Service) ListPreviews(req *adminv1.ListPreviewsRequest, stream grpc.ServerStreamingServer[adminv1.ListPreviewsResponse]) error {
	q, sorted, err := s.query(req.Filter, inbox.Offered)
	if err != nil {
		return err
	}
	offers := s.Node.Offers().All()
	if sorted || !q.From.IsZero() || !q.Until.IsZero() {
		offers = found(s, q, func(f daemon.Found) *preview.Offer { return f.Offer })
	} else if !q.Peer.IsZero() {
		offers = s.Node.Offers().Of(q.Peer, "")
	}
	for o, err := range offers {
		if err == nil && q.Matches(o.Card()) {
			err = stream.Send(&adminv1.ListPreviewsResponse{Preview: s.preview(o)})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A pick is an offer that a request names, itself or by a folder.
type pick struct {
	preview.Offer
	byFolder bool
}

// findOffers returns those that the names pick, or an error if one picks none.
func (s *Service) findOffers(names []string) (picks []pick, err error) {
	used, peers := map[string]bool{}, map[identity.ID]bool{}
	for _, name := range names {
		used[strings.TrimSuffix(name, "/")] = false
		first, _, _ := strings.Cut(name, "/")
		p, _ := s.Node.Peers().Find(first) // a path, or a former peer, has the zero ID
		peers[p.ID] = true
	}
	use := func(name string) bool {
		_, ok := used[name]
		if ok = ok && name != ""; ok {
			used[name] = true
		}
		return ok
	}
	var lists []iter.Seq2[preview.Offer, error]
	for id := range peers {
		lists = append(lists, s.Node.Offers().Of(id, ""))
	}
	if peers[identity.ID{}] {
		lists = append(lists[:0], s.Node.Offers().All())
	}
	for _, offers := range lists {
		for o, err := range offers {
			if err != nil {
				return nil, err
			}
			name := s.preview(o).Peer + "/" + o.Name
			byPath, byName, byFolder := use(o.Path), use(name), false
			for i := range name {
				byFolder = name[i] == '/' && use(name[:i]) || byFolder
			}
			if byPath || byName || byFolder {
				picks = append(picks, pick{o, !byPath && !byName})
			}
		}
	}
	for name, found := range used {
		if !found {
			return nil, status.Errorf(codes.NotFound, `there is no preview of %q; "edgectl inbox --previews" lists them`, name)
		}
	}
	return picks, nil
}

// FetchOriginals asks peers for files that they have sent previews of.
func (s *Service) FetchOriginals(_ context.Context, req *adminv1.FetchOriginalsRequest) (*adminv1.FetchOriginalsResponse, error) {
	picks, err := s.findOffers(req.Names)
	if err != nil {
		return nil, err
	}
	res := new(adminv1.FetchOriginalsResponse)
	var offers []preview.Offer
	for _, p := range picks {
		if p.State == preview.Gone {
			res.Gone++
		} else if !p.byFolder || p.State != preview.Discarded {
			offers, res.Files, res.Bytes = append(offers, p.Offer), res.Files+1, res.Bytes+p.Size
		}
	}
	if res.Files == 0 && res.Gone > 0 {
		return nil, status.Error(codes.FailedPrecondition, "the peer no longer has the original: it has cancelled, dropped or lost it")
	}
	return res, s.Node.Offers().Request(offers...)
}

// DiscardOriginals tells peers to let go of files that they have sent previews of.
func (s *Service) DiscardOriginals(_ context.Context, req *adminv1.DiscardOriginalsRequest) (*adminv1.DiscardOriginalsResponse, error) {
	picks, err := s.findOffers(req.Names)
	if err != nil {
		return nil, err
	}
	res := new(adminv1.DiscardOriginalsResponse)
	var offers []preview.Offer
	for _, p := range picks {
		switch {
		case p.byFolder && (p.State == preview.Requested || p.State == preview.Coming):
			res.Spared++
		case p.State == preview.Gone:
			offers, res.Gone = append(offers, p.Offer), res.Gone+1
		default:
			offers, res.Files, res.Bytes = append(offers, p.Offer), res.Files+1, res.Bytes+p.Size
		}
	}
	return res, s.Node.Offers().Discard(offers...)
}

// RemovePreviews deletes previews.
func (s *Service) RemovePreviews(_ context.Context, req *adminv1.RemovePreviewsRequest) (*adminv1.RemovePreviewsResponse, error) {
	picks, err := s.findOffers(req.Names)
	if err != nil {
		return nil, err
	}
	var offers []preview.Offer
	for _, p := range picks {
		offers = append(offers, p.Offer)
	}
	return &adminv1.RemovePreviewsResponse{Files: int64(len(offers))}, s.Node.Offers().Remove(offers...)
}
