package outbox

import (
	"cmp"
	"encoding/json"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/delivery"
)

// Data folders and backups before version 3 stored flags in place of a phase.

// An oldState held only what differed from the file's record.
type oldState struct {
	Transfer    delivery.TransferID `json:"transfer"`
	Fingerprint []byte              `json:"fingerprint"`
	Priority    *Priority           `json:"priority"`
	Moved       *struct {
		Peer  identity.ID `json:"peer"`
		Order uint64      `json:"order"`
	} `json:"moved"`
	AsBytes   bool   `json:"as_bytes"`
	Misses    int    `json:"misses"`
	Relayed   uint64 `json:"relayed"`
	Exported  uint64 `json:"exported"`
	Offered   bool   `json:"offered"`
	Fetched   bool   `json:"fetched"`
	Failure   string `json:"failure"`
	Lost      bool   `json:"lost"`
	Settled   bool   `json:"settled"`
	WireBytes int64  `json:"wire_bytes"`
}

// over returns the state of an entry that started with s.
func (old oldState) over(s state) state {
	s.Transfer, s.Cause, s.Withheld = old.Transfer, old.Failure, s.Withheld && !old.Fetched
	s.AsBytes, s.Misses, s.Relayed, s.Exported, s.WireBytes = old.AsBytes, old.Misses, old.Relayed, old.Exported, old.WireBytes
	s.Priority = *cmp.Or(old.Priority, &s.Priority)
	if old.Fingerprint != nil {
		s.Fingerprint = old.Fingerprint
	}
	if old.Moved != nil {
		s.Peer, s.Order, s.Precheck = old.Moved.Peer, old.Moved.Order, unchecked
	}
	if old.Offered || old.Relayed != 0 { // then the file itself has gone out, or its preview
		s.Withheld, s.Precheck = s.Withheld && s.Precheck != needFreshReceipt, unchecked
	}
	switch {
	case old.Settled:
		s.Phase = delivered
	case old.Lost:
		s.Phase = lost
	case old.Failure != "":
		s.Phase = failed
	case old.Offered:
		s.Phase = offered
	case old.Relayed != 0:
		s.Phase = relayed
	}
	return s
}

// parseState reads a stored state of any version, for an entry that started with first.
func parseState(encoded []byte, first state) (s state, err error) {
	if err := json.Unmarshal(encoded, &s); err != nil || s.Phase != "" {
		return s, err
	}
	var old oldState
	err = json.Unmarshal(encoded, &old)
	return old.over(first), err
}

// parseEntry reads a stored entry of any version.
func parseEntry(id string, encoded []byte) (*entry, error) {
	e := &entry{ID: id}
	if err := json.Unmarshal(encoded, e); err != nil || e.Phase != "" {
		return e, err
	}
	var old struct {
		Peer     identity.ID `json:"peer"`
		Order    uint64      `json:"order"`
		Keep     bool        `json:"keep"`
		Priority Priority    `json:"p"`
		Precheck precheck    `json:"had"`
		State    oldState    `json:"state"`
	}
	err := json.Unmarshal(encoded, &old)
	e.state = old.State.over(state{
		Phase: queued, Peer: old.Peer, Order: old.Order, Priority: old.Priority, Precheck: old.Precheck, Withheld: e.Preview, Keep: old.Keep,
	})
	return e, err
}
