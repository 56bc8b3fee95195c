package fleet

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/fleet/roster"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	"github.com/edged/edged/storage/db"
)

// An Invitation is a place on the roster that waits for its gateway.
type Invitation struct {
	Name    string   `json:"name"`
	Address string   `json:"address,omitzero"`
	Groups  []string `json:"groups"`
	Quota   int64    `json:"quota"`
}

func (o *owner) inviteSecret(invite uint64) seal.Secret {
	return seal.SecretFrom(derive(o.key, "invite "+strconv.FormatUint(invite, 16)))
}

// Invite returns a token that enrols one gateway under a name. It does not
// expire, but withdraws an unused token for the same name.
func (f *Fleet) Invite(name string, s Settings) (string, error) {
	o, err := f.owner()
	if err != nil {
		return "", err
	}
	m, err := s.applyTo(roster.Member{Name: name})
	if err != nil {
		return "", err
	}
	o.write.Lock()
	defer o.write.Unlock()
	if other := o.current().Find(name); other != nil {
		return "", fmt.Errorf("%w: the name %s is taken; choose another, or free it with `edgectl fleet remove %[2]s`", ErrInvalid, other.Name)
	}
	if _, err := o.withdrawLocked(name); err != nil {
		return "", err
	}
	var random [8]byte
	rand.Read(random[:])
	invite := binary.BigEndian.Uint64(random[:])
	err = o.opt.DB.Update(func(tx *db.Tx) error {
		record, err := json.Marshal(Invitation{m.Name, m.Address, m.Groups, m.Quota})
		tx.Put(inviteBucket, inviteKey(invite), record)
		return err
	})
	if err != nil {
		return "", err
	}
	return token{
		fleet: o.key.ID(), servers: o.dialer.Servers, serverID: o.dialer.ServerID,
		joinKey: o.authority.JoinKey(), invite: invite, secret: o.inviteSecret(invite),
	}.encode()
}

// Invitations returns those that are unused. Only the owner has any.
func (f *Fleet) Invitations() (list []Invitation, err error) {
	err = eachInvitation(f.opt.DB, func(_ []byte, i Invitation) { list = append(list, i) })
	return list, err
}

func eachInvitation(store *db.DB, visit func(key []byte, i Invitation)) error {
	return store.View(func(tx *db.Tx) error {
		for key, record := range tx.Scan(inviteBucket, nil) {
			var i Invitation
			if err := json.Unmarshal(record, &i); err != nil {
				return err
			}
			visit(key, i)
		}
		return nil
	})
}

// withdrawLocked deletes the unused invitation for a name, if there is one.
func (o *owner) withdrawLocked(name string) (bool, error) {
	var found []byte
	err := eachInvitation(o.opt.DB, func(key []byte, i Invitation) {
		if strings.EqualFold(i.Name, name) {
			found = key
		}
	})
	if err != nil || found == nil {
		return false, err
	}
	return true, o.opt.DB.Update(func(tx *db.Tx) error { tx.Delete(inviteBucket, found); return nil })
}

func (o *owner) answerJoins(ctx context.Context, c *broker.Conn, succeeded func()) error {
	succeeded()
	return c.AnswerJoins(ctx, func(request []byte) []byte {
		join := new(fleetv1.JoinRequest)
		if proto.Unmarshal(request, join) != nil {
			return nil
		}
		secret := o.inviteSecret(join.GetInvite())
		application, err := secret.Unwrap(string(applicationLabel), join.GetSealed())
		if err != nil {
			return nil
		}
		admission, err := o.admit(ctx, c, join.GetInvite(), application)
		if err != nil {
			o.opt.Log.Warn("refused a gateway that asked to join the fleet", "err", err)
			admission = &fleetv1.Admission{Refusal: strings.ToValidUTF8(err.Error(), "")}
		}
		answer, _ := proto.Marshal(admission) // its one string is valid
		return secret.Wrap(string(admissionLabel), answer)
	})
}

// admit enrols the gateway that signed an application, and seals its membership to it.
func (o *owner) admit(ctx context.Context, c *broker.Conn, invite uint64, signed []byte) (*fleetv1.Admission, error) {
	a := new(fleetv1.Application)
	applicant := func() (identity.PublicKey, error) { return identity.ParsePublicKey(a.GetIdentity()) }
	if err := readSigned(invite, signed, applicationLabel, a, applicant); err != nil {
		return nil, err
	}
	id := identity.PublicKey(a.GetIdentity()).ID()
	sealKey, keyErr := seal.ParsePublicKey(a.GetSealKey(), id)
	login, loginErr := identity.ParsePublicKey(a.GetLogin())
	if err := errors.Join(keyErr, loginErr); err != nil {
		return nil, err
	}
	version, err := o.enrol(invite, id, login)
	if err != nil {
		return nil, err
	}
	// The gateway does this too, but may be switched off as soon as it has joined.
	if _, err := c.Put(ctx, broker.Keys, id.String(), sealKey.Bytes()); err != nil {
		o.opt.Log.Debug("cannot publish a new member's key", "err", err)
	}
	ms := membership(o.key, o.dialer.Servers)
	ms.Since = version
	if ms.Jwt, err = o.authority.MemberJWT(id, login); err != nil {
		return nil, err
	}
	if signed, err = signFor(invite, o.key, admissionLabel, ms); err != nil {
		return nil, err
	}
	encapsulation, context, err := seal.NewSender(sealKey, o.key.ID(), inviteKey(invite))
	if err != nil {
		return nil, err
	}
	sealed, err := context.Seal(signed)
	return &fleetv1.Admission{Encapsulation: encapsulation, Sealed: sealed}, err
}

// enrol uses an invitation up, and returns a version of the roster that has the
// gateway. The same gateway may ask again, since the answer may have been lost.
func (o *owner) enrol(invite uint64, id identity.ID, login identity.PublicKey) (uint64, error) {
	o.write.Lock()
	defer o.write.Unlock()
	members, joiner := o.current(), &roster.Member{ID: id, Invite: invite, Login: login}
	for m := range members.Members() {
		switch {
		case m.Invite == invite && m.ID == id && m.Login == login && !m.Revoked:
			return members.Version(), nil
		case m.Invite == invite:
			return 0, errors.New("the token has been used; get another with `edgectl fleet invite`")
		}
	}
	for m := range members.Members() {
		switch {
		case m.ID == id && !m.Removed():
			return 0, fmt.Errorf("this node is on the roster as %s; have the owner run `edgectl fleet remove %[1]s` first", m.Name)
		case m.ID == id:
			joiner.Pardons = m.Pardons + 1
		case m.Login == login: // or revoking one would shut out the other
			return 0, errors.New("the login key is another member's")
		}
	}
	var i Invitation
	err := o.opt.DB.View(func(tx *db.Tx) error {
		record := tx.Get(inviteBucket, inviteKey(invite))
		if record == nil {
			return errors.New("the token has been withdrawn or replaced; get another with `edgectl fleet invite`")
		}
		return json.Unmarshal(record, &i)
	})
	if err != nil {
		return 0, err
	}
	if members.Find(i.Name) != nil { // only after a restore
		return 0, fmt.Errorf("the name %s has been taken; get another token with `edgectl fleet invite`", i.Name)
	}
	joiner.Name, joiner.Address, joiner.Groups, joiner.Quota = i.Name, i.Address, i.Groups, i.Quota
	rec, err := o.signLocked(roster.Record{Member: joiner}, func(tx *db.Tx) { tx.Delete(inviteBucket, inviteKey(invite)) })
	if err == nil {
		o.opt.Log.Info("a gateway has joined the fleet", "name", i.Name, "id", id)
	}
	return rec.Version, err
}
