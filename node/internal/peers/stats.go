package peers

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/trust"
	"github.com/edged/edged/storage/db"
)

const keptAudits = 64

// A Meter counts the bytes on a peer's sockets, handshakes and keepalives included,
// and those that a relay carries to and from it.
type Meter struct{ In, Out atomic.Int64 }

// Stats are the traffic and audits of one peer. Unlike its points, they are
// saved only now and then, so a power cut loses the latest.
type Stats struct {
	BytesIn  int64 `json:"bytes_in"`
	BytesOut int64 `json:"bytes_out"`

	// Of the files delivered to the peer.
	Files     int64 `json:"files"`
	FileBytes int64 `json:"file_bytes"`
	WireBytes int64 `json:"wire_bytes"`

	// Of the files that it has delivered here.
	ReceivedFiles     int64 `json:"received_files,omitzero"`
	ReceivedBytes     int64 `json:"received_bytes,omitzero"`
	ReceivedWireBytes int64 `json:"received_wire_bytes,omitzero"`

	Audits  []Audit                        `json:"audits"`  // the latest, oldest first
	Windows [codec.Latent + 1]trust.Window `json:"windows"` // by fidelity
}

// An Audit is the verdict on one receipt.
type Audit struct {
	Time      time.Time      `json:"time"`
	Name      string         `json:"name"`
	Fidelity  codec.Fidelity `json:"fidelity"`
	Error     float64        `json:"error"`
	Threshold float64        `json:"threshold"`
	Points    int            `json:"points"` // none if the file was delivered
}

// A Case is a receipt to judge.
type Case struct {
	Name            string
	Size, WireBytes int64
	Fidelity        codec.Fidelity
	Evidence        trust.Evidence
}

// Judge gives the verdict on a peer's receipt, and evicts the peer if it has
// earned that. record's writes are committed together with any points, so that
// no receipt is counted twice.
func (s *Store) Judge(id identity.ID, c Case, record func(*db.Tx, trust.Verdict)) (trust.Verdict, error) {
	var window trust.Window
	s.edit(id, func(e *entry) { window = e.stats.Windows[c.Fidelity] })
	v, _ := trust.Judge(window, c.Evidence)
	var err error
	if v.Points == 0 {
		err = s.db.Update(func(tx *db.Tx) error { record(tx, v); return nil })
	} else {
		err = s.update(id, func(tx *db.Tx) { record(tx, v) }, func(p *Peer) {
			if p.Evicted {
				return // by another receipt that was in flight with this one
			}
			if p.Points += v.Points; p.Points >= trust.EvictAt {
				p.Evicted = true
				p.Reason = fmt.Sprintf("%d points for false receipts, the last with error %.2f against a threshold of %.2f", p.Points, v.Error, v.Threshold)
			}
		})
	}
	if err != nil {
		return v, err
	}
	s.edit(id, func(e *entry) {
		t := &e.stats
		_, t.Windows[c.Fidelity] = trust.Judge(t.Windows[c.Fidelity], c.Evidence)
		t.Audits = append(t.Audits[max(0, len(t.Audits)-keptAudits+1):], Audit{s.now(), c.Name, c.Fidelity, v.Error, v.Threshold, v.Points})
		if v.Points == 0 {
			t.Files++
			t.FileBytes += c.Size
			t.WireBytes += c.WireBytes
		}
		e.unsaved = true
	})
	return v, nil
}

// CountReceived adds a file that a peer has delivered to its stats.
func (s *Store) CountReceived(id identity.ID, size, wireBytes int64) {
	s.edit(id, func(e *entry) {
		e.stats.ReceivedFiles++
		e.stats.ReceivedBytes += size
		e.stats.ReceivedWireBytes += wireBytes
		e.unsaved = true
	})
}

// Stats returns a peer's stats. The caller must not change its windows.
func (s *Store) Stats(id identity.ID) (t Stats) {
	s.edit(id, func(e *entry) { t = e.snapshotLocked() })
	return t
}

// Meter returns where to count a peer's bytes.
func (s *Store) Meter(id identity.ID) *Meter {
	m := new(Meter)
	s.edit(id, func(e *entry) { m = &e.meter })
	return m
}

// SaveStats stores the stats of each peer that has new audits, or more than slack
// new bytes of traffic. Slack keeps keepalives from wearing out the card.
func (s *Store) SaveStats(slack int64) error {
	s.SaveStatsLater(slack)
	return s.db.Sync()
}

// SaveStatsLater leaves that to the database's next commit.
func (s *Store) SaveStatsLater(slack int64) {
	s.write.Lock()
	defer s.write.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, e := range s.entries {
		if traffic := e.meter.In.Load() + e.meter.Out.Load(); e.unsaved || traffic-e.savedTraffic > slack {
			record, _ := json.Marshal(e.snapshotLocked()) // a year past 9999 fails, and drops the record
			s.db.PutLater(statsBucket, id[:], record)
			e.unsaved, e.savedTraffic = false, traffic
		}
	}
}

func (e *entry) snapshotLocked() Stats {
	t := e.stats
	t.BytesIn, t.BytesOut = e.meter.In.Load(), e.meter.Out.Load()
	t.Audits = slices.Clone(t.Audits)
	return t
}

func (e *entry) loadStats(record []byte) error {
	if record == nil {
		return nil
	}
	if err := json.Unmarshal(record, &e.stats); err != nil {
		return err
	}
	e.meter.In.Store(e.stats.BytesIn)
	e.meter.Out.Store(e.stats.BytesOut)
	e.savedTraffic = e.stats.BytesIn + e.stats.BytesOut
	return nil
}
