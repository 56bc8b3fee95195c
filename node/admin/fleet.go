package admin

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/fleet/roster"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// fleetService's methods are described in the API's .proto file.
type fleetService struct {
	adminv1.UnimplementedFleetServiceServer

	node *daemon.Node
}

func (s fleetService) GetFleet(context.Context, *adminv1.GetFleetRequest) (*adminv1.GetFleetResponse, error) {
	f, err := s.node.Fleet().Status()
	if err != nil {
		return nil, err
	}
	res := &adminv1.GetFleetResponse{
		Id: f.ID.String(), Owner: f.Owner, Servers: f.Servers, Connected: f.Connected,
		RosterVersion: f.Roster.Version(), BytesIn: f.BytesIn, BytesOut: f.BytesOut,
	}
	if self := f.Roster.Member(s.node.ID()); self != nil {
		res.Name = self.Name
	}
	if f.Problem != nil {
		res.Problem = text(f.Problem.Error())
	}
	for m := range f.Roster.Members() {
		if !m.Removed() {
			res.Members++
		}
	}
	for _, rule := range f.Roster.Policy().Rules {
		res.Rules = append(res.Rules, &adminv1.Rule{From: rule.From, To: rule.To})
	}
	return res, nil
}

func (s fleetService) ListMembers(context.Context, *adminv1.ListMembersRequest) (*adminv1.ListMembersResponse, error) {
	f, err := s.node.Fleet().Status()
	if err != nil {
		return nil, err
	}
	var list []*adminv1.Member
	for m := range f.Roster.Members() {
		if m.Removed() {
			continue
		}
		member := &adminv1.Member{
			Name: m.Name, Id: m.ID.String(), State: "member",
			Address: m.Address, Groups: m.Groups, Quota: m.Quota, Witness: f.Roster.Witness(m.ID), Admin: m.Admin,
		}
		if m.Revoked {
			member.State = "revoked"
		}
		for _, id := range f.Accusers[m.ID] {
			member.AccusedBy = append(member.AccusedBy, f.Roster.Member(id).Name)
		}
		slices.Sort(member.AccusedBy)
		list = append(list, member)
	}
	invitations, err := s.node.Fleet().Invitations()
	for _, i := range invitations {
		list = append(list, &adminv1.Member{
			Name: i.Name, State: "invited", Address: i.Address, Groups: i.Groups, Quota: i.Quota,
			Uses: uint32(i.Uses), UsesLeft: uint32(max(0, i.Uses-i.Used)),
		})
	}
	slices.SortFunc(list, func(a, b *adminv1.Member) int { return strings.Compare(a.Name, b.Name) })
	return &adminv1.ListMembersResponse{Members: list}, err
}

func (s fleetService) Configure(_ context.Context, req *adminv1.ConfigureRequest) (*adminv1.ConfigureResponse, error) {
	return &adminv1.ConfigureResponse{}, s.node.Settings().Configure(req.Target, []byte(req.Toml))
}

func (s fleetService) GetSettings(_ context.Context, req *adminv1.GetSettingsRequest) (*adminv1.GetSettingsResponse, error) {
	file, members, err := s.node.Settings().Show(req.Target)
	res := &adminv1.GetSettingsResponse{Toml: string(file)}
	for _, m := range members {
		res.Members = append(res.Members, &adminv1.SettingsState{Name: m.Name, State: string(m.State), Refusal: m.Refusal})
	}
	return res, err
}

func memberSettings(s *adminv1.MemberSettings) fleet.Settings {
	if s == nil {
		return fleet.Settings{}
	}
	return fleet.Settings{Address: s.Address, Groups: s.Groups, Quota: s.Quota}
}

func (s fleetService) InitFleet(_ context.Context, req *adminv1.InitFleetRequest) (*adminv1.InitFleetResponse, error) {
	id, err := s.node.Fleet().Init(req.Name, req.Servers, memberSettings(req.Settings))
	return &adminv1.InitFleetResponse{Id: id.String()}, err
}

func (s fleetService) GetServerFiles(context.Context, *adminv1.GetServerFilesRequest) (*adminv1.GetServerFilesResponse, error) {
	files, err := s.node.Fleet().ServerFiles()
	return &adminv1.GetServerFilesResponse{Files: files}, err
}

func (s fleetService) Invite(_ context.Context, req *adminv1.InviteRequest) (*adminv1.InviteResponse, error) {
	settings := memberSettings(req.Settings)
	settings.Uses = int(min(req.Uses, math.MaxInt32))
	token, err := s.node.Fleet().Invite(req.Name, settings)
	return &adminv1.InviteResponse{Token: token}, err
}

func (s fleetService) JoinFleet(ctx context.Context, req *adminv1.JoinFleetRequest) (*adminv1.JoinFleetResponse, error) {
	return &adminv1.JoinFleetResponse{}, s.node.Fleet().Join(ctx, req.Token)
}

func (s fleetService) LeaveFleet(_ context.Context, req *adminv1.LeaveFleetRequest) (*adminv1.LeaveFleetResponse, error) {
	return &adminv1.LeaveFleetResponse{}, s.node.Fleet().Leave(req.Force)
}

func (s fleetService) ChangeRoster(ctx context.Context, req *adminv1.ChangeRosterRequest) (*adminv1.ChangeRosterResponse, error) {
	f := s.node.Fleet()
	before, _ := f.Roster()
	var done fleet.Change
	var err error
	switch c := req.Change.(type) {
	case *adminv1.ChangeRosterRequest_Revoke:
		done, err = f.Revoke(ctx, c.Revoke)
	case *adminv1.ChangeRosterRequest_Reinstate:
		done, err = f.Reinstate(ctx, c.Reinstate)
	case *adminv1.ChangeRosterRequest_Remove:
		done, err = f.Remove(ctx, c.Remove)
	case *adminv1.ChangeRosterRequest_Set:
		settings := memberSettings(c.Set.GetSettings())
		if c.Set != nil {
			settings.Admin, settings.Name = c.Set.Admin, c.Set.Name
		}
		done, err = f.Set(ctx, c.Set.GetMember(), settings)
	case *adminv1.ChangeRosterRequest_Allow:
		done, err = f.Allow(ctx, roster.Rule{From: c.Allow.GetFrom(), To: c.Allow.GetTo()})
	case *adminv1.ChangeRosterRequest_Deny:
		done, err = f.Deny(ctx, roster.Rule{From: c.Deny.GetFrom(), To: c.Deny.GetTo()})
	case *adminv1.ChangeRosterRequest_Witnesses:
		done, err = f.SetWitnesses(ctx, c.Witnesses.GetMembers())
	default:
		err = invalid("the request names no change")
	}
	res := &adminv1.ChangeRosterResponse{RosterVersion: done.Version, Published: done.Published}
	old, name := before.Find(req.GetSet().GetMember()), req.GetSet().GetName()
	if err == nil && old != nil && name != "" && !strings.EqualFold(name, old.Name) {
		res.SendToOldName, err = s.node.Settings().SendingTo(old.Name)
	}
	return res, err
}
