package delivery

import (
	"path/filepath"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/references"
)

func (x *Exchange) openReferences(folder string, budget *codec.Budget) *references.Store {
	s := references.Open(references.Options{
		DB: x.opt.DB, Folder: filepath.Join("references", folder), Budget: budget, Limit: x.opt.Config.ReferenceLimit, Log: x.opt.Log,
	})
	for _, peer := range s.Peers() {
		if !x.keepsReferences(peer) { // a crash came between the change and the deletion
			s.DropPeer(peer)
		}
	}
	return s
}

func (x *Exchange) keepsReferences(peer identity.ID) bool {
	p, err := x.opt.Peers.Get(peer)
	return err == nil && !p.NoReferences
}

// putReference keeps none for a peer that was removed while its file was being coded.
func (x *Exchange) putReference(s *references.Store, key references.Key, ref *codec.Reference, isCurrent bool) {
	if s.Put(key, ref, isCurrent); !x.keepsReferences(key.Peer) {
		s.DropPeer(key.Peer)
	}
}

// DropReferences deletes what has been learnt from a peer's files, and from ours to it.
func (x *Exchange) DropReferences(peer identity.ID) {
	x.sent.DropPeer(peer)
	x.received.DropPeer(peer)
}

// SaveReferences writes those that are only in memory, as before the program ends.
func (x *Exchange) SaveReferences() {
	x.sent.Save()
	x.received.Save()
}

// SyncReferences is SaveReferences for a machine whose power may be cut next.
func (x *Exchange) SyncReferences() {
	x.sent.Sync()
	x.received.Sync()
}

// SaveReferencesFrom writes what has been learnt from a peer that is about to sleep.
func (x *Exchange) SaveReferencesFrom(peer identity.ID) { x.received.SavePeer(peer) }
