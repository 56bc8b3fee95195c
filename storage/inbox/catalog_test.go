package inbox

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/taken"
	"github.com/edged/edged/storage/db"
)

// hour returns one of a few days' hours, with one of several zones or none.
func hour(n int) taken.Time {
	t, _ := taken.Parse(modified.Add(time.Duration(n)*time.Hour).Format(time.DateTime) + []string{"", "Z", "+13:00", "-11:00"}[n%4])
	return t
}

// fillCatalog returns cards whose keys are their places in the list.
func fillCatalog(t testing.TB, n, peers int) (*Inbox, []Card) {
	d, err := db.Open(t.TempDir(), db.Options{FS: new(durable.FS)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	cards := make([]Card, n)
	for i := range cards {
		c := Card{Kind: Kind(1 + i%2), Key: seqKey(uint64(i)), Peer: identity.ID{byte(1 + i%peers)}, PeerName: fmt.Sprint("cam", i%peers)}
		if c.Name = fmt.Sprintf("%s/%06d.jpg", []string{"a", "ab", "a/b"}[i%7%3], i); i%11 > 0 {
			c.Taken = hour(i * 37 % (n / 3))
		}
		if i%5 > 0 {
			c.Change = &Change{Score: float64(i%9) / 8}
		}
		cards[i] = c
	}
	for chunk := range slices.Chunk(cards, 1000) {
		if err := d.Update(func(tx *db.Tx) error {
			for _, c := range chunk {
				c.Put(tx)
			}
			return nil
		}); err != nil {
			t.Fatal(err)
		}
	}
	return &Inbox{db: d}, cards
}

func TestSearchAgreesWithSortingEverything(t *testing.T) {
	in, cards := fillCatalog(t, 300, 3)
	rapid.Check(t, func(t *rapid.T) {
		times, scores := rapid.OneOf(rapid.Just(taken.Time{}), rapid.Map(rapid.IntRange(0, 100), hour)), rapid.SampledFrom([]float64{0, 0, 0.5, 0.6, 1})
		q := Query{
			Folder: rapid.SampledFrom([]string{"", "cam1", "cam1/a", "cam", "renamed/a/b"}).Draw(t, "folder"), Peer: identity.ID{rapid.ByteMax(2).Draw(t, "peer")},
			Only: Kind(rapid.ByteMax(2).Draw(t, "only")), From: times.Draw(t, "from"), Until: times.Draw(t, "until"),
			MinChange: scores.Draw(t, "min"), MaxChange: scores.Draw(t, "max"),
			Order: Order(rapid.ByteMax(1).Draw(t, "order")), Backward: rapid.Bool().Draw(t, "backward"),
		}
		want := slices.DeleteFunc(slices.Clone(cards), func(c Card) bool { return !q.Matches(c) || q.Order == ByChange && c.Change == nil })
		slices.SortFunc(want, func(a, b Card) int {
			if q.Order == ByChange && a.Change.Score != b.Change.Score {
				return cmp.Compare(a.Change.Score, b.Change.Score)
			}
			return cmp.Or(cmp.Compare(a.Taken.Shown(), b.Taken.Shown()), cmp.Compare(a.Name, b.Name))
		})
		if q.Backward {
			slices.Reverse(want)
		}
		var got []Card
		for more := true; more; { // in pages
			more = false
			for hit, err := range in.Search(q) {
				if err != nil {
					t.Fatal(err)
				}
				got, q.After = append(got, cards[binary.BigEndian.Uint64(hit.Key)]), hit.Place
				if more = len(got)%40 == 0; more {
					break
				}
			}
		}
		if !slices.EqualFunc(got, want, func(a, b Card) bool { return a.Name == b.Name }) {
			t.Fatalf("found %d cards, want %d or another order", len(got), len(want))
		}
	})
}

// BenchmarkSearch finds a page of 48 among 100,000 pictures of 200 cameras.
func BenchmarkSearch(b *testing.B) {
	in, _ := fillCatalog(b, 100_000, 200)
	for name, q := range map[string]Query{
		"newest": {Backward: true}, "day": {From: hour(20_000)}, "camera": {Folder: "cam7", Backward: true},
		"camera by change": {Folder: "cam7", Order: ByChange, Backward: true}, "nothing": {Folder: "none"},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				n := 0
				for range in.Search(q) {
					if n++; n == 48 {
						break
					}
				}
			}
		})
	}
}
