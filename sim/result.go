package sim

import "fmt"

// A Result is what came of a scenario. docs/simulation.md says when a run fails.
type Result struct {
	Seed     uint64  `json:"seed"`
	Topology string  `json:"topology"`
	Nodes    int     `json:"nodes"`
	Seconds  float64 `json:"seconds"` // from the first file to the last verdict

	// Of the files for honest peers.
	Accepted    int     `json:"accepted"`
	Delivered   int     `json:"delivered"`
	Lost        int     `json:"lost"`        // never reached the peer
	Unconfirmed int     `json:"unconfirmed"` // reached it, but the sender does not know
	Bytes       int64   `json:"bytes"`
	WireBytes   int64   `json:"wire_bytes"`
	Attempts    int     `json:"attempts"`
	Goodput     float64 `json:"goodput"` // bytes of delivered files a second

	// Of all files reported as delivered, in percent.
	Confidentiality float64 `json:"confidentiality"`
	Integrity       float64 `json:"integrity"`
	Leaked          int     `json:"leaked"`
	Damaged         int     `json:"damaged"`
	Strays          int     `json:"strays"` // files in an inbox to which they were not sent, or twice

	Cheaters          int `json:"cheaters"`
	CheatersEvicted   int `json:"cheaters_evicted"` // by every honest node paired with them
	CheatersEscaped   int `json:"cheaters_escaped"` // not so, though they signed false receipts
	MostFalseReceipts int `json:"most_false_receipts"`
	MostGrossReceipts int `json:"most_gross_receipts"`

	HonestEvicted int `json:"honest_evicted"` // by any honest node
	HonestPoints  int `json:"honest_points"`
	HonestAudits  int `json:"honest_audits"`
	Slanders      int `json:"slanders"` // accusations of an honest node that honest nodes hold

	Tampered         int `json:"tampered"`
	TamperedAccepted int `json:"tampered_accepted"`
	ImpostorLinks    int `json:"impostor_links"`

	Failures  []string   `json:"failures"` // empty if all went as it must
	Causes    []string   `json:"causes"`   // the nodes and files behind the failures, a sentence for each
	Faults    []Fault    `json:"faults"`   // in the order of their start
	Peers     []Peer     `json:"peers"`
	Evictions []Eviction `json:"evictions"` // of cheaters
	Measures  []Measures `json:"measures"`

	arrivals []arrival
}

// A Peer is one node, as the honest nodes paired with it saw it.
type Peer struct {
	Name          string `json:"name"`
	Role          string `json:"role"` // "honest", "accuser" or its cheat
	Witness       bool   `json:"witness"`
	HonestPeers   int    `json:"honest_peers"`
	EvictedBy     int    `json:"evicted_by"`
	ByNotices     int    `json:"by_notices"` // of those
	Delivered     int    `json:"delivered"`
	FalseReceipts int    `json:"false_receipts"`

	audits []audit // the last 64 of each sender
}

// The kinds of fault.
const (
	cut       = "cut"
	partition = "partition"
	restart   = "restart"
)

// A Fault is a cut, a partition or a restart that the run has made.
type Fault struct {
	Kind    string   `json:"kind"`
	Nodes   []string `json:"nodes"` // of a partition, those on its smaller side
	Seconds float64  `json:"seconds"`
	Lasted  float64  `json:"lasted"` // in seconds; a cut takes no time
}

// An Eviction is one honest node's of one cheater.
type Eviction struct {
	Seconds   float64 `json:"seconds"`
	By        string  `json:"by"`
	Peer      string  `json:"peer"`
	FirstHand bool    `json:"first_hand"` // or else by notices
	Reason    string  `json:"reason"`
}

type audit struct {
	seconds, error, threshold float64
	passed                    bool
}

type arrival struct {
	seconds float64
	bytes   int64
}

// The most false receipts that a sender may take from one peer, and the most gross ones.
const (
	falseReceiptLimit = 6
	grossReceiptLimit = 2
)

func (r *Result) blame(format string, args ...any) {
	r.Causes = append(r.Causes, fmt.Sprintf(format, args...))
}

func (r *Result) judge() {
	r.Failures = []string{}
	for _, rule := range []struct {
		what         string
		count, limit int
	}{
		{"files lost", r.Lost, 0},
		{"files that arrived but were never confirmed", r.Unconfirmed, 0},
		{"files reported as delivered that the receiver does not hold intact", r.Damaged, 0},
		{"files that others than the receiver could read", r.Leaked, 0},
		{"stray files in inboxes", r.Strays, 0},
		{"honest nodes evicted", r.HonestEvicted, 0},
		{"points against honest nodes", r.HonestPoints, 0},
		{"cheaters that escaped eviction", r.CheatersEscaped, 0},
		{"false receipts that one sender took from one cheater", r.MostFalseReceipts, falseReceiptLimit},
		{"gross false receipts that one sender took from one cheater", r.MostGrossReceipts, grossReceiptLimit},
		{"tampered attempts accepted", r.TamperedAccepted, 0},
		{"connections granted to an impostor", r.ImpostorLinks, 0},
	} {
		if rule.count > rule.limit {
			r.Failures = append(r.Failures, fmt.Sprintf("%s: %d", rule.what, rule.count))
		}
	}
}
