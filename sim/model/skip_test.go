package model

import (
	"slices"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var fileSetAside = newEffect("a consumer's file was set aside")

// skipFile changes nothing in the model: the consumer still needs the file, and must be given it in the end.
func (m *machine) skipFile() {
	if len(m.known) == 0 {
		m.runConsumer()
		return
	}
	c := pick(m.world, m.known...)
	res, err := m.api.SkipConsumer(m.ctx, &adminv1.SkipConsumerRequest{Name: c.name})
	m.tell("%s has the consumer %s skip %q: %v", m.name, c.name, res.GetArrival().GetPath(), err)
	if err != nil {
		return
	}
	list, err := m.api.ListConsumers(m.ctx, &adminv1.ListConsumersRequest{})
	if m.mustRead(err); m.troubled() {
		return
	}
	if !slices.ContainsFunc(list.Consumers, func(listed *adminv1.Consumer) bool {
		return listed.Name == c.name && slices.ContainsFunc(listed.SkippedFiles, func(a *adminv1.Arrival) bool { return a.Seq == res.Arrival.Seq })
	}) {
		m.Fatalf("the consumer %s does not list %s as set aside", c.name, res.Arrival.Path)
	}
	m.done.saw(fileSetAside)
}
