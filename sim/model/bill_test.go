package model

import (
	"slices"
	"time"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var billAgreed = newEffect("the owner's bill had each file that a member delivered")

// checkOwnersBill requires that kills, and lost or repeated reports, have changed no sum.
// It passes over a member that has lost records, and one that has replaced another.
func (w *world) checkOwnersBill() {
	for _, m := range w.machines {
		if slices.ContainsFunc(w.transfers, func(t *transfer) bool { return t.from == m && (t.senderForgot || t.abandoned) }) {
			continue
		}
		for start := time.Now(); ; time.Sleep(15 * time.Second) {
			var delivered, billed [2]int64 // files, and their bytes
			for _, s := range m.history() {
				if s.Status == admin.Delivered && !s.Skipped {
					delivered = [2]int64{delivered[0] + 1, delivered[1] + s.Bytes}
				}
			}
			stream, err := w.owner.api.ListBill(w.ctx, &adminv1.ListBillRequest{Name: m.rosterName()})
			lines, err := collect(stream, err, func(line *adminv1.ListBillResponse) *adminv1.ListBillResponse { return line })
			w.must(err)
			for _, line := range lines {
				billed = [2]int64{billed[0] + line.GetFiles(), billed[1] + line.GetFileBytes()}
			}
			if billed == delivered {
				break
			}
			if time.Since(start) > 10*time.Minute {
				w.Fatalf("%s has delivered %v files and bytes, and its bill has %v: %v", m.name, delivered, billed, lines)
			}
		}
		w.done.saw(billAgreed)
	}
}
