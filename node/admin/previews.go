package admin

import (
	"context"
	"path/filepath"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
	"github.com/edged/edged/storage/preview"
)

func (s *Service) preview(o preview.Offer) *adminv1.Preview {
	if p, err := s.Node.Peers().Get(o.Peer); err == nil {
		o.PeerName = p.Name
	}
	return &adminv1.Preview{
		Peer: o.PeerName, Name: text(o.Name), Bytes: o.Size, Modified: ifKnown(o.ModTime), Path: text(o.Path), State: o.State.String(),
	}
}

// ListPreviews streams the previews whose originals have not come.
func (s *Service) ListPreviews(_ *adminv1.ListPreviewsRequest, stream grpc.ServerStreamingServer[adminv1.ListPreviewsResponse]) error {
	for o, err := range s.Node.Offers().All() {
		if err == nil {
			err = stream.Send(&adminv1.ListPreviewsResponse{Preview: s.preview(o)})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// findOffers returns those that the names pick, or an error if one picks none.
func (s *Service) findOffers(names []string) (offers []preview.Offer, err error) {
	picks := map[string]bool{}
	for _, name := range names {
		picks[strings.TrimSuffix(name, "/")] = false
	}
	for o, err := range s.Node.Offers().All() {
		if err != nil {
			return nil, err
		}
		picked := false
		pick := func(name string) {
			if _, ok := picks[name]; ok && name != "" {
				picks[name], picked = true, true
			}
		}
		pick(o.Path)
		for name := s.preview(o).Peer + "/" + o.Name; name != ""; name = strings.TrimSuffix(name, "/") {
			pick(name)
			name, _ = filepath.Split(name)
		}
		if picked {
			offers = append(offers, o)
		}
	}
	for name, found := range picks {
		if !found {
			return nil, status.Errorf(codes.NotFound, `there is no preview of %q; "edgectl inbox --previews" lists them`, name)
		}
	}
	return offers, nil
}

// FetchOriginals asks peers for files that they have sent previews of.
func (s *Service) FetchOriginals(_ context.Context, req *adminv1.FetchOriginalsRequest) (*adminv1.FetchOriginalsResponse, error) {
	offers, err := s.findOffers(req.Names)
	if err != nil {
		return nil, err
	}
	res := &adminv1.FetchOriginalsResponse{Files: int64(len(offers))}
	for _, o := range offers {
		res.Bytes += o.Size
	}
	return res, s.Node.Offers().Request(offers...)
}

// RemovePreviews deletes previews.
func (s *Service) RemovePreviews(_ context.Context, req *adminv1.RemovePreviewsRequest) (*adminv1.RemovePreviewsResponse, error) {
	offers, err := s.findOffers(req.Names)
	for i := 0; i < len(offers) && err == nil; i++ {
		err = s.Node.Offers().Remove(offers[i])
	}
	return &adminv1.RemovePreviewsResponse{Files: int64(len(offers))}, err
}
