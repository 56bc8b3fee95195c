package allowance

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/storage/db"
)

const day = 24 * time.Hour

func date(month time.Month, day int) time.Time {
	return time.Date(2027, month, day, 0, 0, 0, 0, time.UTC)
}

func TestRenewals(t *testing.T) {
	for _, c := range []struct {
		now        time.Time
		day        int
		last, next time.Time
	}{
		{date(3, 1), 1, date(3, 1), date(4, 1)},
		{date(1, 14), 15, date(0, 15), date(1, 15)},
		{date(3, 5), 31, date(2, 28), date(3, 31)},
	} {
		if last, next := renewals(c.now, c.day); !last.Equal(c.last) || !next.Equal(c.next) {
			t.Errorf("%v, day %d: %v and %v", c.now, c.day, last, next)
		}
	}
}

// TestWhatRenews spends on 20 January, with all clocks right, and then starts again later.
func TestWhatRenews(t *testing.T) {
	unset := time.Unix(0, 0)
	for name, c := range map[string]struct {
		own          time.Time
		synchronized bool
		peer         Reading
		renews       bool
	}{
		"our clock alone":                {own: date(3, 1)},
		"our synchronised clock":         {own: date(2, 2), synchronized: true, renews: true},
		"a peer's clock alone":           {own: unset, peer: Reading{Date: date(6, 1), Run: 1, Running: 2 * day}},
		"that of a peer that is new":     {own: unset, peer: Reading{Date: date(6, 1), Run: 2, Running: day}},
		"a peer's synchronised clock":    {own: unset, peer: Reading{Date: date(2, 2), Synchronized: true, Run: 2}, renews: true},
		"two clocks that agree":          {own: date(2, 2), peer: Reading{Date: date(2, 2), Run: 2}, renews: true},
		"the same, before the day":       {own: date(1, 31), peer: Reading{Date: date(1, 31), Run: 2}},
		"two clocks that disagree":       {own: date(2, 2), peer: Reading{Date: date(3, 2), Run: 2}},
		"30 days of a peer's running":    {own: unset, peer: Reading{Date: unset, Run: 1, Running: 31 * day}},
		"32 days of a peer's running":    {own: unset, peer: Reading{Date: unset, Run: 1, Running: 33 * day}, renews: true},
		"a peer against our time server": {own: date(1, 21), synchronized: true, peer: Reading{Date: date(6, 1), Synchronized: true}},
	} {
		synctest.Test(t, func(t *testing.T) {
			store, err := db.Open(t.TempDir(), db.Options{})
			if err != nil {
				t.Fatal(err)
			}
			defer store.Close()
			run := func(own time.Time, synchronized bool, peer Reading, spend int) (used int64) {
				a, err := Open(Options{DB: store, Now: func() time.Time { return own }, Synchronized: func() bool { return synchronized }})
				if err != nil {
					t.Fatal(err)
				}
				a.Set(100_000_000, 1)
				if !peer.Date.IsZero() {
					a.Hear("hub", peer)
				}
				time.Sleep(time.Second)
				if used = a.Status().Used; errors.Join(a.Write(spend), a.Settle()) != nil {
					t.Fatal("cannot spend")
				}
				return used
			}
			run(date(1, 20), false, Reading{Date: date(1, 20), Run: 1, Running: day}, 1000)
			if used := run(c.own, c.synchronized, c.peer, 0); used == 0 != c.renews {
				t.Errorf("%s: %d bytes still count", name, used)
			}
		})
	}
}

func TestClockThatIsReadAtFewStartsStillRenews(t *testing.T) {
	for sleep, wantReadings := range map[time.Duration]int{15 * time.Minute: 6, day: 34} {
		synctest.Test(t, func(t *testing.T) {
			dir, broker, readings := t.TempDir(), date(1, 20), 0
			var used int64
			for start := range 34 {
				store, err := db.Open(dir, db.Options{})
				if err != nil {
					t.Fatal(err)
				}
				a, err := Open(Options{DB: store, Now: func() time.Time { return time.Unix(0, 0) }, Synchronized: func() bool { return false }})
				if err != nil {
					t.Fatal(err)
				}
				if a.Set(1e6, 1); start == 0 {
					err = a.SetUsed(1e5)
				}
				if a.WantsDate("broker") {
					a.Hear("broker", Reading{Date: broker, Running: 25 * time.Hour})
					readings++
				}
				used, broker = a.Status().Used, broker.Add(sleep)
				if err := errors.Join(err, a.Settle(), store.Close()); err != nil {
					t.Fatal(err)
				}
			}
			if readings != wantReadings || (used == 0) != (sleep == day) {
				t.Errorf("starts that are %v apart read it %d times, and %d bytes still count", sleep, readings, used)
			}
		})
	}
}
