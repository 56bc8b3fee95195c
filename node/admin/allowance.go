package admin

import (
	"context"

	"github.com/edged/edged/node/internal/allowance"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// Allowance describes the node's allowance, and returns nil if it has none.
func (s *Service) Allowance() *adminv1.Allowance {
	a := s.Node.Allowance().Status()
	if a.Limit == 0 {
		return nil
	}
	return &adminv1.Allowance{
		Bytes: a.Limit, UsedBytes: a.Used, Renews: ifKnown(a.Renews), LastsSeconds: int64(a.Lasts.Seconds()),
		Sends: [...]string{allowance.AllFiles: "all", allowance.UrgentFiles: "urgent", allowance.NoFiles: "none"}[a.Stage],
	}
}

// SetAllowanceUsed replaces the count of the month's traffic.
func (s *Service) SetAllowanceUsed(ctx context.Context, req *adminv1.SetAllowanceUsedRequest) (*adminv1.SetAllowanceUsedResponse, error) {
	if req.Bytes < 0 || req.Bytes > 1<<60 {
		return nil, invalid("%d bytes cannot have been used", req.Bytes)
	}
	return new(adminv1.SetAllowanceUsedResponse), s.Node.SetAllowanceUsed(ctx, req.Bytes)
}
