package admin

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/health"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func problems(list []health.Problem) (out []*adminv1.Problem) {
	for _, p := range list {
		out = append(out, &adminv1.Problem{Key: p.Key, Text: p.Text, Advice: p.Advice})
	}
	return out
}

// ifKnown leaves out a time that is zero, or that protobuf cannot hold.
func ifKnown(t time.Time) *timestamppb.Timestamp {
	if stamp := timestamppb.New(t); !t.IsZero() && stamp.IsValid() {
		return stamp
	}
	return nil
}

// The states of a gateway's health.
const (
	Quiet      = "quiet"
	HasProblem = "problem"
	Unreported = "unknown"
	Unused     = "unused"
	Healthy    = "ok"
)

func (s fleetService) ListHealth(_ *adminv1.ListHealthRequest, stream grpc.ServerStreamingServer[adminv1.ListHealthResponse]) error {
	for _, g := range Gateways(s.node) {
		if err := stream.Send(&adminv1.ListHealthResponse{Gateway: g}); err != nil {
			return err
		}
	}
	return nil
}

// Gateways describes the health of the gateways that a node knows of, the worst first.
func Gateways(n *daemon.Node) (list []*adminv1.GatewayHealth) {
	for _, g := range n.Monitor().Gateways() {
		r := g.Report
		out := &adminv1.GatewayHealth{
			Name: g.Name, Id: g.ID.String(), State: Healthy, Version: r.GetVersion(),
			LastSeen: ifKnown(g.Seen), LastPicture: ifKnown(g.Picture), Reported: ifKnown(g.Reported), UsualSilenceSeconds: int64(g.Usual.Seconds()),
			QueuedFiles: r.GetQueuedFiles(), QueuedBytes: r.GetQueuedBytes(), FreeBytes: r.GetFreeBytes(),
			OfferedFiles: r.GetOfferedFiles(), OfferedBytes: r.GetOfferedBytes(),
			Allowance: r.GetAllowance(), AllowanceSpent: r.GetSpent(), Settings: string(n.Settings().State(g.ID)),
		}
		for _, p := range r.GetProblems() {
			advice := p.GetAdvice()
			if g.ID != n.ID() {
				advice = AdviceAbout(g.Name, r.GetIncarnation() != 0, advice)
			}
			out.Problems = append(out.Problems, &adminv1.Problem{Key: p.GetKey(), Text: p.GetText(), Advice: advice})
		}
		switch {
		case g.Quiet:
			out.State, out.Problems = Quiet, append(out.Problems, problems([]health.Problem{g.Silence()})...) // a guess, so it comes last
		case len(out.Problems) > 0:
			out.State = HasProblem
		case r == nil:
			out.State = Unreported
		case g.Unused:
			out.State = Unused
		}
		list = append(list, out)
	}
	return list
}
