package allowance

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/storage/db"
)

func TestTheTotalOutlastsKillsCorrectionsAndRenewals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, err := db.Open(t.TempDir(), db.Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer store.Close()
		// Each run ends as by a kill. It spends before it hears the date, as a call to a hub does.
		run := func(now time.Time) *Account {
			a, err := Open(Options{DB: store, Now: func() time.Time { return time.Unix(0, 0) }, Synchronized: func() bool { return false }})
			if err != nil {
				t.Fatal(err)
			}
			a.Set(100_000_000, 15)
			a.Accepted()
			a.Hear("hub", Reading{Date: now, Synchronized: true})
			if err := a.Write(50_000); err != nil {
				t.Fatal(err)
			}
			return a
		}
		first := run(date(1, 20)).Total()
		a := run(date(2, 14))
		second := a.Total()
		if second.Month.String() != "2027-01" || second.Before != 0 || second.Bytes < 2*first.Bytes || second.Bytes != a.Status().Used {
			t.Errorf("within a month: %+v and then %+v, with %d used", first, second, a.Status().Used)
		}
		if err := a.SetUsed(5); err != nil || a.Total() != second {
			t.Errorf("the carrier's figure made it %+v: %v", a.Total(), err)
		}
		a = run(date(2, 16))
		if got := a.Total(); got.Month.String() != "2027-02" || a.Month() != got.Month || got.Before != second.Bytes || got.Bytes-got.Before != a.Status().Used {
			t.Errorf("after the renewal: %+v, with %d used", got, a.Status().Used)
		}
	})
}
