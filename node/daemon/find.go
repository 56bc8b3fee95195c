package daemon

import (
	"cmp"
	"errors"
	"io/fs"
	"iter"
	"strings"

	"github.com/edged/edged/storage/inbox"
	"github.com/edged/edged/storage/preview"
)

// Found is an arrival, or else the preview of a file that has not come.
type Found struct {
	Place   []byte // for a Query's After
	Arrival *inbox.Arrival
	Offer   *preview.Offer
}

// Find yields the arrivals and previews that a query picks, in its order.
func (n *Node) Find(q inbox.Query) iter.Seq2[Found, error] {
	return func(yield func(Found, error) bool) {
		for hit, err := range n.Search(q) {
			var found Found
			if err == nil {
				found, err = n.read(hit)
			}
			if !errors.Is(err, fs.ErrNotExist) && (!yield(found, err) || err != nil) {
				return
			}
		}
	}
}

// Search is Find without reading the records.
func (n *Node) Search(q inbox.Query) iter.Seq2[inbox.Hit, error] {
	if err := n.fillCatalog(); err != nil {
		return func(yield func(inbox.Hit, error) bool) { yield(inbox.Hit{}, err) }
	}
	name, _, _ := strings.Cut(q.Folder, "/")
	if p, err := n.peers.Find(name); err == nil { // its files may have come under an earlier name
		q.Peer = p.ID
	}
	return n.inbox.Search(q)
}

func (n *Node) read(hit inbox.Hit) (Found, error) {
	if hit.Kind == inbox.Arrived {
		a, err := n.inbox.Arrival(hit)
		return Found{Place: hit.Place, Arrival: &a}, err
	}
	o, known, err := n.offers.At(hit.Key)
	if !known {
		err = cmp.Or(err, fs.ErrNotExist)
	}
	return Found{Place: hit.Place, Offer: &o}, err
}

func (n *Node) fillCatalog() error {
	ctx := n.parts.ctx
	return errors.Join(
		n.inbox.Catalog(inbox.Offered, func() error { return n.offers.CatalogOffers(ctx) }),
		n.inbox.Catalog(inbox.Arrived, func() error { return n.inbox.CatalogArrivals(ctx) }),
	)
}
