package outbox

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/trust"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/peers"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/inbox"
	"github.com/edged/edged/storage/spool"
)

var (
	hub, otherHub = identity.ID{1}, identity.ID{2}
	transfer      = delivery.TransferID{Epoch: 1, Counter: 7}

	mark          = inbox.Mark{Run: 1, Count: 5}
	passed        = receipt{Case: peers.Case{Evidence: trust.Evidence{Proven: true}}, record: &deliveryRecord{Mark: mark}}
	passedEarlier = receipt{Case: passed.Case, earlier: true, record: passed.record}
	falseReceipt  = receipt{}
)

// A kind of file, and the state of its entry.
type (
	plain     state
	previewed state
	copyless  state
)

// makeEntry fills in the peer and the transfer, which most rows leave out.
func makeEntry(row any) (e entry) {
	e.ID, e.At = "id", spool.Location{File: "f", End: 1}
	switch s := row.(type) {
	case plain:
		e.state = state(s)
	case previewed:
		e.state, e.Preview = state(s), true
	case copyless:
		e.state, e.At = state(s), spool.Location{}
	}
	if e.Peer.IsZero() {
		e.Peer, e.Transfer = hub, transfer
	}
	return e
}

func of(ev event) event { return result{hub, transfer, ev} }

func refusedAs(reason peerv1.Reason) event { return of(refusal{reason: reason, text: "why"}) }

type lifeRow struct {
	name   string
	before any
	event  event
	after  any // nil if nothing changes
	effects
}

const letGo = rememberDiscard | dropCopy | interrupt | withdrawOffer

var lifeRows = []lifeRow{
	// Receipts
	{"a receipt delivers", plain{Phase: queued}, of(passed), plain{Phase: delivered}, judge | remember | dropCopy},
	{"also after a relay", plain{Phase: relayed, Relayed: 5}, of(passed), plain{Phase: delivered, Relayed: 5}, judge | remember | dropCopy},
	{"and after a drive", previewed{Phase: offered}, of(passed), previewed{Phase: delivered}, judge | remember | dropCopy},
	{"an earlier proof is not judged again", plain{Phase: queued}, of(passedEarlier), plain{Phase: delivered}, remember | dropCopy},
	{"a false one starts afresh", plain{Phase: relayed, Relayed: 5}, of(falseReceipt), plain{Phase: queued}, judge | newTransfer | newFingerprint},
	{"one for an old transfer is ignored", plain{Phase: queued}, result{hub, delivery.TransferID{}, passed}, nil, 0},
	{"so is another peer's", plain{Phase: queued}, result{otherHub, transfer, passed}, nil, 0},
	{"and one after a failure", plain{Phase: failed}, of(passed), nil, 0},
	{"one for another transfer", plain{Phase: queued}, of(wrongTransfer{}), nil, newTransfer | newEpoch},
	{"a proof of another file", plain{Phase: queued}, of(wrongFile{}), nil, newTransfer | newFingerprint},

	// Files that were delivered before
	{"the history spares a transfer", plain{Phase: queued, Precheck: skipIfPeerIntact}, of(inHistory{&deliveryRecord{}}), plain{Phase: delivered, Precheck: skipIfPeerIntact}, dropCopy},
	{"but not before a deletion", plain{Phase: queued, Precheck: needFreshReceipt}, of(inHistory{&deliveryRecord{}}), nil, 0},
	{"its own receipt always does", plain{Phase: queued}, of(inHistory{&deliveryRecord{Status: Status{ID: "id"}}}), plain{Phase: delivered}, dropCopy},
	{"the peer lacks it", plain{Phase: relayed, Relayed: 5, Precheck: skipIfPeerIntact}, of(peerLacksIt{}), plain{Phase: queued}, 0},
	{
		"a preview's receipt repeats a fetch", previewed{Phase: queued, Withheld: true}, of(receipt{Case: passed.Case, fetched: true, record: passed.record}),
		previewed{Phase: queued, Mark: passed.record.Mark}, judge | remember | newTransfer | interrupt | tryNow,
	},
	{"unless the peer lists that", previewed{Phase: relayed, Relayed: 5, Withheld: true, Precheck: needFreshReceipt}, of(peerLacksIt{true}), previewed{Phase: offered, Withheld: true}, 0},
	{"then a preview goes first", previewed{Phase: queued, Withheld: true, Precheck: needFreshReceipt}, of(peerLacksIt{}), previewed{Phase: queued, Withheld: true}, newTransfer},
	{
		"the peer has the original, so no preview goes", previewed{Phase: queued, Withheld: true, Precheck: needFreshReceipt}, of(passedEarlier),
		previewed{Phase: delivered, Withheld: true, Precheck: needFreshReceipt}, remember | dropCopy,
	},

	// Refusals and faults
	{"not accepted", plain{Phase: queued}, refusedAs(peerv1.Reason_REASON_NOT_ACCEPTED), plain{Phase: failed, Cause: "why"}, 0},
	{"too large", plain{Phase: queued}, refusedAs(peerv1.Reason_REASON_TOO_LARGE), plain{Phase: failed, Cause: "why"}, 0},
	{"full", plain{Phase: queued}, refusedAs(peerv1.Reason_REASON_FULL), nil, 0},
	{"full, over a relay", plain{Phase: relayed, Relayed: 5}, refusedAs(peerv1.Reason_REASON_FULL), plain{Phase: queued, Refusals: 1}, 0},
	{"settled before", plain{Phase: queued}, refusedAs(peerv1.Reason_REASON_SETTLED), nil, newTransfer | newEpoch},
	{
		"too large to decode", plain{Phase: queued}, of(refusal{peerv1.Reason_REASON_UNDECODABLE, "why", true}),
		plain{Phase: queued, AsBytes: true, Refused: "why", ShortOfMemory: true}, 0,
	},
	{"undecodable", plain{Phase: queued}, refusedAs(peerv1.Reason_REASON_UNDECODABLE), plain{Phase: queued, AsBytes: true, Refused: "why"}, 0},
	{"no reference", plain{Phase: queued}, refusedAs(peerv1.Reason_REASON_UNKNOWN_REFERENCE), plain{Phase: queued, Misses: 1}, 0},
	{"a batch is incomplete", plain{Phase: queued, Misses: 1}, refusedAs(peerv1.Reason_REASON_INCOMPLETE), plain{Phase: queued, Misses: 2}, 0},
	{"the third time", plain{Phase: queued, Misses: 2}, refusedAs(peerv1.Reason_REASON_INCOMPLETE), plain{Phase: failed, Cause: "why", Misses: 3}, 0},
	{"a member has failed", plain{Phase: queued}, of(memberFailed{"why"}), plain{Phase: failed, Cause: "why"}, 0},
	{"coding fails", plain{Phase: queued}, of(codingFailed{}), plain{Phase: queued, AsBytes: true}, 0},
	{"the copy is damaged", plain{Phase: queued}, of(copyDamaged{}), plain{Phase: lost, Cause: delivery.ErrOwnCopy.Error()}, 0},
	{"or missing at a start", plain{Phase: relayed, Relayed: 5}, copyMissing{}, plain{Phase: lost, Cause: causeMissing}, 0},
	{"which ends an offer", previewed{Phase: queued}, copyMissing{}, previewed{Phase: lost, Cause: causeMissing}, withdrawOffer},

	// The relay and drives
	{"a relay takes it", plain{Phase: queued}, of(relayTook{5, 3}), plain{Phase: relayed, Relayed: 5, RelayedIn: 3}, 0},
	{"and loses it", plain{Phase: relayed, Relayed: 5}, of(relayLost{5}), plain{Phase: queued, Resends: 1}, 0},
	{"or only an earlier attempt", plain{Phase: relayed, Relayed: 6}, of(relayLost{5}), nil, 0},
	{"an export leaves other routes trying", plain{Phase: queued}, export{}, nil, 0},
	{"but they do not pay for an original", previewed{Phase: relayed, Relayed: 5, Withheld: true}, export{}, previewed{Phase: offered}, newTransfer | interrupt},
	{"a drive takes it", plain{Phase: queued}, of(driveTook{9}), plain{Phase: queued, Exported: 9}, 0},

	// Previews
	{"a preview arrives", previewed{Phase: queued, Withheld: true, AsBytes: true}, of(passed), previewed{Phase: offered, Withheld: true, Mark: mark}, judge | remember},
	{"its receipt comes again", previewed{Phase: offered, Withheld: true}, of(passed), nil, 0},
	{"the original is fetched", previewed{Phase: offered, Withheld: true}, fetch{hub}, previewed{Phase: queued}, newTransfer | interrupt | tryNow},
	{"before the preview's receipt", previewed{Phase: relayed, Relayed: 5, Withheld: true}, fetch{hub}, previewed{Phase: queued}, newTransfer | interrupt | tryNow},
	{"while a drive has it", previewed{Phase: offered, Exported: 9}, fetch{hub}, previewed{Phase: queued, Exported: 9}, tryNow},
	{"twice", previewed{Phase: relayed, Relayed: 5}, fetch{hub}, nil, 0},
	{"by another peer", previewed{Phase: offered, Withheld: true}, fetch{otherHub}, nil, 0},
	{"it expires", previewed{Phase: offered, Withheld: true}, expire{}, previewed{Phase: cancelled, Withheld: true}, dropCopy | interrupt | withdrawOffer},
	{"not while its source waits", previewed{Phase: offered, Withheld: true, Keep: true}, expire{}, nil, 0},
	{"nor once it is asked for", previewed{Phase: queued}, expire{}, nil, 0},
	{
		"but under its own watch's limit", previewed{Phase: offered, Withheld: true, Keep: true}, expire{"/"},
		previewed{Phase: discarded, Cause: causeExpired, Withheld: true, Keep: true}, letGo,
	},
	{
		"a changed one follows its preview", previewed{Phase: relayed, Relayed: 5, Withheld: true, Coming: true}, of(passed),
		previewed{Phase: queued, Coming: true, Mark: mark}, judge | remember | newTransfer | interrupt | tryNow,
	},
	{"also in a failover", previewed{Phase: queued, Coming: true}, reassign{otherHub, true}, previewed{Phase: queued, Peer: otherHub, Coming: true}, newTransfer | interrupt | withdrawOffer},
	{"unless it is too costly", previewed{Phase: queued, Coming: true}, of(tooCostly{}), previewed{Phase: queued, Withheld: true}, newTransfer | tryNow},
	{"which it never is once it is asked for", previewed{Phase: queued, Coming: true}, fetch{hub}, previewed{Phase: queued}, 0},
	{"it is discarded", previewed{Phase: offered, Withheld: true}, discard{hub}, previewed{Phase: discarded, Cause: causeDiscarded, Withheld: true}, letGo},
	{"even on its way", previewed{Phase: relayed, Relayed: 5}, discard{hub}, previewed{Phase: discarded, Cause: causeDiscarded}, letGo},
	{"or once its copy is gone", previewed{Phase: lost, Cause: causeMissing}, discard{hub}, previewed{Phase: discarded, Cause: causeDiscarded}, letGo},
	{"not by a peer that had it before", previewed{Phase: offered, Withheld: true}, discard{otherHub}, nil, 0},
	{"nor if it was sent whole since", previewed{Phase: queued, Pushed: true}, discard{hub}, nil, 0},
	{"nor if it was never offered", plain{Phase: queued}, discard{hub}, nil, 0},

	// Commands
	{"cancel", plain{Phase: failed}, cancel{}, plain{Phase: cancelled}, dropCopy | interrupt},
	{"a person cancels", plain{Phase: queued}, cancel{forGood: true}, plain{Phase: cancelled, ForGood: true}, dropCopy | interrupt},
	{"cancel tells of an offer", previewed{Phase: queued}, cancel{}, previewed{Phase: cancelled}, dropCopy | interrupt | withdrawOffer},
	{"cancel comes too late", plain{Phase: delivered}, cancel{}, nil, 0},
	{"retry ends a back-off", plain{Phase: queued}, retry{}, nil, tryNow},
	{"or a failure", plain{Phase: failed, Cause: "why"}, retry{}, plain{Phase: queued}, newTransfer | tryNow},
	{"or asks the relay", plain{Phase: relayed, Relayed: 5}, retry{}, nil, tryNow | checkRelay},
	{"but fetches nothing", previewed{Phase: offered, Withheld: true}, retry{}, nil, 0},
	{"and needs a copy", copyless{Phase: lost}, retry{}, nil, 0},
	{"a new priority", plain{Phase: queued}, setPriority{Low}, plain{Phase: queued, Priority: Low}, interrupt},
	{"added again, sooner", plain{Phase: queued}, addAgain{Priority: Urgent}, plain{Phase: queued, Priority: Urgent}, interrupt | tryNow},
	{"added again, later", plain{Phase: failed, Cause: "why"}, addAgain{Priority: Low}, plain{Phase: queued}, newTransfer | tryNow},
	{"added again, whole", previewed{Phase: offered, Withheld: true}, addAgain{}, previewed{Phase: queued, Pushed: true}, newTransfer | interrupt | tryNow},
	{
		"added again, to be deleted", previewed{Phase: queued, Withheld: true, Precheck: skipIfPeerIntact}, addAgain{preview: true, deleteSource: true},
		previewed{Phase: queued, Withheld: true, Keep: true, Precheck: needFreshReceipt}, tryNow,
	},

	// The fleet, and peers that were put back
	{
		"another peer gets it afresh", plain{Phase: relayed, Relayed: 5, AsBytes: true, Priority: Urgent, Precheck: needFreshReceipt}, reassign{to: otherHub},
		plain{Phase: queued, Peer: otherHub, Priority: Urgent}, newTransfer | interrupt,
	},
	{
		"a new hub gets the preview", previewed{Phase: offered, Withheld: true, Keep: true}, reassign{to: otherHub},
		previewed{Phase: queued, Peer: otherHub, Withheld: true, Keep: true}, newTransfer | interrupt | withdrawOffer,
	},
	{"or the original, if that was asked for", previewed{Phase: queued}, reassign{to: otherHub}, previewed{Phase: queued, Peer: otherHub}, newTransfer | interrupt | withdrawOffer},
	{"a failover leaves an offer", previewed{Phase: offered, Withheld: true}, reassign{otherHub, true}, nil, 0},
	{"and an original that was asked for", previewed{Phase: queued}, reassign{otherHub, true}, nil, 0},
	{
		"but moves a preview that has not gone", previewed{Phase: queued, Withheld: true}, reassign{otherHub, true},
		previewed{Phase: queued, Peer: otherHub, Withheld: true}, newTransfer | interrupt | withdrawOffer,
	},
	{"all that could take it have it", plain{Phase: queued}, reassign{}, plain{Phase: cancelled}, dropCopy | interrupt},
	{"a lost file stays lost", copyless{Phase: lost}, reassign{to: otherHub}, copyless{Phase: lost, Peer: otherHub, Transfer: transfer}, 0},
	{"a peer is back without its mailbox", plain{Phase: relayed, Relayed: 5}, peerReturned{}, plain{Phase: queued}, tryNow},
	{"and may take what it refused", plain{Phase: failed, Cause: "why"}, peerReturned{}, plain{Phase: queued}, newTransfer | tryNow},
	{"a peer has lost a file", copyless{Phase: delivered}, peerPutBack{peer: hub}, copyless{Phase: lost, Cause: causePutBack}, 0},
	{
		"or a preview", previewed{Phase: offered, Withheld: true, Mark: mark}, peerPutBack{hub, inbox.Mark{Run: 2, Count: 4}},
		previewed{Phase: queued, Withheld: true, Mark: mark}, newTransfer,
	},
	{"but not one from before its copy", previewed{Phase: offered, Withheld: true, Mark: mark}, peerPutBack{hub, inbox.Mark{Run: 2, Count: 5}}, nil, 0},
	{"perhaps one without a mark", previewed{Phase: offered, Withheld: true}, peerPutBack{hub, mark}, previewed{Phase: queued, Withheld: true}, newTransfer},
	{
		"a peer in doubt is asked about an offer", previewed{Phase: offered, Withheld: true, Mark: mark}, peerInDoubt{hub, inbox.Lineage{Last: inbox.Mark{Run: 2, Count: 9}}},
		previewed{Phase: queued, Withheld: true, Mark: mark, Precheck: needFreshReceipt}, newTransfer,
	},
	{"which stays through a failover meanwhile", previewed{Phase: queued, Withheld: true, Mark: mark, Precheck: needFreshReceipt}, reassign{otherHub, true}, nil, 0},
	{"but not about one that its lineage includes", previewed{Phase: offered, Withheld: true, Mark: mark}, peerInDoubt{hub, inbox.Lineage{Previous: mark}}, nil, 0},
	{"that another peer has by now", previewed{Phase: offered, Withheld: true}, peerPutBack{peer: otherHub}, nil, 0},
	{"a peer wrongly takes an offer for gone", previewed{Phase: offered, Withheld: true}, peerToldGone{hub}, previewed{Phase: queued, Withheld: true}, newTransfer | interrupt},
	{
		"or one whose preview is on its way", previewed{Phase: relayed, Withheld: true, Relayed: 5}, peerToldGone{hub},
		previewed{Phase: queued, Withheld: true}, newTransfer | interrupt,
	},
	{"an original on its way speaks for itself", previewed{Phase: relayed, Relayed: 5}, peerToldGone{hub}, nil, 0},
	{"the peer that it has left is right", previewed{Phase: offered, Withheld: true}, peerToldGone{otherHub}, nil, 0},
}

func TestStep(t *testing.T) {
	for _, row := range lifeRows {
		want := makeEntry(row.before)
		if row.after != nil {
			want = makeEntry(row.after)
		}
		if got, fx := step(makeEntry(row.before), row.event); !reflect.DeepEqual(got, want) || fx != row.effects {
			t.Errorf("%s:\n got %+v, effects %010b\nwant %+v, effects %010b", row.name, got.state, fx, want.state, row.effects)
		}
	}
}

// Whatever the order of the table's events, an entry keeps to these rules.
func TestNoOrderOfEventsBreaksAnEntry(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		e := makeEntry([]any{
			plain{Phase: queued}, plain{Phase: queued, Precheck: skipIfPeerIntact}, plain{Phase: queued, Precheck: needFreshReceipt},
			previewed{Phase: queued, Withheld: true}, previewed{Phase: queued, Withheld: true, Keep: true, Precheck: needFreshReceipt},
		}[random.IntN(5)])
		for range 20 {
			ev := lifeRows[random.IntN(len(lifeRows))].event
			r, isResult := ev.(result)
			if isResult {
				ev = e.result(r.event)
			}
			after, fx := step(e, ev)
			signed, _ := r.event.(receipt)
			_, known := r.event.(inHistory)
			for rule, broken := range map[string]bool{
				"only a receipt for the original delivers":  after.Phase == delivered && !known && (!signed.Evidence.Proven || e.payload() == thePreview),
				"the copy goes exactly when the entry does": fx.has(dropCopy) != after.hasLeft(),
				"a transfer that has ended is not reused":   !e.hasTransfer() && after.hasTransfer() && !fx.has(newTransfer),
				"a preview and its original share no ID":    after.hasTransfer() && (e.payload() == thePreview) != (after.payload() == thePreview) && !fx.has(newTransfer),
				"another peer gets a new ID":                after.Peer != e.Peer && after.hasTransfer() && !fx.has(newTransfer),
				"relayed means that a relay has an attempt": !after.hasLeft() && (after.Phase == relayed) != (after.Relayed != 0),
				"failed and lost entries say why":           !after.hasLeft() && (after.Phase == failed || after.Phase == lost) != (after.Cause != ""),
				"no offer is dropped in silence":            e.Preview && after.Phase != e.Phase && (after.isGivenUp() || after.Phase == lost) && !fx.has(withdrawOffer),
			} {
				if broken {
					t.Fatalf("%s, but %#v makes\n%+v\nof\n%+v, effects %010b", rule, ev, after.state, e.state, fx)
				}
			}
			if e = after; e.hasLeft() {
				break
			}
		}
	}
}
