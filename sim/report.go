package sim

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/edged/edged/internal/report"
)

// A Line is one finding, in words.
type Line struct{ Topic, Text string }

// Summary gives the main figures in words.
func (r *Result) Summary() []Line {
	notices := 0
	for _, e := range r.Evictions {
		notices += one(!e.FirstHand)
	}
	verdict := "passed"
	if len(r.Failures) > 0 {
		verdict = "FAILED; " + strings.Join(r.Failures, "; ")
	}
	size := func(n int64) string { return humanize.Bytes(uint64(n)) }
	return []Line{
		{"Network", fmt.Sprintf("%s of %d nodes, seed %d, %.1f s", r.Topology, r.Nodes, r.Seed, r.Seconds)},
		{"Cuts", r.describeFaults(cut)},
		{"Partitions", r.describeFaults(partition)},
		{"Restarts", r.describeFaults(restart)},
		{"Files", fmt.Sprintf("%d of %d delivered to honest peers in %d attempts, %d lost", r.Delivered, r.Accepted, r.Attempts, r.Lost)},
		{"Traffic", fmt.Sprintf("%s of files, %s on the wire, goodput %s/s", size(r.Bytes), size(r.WireBytes), size(int64(r.Goodput)))},
		{"Held", fmt.Sprintf("confidentiality %.4g%%, integrity %.4g%%", r.Confidentiality, r.Integrity)},
		{"Cheaters", fmt.Sprintf("%d of %d evicted by all their honest peers (%d evictions by audit, %d by notices)", r.CheatersEvicted, r.Cheaters, len(r.Evictions)-notices, notices)},
		{"False receipts", fmt.Sprintf("at most %d from one cheater to one sender, and at most %d gross ones", r.MostFalseReceipts, r.MostGrossReceipts)},
		{"Honest nodes", fmt.Sprintf("%d evicted, after %d audits and %d false accusations", r.HonestEvicted, r.HonestAudits, r.Slanders)},
		{"On the path", fmt.Sprintf("%d messages tampered with, %d accepted; %d connections granted to impostors", r.Tampered, r.TamperedAccepted, r.ImpostorLinks)},
		{"Verdict", verdict},
	}
}

// describeFaults counts the faults of one kind, and names the first few.
func (r *Result) describeFaults(kind string) string {
	var all []string
	for _, f := range r.Faults {
		if f.Kind != kind {
			continue
		}
		text := fmt.Sprintf("%s at %.1f s", strings.Join(firstFew(f.Nodes, 3), " "), f.Seconds)
		if kind != cut {
			text += fmt.Sprintf(" for %.1f s", f.Lasted)
		}
		all = append(all, text)
	}
	if len(all) == 0 {
		return "none"
	}
	return fmt.Sprintf("%d: %s", len(all), strings.Join(firstFew(all, 3), ", "))
}

// FirstCauses returns as many of the Causes as suit a terminal.
func (r *Result) FirstCauses() []string { return firstFew(r.Causes, 10) }

// firstFew keeps up to limit items, and counts the rest.
func firstFew(items []string, limit int) []string {
	if len(items) <= limit {
		return items
	}
	return append(items[:limit:limit], fmt.Sprintf("and %d more", len(items)-limit))
}

// PeerHeader names the cells of Peer.Row.
var PeerHeader = []string{"Node", "Role", "Files delivered to it", "False receipts", "Evicted by", "On notices"}

// Row describes the peer for a table.
func (p Peer) Row() []string {
	role := p.Role
	if p.Witness {
		role += ", witness"
	}
	return []string{p.Name, role, fmt.Sprint(p.Delivered), fmt.Sprint(p.FalseReceipts), fmt.Sprintf("%d of %d", p.EvictedBy, p.HonestPeers), fmt.Sprint(p.ByNotices)}
}

// Notable reports whether the peer misbehaved, or was taken to.
func (p Peer) Notable() bool { return p.Role != roleHonest || p.EvictedBy > 0 }

// MeasuresHeader names the cells of Measures.Row.
var MeasuresHeader = []string{"Fidelity", "Images", "Confidentiality %", "Integrity %", "Bit errors %", "PSNR dB"}

// Row gives each figure for a table, with the paper's in brackets.
func (m Measures) Row() []string {
	psnr := "∞"
	if m.PSNR != nil {
		psnr = fmt.Sprintf("%.2f", *m.PSNR)
	}
	return []string{
		m.Fidelity, fmt.Sprint(m.Images),
		fmt.Sprintf("%.1f (%.2f)", m.Confidentiality, m.Paper.Confidentiality),
		fmt.Sprintf("%.1f (%.2f)", m.Integrity, m.Paper.Integrity),
		fmt.Sprintf("%.3f (%.3f)", m.BitErrorRate, m.Paper.BitErrorRate),
		fmt.Sprintf("%s (%.2f)", psnr, *m.Paper.PSNR),
	}
}

// Finding says in a sentence how the run went.
func (r *Result) Finding() string {
	if len(r.Failures) > 0 {
		return "The network failed: " + strings.Join(r.Failures, "; ") + "."
	}
	files := fmt.Sprintf("All %d files for honest peers arrived intact", r.Delivered)
	if r.Cheaters == 0 {
		return files + ", and no node was evicted."
	}
	return fmt.Sprintf("%s, %d of %d cheaters were evicted by all their honest peers, and no honest node was.", files, r.CheatersEvicted, r.Cheaters)
}

func defineTerms(page *report.Page) {
	page.Define("Receipt", "A receiver's signed proof that it rebuilt a file. It is false if the proof is wrong, and gross if its error is also over the threshold.")
	page.Define("Audit", "The sender's check of a receipt.")
	page.Define("Error", "The mean difference between 128 samples of the original and of what the receiver rebuilt.")
	page.Define("Threshold", "The error above which a false receipt is gross. It follows an honest decoder's error.")
	page.Define("Cheater", "A node that signs false receipts. It may discard the file, keep only a preview, add noise, edit a few pixels always or sometimes, "+
		"drag its threshold up first, or replay its first proof.")
	page.Define("Eviction", "One node's refusal to deal with another any more.")
	page.Define("Notice", "A node's signed word that it has evicted another. An accuser signs false ones.")
	page.Define("Witness", "A node whose notices count. Those of more than a third of the witnesses evict.")
	page.Define("Impostor", "A node that takes an honest one's address, without its key.")
	page.Define("Cut", "All connections of one node break at once, with whatever is in flight.")
	page.Define("Partition", "Some nodes cannot reach the others for a while. Nobody is told, and the connections fall silent.")
	page.Define("Restart", "A node is cut off and stopped, and later starts again on its data folder.")
	page.Define("Goodput", "Bytes of delivered files a second, whatever they cost on the wire.")
	page.Define("Confidentiality", "The share of delivered files that showed nowhere but at their receiver.")
	page.Define("Integrity", "The share of delivered files that their receiver holds intact.")
	page.Define("Fidelity", "How exactly a file is sent: exact is the same bytes, and text, bounded and latent are ever lossier.")
	page.Define("Bit errors", report.BitErrorRate)
	page.Define("PSNR", report.PSNR)
}

// marked returns the peer's role for the page, where a cheater is called one.
func (p Peer) marked() report.Cell {
	role := report.Cell{Text: p.Row()[1], Bad: p.Role != roleHonest}
	if role.Bad && p.Role != roleAccuser {
		role.Text = "cheater: " + role.Text
	}
	return role
}

// WriteHTML writes the whole report as one page.
func (r *Result) WriteHTML(w io.Writer) error {
	page := report.New(fmt.Sprintf("edged on a simulated %s of %d nodes", r.Topology, r.Nodes), r.Finding())
	defineTerms(page)
	if len(r.Causes) > 0 {
		page.Heading("Why the run failed")
		for _, cause := range firstFew(r.Causes, 30) {
			page.Text(cause)
		}
	}
	lines := r.Summary()
	summary := page.Table("Summary", "")
	for _, l := range lines[:len(lines)-1] {
		summary.Row(l.Topic, l.Text)
	}
	summary.Row("Verdict", report.Judged(lines[len(lines)-1].Text, len(r.Failures) == 0))
	page.Figures(r.goodputPlot(), r.evictionPlot())

	if len(r.Faults) > 0 {
		page.Heading("Cuts, partitions and restarts")
		table := page.Table("Fault", "Nodes", "At second", "Seconds that it lasted")
		for _, f := range r.Faults {
			table.Row(f.Kind, strings.Join(f.Nodes, ", "), fmt.Sprintf("%.2f", f.Seconds), fmt.Sprintf("%.2f", f.Lasted))
		}
	}

	page.Heading("Errors against thresholds")
	page.Text("The receipts that each node signed, the last 64 for each of its honest peers. Errors are on a scale of 0 to 255. " +
		"A threshold is kept for each sender and fidelity, and never exceeds an honest decoder's error by more than 1. " +
		"The proof shows that a receipt is false. It then costs 3 points if its error is over the threshold, else 1, and 6 evict.")
	peers := slices.Clone(r.Peers)
	slices.SortStableFunc(peers, func(a, b Peer) int { return one(b.Notable()) - one(a.Notable()) })
	for i, row := range addTable(page, PeerHeader, peers).Rows {
		row[1] = peers[i].marked()
	}
	var plots []report.Figure
	for _, p := range peers {
		if len(p.audits) > 0 {
			plots = append(plots, p.auditPlot())
		}
	}
	for row := range slices.Chunk(plots, 3) {
		page.Figures(append(row, make([]report.Figure, 3-len(row))...)...)
	}

	if len(r.Measures) > 0 {
		page.Heading("The paper's measures")
		page.Text("Equations 11 to 15 of TPR-BBGAN, counted from the files in the nodes' inboxes. " +
			"In brackets are the paper's own figures from its Tables 2 to 5, which are for other images. " +
			"A lossy file is intact if it is exactly what the codec makes of the original.")
		addTable(page, MeasuresHeader, r.Measures)
	}
	if len(r.Evictions) > 0 {
		page.Heading("Evictions")
		table := page.Table("Cheater", "Evicted by", "Seconds", "Reason")
		for _, e := range r.Evictions {
			table.Row(e.Peer, e.By, fmt.Sprintf("%.2f", e.Seconds), e.Reason)
		}
	}
	return page.Write(w)
}

func addTable[T interface{ Row() []string }](page *report.Page, header []string, items []T) *report.Table {
	table := page.Table(header...)
	for _, item := range items {
		var cells []any
		for _, cell := range item.Row() {
			cells = append(cells, cell)
		}
		table.Row(cells...)
	}
	return table
}

func addPoint(s *report.Series, x, y float64) { s.X, s.Y = append(s.X, x), append(s.Y, y) }

func (p Peer) auditPlot() report.Figure {
	passed, failed, threshold := report.Series{Name: "true receipt"}, report.Series{Name: "false receipt"}, report.Series{Name: "threshold"}
	for _, a := range p.audits {
		addPoint(&threshold, a.seconds, a.threshold)
		if a.passed {
			addPoint(&passed, a.seconds, a.error)
		} else {
			addPoint(&failed, a.seconds, a.error)
		}
	}
	return report.Dots("Receipts of "+p.Name+" ("+p.marked().Text+")", report.Axes{X: "seconds", Y: "error"}, passed, failed, threshold)
}

func (r *Result) goodputPlot() report.Figure {
	const bins = 40
	width := cmp.Or(r.Seconds, 1) / bins
	s := report.Series{Y: make([]float64, bins)}
	for i := range bins {
		s.X = append(s.X, (float64(i)+0.5)*width)
	}
	for _, a := range r.arrivals {
		s.Y[min(max(int(a.seconds/width), 0), bins-1)] += float64(a.bytes) / 1e3 / width
	}
	return report.Lines("Goodput: files delivered to honest peers", report.Axes{X: "seconds", Y: "kB/s"}, s)
}

func (r *Result) evictionPlot() report.Figure {
	steps := func(name string, firstHand bool) report.Series {
		s, count := report.Series{Name: name}, 0.0
		addPoint(&s, 0, 0)
		for _, e := range r.Evictions {
			if e.FirstHand == firstHand {
				addPoint(&s, e.Seconds, count)
				count++
				addPoint(&s, e.Seconds, count)
			}
		}
		addPoint(&s, r.Seconds, count)
		return s
	}
	return report.Lines("Evictions of cheaters", report.Axes{X: "seconds", Y: "evictions so far"}, steps("by audit", true), steps("by notices", false))
}
