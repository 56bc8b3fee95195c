// Package bill keeps, on a fleet's owner, what each member has delivered and what its
// allowance has counted, month by month. It is made from the totals in health reports.
package bill

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/fleet/roster"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

// keptFormer is how many gateways that were removed keep their accounts, unless the fleet has more members.
const keptFormer = 1000

// bucket holds each account under the fleet's ID and the gateway's.
var bucket = db.Kept("bill v1")

// Options are what a Book is made from. All must be set.
type Options struct {
	DB     *db.DB
	Fleet  *fleet.Fleet
	Report func(identity.ID) *peerv1.Health // the latest, or nil
	Now    func() time.Time
	Log    *slog.Logger
}

// A Book is safe for concurrent use.
type Book struct{ opt Options }

// Open enters the reports that were stored just before a kill.
func Open(opt Options) *Book {
	b := &Book{opt}
	members, _ := opt.Fleet.Roster()
	b.update(func(tx *db.Tx, fleet identity.ID) (err error) {
		for m := range members.Members() {
			err = cmp.Or(err, b.enter(tx, fleet, m, opt.Now(), false))
		}
		return cmp.Or(err, prune(tx, fleet, members, keptFormer))
	})
	return b
}

// Take enters a member's latest report, which came at some time.
func (b *Book) Take(from identity.ID, at time.Time) {
	members, _ := b.opt.Fleet.Roster()
	if m := members.Member(from); m != nil {
		b.update(func(tx *db.Tx, fleet identity.ID) error {
			known := tx.Get(bucket, slices.Concat(fleet[:], from[:])) != nil
			if err := b.enter(tx, fleet, m, at, true); err != nil || known {
				return err
			}
			return prune(tx, fleet, members, keptFormer)
		})
	}
}

// update does nothing but on an owner. After a failure, the next report makes up for it.
func (b *Book) update(change func(tx *db.Tx, fleet identity.ID) error) {
	fleet, err := b.opt.Fleet.Owned()
	if err != nil {
		return
	}
	if err := b.opt.DB.Update(func(tx *db.Tx) error { return change(tx, fleet) }); err != nil {
		b.opt.Log.Warn("cannot add a report to the bill", "err", err)
	}
}

// enter reads the report within the commit, so two that come at once cannot change places.
func (b *Book) enter(tx *db.Tx, fleet identity.ID, m *roster.Member, at time.Time, isNew bool) error {
	if m.Owner {
		return nil
	}
	key, report := slices.Concat(fleet[:], m.ID[:]), b.opt.Report(m.ID)
	a, err := parse(tx.Get(bucket, key))
	if err != nil || report == nil || !isNew && len(a.Lines) > 0 && report.GetNumber() == a.Number {
		return err
	}
	a.take(cmp.Or(m.Name, m.FormerName), m.Invite, report, at.In(b.opt.Now().Location()))
	a.Order = tx.NextSequence(bucket)
	value, err := json.Marshal(a)
	if err == nil {
		tx.Put(bucket, key, value)
	}
	return err
}

func parse(stored []byte) (a account, err error) {
	if stored != nil {
		err = json.Unmarshal(stored, &a)
	}
	return a, err
}

// prune drops the accounts of former members, from the one that was heard longest ago.
func prune(tx *db.Tx, fleet identity.ID, members *roster.Roster, keep int) error {
	former, present := map[uint64][]byte{}, 0
	for key, value := range tx.Scan(bucket, fleet[:]) {
		if m := members.Member(identity.ID(key[len(fleet):])); m != nil && !m.Removed() {
			present++
			continue
		}
		a, err := parse(value)
		if err != nil {
			return err
		}
		former[a.Order] = slices.Clone(key)
	}
	for _, order := range slices.Sorted(maps.Keys(former))[:max(0, len(former)-max(keep, present))] {
		tx.Delete(bucket, former[order])
	}
	return nil
}

// Lines returns the bill, the latest month first. The gateways that have had one name share its lines.
// A month picks some of them, and so does a target: a name, a member's ID or an "@group".
func (b *Book) Lines(target, month string) ([]Line, error) {
	owned, err := b.opt.Fleet.Owned()
	if err != nil {
		return nil, err
	}
	type place struct {
		name  string
		month allowance.Month
	}
	members, _ := b.opt.Fleet.Roster()
	names, known := namesOf(members, target)
	lines := map[place]Line{}
	for record, err := range b.opt.DB.Records(bucket, db.WithPrefix(owned[:])) {
		a, parseErr := parse(record.Value)
		if err = cmp.Or(err, parseErr); err != nil {
			return nil, fmt.Errorf("reading the bill: %w", err)
		}
		if m := members.Member(identity.ID(record.Key[len(owned):])); m != nil {
			a.rename(cmp.Or(m.Name, m.FormerName), m.Invite)
		}
		for _, l := range a.Lines {
			picked := target == "" || names[strings.ToLower(l.Name)]
			if known = known || picked; !picked || month != "" && month != l.Month.String() {
				continue
			}
			if l.Month >= a.Month {
				l.Notes |= InProgress
			}
			at := place{strings.ToLower(l.Name), l.Month}
			other := lines[at]
			if other.AsOf.After(l.AsOf) {
				l, other = other, l
			}
			// The later gateway says whether the month is over.
			l.Figures, l.Notes = l.with(other.Figures, sum), l.Notes|other.Notes&^InProgress
			lines[at] = l
		}
	}
	if !known {
		return nil, fmt.Errorf("%q is %w, and has no bill; see `edgectl fleet list`", target, fleet.ErrUnknown)
	}
	return slices.SortedFunc(maps.Values(lines), func(a, b Line) int {
		return cmp.Or(cmp.Compare(b.Month, a.Month), strings.Compare(a.Name, b.Name))
	}), nil
}

// namesOf returns the names, in lower case, that a target stands for, and whether the roster knows it.
func namesOf(members *roster.Roster, target string) (names map[string]bool, known bool) {
	names = map[string]bool{strings.ToLower(target): true} // which may be a former member's
	group, isGroup := strings.CutPrefix(target, "@")
	found := members.Find(target)
	for m := range members.Members() {
		if m == found || isGroup && slices.Contains(m.Groups, group) {
			names[strings.ToLower(m.Name)], known = true, true
		}
	}
	return names, known || target == ""
}
