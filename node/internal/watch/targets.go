package watch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/outbox/target"
)

// Named returns what the folder's files are sent to, as it was given.
func (f Folder) Named() []string {
	named := slices.Clone(f.Targets)
	for _, id := range f.To {
		named = append(named, id.String())
	}
	return named
}

// recipients are the peers that a folder's targets stand for.
type recipients struct {
	target.Set
	// missing has a made-up ID for each target that stands for no peer just now,
	// so that files are kept for it.
	missing map[identity.ID]error
}

func (w *Watcher) resolve(f Folder) recipients {
	r := recipients{missing: map[identity.ID]error{}}
	for _, name := range f.Named() {
		ids, err := w.opt.Targets.Resolve(name)
		if err != nil {
			id, notID := identity.ParseID(name)
			if notID != nil {
				id = identity.ID(new(sha256.Sum256([]byte(name)))[:])
			}
			ids, r.missing[id] = []identity.ID{id}, err
		}
		r.Add(name, ids...)
	}
	return r
}

// standsFor reports whether a recipient is a transfer's peer, or the member of its any@GROUP that is chosen now.
func (f *folder) standsFor(recipient identity.ID, s outbox.Status) bool {
	return recipient == s.Peer || s.Via.ToAny() && f.recipients.Via[recipient] == s.Via
}

// recipientOf returns the recipient that stands for a transfer's peer, if there is one.
func (f *folder) recipientOf(s outbox.Status) (identity.ID, bool) {
	if slices.Contains(f.To, s.Peer) {
		return s.Peer, true
	}
	for _, peer := range f.To {
		if f.standsFor(peer, s) {
			return peer, true
		}
	}
	return identity.ID{}, false
}

// checkPeer says why nothing can be queued for a recipient, if that is so.
func (f *folder) checkPeer(peer identity.ID) error {
	if _, err := f.opt.Peers.Get(peer); err != nil {
		return cmp.Or(f.recipients.missing[peer], err)
	}
	return nil
}

// request returns the watch's settings for one file.
func (f *folder) request(name string, to []identity.ID) outbox.Request {
	return outbox.Request{
		Name: name, To: to, Via: f.recipients.Via, Quality: f.Quality,
		Priority: f.Priority, NewestFirst: f.NewestFirst, DeleteSource: f.Delete, Preview: f.Preview, Tags: f.Tags,
		PreviewSize: f.PreviewSize, SendChanged: f.SendChanged, Source: f.Path,
	}
}

// refusalOf returns why the queue did not take a file for one of its peers, or nil.
func refusalOf(s outbox.Status) error {
	if s.State == outbox.Failed && s.ID == "" {
		return errors.New(s.Err)
	}
	return nil
}

// followTargets starts a folder anew when its targets stand for other peers.
func (w *Watcher) followTargets(ctx context.Context) {
	for {
		changed := w.opt.Targets.Changed()
		w.mu.Lock()
		for path, f := range w.folders {
			if now := w.resolve(f.given); !slices.Equal(now.To, f.To) || len(now.missing) != len(f.recipients.missing) {
				f.stop()
				w.folders[path] = w.start(f.given, f.knownRoot.Load())
			}
		}
		w.queueOrphansLocked(ctx)
		w.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// follow brings the peers that a file is owed to up to date. Which one replaces
// which is not known, so all are asked. The queue skips those that have the file.
func (f *folder) follow(owed []identity.ID) []identity.ID {
	if slices.ContainsFunc(owed, func(id identity.ID) bool { return !slices.Contains(f.To, id) }) {
		return f.To
	}
	return owed
}

// An awaited is a job, and the peer that it was asked for. The queue may have moved it to another.
type awaited struct {
	*outbox.Job
	peer identity.ID
}
