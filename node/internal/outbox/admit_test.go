package outbox

import (
	"testing"

	"github.com/edged/edged/codec"
)

func TestAdmit(t *testing.T) {
	a, b := []byte("A"), []byte("B")
	at := func(t int64) *int64 { return &t }
	lossy := codec.Quality{Fidelity: codec.Bounded, MaxError: 2}
	waiting, waitingLossy := &entry{SHA256: a, Modified: at(1)}, &entry{SHA256: a, Quality: lossy}
	sent := &deliveryRecord{SHA256: a, Modified: at(1)}
	unwanted := &deliveryRecord{SHA256: a, Discarded: causeDiscarded}
	sentLossy := &deliveryRecord{Status: Status{Fidelity: codec.Bounded}, MaxError: 2, SHA256: a}
	for _, c := range []struct {
		name     string
		request  Request
		modified *int64
		known    precedents
		want     admission
	}{
		{name: "a new file", want: sendIt},
		{name: "a queued one", known: precedents{queued: waiting}, want: joinQueued},
		{name: "exact will do for lossy", request: Request{Quality: lossy}, known: precedents{queued: waiting}, want: joinQueued},
		{name: "lossy will not do for exact", known: precedents{queued: waitingLossy, delivered: sentLossy, peerIntact: true}, want: sendIt},
		{name: "but for the same", request: Request{Quality: lossy}, known: precedents{delivered: sentLossy, peerIntact: true}, want: skipDelivered},
		{name: "delivered, and the peer has lost nothing", known: precedents{delivered: sent, peerIntact: true}, want: skipDelivered},
		{name: "delivered, as far as we know", known: precedents{delivered: sent}, want: askUnlessIntact},
		{name: "a deletion needs a new receipt", request: Request{DeleteSource: true}, known: precedents{delivered: sent, peerIntact: true}, want: askForReceipt},
		{name: "a discarded one is not offered again", request: Request{Preview: true, DeleteSource: true}, known: precedents{delivered: unwanted}, want: skipDiscarded},
		{name: "but is no delivery", request: Request{DeleteSource: true}, known: precedents{delivered: unwanted, peerIntact: true}, want: sendIt},
		{name: "again", request: Request{Again: true}, known: precedents{queued: waiting, delivered: sent, peerIntact: true}, want: sendAnew},

		{name: "A→B→A", request: Request{Latest: true}, modified: at(3), known: precedents{delivered: sent, latest: &version{b, at(2)}}, want: sendVersion},
		{name: "while the first A is queued", request: Request{Latest: true}, modified: at(3), known: precedents{queued: waiting, latest: &version{b, at(2)}}, want: sendVersion},
		{name: "without a clock", request: Request{Latest: true}, modified: at(1), known: precedents{delivered: sent, latest: &version{b, at(1)}}, want: sendAnew},
		{name: "the first A once more", request: Request{Latest: true}, modified: at(1), known: precedents{delivered: sent, latest: &version{b, at(2)}}, want: askUnlessIntact},
		{name: "A→A", request: Request{Latest: true}, modified: at(3), known: precedents{delivered: sent, latest: &version{a, at(1)}}, want: askUnlessIntact},
		{name: "B→A", request: Request{Latest: true}, modified: at(3), known: precedents{latest: &version{b, at(2)}}, want: sendIt},
	} {
		if got := admit(c.request, version{a, c.modified}, c.known); got != c.want {
			t.Errorf("%s: %d, want %d", c.name, got, c.want)
		}
	}
}
