package sim

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/edged/edged/internal/trust"
	"github.com/edged/edged/node/daemon"
)

// A fate is what became of one file.
type fate struct {
	shipment
	status  daemon.Transfer // the sender's, if it reported the file as delivered
	held    *likeness       // of the receiver's copy, if it has one
	leaked  bool
	trouble string // what the sender says of it, if it is still queued
}

func (f *fate) delivered() bool { return f.status.Name != "" }
func (f *fate) intact() bool    { return f.held != nil && f.held.intact }

// count compares what the nodes reported with what they hold.
func (r *run) count(ctx context.Context) (*Result, error) {
	s := r.scenario
	res := &Result{
		Seed: s.Seed, Topology: s.Topology, Nodes: s.Nodes, Cheaters: s.Cheaters,
		Seconds: time.Since(r.start).Seconds(), Evictions: append([]Eviction{}, r.evictions...),
		Faults: append([]Fault{}, r.faults...),
	}
	fates := map[string]*fate{}
	for name, s := range r.accepted {
		_, leaked := r.eavesdrops.read.Load(name)
		fates[name] = &fate{shipment: s, leaked: leaked}
	}
	for _, i := range r.honest {
		history, err := r.nodes[i].Daemon().Outbox().History(r.network.Config.HistoryLimit)
		if err != nil {
			return nil, err
		}
		for _, status := range history {
			if f := fates[status.Name]; f != nil { // nil if the run was stopped as it was queued
				f.status = status
			}
		}
		for _, status := range r.nodes[i].Daemon().Outbox().List() {
			if f := fates[status.Name]; f != nil {
				f.trouble = status.Err
			}
		}
	}
	for i := range r.nodes {
		r.countPeer(res, i)
	}
	if err := r.searchInboxes(ctx, res, fates); err != nil {
		return nil, err
	}
	r.countFiles(res, fates)
	for _, t := range r.tamperers {
		tampered, accepted := t.Score()
		res.Tampered, res.TamperedAccepted = res.Tampered+tampered, res.TamperedAccepted+accepted
	}
	for _, i := range r.impostors {
		if res.ImpostorLinks += i.Links(); i.Links() > 0 {
			res.blame("A node took %s for %s.", i.Name, r.names[i.of])
		}
	}
	res.judge()
	res.Causes = append(r.rootCauses(res), res.Causes...)
	return res, nil
}

// rootCauses returns what explains a failed run as a whole.
func (r *run) rootCauses(res *Result) []string {
	causes := []string{}
	if victim := res.Peers[r.victim]; r.scenario.Accusers > 0 && victim.ByNotices > 0 {
		causes = append(causes, fmt.Sprintf("The scenario has %d of its witnesses accuse %s falsely, and so many are enough to evict it.", r.scenario.Accusers, victim.Name))
	}
	if r.stuck && len(res.Failures) > 0 {
		causes = append(causes, fmt.Sprintf("The run was stopped, since no file had got further for %.0f minutes.", patience.Minutes()))
	}
	return causes
}

// searchInboxes reads every file that any node holds, impostors included.
func (r *run) searchInboxes(ctx context.Context, res *Result, fates map[string]*fate) error {
	compare := newComparer(r.images, r.scenario.MaxError)
	for _, n := range r.network.nodes {
		err := fs.WalkDir(n.Inbox(), ".", func(name string, d fs.DirEntry, err error) error {
			if err != nil || d.IsDir() {
				return err
			}
			f := fates[d.Name()[:min(nameLength, len(d.Name()))]]
			if f != nil && r.nodes[f.to] != n {
				f.leaked = true
			}
			if f == nil || r.nodes[f.to] != n || name != path.Join(r.names[f.from], d.Name()) || len(d.Name()) != nameLength {
				res.Strays++
				res.blame("%s has %s in its inbox, which was not sent there, or came twice.", n.Name, name)
				return nil
			}
			held, err := fs.ReadFile(n.Inbox(), name)
			if err == nil {
				f.held, err = compare.likeness(ctx, f.shipment, held)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) countFiles(res *Result, fates map[string]*fate) {
	var reported int
	var honest []*fate
	alike := map[string][]string{} // the files that went wrong in one way
	for _, name := range slices.Sorted(maps.Keys(fates)) {
		f := fates[name]
		if wrong := r.wrongWith(f); wrong != "" {
			wrong = fmt.Sprintf("from %s to %s %s", r.names[f.from], r.names[f.to], wrong)
			alike[wrong] = append(alike[wrong], name)
		}
		if f.delivered() {
			reported++
			res.Leaked += one(f.leaked)
			res.Damaged += one(!f.intact())
		}
		if !r.isHonest(f.to) {
			continue
		}
		honest = append(honest, f)
		res.Lost += one(!f.intact())
		res.Unconfirmed += one(f.intact() && !f.delivered())
		if f.delivered() {
			res.Delivered++
			res.Bytes += f.status.Size
			res.WireBytes += f.status.WireBytes
			res.Attempts += f.status.Attempts
			res.arrivals = append(res.arrivals, arrival{f.status.Time.Sub(r.start).Seconds(), f.status.Size})
		}
	}
	for _, wrong := range slices.Sorted(maps.Keys(alike)) {
		res.blame("%s %s (%s).", english.Plural(len(alike[wrong]), "file", ""), wrong, strings.Join(firstFew(alike[wrong], 1), " "))
	}
	res.Accepted = len(honest)
	res.Confidentiality, res.Integrity = percent(reported-res.Leaked, reported), percent(reported-res.Damaged, reported)
	if res.Seconds > 0 {
		res.Goodput = float64(res.Bytes) / res.Seconds
	}
	res.Measures = tabulate(honest, r.scenario.Fidelities)
}

// wrongWith says how a file fails the run, if it does.
func (r *run) wrongWith(f *fate) string {
	trouble := cmp.Or(f.trouble, "the sender gives no reason")
	if estranged(r.nodes[f.from], r.nodes[f.to]) {
		trouble = "one of the two has evicted the other"
	}
	switch {
	case f.delivered() && f.leaked:
		return "could be read by another than the receiver"
	case f.delivered() && !f.intact():
		return "earned a receipt, but the receiver holds no intact copy"
	case f.delivered() || !r.isHonest(f.to):
		return ""
	case f.intact():
		return "arrived, but no receipt came back: " + trouble
	default:
		return "did not arrive intact: " + trouble
	}
}

// countPeer adds what the honest peers of node i make of it.
func (r *run) countPeer(res *Result, i int) {
	p, n := Peer{Name: r.names[i], Role: r.roles[i], Witness: r.witness[i]}, r.nodes[i]
	var trusting []string // a cheater's peers that have not evicted it
	for _, j := range r.peers[i] {
		if !r.isHonest(j) {
			continue
		}
		judge := r.nodes[j]
		standing, stats := judge.Peer(n), judge.Stats(n)
		p.HonestPeers++
		p.EvictedBy += one(standing.Evicted)
		p.ByNotices += one(standing.Evicted && !firstHand(standing))
		p.Delivered += int(stats.Files)
		gross := 0
		for _, a := range stats.Audits {
			p.audits = append(p.audits, audit{a.Time.Sub(r.start).Seconds(), a.Error, a.Threshold, a.Points == 0})
			gross += one(a.Points == trust.GrossPoints)
		}
		if liar := r.liars[i]; liar != nil {
			signed := liar.FalseReceipts(judge.ID)
			p.FalseReceipts += signed
			res.MostFalseReceipts, res.MostGrossReceipts = max(res.MostFalseReceipts, signed), max(res.MostGrossReceipts, gross)
			if signed > falseReceiptLimit || gross > grossReceiptLimit {
				res.blame("%s took %d false receipts from %s, of which %d were gross.", judge.Name, signed, n.Name, gross)
			}
			if !standing.Evicted {
				trusting = append(trusting, judge.Name)
			}
		} else if r.isHonest(i) {
			if standing.Evicted {
				res.blame("%s evicted %s, which is honest: %s.", judge.Name, n.Name, standing.Reason)
			} else if standing.Points > 0 {
				res.blame("%s holds %d points against %s, which is honest.", judge.Name, standing.Points, n.Name)
			}
			res.HonestPoints += standing.Points
			res.Slanders += len(judge.Daemon().Notices().Against(n.ID).Charges)
		}
	}
	switch {
	case r.isHonest(i):
		res.HonestAudits += p.Delivered
		res.HonestEvicted += one(p.EvictedBy > 0)
	case r.isCheater(i) && p.EvictedBy == p.HonestPeers:
		res.CheatersEvicted++
	case p.FalseReceipts > 0:
		res.CheatersEscaped++
		res.blame("%s cheated (%s), and was not evicted by %s.", n.Name, p.Role, strings.Join(trusting, ", "))
	}
	res.Peers = append(res.Peers, p)
}

func one(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

// percent takes none of none for all.
func percent(part, whole int) float64 {
	if whole == 0 {
		return 100
	}
	return 100 * float64(part) / float64(whole)
}
