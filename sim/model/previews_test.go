package model

import (
	"fmt"
	"os"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var originalFetched = newEffect("originals arrived that were fetched", previews)

func (m *machine) fetchSome() {
	for _, p := range m.previews() {
		if m.chance(0.5) {
			m.fetch(p)
		}
	}
}

// original returns the transfer that a preview stands for.
func (m *machine) original(p *adminv1.Preview) *transfer {
	if f := m.fileNamed(p.Name); f != nil && f.preview && f.transferTo(m) != nil {
		return f.transferTo(m)
	}
	m.Fatalf("%s has a preview that nobody sent there: %v", m.name, p)
	return nil
}

func (m *machine) fetch(p *adminv1.Preview) {
	t := m.original(p)
	for _, each := range t.transfers {
		each.fetched = each.fetched || each == t || t.isGroup() // the request may move on with the file
	}
	m.tell("%s fetches %v: %v", m.name, t, errorOf(m.api.FetchOriginals(m.ctx, &adminv1.FetchOriginalsRequest{Names: []string{p.Peer + "/" + p.Name}})))
}

// fetchAll asks for each original, and describes one that has neither come nor been given up, if there is any.
func (m *machine) fetchAll() (unfinished string) {
	for _, p := range m.previews() {
		if m.original(p).abandoned {
			continue // its sender has left the fleet
		}
		if p.State == "offered" {
			m.fetch(p)
		}
		if p.State != "gone" {
			unfinished = fmt.Sprint("it waits for ", p)
		}
	}
	return unfinished
}

// checkPreviews requires that each preview that is listed is there.
func (m *machine) checkPreviews() {
	for _, p := range m.previews() {
		if _, err := os.Stat(p.Path); p.Path != "" && err != nil {
			m.Errorf("%s lists a preview that is not there: %v", m.name, p)
		}
	}
}
