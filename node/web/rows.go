package web

import (
	"cmp"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/internal/outbox"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// Rows hold sizes as they are shown, so that one is sent again only when it would look different.
func size(bytes int64) string { return humanize.Bytes(uint64(max(bytes, 0))) }

func millis(t *timestamppb.Timestamp) int64 { return t.GetSeconds() * 1000 }

const (
	shownTransfers = 5 // for each peer
	shownArriving  = 12
)

type amount struct {
	Files int64  `json:"files"`
	Size  string `json:"size"`
}

type nodeRow struct {
	Name      string        `json:"name"`
	ID        string        `json:"id"`
	Free      string        `json:"free,omitzero"`
	Last      uint64        `json:"last"` // the number of the latest arrival
	Inbox     *census       `json:"inbox"`
	Queued    amount        `json:"queued"`
	Offered   amount        `json:"offered"`
	Previews  uint64        `json:"previews,omitzero"` // 0 if there are none; else it rises when they change
	Delivered amount        `json:"delivered"`
	Wire      string        `json:"wire"`
	Allowance *allowanceRow `json:"allowance,omitzero"`
}

type allowanceRow struct {
	Used   string `json:"used"`
	Renews int64  `json:"renews,omitzero"`
}

type problem struct {
	Text   string `json:"text"`
	Advice string `json:"advice"`
}

type peerRow struct {
	Name      string `json:"name"`
	State     string `json:"state"`
	Reason    string `json:"reason,omitzero"`
	Seen      int64  `json:"seen,omitzero"` // unless it is connected
	In        string `json:"in"`
	Out       string `json:"out"`
	Delivered int64  `json:"delivered,omitzero"`
	Points    int64  `json:"points,omitzero"`
}

type gatewayRow struct {
	Name      string    `json:"name"`
	State     string    `json:"state"`
	Problems  []problem `json:"problems,omitzero"`
	Connected bool      `json:"connected,omitzero"`
	Seen      int64     `json:"seen,omitzero"` // unless it is connected
	Picture   int64     `json:"picture,omitzero"`
	Version   string    `json:"version,omitzero"`  // what follows is known only if this is
	Reported  int64     `json:"reported,omitzero"` // and is as old as this
	Queued    int64     `json:"queued"`
	Free      string    `json:"free"`
	Allowance string    `json:"allowance,omitzero"`
	Settings  string    `json:"settings,omitzero"`
}

type queueRow struct {
	amount
	Name  string     `json:"name"`
	Front []transfer `json:"front"`
}

type transfer struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Size    string `json:"size"`
	State   string `json:"state"`
	Cause   string `json:"cause,omitzero"`
	Percent int    `json:"percent,omitzero"`
	Urgent  bool   `json:"urgent,omitzero"`
	Added   int64  `json:"added"`
}

type arrivingRow struct {
	Name    string `json:"name"`
	Peer    string `json:"peer"`
	Size    string `json:"size"`
	Picture bool   `json:"picture"`
}

// An observer describes the node for one open page.
type observer struct {
	site     *Site
	inbox    *atomic.Pointer[census]
	arriving map[string]bool // at the last look
}

// rows returns all that the page shows but the gallery. A key is a kind, a slash and an ID.
func (o *observer) rows() (map[string]any, error) {
	n := o.site.service.Node
	rows := map[string]any{}
	self := nodeRow{Name: o.site.machine, ID: n.ID().String(), Last: n.Inbox().Last(), Inbox: o.inbox.Load()}
	if members, _ := n.Fleet().Roster(); members.Active(n.ID()) {
		self.Name = members.Member(n.ID()).Name
	}
	if free, err := durable.Free(n.DB().Dir()); err == nil {
		self.Free = size(free)
	}
	changes := n.Offers().Changes()
	if has, err := n.Offers().Any(identity.ID{}); err != nil {
		return nil, err
	} else if has {
		self.Previews = 1 + changes
	}
	files, bytes := n.Outbox().Offered()
	self.Offered = amount{files, size(bytes)}
	if a := o.site.service.Allowance(); a != nil {
		self.Allowance = &allowanceRow{size(a.UsedBytes) + " of " + size(a.Bytes), millis(a.Renews)}
	}
	for _, p := range n.Health().List() {
		rows["problem/"+p.Key] = problem{p.Text, p.Advice}
	}

	var delivered, wire, queued int64
	connected := map[string]bool{}
	for _, p := range o.site.service.Peers() {
		row := peerRow{p.Name, p.State, p.Reason, millis(p.LastSeen), size(p.BytesIn), size(p.BytesOut), p.DeliveredFiles, p.Points}
		if p.State == admin.Connected || p.State == admin.Cloned {
			row.Seen, connected[p.Id] = 0, true
		}
		rows["peer/"+p.Id] = row
		self.Delivered.Files += p.DeliveredFiles
		delivered, wire = delivered+p.DeliveredBytes, wire+p.DeliveredWireBytes
	}
	for _, g := range admin.Gateways(n) {
		if g.Id != self.ID {
			rows["gateway/"+g.Id] = gateway(g, connected[g.Id])
		}
	}
	for peer, total := range n.Outbox().Totals() {
		front, err := n.Outbox().Front(peer, shownTransfers)
		if err != nil {
			return nil, err
		}
		if shown := transfers(front); len(shown) > 0 {
			rows["queue/"+peer.String()] = queueRow{amount{total.Files, size(total.Bytes)}, front[0].PeerName, shown}
		}
		self.Queued.Files, queued = self.Queued.Files+total.Files, queued+total.Bytes
	}
	self.Delivered.Size, self.Wire, self.Queued.Size = size(delivered), size(wire), size(queued)
	rows["node/"] = self
	o.addArriving(rows)
	return rows, nil
}

func gateway(g *adminv1.GatewayHealth, connected bool) gatewayRow {
	row := gatewayRow{
		Name: g.Name, State: g.State, Connected: connected, Picture: millis(g.LastPicture),
		Version: g.Version, Reported: millis(g.Reported), Queued: g.QueuedFiles, Free: size(g.FreeBytes), Settings: g.Settings,
	}
	if !connected {
		row.Seen = millis(g.LastSeen)
	}
	if g.Allowance > 0 {
		row.Allowance = size(g.AllowanceSpent) + " of " + size(g.Allowance)
	}
	for _, p := range g.Problems {
		row.Problems = append(row.Problems, problem{p.Text, p.Advice})
	}
	return row
}

// transfers picks those that matter most: some that failed, and then what is under way.
func transfers(front []outbox.Status) (list []transfer) {
	order := []outbox.State{outbox.Failed, outbox.Sending, outbox.Waiting, outbox.Queued, outbox.Relayed, outbox.Offered}
	slices.SortStableFunc(front, func(a, b outbox.Status) int {
		return cmp.Or(slices.Index(order, a.State)-slices.Index(order, b.State), cmp.Compare(b.Priority, a.Priority))
	})
	limit := shownTransfers
	for _, s := range front {
		if s.State == outbox.Failed {
			limit++ // they must not hide the others
		}
		if len(list) < limit && s.State != outbox.Offered { // those are counted apart
			list = append(list, transfer{s.ID, s.Name, size(s.Size), s.State.String(), s.Err, int(100 * s.Progress), s.Priority == outbox.Urgent, s.Time.UnixMilli()})
		}
	}
	return list
}

// addArriving leaves out the files that are here within a tick, which would only flicker.
func (o *observer) addArriving(rows map[string]any) {
	n := o.site.service.Node
	arriving, shown := map[string]bool{}, 0
	for _, a := range n.Arriving() {
		if arriving[a.Key] = true; o.arriving[a.Key] && shown < shownArriving {
			p, _ := n.Peers().Get(a.Peer)
			rows["arriving/"+a.Key] = arrivingRow{a.Name, p.Name, size(a.Size), a.Preview != nil}
			shown++
		}
	}
	o.arriving = arriving
}

// peerDetails returns a peer's audits and accusers, which are asked for only when they are shown.
func (s *Site) peerDetails(r *http.Request) (any, error) {
	details, err := s.service.GetPeer(r.Context(), &adminv1.GetPeerRequest{Peer: r.PathValue("id")})
	if err != nil {
		return nil, err
	}
	return admin.Plain(details), nil
}
