// Package settings lets a fleet's owner set a member's watches, allowance and
// bandwidth. The owner stores a file for each name and group, and sends each
// member the sum of those that apply to it, as a small message.
package settings

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/node/internal/control/message"
	"github.com/edged/edged/node/internal/control/monitor"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/route/direct"
	"github.com/edged/edged/node/internal/watch"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	"github.com/edged/edged/storage/db"
)

// Topic is the settings' among the small messages.
const Topic message.Topic = "settings"

var (
	messageBucket = db.Vital("settings messages")
	stateBucket   = db.Vital("settings state")

	epochKey  = []byte("epoch")          // of the owner's database, when it last asked its members what they hold
	usableKey = []byte("last usable v1") // the last message that was within the limits, wrapped under this name
)

// Options are what a Store is made from. All must be set.
type Options struct {
	DB        *db.DB
	Health    *health.Tracker
	Links     *direct.Manager
	Allowance *allowance.Account
	Messages  *message.Service
	Fleet     *fleet.Fleet
	Outbox    *outbox.Outbox
	Watcher   *watch.Watcher
	Monitor   *monitor.Monitor
	Config    config.Config // the node's own
	LogLevel  *slog.LevelVar
	Log       *slog.Logger
}

// A Store holds the settings that a node has been given, and those that it gives. It is safe for concurrent use.
type Store struct {
	opt  Options
	self identity.ID
	box  *message.Box

	news  wake.Signal // there may be settings to send
	taken wake.Signal // there are new ones to apply

	applied atomic.Uint64 // the serial of the settings in force
	refusal error         // of some of them; belongs to Run
	// askedBefore says that an earlier run has asked the owner for the first ones.
	askedBefore bool

	mu       sync.Mutex
	reports  map[identity.ID]uint64 // the number of each member's report that was last compared
	withheld map[identity.ID]bool   // nothing new is sent until the member has said what it holds
}

// Open puts the stored settings into force.
func Open(opt Options) (s *Store, err error) {
	s = &Store{opt: opt, self: opt.DB.Identity().ID(), news: wake.New(), taken: wake.New(), reports: map[identity.ID]uint64{}, withheld: map[identity.ID]bool{}}
	s.box, err = opt.Messages.Open(message.Spec{
		Topic: Topic, Mode: message.Addressed, Bucket: messageBucket, Secret: true,
		Check:    func(m message.Message) error { _, err := s.decode(m); return err },
		Taken:    func(_, _ message.Message, _ time.Time) { s.taken.Raise() },
		Answered: func(identity.ID) { s.news.Raise() }, Forgotten: s.recoverFiles,
	})
	if err == nil {
		s.refusal = errors.New("none are in force yet") // so that the node's own are applied, if there are no others
		s.apply()
		members, _ := opt.Fleet.Roster()
		s.askedBefore = opt.Monitor.Told(members.Owner()).GetAwaitsSettings()
	}
	return s, err
}

// Unfinished returns why a flush that began at some time should wait for settings, or nil.
// A member that has none asks for them. The owner may be away, so they are waited
// for in that run alone, and not for long.
func (s *Store) Unfinished(began time.Time) error {
	members, _ := s.opt.Fleet.Roster()
	owner := members.Owner()
	held := s.box.Held(owner)
	switch _, err := s.decode(held); {
	case err == nil && held.Serial != s.applied.Load():
		return errors.New("the owner's settings are being applied")
	case err != nil && members.Active(s.self) && owner != s.self && !s.askedBefore && time.Since(began) < s.opt.Config.ProgressTimeout/3:
		s.opt.Monitor.AwaitSettings()
		return errors.New("the owner has yet to send this node's first settings")
	}
	return nil
}

// Run follows the roster and the owner's messages, until ctx ends.
func (s *Store) Run(ctx context.Context) error {
	pause := backoff.Backoff{First: s.opt.Config.RetryMin, Limit: s.opt.Config.RetryMax}
	for ctx.Err() == nil {
		_, roster := s.opt.Fleet.Roster()
		reports := s.opt.Monitor.Changed()
		s.apply()
		err := s.distribute()
		if err != nil {
			s.opt.Log.Warn("cannot send the members their settings", "err", err)
		}
		retry := pause.After(cmp.Or(err, s.refusal)) // what was in the way may go
		select {                                     // in a large fleet, reports never stop coming
		case <-time.After(s.opt.Config.RetryMin):
		case <-s.taken:
			continue
		case <-ctx.Done():
		}
		select {
		case <-roster:
		case <-reports:
		case <-s.news:
		case <-s.taken:
		case <-retry:
		case <-ctx.Done():
		}
	}
	return nil
}

// decode returns the settings in a message, if they are the owner's for this enrolment.
func (s *Store) decode(m message.Message) (*fleetv1.Settings, error) {
	members, _ := s.opt.Fleet.Roster()
	self, settings := members.Member(s.self), new(fleetv1.Settings)
	if self == nil || m.Signed == nil || m.From != members.Owner() {
		return nil, errors.New("only the fleet's owner can change this node's settings")
	}
	if err := m.Decode(settings); err != nil {
		return nil, err
	}
	if settings.GetInvite() != self.Invite {
		return nil, errors.New("the settings are from an earlier enrolment")
	}
	settings.Watches = slices.DeleteFunc(settings.Watches, isNodeMark)
	return settings, nil
}

// apply puts the owner's latest settings into force, or none if there are none.
func (s *Store) apply() {
	members, _ := s.opt.Fleet.Roster()
	held := s.box.Held(members.Owner())
	settings, err := s.decode(held)
	if err != nil {
		held, settings = message.Message{}, new(fleetv1.Settings)
	}
	applied := s.applied.Load()
	if held.Serial == applied && s.refusal == nil {
		return
	}
	refusal := checkLimits(settings)
	if refusal != nil {
		settings, refusal = s.lastUsable(members.Owner()), fmt.Errorf("%w, so the last ones stay in force", refusal)
	} else if held.Signed != nil {
		refusal = s.keepUsable(held)
	}
	refusal = cmp.Or(refusal, s.applyNode(settings))
	s.opt.Links.SetBandwidth(*cmp.Or(settings.BandwidthLimit, &s.opt.Config.BandwidthLimit))
	s.opt.Outbox.SetRetention(*cmp.Or(settings.OfferRetention, &s.opt.Config.OfferRetention))
	if day := cmp.Or(int(settings.GetAllowanceDay()), s.opt.Config.AllowanceDay); settings.Allowance != nil || applied != 0 && held.Serial != applied {
		s.opt.Allowance.SetFromAfar(*cmp.Or(settings.Allowance, &s.opt.Config.Allowance), day)
	} else {
		s.opt.Allowance.Set(s.opt.Config.Allowance, day)
	}
	var folders []watch.Folder
	for _, w := range settings.GetWatches() {
		f, err := folder(w)
		if refusal = cmp.Or(refusal, err); err == nil {
			folders = append(folders, f)
		}
	}
	if refusal = cmp.Or(refusal, s.opt.Watcher.SetManaged(folders)); refusal != nil {
		s.opt.Health.Set(health.SettingsRefused, "", refusal.Error())
	} else {
		s.opt.Health.Clear(health.Settings, "")
	}
	if held.Serial != applied {
		s.opt.Monitor.SetSettings(held.Serial)
	}
	s.refusal = refusal
	s.applied.Store(held.Serial)
}

// lastUsable returns the last settings that were within the limits, or empty ones.
func (s *Store) lastUsable(owner identity.ID) *fleetv1.Settings {
	m, _ := Topic.Parse(s.storedUsable(), owner, s.self) // decode refuses the zero Message
	settings, err := s.decode(m)
	if err != nil {
		return new(fleetv1.Settings)
	}
	return settings
}

func (s *Store) storedUsable() (signed []byte) {
	_ = s.opt.DB.View(func(tx *db.Tx) (err error) { // there may be none
		signed, err = s.opt.DB.StoreKey().Unwrap(string(usableKey), tx.Get(stateBucket, usableKey))
		return err
	})
	return signed
}

func (s *Store) keepUsable(m message.Message) error {
	if bytes.Equal(s.storedUsable(), m.Signed) {
		return nil
	}
	return s.opt.DB.Update(func(tx *db.Tx) error {
		tx.Put(stateBucket, usableKey, s.opt.DB.StoreKey().Wrap(string(usableKey), m.Signed))
		return nil
	})
}
