package admin

import (
	"github.com/edged/edged/node/health"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func problems(list []health.Problem) (out []*adminv1.Problem) {
	for _, p := range list {
		out = append(out, &adminv1.Problem{Key: p.Key, Text: p.Text, Advice: p.Advice})
	}
	return out
}
