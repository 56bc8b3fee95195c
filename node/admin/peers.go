package admin

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/peers"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// The states of a peer.
const (
	Connected   = "connected"
	Idle        = "idle"
	ByRelay     = "relay"
	Unreachable = "unreachable"
	Cloned      = "cloned"
	Evicted     = "evicted"
)

var directions = []string{peers.Both: "both", peers.SendOnly: "send", peers.ReceiveOnly: "receive", peers.Neither: "none"}

// Peers describes every peer, by name.
func (s *Service) Peers() (list []*adminv1.Peer) {
	for _, p := range s.Node.Peers().List() {
		list = append(list, s.peer(p))
	}
	return list
}

func (s *Service) peer(p peers.Peer) *adminv1.Peer {
	stats := s.Node.Peers().Stats(p.ID)
	out := &adminv1.Peer{
		Name: p.Name, Id: p.ID.String(), Address: p.Address,
		Direction: directions[p.Direction], Coding: !p.Raw, References: !p.NoReferences, Witness: p.Witness,
		State: Idle, Points: int64(p.Points), BytesIn: stats.BytesIn, BytesOut: stats.BytesOut,
		DeliveredFiles: stats.Files, DeliveredBytes: stats.FileBytes, DeliveredWireBytes: stats.WireBytes,
		ReceivedFiles: stats.ReceivedFiles, ReceivedBytes: stats.ReceivedBytes, ReceivedWireBytes: stats.ReceivedWireBytes,
		LastSeen: ifKnown(s.Node.Monitor().LastSeen(p.ID)),
	}
	if p.Model != (codec.ModelID{}) {
		out.Model = p.Model.String()
	}
	switch link := s.Node.Link(p.ID); {
	case p.Evicted:
		out.State, out.Reason = Evicted, text(p.Reason)
	case link.Cloned:
		out.State, out.Reason = Cloned, "two running nodes have its ID, so nothing is sent to it; `edgectl status` says what to do"
	case link.Connected:
		out.State = Connected
	case link.Err != nil && s.Node.Fleet().Reaches(p.ID):
		out.State, out.Reason = ByRelay, text(link.Err.Error())
	case link.Err != nil:
		out.State, out.Reason = Unreachable, text(link.Err.Error())
	}
	return out
}

// editor checks settings, and returns what applies them to a peer.
func (s *Service) editor(settings *adminv1.PeerSettings) (func(*peers.Peer), error) {
	settings = cmp.Or(settings, new(adminv1.PeerSettings))
	direction := slices.Index(directions, settings.GetDirection())
	if settings.Direction != nil && direction < 0 {
		return nil, invalid(`there is no direction %q; choose "both", "send", "receive" or "none"`, settings.GetDirection())
	}
	model, err := s.findModel(settings.GetModel())
	if err != nil {
		return nil, err
	}
	return func(p *peers.Peer) {
		if settings.Address != nil {
			p.Address = *settings.Address
		}
		if settings.Direction != nil {
			p.Direction = peers.Direction(direction)
		}
		if settings.Coding != nil {
			p.Raw = !*settings.Coding
		}
		if settings.References != nil {
			p.NoReferences = !*settings.References
		}
		if settings.Witness != nil {
			p.Witness = *settings.Witness
		}
		if settings.Model != nil {
			p.Model = model
		}
	}, nil
}

// changePeer applies change to the named peer, and describes the result.
func (s *Service) changePeer(name string, change func(identity.ID) error) (*adminv1.Peer, error) {
	p, err := s.Node.Peers().Find(name)
	if err == nil {
		err = change(p.ID)
	}
	if err == nil {
		p, err = s.Node.Peers().Get(p.ID)
	}
	return s.peer(p), err
}

// AddPeer pairs with another node.
func (s *Service) AddPeer(_ context.Context, req *adminv1.AddPeerRequest) (*adminv1.AddPeerResponse, error) {
	id, err := identity.ParseID(req.Id)
	if err != nil {
		return nil, invalid("%v", err)
	}
	edit, err := s.editor(req.Settings)
	if err != nil {
		return nil, err
	}
	p := peers.Peer{Name: req.Name, ID: id}
	edit(&p)
	err = s.Node.Peers().Add(p)
	return &adminv1.AddPeerResponse{Peer: s.peer(p)}, err
}

// UpdatePeer changes a peer's settings.
func (s *Service) UpdatePeer(_ context.Context, req *adminv1.UpdatePeerRequest) (*adminv1.UpdatePeerResponse, error) {
	edit, err := s.editor(req.Settings)
	if err != nil {
		return nil, err
	}
	p, err := s.changePeer(req.Peer, func(id identity.ID) error { return s.Node.Peers().Update(id, edit) })
	return &adminv1.UpdatePeerResponse{Peer: p}, err
}

// GetPeer returns one peer, its recent audits and who accuses it.
func (s *Service) GetPeer(_ context.Context, req *adminv1.GetPeerRequest) (*adminv1.GetPeerResponse, error) {
	p, err := s.Node.Peers().Find(req.Peer)
	if err != nil {
		return nil, err
	}
	accused := s.Node.Notices().Against(p.ID)
	res := &adminv1.GetPeerResponse{
		Peer: s.peer(p), Witnesses: int64(accused.Witnesses), Quorum: int64(accused.Quorum()), Reinstated: p.Reinstated,
	}
	for _, c := range accused.Charges {
		res.Accusations = append(res.Accusations, &adminv1.Accusation{Accuser: c.Accuser.Name, Counts: c.Counts(), Reason: text(c.Reason)})
	}
	for _, a := range s.Node.Peers().Stats(p.ID).Audits {
		res.Audits = append(res.Audits, &adminv1.Audit{
			Time: timestamppb.New(a.Time), Name: text(a.Name), Fidelity: a.Fidelity.String(),
			ReconstructionError: a.Error, Threshold: a.Threshold, Points: int64(a.Points),
		})
	}
	return res, nil
}

// ListPeers returns every peer.
func (s *Service) ListPeers(context.Context, *adminv1.ListPeersRequest) (*adminv1.ListPeersResponse, error) {
	return &adminv1.ListPeersResponse{Peers: s.Peers()}, nil
}

// RemovePeer ends a pairing.
func (s *Service) RemovePeer(_ context.Context, req *adminv1.RemovePeerRequest) (*adminv1.RemovePeerResponse, error) {
	p, err := s.Node.Peers().Find(req.Peer)
	if err != nil {
		return nil, err
	}
	res := &adminv1.RemovePeerResponse{Peer: s.peer(p)}
	return res, s.Node.RemovePeer(p.ID, req.Force)
}

// EvictPeer refuses a peer in both directions.
func (s *Service) EvictPeer(_ context.Context, req *adminv1.EvictPeerRequest) (*adminv1.EvictPeerResponse, error) {
	p, err := s.changePeer(req.Peer, func(id identity.ID) error {
		return s.Node.Peers().Evict(id, cmp.Or(req.Reason, "by the operator"))
	})
	return &adminv1.EvictPeerResponse{Peer: p}, err
}

// ReinstatePeer undoes an eviction.
func (s *Service) ReinstatePeer(_ context.Context, req *adminv1.ReinstatePeerRequest) (*adminv1.ReinstatePeerResponse, error) {
	p, err := s.changePeer(req.Peer, s.Node.Peers().Reinstate)
	return &adminv1.ReinstatePeerResponse{Peer: p}, err
}
