package admin

import (
	"context"
	"time"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// Flush exchanges what waits both ways, and returns when it is safe to switch off or the time is up.
func (s *Service) Flush(ctx context.Context, req *adminv1.FlushRequest) (*adminv1.FlushResponse, error) {
	if req.TimeoutMs == 0 {
		return nil, invalid("give a timeout of a millisecond or more")
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(req.TimeoutMs)*time.Millisecond)
	defer cancel()
	f, err := s.Node.Flush(ctx)
	res := &adminv1.FlushResponse{Done: len(f.Waiting) == 0}
	for _, what := range f.Waiting {
		res.Waiting = append(res.Waiting, text(what))
	}
	for _, what := range f.Left {
		res.Left = append(res.Left, text(what))
	}
	return res, err
}
