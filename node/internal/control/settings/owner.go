package settings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/snapshot"
	"github.com/edged/edged/node/internal/control/message"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/fleet/roster"
	"github.com/edged/edged/node/internal/health"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

// fileBucket holds each file as it was given, under the fleet's ID and "@group"
// or a name in lower case. So a replacement gets the settings of its name.
var fileBucket = db.Vital("settings files v1")

// revisionBucket has the same keys, and keeps those of removed files.
var revisionBucket = db.Vital("settings revisions")

// fileLabel wraps a stored file, which may hold cameras' passwords.
const fileLabel = "settings file v2"

// A State says how far a member is with its settings. It is empty if it has none.
type State string

// The states.
const (
	Invited State = "invited" // it has yet to join
	Waiting State = "waiting" // it has never reported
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
		if i.Uses > 0 { // whose gateways get other names
			i.Name += "-..."
		}
		if i.Uses == 0 || i.Used < i.Uses {
			members = append(members, &roster.Member{Name: i.Name, Groups: i.Groups})
		}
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
	if proto.Size(settings) == 0 {
		text = nil
	}
	err = s.opt.DB.Update(func(tx *db.Tx) error {
		s.putFile(tx, key, nextRevision(tx, key), text)
		return nil
	})
	if err != nil {
		return err
	}
	return s.distribute()
}

// A restore may have lost revisions that members hold. The clock is beyond them.
func nextRevision(tx *db.Tx, key []byte) uint64 {
	return max(tx.Number(revisionBucket, key)+1, uint64(max(0, time.Now().UnixNano())))
}

// Rename lets a member's own file follow it to a new name, unless that has one.
func (s *Store) Rename(tx *db.Tx, fleet identity.ID, from, to string) error {
	old, next := slices.Concat(fleet[:], []byte(strings.ToLower(from))), slices.Concat(fleet[:], []byte(strings.ToLower(to)))
	text, err := s.getFile(tx, old)
	if text != nil && tx.Get(fileBucket, next) == nil {
		s.putFile(tx, next, nextRevision(tx, next), text)
		s.putFile(tx, old, nextRevision(tx, old), nil)
	}
	return err
}

// SendingTo returns the names and groups whose files have a watch that sends to a name.
func (s *Store) SendingTo(name string) (targets []string, err error) {
	fleet, err := s.opt.Fleet.Owned()
	if err != nil {
		return nil, err
	}
	var all files
	err = s.opt.DB.View(func(tx *db.Tx) (err error) { all, err = s.readFiles(tx, fleet); return err })
	sends := func(w *fleetv1.Watch) bool {
		return slices.ContainsFunc(w.GetTo(), func(to string) bool { return strings.EqualFold(to, name) })
	}
	for target, f := range all {
		if slices.ContainsFunc(f.GetSettings().GetWatches(), sends) {
			targets = append(targets, target)
		}
	}
	slices.Sort(targets)
	return targets, err
}

// Show returns the file for a member or an "@group" without its passwords, or nil, and who has applied it.
func (s *Store) Show(target string) (text []byte, list []Member, err error) {
	key, members, err := s.key(target)
	if err != nil {
		return nil, nil, err
	}
	if err := s.opt.DB.View(func(tx *db.Tx) error { text, err = s.getFile(tx, key); return err }); err != nil {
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
	refusal := slices.IndexFunc(report.GetProblems(), func(p *peerv1.Problem) bool { return p.GetKey() == string(health.Settings) })
	switch {
	case m.ID.IsZero():
		return Member{m.Name, Invited, ""}
	case report == nil:
		return Member{m.Name, Waiting, ""}
	case setsNothing(sent):
		return Member{m.Name, "", ""}
	case report.GetSettings() != sent.Serial || s.isWithheld(m.ID):
		return Member{m.Name, Pending, ""}
	case refusal >= 0:
		return Member{m.Name, Refused, report.GetProblems()[refusal].GetText()}
	}
	return Member{m.Name, Applied, ""}
}

// setsNothing reports whether a member has been sent no settings, or only the word that it has none.
func setsNothing(sent message.Message) bool {
	settings := new(fleetv1.Settings)
	if sent.Signed == nil || sent.Serial > 1 || sent.Decode(settings) != nil {
		return sent.Signed == nil
	}
	settings.Invite, settings.Epoch = 0, 0
	return proto.Size(settings) == 0
}

// State says how far a member is with the settings that this node has sent it.
func (s *Store) State(id identity.ID) State {
	if setsNothing(s.box.Sent(id)) {
		return ""
	}
	return s.describe(&roster.Member{ID: id}).State
}

// HasLogin reports whether the file for a name or an "@group" holds a camera's login or query.
func (s *Store) HasLogin(target string) (bool, error) {
	key, _, err := s.key(target)
	if err != nil {
		return false, err
	}
	var text []byte
	if err := s.opt.DB.View(func(tx *db.Tx) error { text, err = s.getFile(tx, key); return err }); err != nil {
		return false, err
	}
	settings, err := parseStored(text)
	return slices.ContainsFunc(settings.GetWatches(), func(w *fleetv1.Watch) bool { return snapshot.Shown(w.GetPath()) != w.GetPath() }), err
}

// getFile returns a stored file, or nil.
func (s *Store) getFile(tx *db.Tx, key []byte) ([]byte, error) {
	wrapped := tx.Get(fileBucket, key)
	if wrapped == nil {
		return nil, nil
	}
	return s.opt.DB.StoreKey().Unwrap(fileLabel, wrapped)
}

// putFile stores a file, or with no text removes it.
func (s *Store) putFile(tx *db.Tx, key []byte, revision uint64, text []byte) {
	tx.PutNumber(revisionBucket, key, revision)
	if text == nil {
		tx.Delete(fileBucket, key)
	} else {
		tx.Put(fileBucket, key, s.opt.DB.StoreKey().Wrap(fileLabel, text))
	}
}

// files are a fleet's stored and removed files, by target.
type files map[string]*fleetv1.SettingsFile

func (s *Store) readFiles(tx *db.Tx, fleet identity.ID) (files, error) {
	all := files{}
	for _, bucket := range []db.Bucket{revisionBucket, fileBucket} { // a file that edged 0.2 stored has no revision
		for key := range tx.Scan(bucket, fleet[:]) {
			target := string(key[len(fleet):])
			all[target] = &fleetv1.SettingsFile{Target: target, Revision: tx.Number(revisionBucket, key)}
		}
	}
	for key := range tx.Scan(fileBucket, fleet[:]) {
		text, getErr := s.getFile(tx, key)
		settings, err := parseStored(text)
		if err = cmp.Or(getErr, err); err != nil {
			return nil, err
		}
		all[string(key[len(fleet):])].Settings = settings
	}
	return all, nil
}

// sum returns the settings of a member, and the files that they come from.
func (all files) sum(m *roster.Member) (*fleetv1.Settings, []*fleetv1.SettingsFile) {
	var used []*fleetv1.SettingsFile
	for _, group := range m.Groups { // which are sorted
		used = append(used, all["@"+group])
	}
	used = slices.DeleteFunc(append(used, all[strings.ToLower(m.Name)]), func(f *fleetv1.SettingsFile) bool { return f == nil })
	sum := new(fleetv1.Settings)
	for _, f := range used {
		merge(sum, f.GetSettings())
	}
	return sum, used
}
