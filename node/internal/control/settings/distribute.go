package settings

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/control/message"
	"github.com/edged/edged/node/internal/fleet/roster"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	"github.com/edged/edged/storage/db"
)

// An owner that is restored from a backup has older files than its members run
// on. So each message carries the files that it is made from. A restored owner
// first asks each member what it holds, takes the later files from the answer,
// and only then sends that member anything new.

// distribute sends each member its settings, if they have changed or it has lost them.
func (s *Store) distribute() error {
	fleet, err := s.opt.Fleet.Owned()
	if err != nil {
		return nil //nolint:nilerr // Only an owner has any to send.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	members, _ := s.opt.Fleet.Roster()
	if err := s.askAfterRestore(members); err != nil {
		return err
	}
	// These are read before the files, so that an answer which comes in between is not overruled.
	sent := map[identity.ID]message.Message{}
	for m := range members.Members() {
		sent[m.ID] = s.box.Sent(m.ID)
	}
	var all files
	if err := s.opt.DB.View(func(tx *db.Tx) (err error) { all, err = s.readFiles(tx, fleet); return err }); err != nil {
		return err
	}
	if s.opt.Fleet.Outdated(members) { // a rename may have moved a file, and Run comes back
		return nil
	}
	for m := range members.Members() {
		if !m.Revoked {
			err = cmp.Or(err, s.sendLocked(m, sent[m.ID], all))
		}
	}
	return errors.Join(err, s.box.Prune(func(id identity.ID) bool { return members.Member(id) != nil }))
}

// askAfterRestore repeats each member's last message, which one that holds a later one answers with that.
func (s *Store) askAfterRestore(members *roster.Roster) error {
	var epoch uint64
	if err := s.opt.DB.View(func(tx *db.Tx) error { epoch = tx.Number(stateBucket, epochKey); return nil }); err != nil || epoch == s.opt.DB.Epoch() {
		return err
	}
	for m := range members.Members() {
		if err := s.box.Repeat(m.ID); err != nil {
			return err
		}
	}
	return s.opt.DB.Update(func(tx *db.Tx) error { tx.PutNumber(stateBucket, epochKey, s.opt.DB.Epoch()); return nil })
}

func (s *Store) sendLocked(m *roster.Member, sent message.Message, all files) error {
	// The report says which settings are in force, and that the member has read the roster.
	report := s.opt.Monitor.Report(m.ID)
	want, used := all.sum(m)
	if report == nil || sent.Signed == nil && proto.Size(want) == 0 && report.GetSettings() == 0 && !report.GetAwaitsSettings() {
		return nil
	}
	want.Invite, want.Epoch, want.Files = m.Invite, s.opt.DB.Epoch(), used
	markForUpgrade(want)
	last := new(fleetv1.Settings)
	if err := sent.Decode(last); err != nil {
		return err
	}
	isNews := report.GetNumber() != s.reports[m.ID]
	s.reports[m.ID] = report.GetNumber()
	if isNews && report.GetSettings() > sent.Serial {
		if err := s.box.Repeat(m.ID); err != nil {
			return err
		}
	}
	mayHoldLater := sent.Signed != nil && !s.box.Confirmed(m.ID) && (last.GetEpoch() != want.GetEpoch() || report.GetSettings() > sent.Serial)
	switch s.withheld[m.ID] = mayHoldLater; {
	case mayHoldLater:
		return nil
	case sent.Signed == nil || !sameContent(last, want):
		return s.box.SendAfter(sent, m.ID, want)
	case isNews && report.GetSettings() != sent.Serial: // the member was restored from a backup
		return s.box.Repeat(m.ID)
	}
	return nil
}

func (s *Store) isWithheld(id identity.ID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.withheld[id]
}

// sameContent ignores the epoch and the revisions, so that storing a file again unchanged sends nothing.
func sameContent(a, b *fleetv1.Settings) bool {
	a, b = proto.CloneOf(a), proto.CloneOf(b)
	a.Epoch, b.Epoch = 0, 0
	for _, f := range slices.Concat(a.GetFiles(), b.GetFiles()) {
		f.Revision = 0
	}
	return proto.Equal(a, b)
}

// recoverFiles stores the files in a forgotten message that are later than this node's.
func (s *Store) recoverFiles(forgotten message.Message) error {
	members, _ := s.opt.Fleet.Roster()
	m, held := members.Member(forgotten.To), new(fleetv1.Settings)
	fleet, err := s.opt.Fleet.Owned()
	if err = cmp.Or(err, forgotten.Decode(held)); err != nil || m == nil || m.Invite != held.GetInvite() {
		return err
	}
	return s.opt.DB.Update(func(tx *db.Tx) error {
		all, err := s.readFiles(tx, fleet)
		if err != nil {
			return err
		}
		found := held.GetFiles()
		held.Invite = 0
		if sum, _ := all.sum(m); held.GetEpoch() == 0 && !proto.Equal(sum, held) { // edged 0.2 stored only the sum
			found = []*fleetv1.SettingsFile{{Target: strings.ToLower(m.Name), Revision: 1, Settings: held}}
		}
		for _, f := range found {
			if f.GetRevision() <= all[f.GetTarget()].GetRevision() {
				continue
			}
			var text []byte
			if proto.Size(f.GetSettings()) > 0 {
				if text, err = format(f.GetSettings()); err != nil {
					return err
				}
			}
			s.putFile(tx, append(fleet[:], f.GetTarget()...), f.GetRevision(), text)
			s.opt.Log.Warn("a member has later settings than this node's backup, and they are kept", "member", m.Name, "for", f.GetTarget())
		}
		return nil
	})
}
