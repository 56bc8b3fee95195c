package remote

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/control/message"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/fleet/roster"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	"github.com/edged/edged/storage/db"
)

const (
	// kept is how many commands a desk remembers for each node.
	kept = 10
	// The calls that wait for a gateway must fit in a check-in too. Those for the owner may hold files of settings.
	gatewayCalls, ownerCalls = 8 << 10, 100 << 10
)

// A Record is a command for one node, with its answer if that has come.
type Record struct {
	*fleetv1.Asked
	ID uint64 // the same for all of a group
	On identity.ID
}

func (r Record) key() []byte { return binary.BigEndian.AppendUint64(r.On[:], r.ID) }

func (r Record) answered() bool { return r.GetAnswer() != nil }

// Ask stores a command for a member or an "@group", and returns its ID. If the same
// command is the latest and still waits wherever it can run, it returns that one's.
func (s *Service) Ask(target string, words []string, calls []byte) (id uint64, err error) {
	targets, err := s.resolve(target)
	if err != nil {
		return 0, err
	}
	s.asking.Lock()
	defer s.asking.Unlock()
	var fresh, old []Record
	var same []uint64 // for each node, the ID of the same command, or 0
	for _, to := range targets {
		records, err := s.records(to[:])
		if err != nil {
			return 0, err
		}
		r := s.newRecord(to, records, words, calls)
		fresh = append(fresh, r)
		if n := len(records) - 1; n >= 0 && bytes.Equal(records[n].GetCommand().GetCalls(), calls) && (!records[n].answered() || r.answered()) {
			same = append(same, records[n].ID)
			if !records[n].answered() {
				id = records[n].ID
			}
		} else {
			same = append(same, 0)
		}
		excess := max(0, len(records)+1-kept)
		old = append(old, slices.DeleteFunc(records, func(r Record) bool { return !r.answered() })[:excess]...)
	}
	if id == 0 || slices.ContainsFunc(same, func(other uint64) bool { return other != id }) {
		err = s.opt.DB.Update(func(tx *db.Tx) error {
			id = tx.NextSequence(askedBucket)
			for _, r := range old {
				tx.Delete(askedBucket, r.key())
			}
			for _, r := range fresh {
				r.ID = id
				tx.Put(askedBucket, r.key(), s.wrap(r.Asked))
			}
			return nil
		})
	}
	if err != nil {
		return 0, err
	}
	s.opt.Fleet.Hurry()
	for _, to := range targets {
		if s.settleLocked(to, true) != nil {
			s.news.Raise() // the command is stored, and Run tries again
		}
	}
	return id, nil
}

// resolve returns the members that a target stands for, if this node may command them.
func (s *Service) resolve(target string) (ids []identity.ID, err error) {
	members, _ := s.opt.Fleet.Roster()
	self, named := members.Member(s.self), members.Find(target)
	group, isGroup := strings.CutPrefix(target, "@")
	switch {
	case self == nil:
		return nil, fleet.ErrNoFleet
	case !self.Owner && !self.Admin:
		return nil, fmt.Errorf("%w: only the fleet's owner runs commands on members, and only its admins on the owner", ErrNotAllowed)
	case named == self:
		return nil, fmt.Errorf("%w: %s is this node; leave out --on", ErrNotAllowed, named.Name)
	case !self.Owner && (named == nil || !named.Owner):
		return nil, fmt.Errorf("%w: an admin runs commands only on the fleet's owner, which is %s", ErrNotAllowed, members.Member(members.Owner()).Name)
	case named != nil && named.Revoked:
		return nil, fmt.Errorf("%w: %s is revoked", ErrNotAllowed, named.Name)
	}
	for m := range members.Members() {
		if m == named || isGroup && m != self && !m.Revoked && slices.Contains(m.Groups, group) {
			ids = append(ids, m.ID)
		}
	}
	if len(ids) == 0 {
		return nil, fmt.Errorf("%q is %w; give another member's name or @GROUP, as `edgectl fleet list` shows them", target, fleet.ErrUnknown)
	}
	return ids, nil
}

// newRecord makes the next command for a node. One that cannot be sent has its answer at once.
func (s *Service) newRecord(to identity.ID, earlier []Record, words []string, calls []byte) Record {
	// A restore may have lost numbers that the node has seen. The clock is beyond them,
	// and if it is wrong, chance keeps this command from being given another's answer.
	now := s.opt.Now()
	number := max(decodeAnswers(s.answers.Held(to)).GetLast(), uint64(max(0, now.UnixNano())))
	count, size := 1, len(calls)
	for _, r := range earlier {
		number = max(number, r.GetCommand().GetNumber())
		if !r.answered() {
			count, size = count+1, size+len(r.GetCommand().GetCalls())
		}
	}
	life, _ := s.lifeOf(to)
	command := &fleetv1.Command{Number: number + 1 + rand.Uint64N(1<<20), Life: life, Calls: calls}
	members, _ := s.opt.Fleet.Roster()
	toGateway, report, refusal := to != members.Owner(), s.opt.Report(to), ""
	switch {
	case toGateway && report == nil:
		refusal = "it has never reported, so it is not known to take commands"
	case toGateway && life == nil:
		refusal = fmt.Sprintf("it takes no commands: that needs remote_admin = true in its edged.toml, and edged 0.3 or later (it last reported %.40s)", report.GetVersion())
	case count > MaxWaiting:
		refusal = fmt.Sprintf("%d commands wait for it already; `edgectl answers` lists them", MaxWaiting)
	case size > ownerCalls || toGateway && size > gatewayCalls:
		refusal = "the command is too large, with those that wait for it already"
	}
	r := Record{Asked: &fleetv1.Asked{Command: command, Words: words, Time: now.Unix()}, On: to}
	if refusal != "" {
		r.Answer = &fleetv1.Answer{Refusal: refusal}
	}
	return r
}

// lifeOf returns a node's life as this desk last heard of it, or nil, and the number of its latest report.
func (s *Service) lifeOf(id identity.ID) (*fleetv1.Life, uint64) {
	members, _ := s.opt.Fleet.Roster()
	report, held := s.opt.Report(id), s.answers.Held(id)
	answers := decodeAnswers(held)
	switch {
	case id == members.Owner() || held.Signed != nil && answers.GetReport() == report.GetNumber():
		return answers.GetLife(), report.GetNumber()
	case report.GetIncarnation() == 0:
		return nil, report.GetNumber()
	}
	life := &fleetv1.Life{Incarnation: report.GetIncarnation(), Run: report.GetRun()}
	if answered := answers.GetLife(); answered.GetIncarnation() == life.Incarnation { // the report may have been overtaken
		life.Run = max(life.Run, answered.GetRun())
	}
	return life, report.GetNumber()
}

func (s *Service) takeAnswers(m message.Message) {
	s.asking.Lock()
	defer s.asking.Unlock()
	if s.settleLocked(m.From, false) != nil {
		s.news.Raise() // Run tries again
	}
}

// settleLocked stores the answers that have come from a node, and sends it the commands that it
// lacks. With remind, it also asks again for those that the node has confirmed and not answered:
// either end may have been put back since.
func (s *Service) settleLocked(to identity.ID, remind bool) error {
	records, err := s.records(to[:])
	if err != nil {
		return err
	}
	answers, sent := decodeAnswers(s.answers.Held(to)), decodeCommands(s.commands.Sent(to))
	life, report := s.lifeOf(to)
	next, news := &fleetv1.Commands{Report: report}, remind && s.commands.Confirmed(to)
	var changed []Record
	for _, r := range slices.DeleteFunc(records, Record.answered) {
		c := r.GetCommand()
		r.Answer = find(answers.GetAnswers(), c.GetNumber())
		// A life is never replaced: the command may have run in the one that it names.
		if r.answered() || c.Life == nil && life != nil {
			c.Life = cmp.Or(c.Life, life)
			changed = append(changed, r)
		}
		if !r.answered() {
			next.Commands = append(next.Commands, c)
			news = news || !proto.Equal(c, find(sent.GetCommands(), c.GetNumber()))
		}
	}
	if len(changed) > 0 {
		err = s.opt.DB.Update(func(tx *db.Tx) error {
			for _, r := range changed {
				tx.Put(askedBucket, r.key(), s.wrap(r.Asked))
			}
			return nil
		})
	}
	if err != nil || !news || len(next.Commands) == 0 {
		return err
	}
	return s.commands.SendAtLeast(next.Commands[len(next.Commands)-1].GetNumber(), to, next)
}

// review does what a failure or a restart has left undone, and forgets the nodes that have been removed.
func (s *Service) review(remind bool) error {
	members, _ := s.opt.Fleet.Roster()
	known := func(id identity.ID) bool { m := members.Member(id); return m != nil && !m.Removed() }
	s.asking.Lock()
	defer s.asking.Unlock()
	var errs []error
	var last identity.ID
	for stored, err := range s.opt.DB.Records(askedBucket, db.Keys{}) {
		if err != nil {
			return err
		}
		switch id := identity.ID(stored.Key); {
		case !known(id):
			errs = append(errs, s.opt.DB.Update(func(tx *db.Tx) error { tx.Delete(askedBucket, stored.Key); return nil }))
		case id != last:
			errs, last = append(errs, s.settleLocked(id, remind)), id
		}
	}
	return errors.Join(append(errs, s.commands.Prune(known), s.answers.Prune(known))...)
}

// records returns the stored commands whose keys have a prefix, by node and then oldest first.
func (s *Service) records(prefix []byte) (list []Record, err error) {
	err = s.opt.DB.View(func(tx *db.Tx) error {
		for key, value := range tx.Scan(askedBucket, prefix) {
			r := Record{new(fleetv1.Asked), binary.BigEndian.Uint64(key[len(identity.ID{}):]), identity.ID(key)}
			if err := s.unwrap(value, r.Asked); err != nil {
				return err
			}
			list = append(list, r)
		}
		return nil
	})
	return list, err
}

// Records returns the stored commands for a member, oldest first. With an ID, it returns only that one.
func (s *Service) Records(m *roster.Member, id uint64) ([]Record, error) {
	if id != 0 {
		return s.records(Record{ID: id, On: m.ID}.key())
	}
	return s.records(m.ID[:])
}
