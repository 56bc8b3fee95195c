// Package remote runs commands on other members of a fleet. A desk sends a node all the
// commands that wait for it as one small message, and the node answers with another.
// What a command does is up to Options.Execute: here it is bytes.
package remote

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/node/internal/control/message"
	"github.com/edged/edged/node/internal/fleet"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

// The topics among the small messages.
const (
	CommandsTopic message.Topic = "commands"
	AnswersTopic  message.Topic = "answers"
)

// MaxWaiting is how many commands may wait for one node.
const MaxWaiting = 8

// A restore empties these, and a repair may cost any record. Both change the node's incarnation.
var (
	commandsBucket = db.Plain("command messages")
	answersBucket  = db.Plain("answer messages")
	ranBucket      = db.Plain("commands run v1")   // an Answers under each desk's ID
	askedBucket    = db.Plain("commands asked v1") // an Asked under each node's ID and the command's
)

// ErrNotAllowed says that one node may not run a command on another.
var ErrNotAllowed = errors.New("not allowed")

// Options are what a Service is made from. All but Execute must be set.
type Options struct {
	DB       *db.DB
	Messages *message.Service
	Fleet    *fleet.Fleet
	Config   config.Config
	Now      func() time.Time
	Log      *slog.Logger

	Report func(identity.ID) *peerv1.Health // a member's latest, or nil
	// Execute runs a command, and returns about room bytes at most.
	Execute func(ctx context.Context, from identity.ID, calls []byte, room int) []byte
}

// A Service is both ends: it asks, and it answers. It is safe for concurrent use.
type Service struct {
	opt               Options
	self              identity.ID
	incarnation       uint64 // the database's
	commands, answers *message.Box

	news wake.Signal // there are commands to run, or a failure to make up for

	asking sync.Mutex // held from reading askedBucket until the commands in it are sent

	mu      sync.Mutex
	due     map[identity.ID]uint64 // the serial of each desk's message that has no answer yet
	failing bool                   // the answers cannot be stored
}

// Open reads the stored messages. No command runs before Run.
func Open(opt Options) (s *Service, err error) {
	s = &Service{opt: opt, self: opt.DB.Identity().ID(), news: wake.New(), due: map[identity.ID]uint64{}}
	if s.incarnation, err = opt.DB.Incarnation(); err != nil {
		return nil, err
	}
	s.commands, err = opt.Messages.Open(message.Spec{
		Topic: CommandsTopic, Mode: message.Addressed, Bucket: commandsBucket, Secret: true,
		Check: s.checkCommands, Taken: func(_, m message.Message, _ time.Time) { s.takeCommands(m) },
	})
	if err != nil {
		return nil, err
	}
	s.answers, err = opt.Messages.Open(message.Spec{
		Topic: AnswersTopic, Mode: message.Addressed, Bucket: answersBucket, Secret: true,
		Check: s.checkAnswers, Taken: func(_, m message.Message, _ time.Time) { s.takeAnswers(m) },
	})
	if err != nil {
		return nil, err
	}
	for _, m := range s.commands.All() {
		if decodeAnswers(s.answers.Sent(m.From)).GetAsked() != m.Serial {
			s.takeCommands(m)
		}
	}
	return s, nil
}

// Run answers commands, and sees that this node's own are answered, until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	pause := backoff.Backoff{First: s.opt.Config.RetryMin, Limit: s.opt.Config.RetryMax}
	heartbeat := time.NewTicker(s.opt.Config.Heartbeat)
	defer heartbeat.Stop()
	for remind := true; ctx.Err() == nil; {
		err := errors.Join(s.answerAll(ctx), s.review(remind))
		if err != nil {
			s.opt.Log.Warn("cannot store a command or its answer yet", "err", err)
		}
		remind = false
		select {
		case <-s.news:
		case <-pause.After(err):
		case <-heartbeat.C:
			remind = true
		case <-ctx.Done():
		}
	}
	return nil
}

// checkSigner passes only messages between the owner and a member in good standing.
func (s *Service) checkSigner(m message.Message) error {
	members, _ := s.opt.Fleet.Roster()
	if owner := members.Owner(); !members.Active(m.From) || m.From != owner && s.self != owner {
		return errors.New("only the fleet's owner can run commands on this node")
	}
	return nil
}

func (s *Service) checkCommands(m message.Message) error {
	asked := new(fleetv1.Commands)
	if err := m.Decode(asked); err != nil || len(asked.GetCommands()) > MaxWaiting {
		return message.ErrMalformed
	}
	return s.checkSigner(m)
}

func (s *Service) checkAnswers(m message.Message) error {
	return errors.Join(s.checkSigner(m), m.Decode(new(fleetv1.Answers)))
}

func decodeAnswers(m message.Message) *fleetv1.Answers {
	answers := new(fleetv1.Answers)
	_ = m.Decode(answers) // as it did when it was taken
	return answers
}

func decodeCommands(m message.Message) *fleetv1.Commands {
	commands := new(fleetv1.Commands)
	_ = m.Decode(commands) // as it did when it was taken
	return commands
}
