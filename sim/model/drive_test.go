package model

import (
	"slices"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var (
	fileImported    = newEffect("files arrived on a drive")
	receiptImported = newEffect("receipts came back on a drive")
)

// A drive holds what "export" and "import" have written. It is never cleared, so it may be read long after.
type drive struct {
	from, to       *machine
	fromID, toID   string
	files, answers []item
}

// An item is the messages of one file, or of the answer to it.
type item [][]byte

// writeDrive exports a backlog. The drive then makes all of its round trip, or a part.
func (m *machine) writeDrive() {
	to := m.others(m)[0]
	if to.removed {
		return
	}
	to.boot()
	defer m.isolate()()
	m.submit(m.newFile(byName(to)))
	d := m.export(to, func(s *adminv1.Transfer) bool { return s.Bytes < 100_000 || m.chance(0.3) })
	if m.chance(0.8) {
		if d.readFiles(); m.chance(0.7) {
			d.readAnswers()
		}
	}
}

func (m *machine) export(to *machine, fits func(*adminv1.Transfer) bool) *drive {
	m.carryKey(to)
	to.carryKey(m)
	d := &drive{from: m, to: to, fromID: m.id, toID: to.id}
	for _, s := range m.queue() {
		if s.Peer != m.nameOf(to) || s.Status == admin.Failed || !fits(s) {
			continue
		}
		if f := m.fileNamed(s.Name); f != nil && f.preview && f.from == m {
			for _, t := range f.transfers {
				t.fetched, t.exported = true, true
			}
		}
		stream, err := m.api.Export(m.ctx, &adminv1.ExportRequest{Id: s.Id})
		messages, err := collect(stream, err, (*adminv1.ExportResponse).GetMessage)
		if m.tell("%s exports %s for %s: %v", m.name, s.Name, to.name, err); err == nil && !m.dead.Load() {
			d.files = append(d.files, messages)
		}
	}
	m.drives = append(m.drives, d)
	return d
}

// carryOriginals takes a drive there and back for each offer that waits for a drive's receipt.
func (m *machine) carryOriginals(queue []*adminv1.Transfer) {
	for _, t := range m.transfers {
		isOffered := func(s *adminv1.Transfer) bool { return t.is(s) && s.Status == admin.Offered }
		if t.from == m && slices.ContainsFunc(queue, isOffered) && t.exported {
			d := m.export(t.to, isOffered)
			d.readFiles()
			d.readAnswers()
		}
	}
}

func (m *machine) readOldDrive() {
	if len(m.drives) == 0 {
		return
	}
	if d := pick(m.world, m.drives...); d.from.id == d.fromID && d.to.id == d.toID {
		pick(m.world, d.readFiles, d.readAnswers)()
	}
}

func (m *machine) carryKey(to *machine) {
	if res, err := m.api.GetKeyMessage(m.ctx, &adminv1.GetKeyMessageRequest{Peer: to.id}); err == nil && !m.dead.Load() {
		to.importItem(m, item{res.Message})
	}
}

func (d *drive) readFiles() {
	d.to.boot()
	for _, file := range d.files {
		if res := d.to.importItem(d.from, file); res != nil {
			if d.answers = append(d.answers, res.Answers); res.Error == "" && !res.Repeated {
				d.to.done.saw(fileImported)
			}
		}
	}
}

func (d *drive) readAnswers() {
	d.from.boot()
	for _, answer := range d.answers {
		if d.from.importItem(d.to, answer).GetTransfer().GetStatus() == admin.Delivered {
			d.from.done.saw(receiptImported)
		}
	}
}

// importItem returns nil if the node refuses the item, or dies.
func (m *machine) importItem(from *machine, messages item) *adminv1.ImportResponse {
	stream, err := m.api.Import(m.ctx)
	m.must(err)
	// When Send fails, CloseAndRecv tells why.
	_ = stream.Send(&adminv1.ImportRequest{Peer: from.id})
	for _, message := range messages {
		_ = stream.Send(&adminv1.ImportRequest{Message: message})
	}
	res, err := stream.CloseAndRecv()
	m.tell("%s imports from %s: %q repeated=%t %s %s %s: %v", m.name, from.name,
		res.GetName(), res.GetRepeated(), res.GetError(), res.GetTransfer().GetName(), res.GetTransfer().GetStatus(), err)
	if m.dead.Load() {
		return nil
	}
	return res
}
