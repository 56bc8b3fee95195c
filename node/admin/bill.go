package admin

import (
	"time"

	"google.golang.org/grpc"

	"github.com/edged/edged/node/internal/control/bill"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (s fleetService) ListBill(req *adminv1.ListBillRequest, stream grpc.ServerStreamingServer[adminv1.ListBillResponse]) error {
	if _, err := time.Parse("2006-01", req.Month); req.Month != "" && err != nil {
		return invalid("write the month as 2026-05")
	}
	lines, err := s.node.Bill().Lines(req.Name, req.Month)
	if err != nil {
		return err
	}
	for _, l := range lines {
		out := &adminv1.ListBillResponse{Name: l.Name, Month: l.Month.String(), Allowance: l.Allowance, AsOf: ifKnown(l.AsOf), Notes: l.Notes.Names()}
		// What nobody has counted is left out, since 0 would be a lie.
		if l.Notes&bill.OldVersion == 0 || l.Files+l.Previews > 0 {
			out.Files, out.FileBytes, out.Previews = &l.Files, &l.FileBytes, &l.Previews
		}
		if l.Notes&(bill.OldVersion|bill.NoAllowance) == 0 || l.Counted > 0 {
			out.CountedBytes = &l.Counted
		}
		if err := stream.Send(out); err != nil {
			return err
		}
	}
	return nil
}
