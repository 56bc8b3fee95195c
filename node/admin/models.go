package admin

import (
	"cmp"
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/edged/edged/codec"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// findModel returns the ID of an installed model, or zero for the embedded one.
func (s *Service) findModel(name string) (codec.ModelID, error) {
	if name == "" || name == codec.Embedded().ID().String() {
		return codec.ModelID{}, nil
	}
	id, err := codec.ParseModelID(name)
	if err != nil || s.Node.Models().Get(id) == nil {
		return id, status.Errorf(codes.NotFound, `there is no model %q; see "edgectl model list", or add it with "edgectl model add FILE"`, name)
	}
	return id, nil
}

// AddModel installs a trained model.
func (s *Service) AddModel(_ context.Context, req *adminv1.AddModelRequest) (*adminv1.AddModelResponse, error) {
	id, err := s.Node.Models().Add(req.Weights)
	return &adminv1.AddModelResponse{Id: id.String()}, err
}

// ListModels returns the embedded model and those that were added.
func (s *Service) ListModels(context.Context, *adminv1.ListModelsRequest) (*adminv1.ListModelsResponse, error) {
	added, err := s.Node.Models().List()
	if err != nil {
		return nil, err
	}
	embedded := codec.Embedded().ID()
	users := map[codec.ModelID][]string{}
	for _, p := range s.Node.Peers().List() {
		id := cmp.Or(p.Model, embedded)
		users[id] = append(users[id], p.Name)
	}
	models := []*adminv1.Model{{Id: embedded.String(), Embedded: true, Peers: users[embedded]}}
	for _, id := range added {
		if id != embedded {
			models = append(models, &adminv1.Model{Id: id.String(), Peers: users[id]})
		}
	}
	return &adminv1.ListModelsResponse{Models: models}, nil
}
