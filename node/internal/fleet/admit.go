package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/fleet/roster"
	"github.com/edged/edged/node/internal/health"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	"github.com/edged/edged/storage/db"
)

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
	version, err := o.enrol(invite, id, login, a.GetInstance())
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

// enrol uses an invitation, and returns a version of the roster that has the
// gateway. The same gateway may ask again, since the answer may have been lost.
func (o *owner) enrol(invite uint64, id identity.ID, login identity.PublicKey, instance uint64) (uint64, error) {
	o.write.Lock()
	defer o.write.Unlock()
	members, joiner, used := o.current(), &roster.Member{ID: id, Invite: invite, Login: login}, false
	all, err := readInvitations(o.opt.DB, members)
	if err != nil {
		return 0, err
	}
	i, open := all[invite]
	forMany := i.Uses > 0 || slices.Contains(members.Policy().Withdrawn, invite)
	for m := range members.Members() {
		switch {
		case m.Invite == invite && m.ID == id && m.Login == login && !m.Revoked && forMany:
			return members.Version(), o.checkNoCopy(m, instance)
		case m.Invite == invite && m.ID == id && m.Login == login && !m.Revoked:
			return members.Version(), nil
		case m.Invite == invite && (m.ID == id || !forMany):
			used = true
		}
	}
	if used {
		return 0, errors.New("the token has been used; get another with `edgectl fleet invite`")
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
	joiner.Name, joiner.Address, joiner.Groups, joiner.Quota = i.Name, i.Address, i.Groups, i.Quota
	use := func(tx *db.Tx) error { tx.Delete(inviteBucket, inviteKey(invite)); return nil }
	if forMany {
		joiner.Name = i.Name + "-" + id.Short()
		if o.checkFree(joiner.Name, id) != nil {
			joiner.Name = fmt.Sprintf("%s-%.16s", i.Name, id)
		}
		i.Used++
		use = i.put(invite)
	}
	switch {
	case !open:
		return 0, errors.New("the token has been withdrawn or replaced, or is newer than the backup that the owner was restored from; get another with `edgectl fleet invite`")
	case forMany && i.Used > i.Uses:
		return 0, fmt.Errorf("all %d uses of the token are spent; get another with `edgectl fleet invite`", i.Uses)
	case members.Find(joiner.Name) != nil: // only after a restore
		return 0, fmt.Errorf("the name %s has been taken; get another token with `edgectl fleet invite`", joiner.Name)
	}
	rec, err := o.signLocked(roster.Record{Member: joiner}, use)
	if err == nil {
		o.admitted[id] = admitted{instance, time.Now()}
		o.opt.Log.Info("a gateway has joined the fleet", "name", joiner.Name, "id", id)
	}
	return rec.Version, err
}

// admitted says which run of a gateway was last admitted, and when.
type admitted struct {
	instance uint64
	at       time.Time
}

// checkNoCopy tells a gateway that has lost its answer from another with the same identity, as all have
// whose card image was made after a first start. One that got its answer reports within moments.
func (o *owner) checkNoCopy(m *roster.Member, instance uint64) error {
	switch last := o.admitted[m.ID]; {
	case last.instance == instance && instance != 0:
	case o.opt.Reported(m.ID):
		const advice = "on each copy, and in the card image, stop edged and delete all in its data folder but the token"
		o.opt.Health.Set(health.CopiesJoin, copyProblem, m.Name, advice)
		return fmt.Errorf("this node's identity has joined as %s already, so its data folder is a copy; %s", m.Name, advice)
	case time.Since(last.at) < o.opt.Config.ProgressTimeout:
		return fmt.Errorf("this node's identity has just joined as %s, before a restart or from a copy of its card; try again in a while", m.Name)
	}
	o.admitted[m.ID] = admitted{instance, time.Now()}
	return nil
}
