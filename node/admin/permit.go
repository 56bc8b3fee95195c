package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/node/internal/control/remote"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/fleet/roster"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// This file is all that may be done from afar. docs/security.md gives the reasons.

const (
	maxCalls = 4
	// maxHistory is more deliveries than an answer holds, and few enough for a small gateway's memory.
	maxHistory = 1000
)

// GatewayCommands are the commands of edgectl that call only ownerMethods.
var GatewayCommands = []string{
	"status", "log", "queue", "queue list", "queue history", "queue retry", "queue set", "queue cancel",
	"watch list", "peer list", "allowance", "repair",
}

// FleetCommands are the commands of edgectl that call only adminMethods.
var FleetCommands = []string{
	"fleet status", "fleet list", "fleet health", "fleet bill", "fleet configure",
	"fleet invite", "fleet set", "fleet revoke", "fleet reinstate", "fleet remove",
}

// ownerMethods are those that the owner may call on a gateway with remote_admin.
var ownerMethods = []string{
	adminv1.AdminService_GetStatus_FullMethodName,
	adminv1.AdminService_ListWarnings_FullMethodName,
	adminv1.AdminService_ListTransfers_FullMethodName,
	adminv1.AdminService_ChangeTransfers_FullMethodName,
	adminv1.AdminService_ListWatches_FullMethodName,
	adminv1.AdminService_ListPeers_FullMethodName,
	adminv1.AdminService_SetAllowanceUsed_FullMethodName,
	adminv1.AdminService_DismissRepair_FullMethodName,
}

// adminMethods are those that an admin may call on the owner.
var adminMethods = []string{
	adminv1.FleetService_GetFleet_FullMethodName,
	adminv1.FleetService_ListMembers_FullMethodName,
	adminv1.FleetService_ListHealth_FullMethodName,
	adminv1.FleetService_ListBill_FullMethodName,
	adminv1.FleetService_GetSettings_FullMethodName,
	adminv1.FleetService_Configure_FullMethodName,
	adminv1.FleetService_Invite_FullMethodName,
	adminv1.FleetService_ChangeRoster_FullMethodName,
}

func forbidden(format string, args ...any) error {
	return fmt.Errorf("%w: %s", remote.ErrNotAllowed, fmt.Sprintf(format, args...))
}

func checkMethods(calls []*adminv1.Call, byOwner bool) error {
	if len(calls) == 0 || len(calls) > maxCalls {
		return invalid("a command has from 1 to %d calls", maxCalls)
	}
	for _, c := range calls {
		switch {
		case byOwner && !slices.Contains(ownerMethods, c.GetMethod()):
			return forbidden("a gateway runs only these from afar: %s", strings.Join(GatewayCommands, ", "))
		case !byOwner && !slices.Contains(adminMethods, c.GetMethod()):
			return forbidden("an admin runs commands only --on the owner, and only these: %s", strings.Join(FleetCommands, ", "))
		}
	}
	return nil
}

// checkRequest refuses or limits a request to a method that is allowed.
func (e executor) checkRequest(req proto.Message) error {
	switch req := req.(type) {
	case *adminv1.ListTransfersRequest:
		req.History = min(req.History, maxHistory)
	case *adminv1.SetAllowanceUsedRequest:
		if limit := e.service.Node.Allowance().Status().Limit; limit > 0 && req.Bytes > limit-limit/20 {
			return forbidden("over 95%% of its allowance could cut it off from the next command; to stop its files, lower the allowance with `edgectl fleet configure`")
		}
	case *adminv1.InviteRequest:
		known := &adminv1.InviteRequest{Name: req.Name, Uses: req.Uses, Settings: knownSettings(req.Settings)}
		groups := req.Settings.GetGroups()
		if len(groups) == 0 {
			groups = []string{fleet.DefaultGroup}
		}
		return cmp.Or(onlyKnown(req, known), e.mayGrant(req.Name, groups))
	case *adminv1.ChangeRosterRequest:
		return e.checkRosterChange(req)
	}
	return nil
}

func (e executor) checkRosterChange(req *adminv1.ChangeRosterRequest) error {
	members, _ := e.service.Node.Fleet().Roster()
	set := req.GetSet()
	name := cmp.Or(req.GetRevoke(), req.GetReinstate(), req.GetRemove(), set.GetMember())
	switch m := members.Find(name); {
	case name == "":
		return forbidden("only the owner changes the rules and the witnesses")
	case m == nil && req.GetRemove() != "":
		return nil // an invitation
	case m == nil:
		return fmt.Errorf("%q is %w; see `edgectl fleet list`", name, fleet.ErrUnknown)
	case m.Owner || m.Admin:
		return forbidden("only the owner changes %s, which is the owner or an admin", m.Name)
	case req.GetReinstate() != "":
		return e.mayGrant(m.Name, m.Groups)
	case set != nil:
		known := &adminv1.MemberChange{Member: set.Member, Name: set.Name, Settings: knownSettings(set.Settings)}
		added := slices.DeleteFunc(slices.Clone(set.Settings.GetGroups()), func(group string) bool { return slices.Contains(m.Groups, group) })
		return cmp.Or(onlyKnown(set, known), e.mayGrant(set.GetName(), added))
	}
	return nil
}

func knownSettings(s *adminv1.MemberSettings) *adminv1.MemberSettings {
	if s == nil {
		return nil
	}
	return &adminv1.MemberSettings{Address: s.Address, Groups: s.Groups, Quota: s.Quota}
}

// onlyKnown keeps a field that the API gains from admins, until it has been judged here.
func onlyKnown(req, known proto.Message) error {
	if !proto.Equal(req, known) {
		return forbidden("only the owner makes or unmakes an admin, or gives an option that admins lack")
	}
	return nil
}

// mayGrant refuses a name, if one is given, or groups that would bring a node what the admin does not get
// itself: files, or cameras' passwords. The node may be the admin's own, under a key that nobody knows of.
func (e executor) mayGrant(name string, groups []string) error {
	members, _ := e.service.Node.Fleet().Roster()
	var targets []string
	if name != "" {
		targets = append(targets, name)
	}
	for _, group := range groups {
		if slices.Contains(members.Member(e.from).Groups, group) {
			continue
		}
		if slices.ContainsFunc(members.Policy().Rules, func(r roster.Rule) bool { return r.To == group }) {
			return forbidden("the group %s is sent files and this admin is not in it, so only the owner adds to it", group)
		}
		targets = append(targets, "@"+group)
	}
	for _, target := range targets {
		if has, err := e.service.Node.Settings().HasLogin(target); has || err != nil {
			return cmp.Or(err, forbidden("the settings for %s hold a camera's password, so only the owner gives them to a node", target))
		}
	}
	return nil
}
