package outbox

import (
	"encoding/json"
	"reflect"
	"testing"
)

func TestFlagsOfEarlierVersionsBecomePhases(t *testing.T) {
	id := `"transfer":` + string(mustJSON(transfer))
	for _, c := range []struct {
		flags        string
		first, after any
	}{
		{`"as_bytes":true,"misses":1,"priority":1,"exported":9`, plain{Phase: queued}, plain{Phase: queued, AsBytes: true, Misses: 1, Priority: Urgent, Exported: 9}},
		{`"relayed":5,"wire_bytes":70`, plain{Phase: queued, Precheck: needFreshReceipt}, plain{Phase: relayed, Relayed: 5, WireBytes: 70}},
		{`"failure":"why"`, plain{Phase: queued}, plain{Phase: failed, Cause: "why"}},
		{`"failure":"why","lost":true`, plain{Phase: queued}, plain{Phase: lost, Cause: "why"}},
		{`"settled":true`, plain{Phase: queued}, plain{Phase: delivered}},
		{`"offered":true`, previewed{Phase: queued, Withheld: true, Keep: true}, previewed{Phase: offered, Withheld: true, Keep: true}},
		{`"offered":true`, previewed{Phase: queued, Withheld: true, Precheck: skipIfPeerIntact}, previewed{Phase: offered, Withheld: true}},
		{`"fetched":true`, previewed{Phase: queued, Withheld: true}, previewed{Phase: queued}},
		{`"offered":true,"fetched":true`, previewed{Phase: queued, Withheld: true}, previewed{Phase: offered}},
		{
			`"moved":{"peer":` + string(mustJSON(otherHub)) + `,"order":4}`, plain{Phase: queued, Precheck: skipIfPeerIntact},
			plain{Phase: queued, Peer: otherHub, Order: 4, Transfer: transfer},
		},
	} {
		first, want, stored := makeEntry(c.first), makeEntry(c.after), "{"+id+","+c.flags+"}"
		if got, err := parseState([]byte(stored), first.state); err != nil || !reflect.DeepEqual(got, want.state) {
			t.Errorf("the state %s is %+v, want %+v: %v", stored, got, want.state, err)
		}
		row := mustJSON(map[string]any{
			"at": first.At, "peer": hub, "preview": first.Preview, "keep": first.Keep, "had": first.Precheck, "state": json.RawMessage(stored),
		})
		if got, err := parseEntry("id", row); err != nil || !reflect.DeepEqual(*got, want) {
			t.Errorf("the row %s is %+v, want %+v: %v", row, got, want, err)
		}
		if got, err := parseEntry("id", mustJSON(want)); err != nil || !reflect.DeepEqual(*got, want) {
			t.Errorf("%+v is stored as %+v: %v", want, got, err)
		}
	}
}
