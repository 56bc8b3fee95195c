package roster

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

const label identity.Label = "roster record v1"

var errMalformed = errors.New("the record is malformed")

// A Record is one change to a roster. Either Member or Policy is set.
type Record struct {
	Version uint64
	Total   uint64 // the sum of the versions of all records in force with this one
	Member  *Member
	Policy  *Policy
	Signed  []byte // all of the above, as it travels
}

// Key names what the record describes. A later record with the same key replaces it.
func (r Record) Key() string {
	if r.Member != nil {
		return memberKey(r.Member.ID)
	}
	return policyKey
}

const policyKey = "policy"

func memberKey(id identity.ID) string { return "member." + id.String() }

func (r Record) sign(owner *identity.Key) (Record, error) {
	m := &fleetv1.Record{Version: r.Version, Total: r.Total}
	if r.Member != nil {
		m.Body = &fleetv1.Record_Member{Member: r.Member.proto()}
	} else {
		m.Body = &fleetv1.Record_Policy{Policy: r.Policy.proto()}
	}
	body, err := proto.Marshal(m)
	if err != nil {
		return Record{}, err
	}
	r.Signed, err = proto.Marshal(&peerv1.Signed{Body: body, Signature: owner.Sign(label, body)})
	return r, err
}

// Verify reads a record, and checks that the owner signed it.
func Verify(owner identity.PublicKey, data []byte) (Record, error) {
	signed := new(peerv1.Signed)
	if proto.Unmarshal(data, signed) != nil {
		return Record{}, errMalformed
	}
	if err := owner.Verify(label, signed.GetBody(), signed.GetSignature()); err != nil {
		return Record{}, fmt.Errorf("the record is not the owner's: %w", err)
	}
	return Parse(data)
}

// Parse reads a record that was verified before it was stored.
func Parse(data []byte) (r Record, err error) {
	signed, m := new(peerv1.Signed), new(fleetv1.Record)
	if proto.Unmarshal(data, signed) != nil || proto.Unmarshal(signed.GetBody(), m) != nil {
		return Record{}, errMalformed
	}
	r = Record{Version: m.GetVersion(), Total: m.GetTotal(), Signed: data}
	switch body := m.GetBody().(type) {
	case *fleetv1.Record_Member:
		r.Member, err = parseMember(body.Member)
	case *fleetv1.Record_Policy:
		r.Policy, err = parsePolicy(body.Policy)
	default:
		err = errors.New("the record is of an unknown kind: upgrade edged on this node")
	}
	return r, err
}

func (m *Member) proto() *fleetv1.Member {
	return &fleetv1.Member{
		Id: m.ID[:], Name: m.Name, Address: m.Address, Groups: m.Groups, Quota: m.Quota,
		Revoked: m.Revoked, Pardons: m.Pardons, Invite: m.Invite, Login: m.Login[:], Owner: m.Owner, FormerName: m.FormerName,
		Admin: m.Admin,
	}
}

func parseMember(m *fleetv1.Member) (*Member, error) {
	id, idErr := identity.IDFromBytes(m.GetId())
	login, loginErr := identity.ParsePublicKey(m.GetLogin())
	return &Member{
		ID: id, Name: m.GetName(), Address: m.GetAddress(), Groups: m.GetGroups(), Quota: m.GetQuota(),
		Revoked: m.GetRevoked(), Pardons: m.GetPardons(), Invite: m.GetInvite(), Login: login, Owner: m.GetOwner(), FormerName: m.GetFormerName(),
		Admin: m.GetAdmin(),
	}, errors.Join(idErr, loginErr)
}

func (p *Policy) proto() *fleetv1.Policy {
	m := &fleetv1.Policy{Withdrawn: p.Withdrawn}
	for _, rule := range p.Rules {
		m.Rules = append(m.Rules, &fleetv1.Rule{From: rule.From, To: rule.To})
	}
	for _, id := range p.Witnesses {
		m.Witnesses = append(m.Witnesses, id[:])
	}
	return m
}

func parsePolicy(m *fleetv1.Policy) (*Policy, error) {
	p := &Policy{Withdrawn: m.GetWithdrawn()}
	for _, rule := range m.GetRules() {
		p.Rules = append(p.Rules, Rule{rule.GetFrom(), rule.GetTo()})
	}
	for _, witness := range m.GetWitnesses() {
		id, err := identity.IDFromBytes(witness)
		if err != nil {
			return nil, err
		}
		p.Witnesses = append(p.Witnesses, id)
	}
	return p, nil
}
