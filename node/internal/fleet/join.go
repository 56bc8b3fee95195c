package fleet

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// What the two messages of joining are signed and sealed under.
const (
	applicationLabel identity.Label = "fleet application v1"
	admissionLabel   identity.Label = "fleet admission v1"
)

var errAdmission = errors.New("the answer is not from the fleet's owner; check that the token is for this broker")

func inviteKey(invite uint64) []byte { return binary.BigEndian.AppendUint64(nil, invite) }

// signFor signs a message for use with one invitation.
func signFor(invite uint64, key *identity.Key, label identity.Label, m proto.Message) ([]byte, error) {
	body, err := proto.Marshal(m)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(&peerv1.Signed{Body: body, Signature: key.Sign(label, append(inviteKey(invite), body...))})
}

// readSigned undoes signFor. The message names its own signer, which signer finds and checks.
func readSigned(invite uint64, data []byte, label identity.Label, into proto.Message, signer func() (identity.PublicKey, error)) error {
	signed := new(peerv1.Signed)
	if err := errors.Join(proto.Unmarshal(data, signed), proto.Unmarshal(signed.GetBody(), into)); err != nil {
		return err
	}
	key, err := signer()
	if err != nil {
		return err
	}
	return key.Verify(label, append(inviteKey(invite), signed.GetBody()...), signed.GetSignature())
}

// Join enrols this node with a token, and waits a while for the roster. The
// owner's node must be connected to the broker.
func (f *Fleet) Join(ctx context.Context, text string) error {
	t, err := parseToken(text)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-f.stopped:
			cancel()
		case <-ctx.Done():
		}
	}()
	f.change.Lock()
	defer f.change.Unlock()
	if m := f.member.Load(); m != nil {
		if self := m.current().Member(m.self); self != nil && self.Invite == t.invite && m.ownerKey.ID() == t.fleet {
			return nil // a provisioning script has run twice
		}
		return ErrInFleet
	}
	ms, err := f.apply(ctx, t)
	if err != nil {
		return err
	}
	m, err := f.enterLocked(ms, t.invite)
	if err != nil {
		return err
	}
	for timeout := time.After(f.opt.Config.ProgressTimeout); ; {
		members, changed := m.watch()
		if members.Version() > 0 {
			return nil
		}
		select {
		case <-changed:
		case <-timeout:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// apply asks the owner for membership.
func (f *Fleet) apply(ctx context.Context, t token) (*fleetv1.Membership, error) {
	key, sealKey := f.opt.DB.Identity(), f.opt.DB.SealKey()
	public, login := key.Public(), loginKey(key, t.fleet).Public()
	application, err := signFor(t.invite, key, applicationLabel, &fleetv1.Application{
		Identity: public[:], SealKey: sealKey.Public().Bytes(), Login: login[:], Instance: f.instance,
	})
	if err != nil {
		return nil, err
	}
	answer, err := f.requestJoin(ctx, t, t.secret.Wrap(string(applicationLabel), application))
	if err != nil {
		return nil, err
	}
	admission := new(fleetv1.Admission)
	if answer, err = t.secret.Unwrap(string(admissionLabel), answer); err != nil || proto.Unmarshal(answer, admission) != nil {
		return nil, errAdmission
	}
	if admission.GetRefusal() != "" {
		return nil, fmt.Errorf("%w: %s", ErrRefused, admission.GetRefusal())
	}
	context, err := seal.NewReceiver(sealKey, t.fleet, inviteKey(t.invite), admission.GetEncapsulation())
	if err != nil {
		return nil, errAdmission
	}
	signed, err := context.Open(admission.GetSealed())
	ms := new(fleetv1.Membership)
	owner := func() (identity.PublicKey, error) { return identity.ParsePublicKey(ms.GetOwner()) }
	if err != nil || readSigned(t.invite, signed, admissionLabel, ms, owner) != nil || identity.PublicKey(ms.GetOwner()).ID() != t.fleet {
		return nil, errAdmission
	}
	return ms, nil
}

func (f *Fleet) requestJoin(ctx context.Context, t token, sealed []byte) ([]byte, error) {
	request, marshalErr := proto.Marshal(&fleetv1.JoinRequest{Invite: t.invite, Sealed: sealed})
	visitor, loginErr := t.joinKey.Login()
	if err := errors.Join(marshalErr, loginErr); err != nil {
		return nil, err
	}
	c, err := f.dialer(t.servers, t.serverID).Connect(ctx, visitor)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	return c.RequestJoin(ctx, request)
}
