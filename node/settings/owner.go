package settings

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/fleet"
	"github.com/edged/edged/node/fleet/roster"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

// fileBucket holds each file as it was given, under the fleet's ID and "@group"
// or a name in lower case. So a replacement gets the settings of its name.
var fileBucket = db.Vital("settings files v1")

// fileLabel wraps a stored file, which may hold cameras' passwords. One of version 1 is plain.
const fileLabel = "settings file v2"

// A State says how far a member is with its settings. It is empty if it has none.
type State string

// The states.
const (
	Invited State = "invited" // it has yet to join
	Waiting State = "waiting" // it has never reported, and may run edged 0.1
	Pending State = "pending"
	Applied State = "applied"
	Refused State = "refused" // in part
)

// A Member is one that a file applies to.
type Member struct {
	Name    string
	State   State
	Refusal string
}

// key returns where the file for a member or a group is kept, and the members that it applies to.
func (s *Store) key(target string) (key []byte, members []*roster.Member, err error) {
	id, err := s.opt.Fleet.Owned()
	if err != nil {
		return nil, nil, err
	}
	all, _ := s.opt.Fleet.Roster()
	invitations, err := s.opt.Fleet.Invitations()
	members = slices.Collect(all.Members())
	for _, i := range invitations {
		members = append(members, &roster.Member{Name: i.Name, Groups: i.Groups})
	}
	group, isGroup := strings.CutPrefix(target, "@")
	if m := all.Find(target); m != nil {
		target = m.Name // it may be an ID
	}
	if !isGroup {
		target = strings.ToLower(target)
	}
	return append(id[:], target...), slices.DeleteFunc(members, func(m *roster.Member) bool {
		return m.Revoked || isGroup && !slices.Contains(m.Groups, group) || !isGroup && strings.ToLower(m.Name) != target
	}), err
}

// Configure replaces the file for a member or an "@group". One that sets nothing removes it.
func (s *Store) Configure(target string, text []byte) error {
	if _, _, err := s.Show(target); err != nil {
		return err
	}
	settings, err := parse(text)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	key, _, err := s.key(target)
	if err != nil {
		return err
	}
	err = s.opt.DB.Update(func(tx *db.Tx) error {
		if proto.Size(settings) > 0 {
			tx.Put(fileBucket, key, s.opt.DB.StoreKey().Wrap(fileLabel, text))
		} else {
			tx.Delete(fileBucket, key)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.distribute()
}

// Show returns the file for a member or an "@group" without its passwords, or nil, and who has applied it.
func (s *Store) Show(target string) (text []byte, list []Member, err error) {
	key, members, err := s.key(target)
	if err != nil {
		return nil, nil, err
	}
	if err := s.opt.DB.View(func(tx *db.Tx) error { text = s.opt.DB.Unwrap(fileLabel, tx.Get(fileBucket, key)); return nil }); err != nil {
		return nil, nil, err
	}
	if len(members) == 0 && text == nil {
		return nil, nil, fmt.Errorf("%q is %w; give a member's name or @GROUP, as `edgectl fleet list` shows them", target, fleet.ErrUnknown)
	}
	for _, m := range members {
		list = append(list, s.describe(m))
	}
	slices.SortFunc(list, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	text, err = redact(text)
	return text, list, err
}

func (s *Store) describe(m *roster.Member) Member {
	report, sent := s.opt.Monitor.Report(m.ID), s.box.Sent(m.ID)
	refusal := slices.IndexFunc(report.GetProblems(), func(p *peerv1.Problem) bool { return p.GetKey() == healthKey })
	switch {
	case m.ID.IsZero():
		return Member{m.Name, Invited, ""}
	case report == nil:
		return Member{m.Name, Waiting, ""}
	case sent.Signed == nil:
		return Member{m.Name, "", ""}
	case report.GetSettings() != sent.Serial:
		return Member{m.Name, Pending, ""}
	case refusal >= 0:
		return Member{m.Name, Refused, report.GetProblems()[refusal].GetText()}
	}
	return Member{m.Name, Applied, ""}
}

// State says how far a member is with the settings that this node has sent it.
func (s *Store) State(id identity.ID) State {
	if s.box.Sent(id).Signed == nil {
		return ""
	}
	return s.describe(&roster.Member{ID: id}).State
}

// distribute sends each member its settings, if they have changed or it has lost them.
func (s *Store) distribute() error {
	id, err := s.opt.Fleet.Owned()
	if err != nil {
		return nil //nolint:nilerr // Only an owner has any to send.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	files := map[string]*fleetv1.Settings{}
	err = s.opt.DB.View(func(tx *db.Tx) (err error) {
		for key, text := range tx.Scan(fileBucket, id[:]) {
			if files[string(key[len(id):])], err = parse(s.opt.DB.Unwrap(fileLabel, text)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	members, _ := s.opt.Fleet.Roster()
	for m := range members.Members() {
		if m.Revoked {
			continue
		}
		want := &fleetv1.Settings{}
		for _, group := range m.Groups { // which are sorted
			merge(want, files["@"+group])
		}
		merge(want, files[strings.ToLower(m.Name)])
		err = cmp.Or(err, s.sendLocked(m, want))
	}
	return errors.Join(err, s.box.Prune(func(id identity.ID) bool { return members.Member(id) != nil }))
}

func (s *Store) sendLocked(m *roster.Member, want *fleetv1.Settings) error {
	sent, last := s.box.Sent(m.ID), new(fleetv1.Settings)
	if sent.Signed == nil && proto.Size(want) == 0 {
		return nil
	}
	// Only a member that reports takes settings. Any other would be sent them for ever.
	report := s.opt.Monitor.Report(m.ID)
	if report == nil {
		return nil
	}
	isNews := report.GetNumber() != s.reports[m.ID]
	s.reports[m.ID], want.Invite = report.GetNumber(), m.Invite
	switch {
	case sent.Signed == nil || sent.Decode(last) != nil || !proto.Equal(last, want):
		return s.box.Send(m.ID, want)
	case isNews && report.GetSettings() != sent.Serial: // one of the two was restored from a backup
		return s.box.Repeat(m.ID)
	}
	return nil
}
