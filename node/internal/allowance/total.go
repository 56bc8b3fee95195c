package allowance

import "time"

// A Month is 12 times the year, and 0 for January. The zero Month is not known.
type Month uint32

// MonthOf returns the calendar month of a time.
func MonthOf(t time.Time) Month { return Month(12*max(t.Year(), 1) + int(t.Month()) - 1) }

func (m Month) String() string {
	return time.Date(int(m/12), time.Month(m%12+1), 1, 0, 0, 0, 0, time.UTC).Format("2006-01")
}

// A Total is all that was ever counted. Neither a renewal nor SetUsed lowers it.
type Total struct {
	Bytes  int64 `json:"bytes"`
	Month  Month `json:"month,omitzero"`  // in which the allowance last renewed
	Before int64 `json:"before,omitzero"` // the bytes until then
}

// Total returns the running total. It has no Month while there is no limit.
func (a *Account) Total() Total {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.limited.Load() {
		return Total{Bytes: a.record.Total.Bytes}
	}
	a.tickLocked()
	return a.record.Total
}

// Month returns the Month of the Total. It never waits.
func (a *Account) Month() Month {
	if !a.Limited() {
		return 0
	}
	return Month(a.month.Load())
}

// turnMonthLocked goes by the last date that was believed, and the time that has surely passed since.
func (a *Account) turnMonthLocked() {
	total := &a.record.Total
	if _, dated := a.Sources[trustedDate]; dated {
		date, _ := a.dateLocked()
		last, _ := renewals(date, a.day)
		// A later day of renewal, or a small correction of the date, opens no month again.
		if month := MonthOf(last); month != total.Month && month+1 != total.Month {
			total.Month, total.Before = month, max(total.Before, total.Bytes-a.countedWithin(date.Sub(last)))
		}
	}
	a.month.Store(uint32(total.Month))
}

// countedWithin sums the entries of up to some age, but for those that were given.
func (r *record) countedWithin(age time.Duration) int64 {
	bytes, _ := r.recent(age)
	return bytes
}
