package roster_test

import (
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/fleet/roster"
)

var owner = identity.FromSeed([32]byte{1})

func with(r *roster.Roster, records ...roster.Record) (*roster.Roster, bool) {
	return r.With(slices.Values(records))
}

// Whichever records a broker shows, in whichever order and however often, a
// reader is only ever at one of the owner's rosters, and never goes back.
func TestOnlyTheOwnersRostersAreWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		history := []*roster.Roster{new(roster.Roster)}
		var records []roster.Record
		for _, subject := range rapid.SliceOfN(rapid.ByteRange(0, 4), 1, 10).Draw(t, "changes") {
			rec := roster.Record{Member: &roster.Member{ID: identity.ID{subject}}}
			if subject == 0 {
				rec = roster.Record{Policy: new(roster.Policy)}
			}
			last := history[len(history)-1]
			rec, err := last.Sign(owner, rec)
			next, whole := with(last, rec)
			if err != nil || !whole {
				t.Fatalf("the owner's own roster is not whole: %v", err)
			}
			history, records = append(history, next), append(records, rec)
		}
		reader := history[0]
		for _, shown := range rapid.SliceOf(rapid.SliceOf(rapid.SampledFrom(records))).Draw(t, "shown") {
			next, whole := with(reader, shown...)
			genuine := maps.Equal(maps.Collect(next.Versions()), maps.Collect(history[next.Version()].Versions()))
			if whole != genuine || next.Version() < reader.Version() {
				t.Fatalf("from version %d to %d: whole is %v", reader.Version(), next.Version(), whole)
			}
			if whole {
				reader = next
			}
		}
	})
}

func camera(i int) *roster.Member {
	return &roster.Member{
		ID: identity.ID{byte(i), byte(i >> 8), 1}, Name: fmt.Sprint("camera-", i), Groups: []string{"cameras"},
		Quota: 1e9, Invite: 1 << 60, Login: owner.Public(),
	}
}

func TestRecordsSurviveTheWireAndNoChange(t *testing.T) {
	member := camera(1)
	member.Address, member.Revoked, member.Pardons = "camera:7447", true, 2
	policy := &roster.Policy{Rules: []roster.Rule{{"a", "b"}}, Witnesses: []identity.ID{member.ID}}
	for _, rec := range []roster.Record{{Member: member}, {Policy: policy}} {
		rec, err := new(roster.Roster).Sign(owner, rec)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := roster.Verify(owner.Public(), rec.Signed); err != nil || !reflect.DeepEqual(got, rec) {
			t.Errorf("got %+v and %v, want %+v", got, err, rec)
		}
		if _, err := roster.Verify(identity.Generate().Public(), rec.Signed); err == nil {
			t.Error("it passes for another owner's")
		}
		for i := range rec.Signed {
			changed := slices.Clone(rec.Signed)
			changed[i] ^= 1
			for _, damaged := range [][]byte{changed, rec.Signed[:i]} {
				if _, err := roster.Verify(owner.Public(), damaged); err == nil {
					t.Errorf("damage at byte %d passes", i)
				}
			}
		}
	}
}

// BenchmarkChange measures one change to a roster of 10,000, and what each member takes in memory and stored.
func BenchmarkChange(b *testing.B) {
	const n = 10_000
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	before := heap()
	r, _ := new(roster.Roster).With(func(yield func(roster.Record) bool) {
		for i := range n {
			if !yield(roster.Record{Version: uint64(i + 1), Member: camera(i)}) {
				return
			}
		}
	})
	memory := heap() - before
	rec, err := r.Sign(owner, roster.Record{Member: camera(n)})
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		with(r, rec)
	}
	b.ReportMetric(memory/n, "heap-B/member")
	b.ReportMetric(float64(len(rec.Signed)), "B/record")
}
