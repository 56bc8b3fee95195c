package model

import (
	"path"
	"slices"
	"sync"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// send queues a few files at once, which may then share a spool file.
func (m *machine) send() {
	var files []*file
	for to, options, n := m.chooseTarget(), m.chooseOptions(), pick(m.world, 1, 1, 2, 4); n > 0; n-- {
		f := m.newFile(to)
		f.options = options
		m.perhapsReuseName(f)
		files = append(files, f)
	}
	var all sync.WaitGroup
	for _, f := range files {
		all.Go(func() { m.submit(f) })
	}
	all.Wait()
}

// perhapsReuseName gives some files a name that others have had. The model knows lossy copies and previews by their names.
func (w *world) perhapsReuseName(f *file) {
	if w.chance(0.2) && f.fidelity == "" && !f.preview {
		f.name = "latest" + path.Ext(f.name)
	}
}

// sendAgain repeats a command, as a script does that is not sure it ran.
func (m *machine) sendAgain() {
	var sent []*file
	for _, f := range m.files {
		if f.from == m && f.isRepeatable() {
			sent = append(sent, f)
		}
	}
	if len(sent) > 0 {
		m.submitAgain(pick(m.world, sent[len(sent)/2:]...))
	}
}

// sendLostFileAgain has a sender repeat a command after its receiver was put back, before the two have talked.
func (m *machine) sendLostFileAgain() {
	for _, t := range slices.Backward(m.transfers) {
		if t.to == m && t.destroyed && t.isRepeatable() && !t.from.removed {
			t.from.boot()
			t.from.submitAgain(t.file)
			return
		}
	}
}

func (f *file) isRepeatable() bool {
	return f.folder == nil && f.batch == nil && !f.snapshot && !f.transfers[0].abandoned
}

func (m *machine) submitAgain(f *file) (accepted bool) {
	for _, t := range f.transfers {
		t.repeated = true
	}
	return m.submit(f)
}

// submit hands a file to the node, and reports whether it was accepted for all its receivers.
func (m *machine) submit(f *file) (accepted bool) {
	return m.submitTo(f, f.namesBy(m.nameOf), false)
}

func (m *machine) submitTo(f *file, to []string, again bool) (accepted bool) {
	header := &adminv1.SubmitHeader{
		Name: "sent/" + f.name, To: to, Again: again, Bytes: new(int64(len(f.data))),
		Fidelity: f.fidelity, Priority: f.priority, Preview: f.preview, Originals: f.originals(),
		PreviewSize: f.previewSize, Tags: f.tags(), Modified: timestamppb.New(f.modified),
	}
	if f.batch != nil {
		header.Name, header.Batch = f.batch.nameAndRole(f)
	}
	var res *adminv1.SubmitResponse
	stream, err := m.api.Submit(m.ctx)
	if err == nil {
		// When Send fails, CloseAndRecv tells why.
		_ = stream.Send(&adminv1.SubmitRequest{Part: &adminv1.SubmitRequest_Header{Header: header}})
		_ = stream.Send(&adminv1.SubmitRequest{Part: &adminv1.SubmitRequest_Chunk{Chunk: f.data}})
		res, err = stream.CloseAndRecv()
	}
	m.tell("%s sends %v to %v %+v: %v", m.name, f.transfers, to, f.options, err)
	// The word of a node that has just died reaches nobody.
	accepted = err == nil && !m.dead.Load()
	for _, s := range res.GetTransfers() {
		i := slices.IndexFunc(f.transfers, func(t *transfer) bool { return t.is(s) })
		if i < 0 {
			m.Errorf("%v has been queued as %v", f.transfers, s)
		} else if s.Status == admin.Failed || m.dead.Load() {
			accepted = false
		} else {
			f.transfers[i].accept(s)
		}
		if s.Status != admin.Queued {
			m.tell("%s for %s is %s %s", s.Name, s.Peer, s.Status, s.Error)
		}
	}
	return accepted
}
