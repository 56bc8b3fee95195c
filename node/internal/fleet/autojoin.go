package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/storage/db"
)

var (
	// joinBucket outlasts the membership. Only the board goes with a restore, which is how a node moves to another.
	joinBucket  = db.Vital("fleet tokens used") // by invitation
	boardBucket = db.Plain("fleet board")
	boardKey    = []byte("serial")

	errJoining = errors.New("the owner is being asked to enrol this node")
	errUsed    = errors.New("this node has joined with the token in join_token_file before, and has left; put a new one there, or remove the setting")
)

// These are the subjects of warnings.
const joinProblem, boardProblem, copyProblem = "joining", "board", "copy"

// A joining is how far a node is that joins by itself.
type joining struct {
	err     error
	hopeful bool // staying on may help
}

// autoJoin uses the token in join_token_file until the node is in a fleet, or ctx ends.
func (f *Fleet) autoJoin(ctx context.Context) {
	cfg := f.opt.Config
	defer f.joining.Store(nil)
	pause, logged := backoff.Backoff{First: cfg.RetryMin}, ""
	for began := time.Now(); ; {
		err := f.joinFromFile(ctx)
		if err == nil || f.member.Load() != nil {
			f.opt.Health.Clear(health.Fleet, joinProblem)
			return
		}
		if ctx.Err() != nil {
			return
		}
		// A modem may be slow to come up. An owner that is off, or says no, will be so for a while.
		permanent := errors.Is(err, ErrRefused) || errors.Is(err, ErrInvalid)
		noOwner, why := errors.Is(err, broker.ErrNoOwner), strings.TrimPrefix(err.Error(), ErrInvalid.Error()+": ")
		if noOwner {
			why = "the owner's edged is not connected to the broker; start it, and this node joins by itself"
		}
		state := &joining{errors.New("this node has yet to join its fleet: " + why), !permanent && !noOwner}
		if !state.hopeful || time.Since(began) > cfg.RetryMax {
			text, advice, _ := strings.Cut(state.err.Error(), "; ")
			f.opt.Health.Set(health.CannotJoin, joinProblem, text, advice)
			if text != logged {
				f.opt.Log.Warn("cannot join the fleet yet, and keeps trying", "err", why)
			}
			logged = text
		}
		f.joining.Store(state)
		if pause.Limit = cfg.RetryMax; errors.Is(err, ErrRefused) {
			pause.Limit *= 30 // a try costs kilobytes
		}
		select {
		case <-pause.Next():
		case <-f.joinNow:
		case <-ctx.Done():
			return
		}
	}
}

// joinFromFile reads the file anew for each try, so that its token can be replaced.
func (f *Fleet) joinFromFile(ctx context.Context) error {
	path := f.opt.Config.JoinTokenFile
	text, err := config.ReadText(path)
	if err != nil {
		return fmt.Errorf("%w: %w; put a token there that edged may read, or remove join_token_file", ErrInvalid, err)
	}
	t, err := parseToken(string(text))
	if err != nil {
		return err
	}
	var used bool
	if err := f.opt.DB.View(func(tx *db.Tx) error { used = tx.Get(joinBucket, inviteKey(t.invite)) != nil; return nil }); err != nil {
		return err
	}
	switch member := f.member.Load() != nil; {
	case member && !used:
		f.opt.Log.Warn("join_token_file has a new token, and this node is in a fleet already; to use it, run `edgectl fleet leave` and restart edged")
		return ErrInFleet
	case used && !member:
		return fmt.Errorf("%w: %w", ErrInvalid, errUsed)
	case !used:
		if err := f.Join(ctx, string(text)); err != nil {
			return err
		}
	}
	if err := os.Remove(path); err != nil && !used {
		f.opt.Log.Warn("joined the fleet, and cannot remove the token; withdraw it once all gateways have joined", "err", err)
	}
	return nil
}

// Joining returns why a node with a join_token_file is in no fleet yet, or nil, and whether staying on may change that.
func (f *Fleet) Joining() (hopeful bool, err error) {
	if j := f.joining.Load(); j != nil && f.member.Load() == nil {
		return j.hopeful, j.err
	}
	return false, nil
}

// checkBoard reports a card that joined by itself on another board. That is what an image made after joining looks like.
func (f *Fleet) checkBoard() error {
	var joinedOn []byte
	err := f.opt.DB.View(func(tx *db.Tx) error { joinedOn = tx.Get(boardBucket, boardKey); return nil })
	if f.opt.Config.JoinTokenFile != "" && f.member.Load() != nil && len(joinedOn) > 0 && f.opt.Board != "" && string(joinedOn) != f.opt.Board {
		f.opt.Health.Set(health.OtherBoard, boardProblem)
	} else {
		f.opt.Health.Clear(health.Fleet, boardProblem)
	}
	return err
}

// DismissCopies withdraws the reports that this card, or a member's, may have been copied.
func (f *Fleet) DismissCopies() error {
	f.opt.Health.Clear(health.Fleet, copyProblem)
	err := f.opt.DB.Update(func(tx *db.Tx) error { tx.Put(boardBucket, boardKey, []byte(f.opt.Board)); return nil })
	return errors.Join(err, f.checkBoard())
}

// A notYetError is ErrNoFleet, in the words of why the node has not joined.
type notYetError struct{ error }

func (notYetError) Is(target error) bool { return target == ErrNoFleet }
