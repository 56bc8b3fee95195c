package fleet

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/node/internal/fleet/roster"
	"github.com/edged/edged/storage/db"
)

// maxPrefix leaves a name room for 16 characters of an ID. maxWithdrawn keeps the policy small.
const maxUses, maxPrefix, maxWithdrawn = 100_000, 46, 64

// An Invitation is a place on the roster that waits for its gateway, or many such places.
type Invitation struct {
	Name    string   `json:"name"`
	Address string   `json:"address,omitzero"`
	Groups  []string `json:"groups"`
	Quota   int64    `json:"quota"`
	// If Uses is set, so many gateways may join, and Name is the prefix of their names.
	Uses int `json:"uses,omitzero"`
	Used int `json:"used,omitzero"`
}

func (o *owner) inviteSecret(invite uint64) seal.Secret {
	return seal.SecretFrom(derive(o.key, "invite "+strconv.FormatUint(invite, 16)))
}

// Invite returns a token that enrols one gateway under a name, or s.Uses under a
// prefix. It does not expire, but withdraws an earlier token for the same name.
func (f *Fleet) Invite(name string, s Settings) (string, error) {
	o, err := f.owner()
	if err != nil {
		return "", err
	}
	m, err := s.applyTo(roster.Member{Name: name})
	switch {
	case err != nil:
		return "", err
	case s.Uses < 0 || s.Uses > maxUses:
		return "", fmt.Errorf("%w: a token can have from 1 to %d uses", ErrInvalid, maxUses)
	case s.Uses > 0 && utf8.RuneCountInString(name) > maxPrefix:
		return "", fmt.Errorf("%w: a prefix can have at most %d characters", ErrInvalid, maxPrefix)
	case s.Uses > 0 && m.Address != "":
		return "", fmt.Errorf("%w: many gateways cannot share an address; give each its own later, with `edgectl fleet set`", ErrInvalid)
	}
	o.write.Lock()
	defer o.write.Unlock()
	if other := o.current().Find(name); other != nil {
		return "", fmt.Errorf("%w: the name %s is taken; choose another, or free it with `edgectl fleet remove %[2]s`", ErrInvalid, other.Name)
	}
	earlier, i, err := o.invitation(name)
	if earlier != 0 {
		_, err = o.withdrawLocked(earlier, i)
	}
	if err != nil {
		return "", err
	}
	var random [8]byte
	rand.Read(random[:])
	invite := binary.BigEndian.Uint64(random[:])
	err = o.opt.DB.Update(Invitation{m.Name, m.Address, m.Groups, m.Quota, s.Uses, 0}.put(invite))
	if err != nil {
		return "", err
	}
	return token{
		fleet: o.key.ID(), servers: o.dialer.Servers, serverID: o.dialer.ServerID,
		joinKey: o.authority.JoinKey(), invite: invite, secret: o.inviteSecret(invite),
	}.encode()
}

func (i Invitation) put(invite uint64) func(*db.Tx) error {
	return func(tx *db.Tx) error {
		record, err := json.Marshal(i)
		tx.Put(inviteBucket, inviteKey(invite), record)
		return err
	}
}

// Invitations returns those that are unused, or for many gateways. Only the owner has any.
func (f *Fleet) Invitations() ([]Invitation, error) {
	members, _ := f.Roster()
	all, err := readInvitations(f.opt.DB, members)
	return slices.Collect(maps.Values(all)), err
}

// readInvitations returns the invitations by number. The roster comes back from the
// broker after a restore, so it corrects what the stored ones say.
func readInvitations(store *db.DB, members *roster.Roster) (map[uint64]Invitation, error) {
	used, all := map[uint64]int{}, map[uint64]Invitation{}
	for m := range members.Members() {
		used[m.Invite]++
	}
	return all, store.View(func(tx *db.Tx) error {
		for key, record := range tx.Scan(inviteBucket, nil) {
			var i Invitation
			if err := json.Unmarshal(record, &i); err != nil {
				return err
			}
			if invite := binary.BigEndian.Uint64(key); !slices.Contains(members.Policy().Withdrawn, invite) {
				i.Used = max(i.Used, used[invite])
				all[invite] = i
			}
		}
		return nil
	})
}

// invitation returns the invitation for a name or a prefix, and its number, which is 0 if there is none.
func (o *owner) invitation(name string) (uint64, Invitation, error) {
	all, err := readInvitations(o.opt.DB, o.current())
	for invite, i := range all {
		if strings.EqualFold(i.Name, name) {
			return invite, i, err
		}
	}
	return 0, Invitation{}, err
}

// withdrawLocked deletes an invitation, and returns the record that says so, if it needs one.
func (o *owner) withdrawLocked(invite uint64, i Invitation) (roster.Record, error) {
	remove := func(tx *db.Tx) error { tx.Delete(inviteBucket, inviteKey(invite)); return nil }
	if i.Uses == 0 {
		return roster.Record{}, o.opt.DB.Update(remove)
	}
	p := o.current().Policy()
	p.Withdrawn = append(slices.Clone(p.Withdrawn[max(0, len(p.Withdrawn)+1-maxWithdrawn):]), invite)
	return o.signLocked(roster.Record{Policy: &p}, remove)
}

// checkFree says why a member cannot take a name.
func (o *owner) checkFree(name string, id identity.ID) error {
	invite, _, err := o.invitation(name)
	if other := o.current().Find(name); invite != 0 || other != nil && other.ID != id {
		return fmt.Errorf("%w: the name %s is taken; choose another, or free it with `edgectl fleet remove %[2]s`", ErrInvalid, name)
	}
	return err
}
