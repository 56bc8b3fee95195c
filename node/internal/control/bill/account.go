package bill

import (
	"slices"
	"time"

	"github.com/edged/edged/node/internal/allowance"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// keptMonths is how many lines an account has at most.
const keptMonths = 36

// Figures are what was delivered, and what the allowance counted.
type Figures struct {
	Files     int64 `json:"files,omitzero"`
	FileBytes int64 `json:"file_bytes,omitzero"`
	Previews  int64 `json:"previews,omitzero"`
	Counted   int64 `json:"counted,omitzero"`
}

func figuresOf(t *peerv1.Totals) Figures {
	return Figures{t.GetFiles(), t.GetFileBytes(), t.GetPreviews(), t.GetCounted()}.with(Figures{}, func(n, _ int64) int64 {
		return min(max(n, 0), 1<<55) // so that no sum overflows
	})
}

func (f Figures) with(g Figures, op func(a, b int64) int64) Figures {
	return Figures{op(f.Files, g.Files), op(f.FileBytes, g.FileBytes), op(f.Previews, g.Previews), op(f.Counted, g.Counted)}
}

func sum(a, b int64) int64    { return min(a+b, 1<<61) }
func growth(a, b int64) int64 { return max(b-a, 0) }
func lesser(a, b int64) int64 { return min(a, b) }

// Notes say why a month's figures may not be all of it.
type Notes uint8

// The notes.
const (
	InProgress  Notes = 1 << iota // its gateway has reported from no later month
	NoAllowance                   // for some or all of it, so that bytes went uncounted
	Undated                       // the gateway did not know the month, so the date of its report was taken
	WithEarlier                   // it includes earlier months, from which no report came
	PutBack                       // the gateway's totals fell, and what lay between two reports is missing
	OldVersion                    // the gateway reported no totals
)

// Names returns the notes as the admin API gives them.
func (n Notes) Names() (names []string) {
	for i, name := range []string{"open", "no-allowance", "undated", "with-earlier", "put-back", "old-version"} {
		if n&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// A Line is one month under one name.
type Line struct {
	Name  string          `json:"name"`
	Month allowance.Month `json:"month"`
	Figures
	Allowance int64     `json:"allowance,omitzero"`
	AsOf      time.Time `json:"as_of"`
	Notes     Notes     `json:"notes,omitzero"`

	// Invite is the enrolment. A line follows a change of name only within that.
	Invite uint64 `json:"invite"`
}

// An account is the lines of one gateway, and its last report, to which the next is compared.
type account struct {
	Order uint64 `json:"order"` // rises with each report that the book takes
	Lines []Line `json:"lines"` // in the order in which they were begun

	Number   uint64          `json:"number"`
	Total    Figures         `json:"total"`
	Month    allowance.Month `json:"month"`
	At       time.Time       `json:"at"`
	Counting bool            `json:"counting,omitzero"`
}

// line returns the line of a month, which it begins if need be.
func (a *account) line(name string, invite uint64, month allowance.Month) *Line {
	i := slices.IndexFunc(a.Lines, func(l Line) bool { return l.Invite == invite && l.Month == month })
	if i < 0 {
		a.Lines = append(a.Lines[max(0, len(a.Lines)-keptMonths+1):], Line{Name: name, Invite: invite, Month: month})
		i = len(a.Lines) - 1
	}
	return &a.Lines[i]
}

func (a *account) rename(name string, invite uint64) {
	for i := range a.Lines {
		if a.Lines[i].Invite == invite {
			a.Lines[i].Name = name
		}
	}
}

// take adds what a report has beyond the last one.
func (a *account) take(name string, invite uint64, r *peerv1.Health, at time.Time) {
	usage, first := r.GetUsage(), len(a.Lines) == 0
	total, month := figuresOf(usage.GetTotal()), allowance.Month(usage.GetMonth())
	before := figuresOf(usage.GetBefore()).with(total, lesser)
	var notes Notes
	switch fell := total.with(a.Total, growth) != (Figures{}); {
	case usage == nil:
		notes, total = OldVersion, a.Total
	case fell && at.Before(a.At) && r.GetNumber() < a.Number: // an old report, at an owner that was restored
		return
	case fell:
		notes = PutBack
	}
	// A gateway that has not heard the date for long may lag by more than a day of renewal explains.
	if now := allowance.MonthOf(at); month+1 < now || month >= 12*10_000 {
		if month, before = now, (Figures{}); usage != nil {
			notes |= Undated
		}
	}
	if usage != nil && (r.GetAllowance() == 0 || !a.Counting && a.Month == month) {
		notes |= NoAllowance
	}
	a.rename(name, invite)
	add := func(month allowance.Month, more Figures, notes Notes) *Line {
		l := a.line(name, invite, month)
		l.Figures, l.AsOf, l.Notes = l.with(more, sum), at, l.Notes|notes
		return l
	}

	skipped := !first && a.Month+1 < month
	earlier := a.Total.with(before, growth)
	if earlier != (Figures{}) || !first && a.Month+1 == month {
		earlierNotes := notes & PutBack
		if first || skipped {
			earlierNotes |= WithEarlier
		}
		add(month-1, earlier, earlierNotes)
	}
	recent := a.Total.with(earlier, sum).with(total, growth)
	if usage.GetMonth() != uint32(month) && skipped && recent != (Figures{}) {
		notes |= WithEarlier
	}
	add(month, recent, notes).Allowance = r.GetAllowance()
	a.Number, a.Total, a.Month, a.At, a.Counting = r.GetNumber(), total, month, at, r.GetAllowance() > 0
}
