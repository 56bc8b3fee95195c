package web

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/edged/edged/node/admin"
)

func metricsHandler(service *admin.Service) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { collect(service, out) }),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// collect reads the node's own counts at each scrape, so nothing is counted twice.
func collect(service *admin.Service, out chan<- prometheus.Metric) {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	var labels prometheus.Labels
	emit := func(kind prometheus.ValueType, name string, value int64, help string) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("edged_"+name, help, nil, labels), kind, float64(value))
	}

	queuedFiles, queuedBytes := map[string]int64{}, map[string]int64{}
	for peer, t := range service.Node.Outbox().Totals() {
		queuedFiles[peer.String()], queuedBytes[peer.String()] = t.Files, t.Bytes
	}
	if files, bytes, err := service.Node.Inbox().Totals(); err == nil {
		emit(gauge, "inbox_files", files, "Files in the inbox.")
		emit(gauge, "inbox_bytes", bytes, "Size of the files in the inbox.")
	}
	if a := service.Allowance(); a != nil {
		emit(gauge, "allowance_bytes", a.Bytes, "Bytes that the node may send and receive in a month.")
		emit(gauge, "allowance_used_bytes", a.UsedBytes, "How many of those are used, with packet headers.")
		if a.LastsSeconds > 0 || a.Sends != "all" {
			emit(gauge, "allowance_lasts_seconds", a.LastsSeconds, "How long ordinary files can go on at the last week's rate.")
		}
		if a.Renews != nil {
			emit(gauge, "allowance_renews_timestamp_seconds", a.Renews.Seconds, "When the allowance renews.")
		}
	}
	problems, kinds := service.Node.Health().List(), map[string]int64{}
	emit(gauge, "problems", int64(len(problems)), "Problems that need a person; edgectl status lists them.")
	for _, p := range problems {
		kinds[string(p.Kind())]++
	}
	for kind, n := range kinds {
		labels = prometheus.Labels{"kind": kind}
		emit(gauge, "problem", n, "Problems of one kind.")
	}
	is := map[bool]int64{true: 1}
	for _, g := range service.Node.Monitor().Gateways() {
		labels = prometheus.Labels{"gateway": g.Name, "id": g.ID.Short()}
		emit(gauge, "gateway_quiet", is[g.Quiet], "Whether the gateway has been silent for much longer than is usual for it.")
		if !g.Seen.IsZero() {
			emit(gauge, "gateway_last_seen_timestamp_seconds", g.Seen.Unix(), "When any node last heard from the gateway.")
		}
		if !g.Picture.IsZero() {
			emit(gauge, "gateway_last_picture_timestamp_seconds", g.Picture.Unix(), "When the gateway last had a file to send.")
		}
		if r := g.Report; r != nil && g.ID != service.Node.ID() {
			emit(gauge, "gateway_problems", int64(len(r.Problems)), "Problems that the gateway has reported; edgectl fleet health lists them.")
			emit(gauge, "gateway_queued_files", r.QueuedFiles, "Files that wait at the gateway.")
			emit(gauge, "gateway_free_bytes", r.FreeBytes, "Room on the gateway's disk.")
			if r.Allowance > 0 {
				emit(gauge, "gateway_allowance_bytes", r.Allowance, "The gateway's allowance.")
				emit(gauge, "gateway_allowance_spent_bytes", r.Spent, "How much of its allowance the gateway has spent.")
			}
		}
	}
	for _, p := range service.Peers() {
		labels = prometheus.Labels{"peer": p.Name}
		emit(gauge, "peer_connected", is[p.State == admin.Connected || p.State == admin.Cloned], "Whether a connection to the peer is open.")
		emit(gauge, "peer_evicted", is[p.State == admin.Evicted], "Whether the peer is evicted.")
		emit(gauge, "peer_points", p.Points, "Points for false receipts; six evict.")
		emit(gauge, "queued_files", queuedFiles[p.Id], "Files that wait for the peer.")
		emit(gauge, "queued_bytes", queuedBytes[p.Id], "Size of the files that wait for the peer.")
		emit(counter, "received_bytes_total", p.BytesIn, "Bytes from the peer, directly and through the relay.")
		emit(counter, "sent_bytes_total", p.BytesOut, "Bytes to the peer, directly and through the relay.")
		emit(counter, "received_files_total", p.ReceivedFiles, "Files that the peer has delivered here.")
		emit(counter, "received_file_bytes_total", p.ReceivedBytes, "Size of the received files.")
		emit(counter, "received_wire_bytes_total", p.ReceivedWireBytes, "What the received files cost on the wire.")
		emit(counter, "delivered_files_total", p.DeliveredFiles, "Files whose receipt passed the audit.")
		emit(counter, "delivered_bytes_total", p.DeliveredBytes, "Size of the delivered files.")
		emit(counter, "delivered_wire_bytes_total", p.DeliveredWireBytes, "What the delivered files cost on the wire.")
	}
}
