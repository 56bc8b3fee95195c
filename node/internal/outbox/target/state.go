package target

import (
	"bytes"
	"encoding/json"
	"maps"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
)

var (
	membersBucket = db.Vital("target members")
	runningBucket = db.Plain("target state")

	membersKey, choicesKey, marksKey = []byte("members v1"), []byte("choices v1"), []byte("marks v1")
)

type state struct {
	Members map[identity.ID]member // those that this node may send to, or once might
	Choices map[string]choice      // by group
	Marks   map[identity.ID]mark   // of the peers that files wait for
}

// A member is what the roster said when the queue last followed it.
type member struct {
	Name   string `json:"name"`
	Invite uint64 `json:"invite"`
	Groups string `json:"groups"`
	Denied bool   `json:"denied,omitzero"` // no rule let this node send to it
}

// A choice is the member that a group's files go to, where any will do.
type choice struct {
	Peer identity.ID `json:"peer"`
	// Trials counts the members that have been tried on the off chance since one
	// was known to work. Files is how many Peer had taken before its own trial.
	Trials uint  `json:"trials,omitzero"`
	Files  int64 `json:"files,omitzero"`
}

// A mark is when a peer last made progress.
type mark struct {
	Files int64  `json:"files"` // that it had taken by then
	Run   uint64 `json:"run"`
}

type part struct {
	bucket db.Bucket
	key    []byte
	value  any
}

func (s *state) parts() []part {
	return []part{{membersBucket, membersKey, &s.Members}, {runningBucket, choicesKey, &s.Choices}, {runningBucket, marksKey, &s.Marks}}
}

func (r *Resolver) load() error {
	r.state = state{map[identity.ID]member{}, map[string]choice{}, map[identity.ID]mark{}}
	return r.opt.DB.View(func(tx *db.Tx) error {
		for i, p := range r.state.parts() {
			if r.saved[i] = tx.Get(p.bucket, p.key); r.saved[i] == nil {
				r.saved[i] = []byte("{}")
			}
			if err := json.Unmarshal(r.saved[i], p.value); err != nil {
				return err
			}
		}
		return nil
	})
}

// save stores the parts that have changed.
func (r *Resolver) save() error {
	for i, p := range r.state.parts() {
		r.mu.Lock()
		record, err := json.Marshal(p.value)
		r.mu.Unlock()
		switch {
		case err != nil, bytes.Equal(record, r.saved[i]):
		case bytes.Equal(p.key, marksKey): // which change at every wake, and whose loss only puts a failover off
			r.opt.DB.PutLater(p.bucket, p.key, record)
		default:
			err = r.opt.DB.Update(func(tx *db.Tx) error { tx.Put(p.bucket, p.key, record); return nil })
		}
		if err != nil {
			return err
		}
		r.saved[i] = record
	}
	return nil
}

func (r *Resolver) choices() map[string]choice {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.state.Choices)
}

func (r *Resolver) setChoice(group string, c choice) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state.Choices[group] = c
}
