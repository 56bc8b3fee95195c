package remote

import (
	"context"
	"errors"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/control/message"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	"github.com/edged/edged/storage/db"
)

// These bound all the replies in one message. A gateway's must fit in a check-in of a spent allowance.
const (
	gatewayRoom = 20 << 10
	ownerRoom   = 110 << 10
	leastRoom   = 512 // for one command
)

// The reasons for which a command has no replies.
const (
	switchedOff = "it takes no commands: set remote_admin = true in its edged.toml"
	notAnAdmin  = "this node is not an admin; the owner can make it one with `edgectl fleet set NAME --admin`"
	putBack     = "its data folder was put back, repaired or copied since the desk last heard from it, so it has not run the command now; give it again"
	overtaken   = "it has had a later command, so it has not run this one now; give it again if it is still needed"
	interrupted = "it was stopped while it ran the command, which may have taken effect; look, and give it again if need be"
)

// Incarnation returns what the owner must name in a command, or 0 if this node takes none from it.
func (s *Service) Incarnation() uint32 {
	members, _ := s.opt.Fleet.Roster()
	life, _ := s.lifeFor(members.Owner())
	return life.GetIncarnation()
}

// lifeFor returns this node's life if it takes a desk's commands, and else why it does not.
func (s *Service) lifeFor(desk identity.ID) (life *fleetv1.Life, refusal string) {
	members, _ := s.opt.Fleet.Roster()
	switch owner := members.Owner(); {
	case s.opt.Execute == nil, !members.Active(s.self):
		return nil, "it takes no commands"
	case s.self == owner && (!members.Active(desk) || !members.Member(desk).Admin):
		return nil, notAnAdmin
	case s.self != owner && (desk != owner || !s.opt.Config.RemoteAdmin):
		return nil, switchedOff
	}
	mixed := s.incarnation ^ members.Member(s.self).Invite
	return &fleetv1.Life{Incarnation: max(1, uint32(mixed>>32)^uint32(mixed)), Run: s.opt.DB.Run()}, ""
}

func (s *Service) takeCommands(m message.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.due[m.From] = m.Serial
	s.news.Raise()
}

// Answering reports whether a command has come whose answer no route has been offered yet.
func (s *Service) Answering() bool {
	s.mu.Lock()
	due := len(s.due) > 0 && !s.failing
	s.mu.Unlock()
	return due || slices.ContainsFunc(s.commands.All(), func(m message.Message) bool { return s.opt.Messages.Sending(m.From) })
}

func (s *Service) answerAll(ctx context.Context) (err error) {
	s.mu.Lock()
	due := maps.Clone(s.due)
	s.mu.Unlock()
	for desk, serial := range due {
		failure := s.answer(ctx, s.commands.Held(desk))
		err = errors.Join(err, failure)
		s.mu.Lock()
		if failure == nil && s.due[desk] == serial {
			delete(s.due, desk)
		}
		s.failing = err != nil
		s.mu.Unlock()
	}
	return err
}

// answer runs those commands of a message that are new, and answers all of them.
func (s *Service) answer(ctx context.Context, m message.Message) error {
	if m.Signed == nil { // its desk has been removed
		return nil
	}
	asked, out := decodeCommands(m), new(fleetv1.Answers)
	err := s.opt.DB.View(func(tx *db.Tx) error { return s.unwrap(tx.Get(ranBucket, m.From[:]), out) })
	if err != nil {
		return err
	}
	out.Asked, out.Report = m.Serial, asked.GetReport()
	out.Answers = slices.DeleteFunc(out.Answers, func(a *fleetv1.Answer) bool { return find(asked.GetCommands(), a.GetNumber()) == nil })
	for _, c := range asked.GetCommands() {
		if ctx.Err() != nil {
			return nil // the next start goes on
		}
		if find(out.Answers, c.GetNumber()) == nil {
			if err := s.run(ctx, m.From, c, out); err != nil {
				return err
			}
		}
	}
	out.Life, _ = s.lifeFor(m.From)
	return s.answers.SendAtLeast(m.Serial, m.From, out)
}

// run adds the answer to a command to out, and has that stored with the next commit.
func (s *Service) run(ctx context.Context, desk identity.ID, c *fleetv1.Command, out *fleetv1.Answers) error {
	life, refusal := s.lifeFor(desk)
	switch {
	case refusal != "":
	case c.GetNumber() <= out.Last:
		refusal = overtaken
	case c.GetLife() == nil:
		return nil // the desk sends it again, with the life that it is told
	case c.GetLife().GetIncarnation() != life.Incarnation || c.GetLife().GetRun() > life.Run:
		refusal = putBack // and Last may have gone back with it
	}
	room := s.room(out.Answers)
	answer := &fleetv1.Answer{Number: c.GetNumber(), Refusal: refusal}
	out.Answers, out.Last = append(out.Answers, answer), max(out.Last, c.GetNumber())
	defer func() { s.opt.DB.PutLater(ranBucket, desk[:], s.wrap(out)) }()
	if refusal != "" {
		return nil
	}
	// The command counts as run before it is, so that no kill can have it run twice.
	answer.Refusal = interrupted
	s.opt.DB.PutLater(ranBucket, desk[:], s.wrap(out))
	if err := s.opt.DB.Sync(); err != nil {
		return err
	}
	s.opt.Log.Info("running a command from afar", "desk", desk.Short())
	answer.Replies, answer.Refusal = s.opt.Execute(ctx, desk, c.GetCalls(), room), ""
	return nil
}

// room returns how many bytes the replies to the next command may take. It leaves some for those that may follow.
func (s *Service) room(earlier []*fleetv1.Answer) int {
	total := gatewayRoom
	if members, _ := s.opt.Fleet.Roster(); members.Owner() == s.self {
		total = ownerRoom
	}
	left := total - leastRoom*(MaxWaiting-1-len(earlier))
	for _, a := range earlier {
		left -= len(a.GetReplies())
	}
	return max(leastRoom, min(left, total*2/3))
}

// find returns the command or the answer with a number, or nil.
func find[T interface{ GetNumber() uint64 }](list []T, number uint64) (none T) {
	if i := slices.IndexFunc(list, func(item T) bool { return item.GetNumber() == number }); i >= 0 {
		return list[i]
	}
	return none
}

// Commands and answers may hold a camera's password or a token, so they are stored like keys.
const wrapLabel = "stored command v1"

func (s *Service) wrap(record proto.Message) []byte {
	plain, _ := proto.Marshal(record) // its strings are this package's, or came through protobuf
	return s.opt.DB.StoreKey().Wrap(wrapLabel, plain)
}

// unwrap leaves record empty if nothing is stored.
func (s *Service) unwrap(wrapped []byte, record proto.Message) error {
	if wrapped == nil {
		return nil
	}
	plain, err := s.opt.DB.StoreKey().Unwrap(wrapLabel, wrapped)
	return errors.Join(err, proto.Unmarshal(plain, record))
}
