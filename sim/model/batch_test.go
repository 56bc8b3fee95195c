package model

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/edged/edged/internal/manifest"
	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var batchHandled = newEffect("a consumer was given a whole batch")

// A batch is a folder that is sent as one, and perhaps again with more files.
type batch struct {
	folder  string
	target  target
	members []*file
	lists   map[*file][]*file // the members in each of its manifests
}

func (b *batch) nameAndRole(f *file) (name, role string) {
	if b.lists[f] != nil {
		return b.folder + manifest.Suffix, "manifest"
	}
	return b.folder + "/" + f.name, "member"
}

func (m *machine) sendBatch() {
	b := &batch{folder: fmt.Sprint("study", len(m.files)), target: m.chooseTarget(), lists: map[*file][]*file{}}
	m.batches = append(m.batches, b)
	m.submitBatch(b, 1+m.rng.IntN(3))
	if to := b.target.machines[0]; m.has["run a consumer"] && m.has["add to a batch"] && !to.removed && m.chance(0.5) {
		// A consumer may delete the first version before the folder grows.
		to.boot()
		time.Sleep(3 * time.Second)
		to.boot()
		to.runConsumer()
		m.boot()
		m.submitBatch(b, 1)
	}
}

func (m *machine) addToBatch() {
	if len(m.batches) > 0 {
		m.submitBatch(pick(m.world, m.batches...), 1)
	}
}

// submitBatch does what "send --batch" does, after some files were added to the folder.
func (m *machine) submitBatch(b *batch, added int) {
	accepted := true
	for _, f := range b.members {
		accepted = m.submitAgain(f) && accepted
	}
	for range added {
		f := m.newFile(b.target)
		f.batch, b.members = b, append(b.members, f)
		accepted = m.submit(f) && accepted
	}
	if !accepted {
		return
	}
	var entries []manifest.Entry
	for _, f := range b.members {
		name, _ := b.nameAndRole(f)
		entries = append(entries, manifest.Entry{Name: name, SHA256: sha256.Sum256(f.data)})
	}
	text, err := manifest.Format(entries)
	m.must(err)
	list := m.addFile("sha256", text, b.target)
	list.batch, b.lists[list] = b, slices.Clone(b.members)
	m.submit(list)
}

// members returns what must arrive before a manifest can, or nil for any other file.
func (t *transfer) members() (members []*transfer) {
	if t.batch == nil {
		return nil
	}
	for _, f := range t.batch.lists[t.file] {
		members = append(members, f.transferTo(t.to))
	}
	return members
}

// lacksMember reports whether a manifest may be refused, since a file of its batch need not arrive.
func (t *transfer) lacksMember() bool {
	return slices.ContainsFunc(t.members(), func(member *transfer) bool { return member.everDestroyed || member.everCancelled })
}

// isBroken reports whether a manifest's folder may have lost a file that no consumer of batches could hold on to.
// A batch whose sender was renamed may lie in two folders.
func (t *transfer) isBroken() bool {
	return slices.ContainsFunc(t.members(), func(member *transfer) bool {
		return member.takenByHand || member.deletedUnclaimed || member.everDestroyed || member.from.renames > 0
	})
}

// repeatRefusedBatches sends a folder whole, as a receiver asks that no longer has the files of its earlier version.
func (m *machine) repeatRefusedBatches(queue []*adminv1.Transfer) (repeated bool) {
	for _, s := range queue {
		i := slices.IndexFunc(m.transfers, func(t *transfer) bool { return t.from == m && t.members() != nil && t.is(s) })
		if i < 0 || s.Status != admin.Failed || m.transfers[i].sentWhole {
			continue
		}
		forgotten := func(member *transfer) bool {
			return (member.taken > 0 || m.renames > 0) && member.proofsLost > 0 || member.atPredecessor
		}
		if !strings.Contains(s.Error, "no longer has") && !slices.ContainsFunc(m.transfers[i].members(), forgotten) {
			continue
		}
		list := m.transfers[i]
		if m.renames > 0 && !list.to.hasRoster() {
			continue // or the batch might be split again
		}
		list.sentWhole = true
		m.must(errorOf(m.api.CancelTransfer(m.ctx, &adminv1.CancelTransferRequest{Id: s.Id})))
		for _, t := range append(list.members(), list) {
			t.repeated, t.resent = true, t.resent+1
			m.submitTo(t.file, []string{s.Peer}, true)
		}
		m.done.add("batches: sent whole, since a consumer had deleted an earlier version")
		repeated = true
	}
	return repeated
}

// checkBatch requires that the folder of a manifest holds all its files.
func (m *machine) checkBatch(list *transfer, a *adminv1.Arrival) {
	arrivals, err := m.arrivals(&adminv1.ListArrivalsRequest{MembersOf: a.Seq})
	if m.mustRead(err); err != nil {
		return
	}
	var present []*transfer
	for _, member := range arrivals {
		if !strings.HasPrefix(member.Path, filepath.Join(filepath.Dir(a.Path), list.batch.folder)+"/") {
			m.Fatalf("a consumer is given the batch %s, whose file %s lies elsewhere", a.Path, member.Path)
		}
		present = append(present, m.identify(member.Path))
	}
	for _, t := range list.members() {
		if !slices.Contains(present, t) {
			m.Fatalf("a consumer is given the batch %v without %v", list, t)
		}
	}
	m.done.saw(batchHandled)
}
