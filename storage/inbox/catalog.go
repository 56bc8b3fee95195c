package inbox

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/taken"
	"github.com/edged/edged/storage/db"
)

// The catalog orders arrivals and previews for the people who look through them. A key is a shelf, an
// Order, the place in it, and the card's Key. Its value has all that a Query asks about.
var (
	catalog   = db.Derived("inbox.catalog")
	peerNames = db.Derived("inbox.peer names") // a peer's ID and each name that its cards have had
	originals = db.Derived("inbox.originals")  // Arrival.Offer → Seq

	// cataloged has a key for each Kind of which the catalog has all.
	cataloged = db.Derived("inbox.cataloged")
)

// A Change is how much a picture differs from its source's earlier ones, from 0
// to 1, and where. The region is in shares of the upright picture, from its top left.
type Change struct {
	Score  float64 `json:"score"`
	X      float64 `json:"x,omitzero"`
	Y      float64 `json:"y,omitzero"`
	Width  float64 `json:"width,omitzero"`
	Height float64 `json:"height,omitzero"`
}

// A Kind says whether a file has come, or only its preview.
type Kind uint8

// The kinds. Their numbers are stored.
const (
	Arrived Kind = iota + 1
	Offered
)

// An Order is a way to sort the catalog. Files that tie are in the order of their names.
type Order uint8

// The orders. Their numbers are stored.
const (
	ByTaken  Order = iota // as it is shown, whatever its zone
	ByChange              // only pictures that have a score
)

// A Card is what the catalog knows of an arrival or a preview.
type Card struct {
	Kind     Kind
	Key      []byte // of its record
	Peer     identity.ID
	PeerName string
	Name     string
	Taken    taken.Time
	Change   *Change
}

// Place returns where the card stands in an order, or nil if it is not in it.
func (c Card) Place(o Order) []byte {
	place := []byte{byte(o)}
	if o == ByChange {
		if c.Change == nil {
			return nil
		}
		place = append(place, scoreKey(c.Change.Score)...)
	}
	return slices.Concat(place, shownKey(c.Taken.Shown()), []byte(c.Name), []byte{0, byte(c.Kind)}, c.Key)
}

// shelf starts the keys of the cards with a peer's name. Each card is also on the shelf of all, whose name is empty.
func shelf(peerName string) []byte { return append([]byte(peerName), 0) }

func (c Card) keys() (keys [][]byte) {
	for _, place := range [][]byte{c.Place(ByTaken), c.Place(ByChange)} {
		if place != nil {
			keys = append(keys, slices.Concat(shelf(""), place), slices.Concat(shelf(c.PeerName), place))
		}
	}
	return keys
}

func shownKey(seconds int64) []byte { return seqKey(uint64(max(seconds, 0))) }

// scoreKey sorts as scores do, since none is negative.
func scoreKey(score float64) []byte { return seqKey(math.Float64bits(max(score, 0))) }

// Put adds the card to the catalog.
func (c Card) Put(tx *db.Tx) {
	score := -1.0
	if c.Change != nil {
		score = c.Change.Score
	}
	value := slices.Concat(seqKey(math.Float64bits(score)), c.Peer[:8], []byte(c.Taken.String()+" "+c.PeerName))
	for _, key := range c.keys() {
		tx.Put(catalog, key, value)
	}
	tx.Put(peerNames, append(c.Peer[:], c.PeerName...), nil)
}

// Delete takes the card out of the catalog.
func (c Card) Delete(tx *db.Tx) {
	for _, key := range c.keys() {
		tx.Delete(catalog, key)
	}
}

// Card returns the arrival's card.
func (a Arrival) Card() Card {
	name := strings.TrimPrefix(a.Path, a.PeerName+"/")
	return Card{Arrived, seqKey(a.Seq), a.Peer, a.PeerName, name, a.Taken, a.Change}
}

// A Query picks cards. Its zero value is all of them, the earliest first.
type Query struct {
	Folder string      // a peer's name, and perhaps folders below it
	Peer   identity.ID // if not zero, this peer counts as having that name too
	Only   Kind

	From, Until          taken.Time // Until itself is left out
	MinChange, MaxChange float64    // so is MaxChange; 0 is no limit

	Order    Order
	Backward bool
	After    []byte // a Hit's Place, beyond which to go on
}

// Matches reports whether the query picks a card, wherever that stands in its order.
func (q Query) Matches(c Card) bool {
	return (q.Only == 0 || q.Only == c.Kind) && q.hasFolder(c.Peer[:8], c.PeerName, c.Name) && q.hasChange(c.Change) && q.hasTime(c.Taken)
}

func (q Query) hasFolder(id []byte, peer, name string) bool {
	wanted, below, _ := strings.Cut(q.Folder, "/")
	return q.Folder == "" || (peer == wanted || !q.Peer.IsZero() && bytes.Equal(id, q.Peer[:8])) && strings.HasPrefix(name, folderPrefix(below))
}

func (q Query) hasChange(c *Change) bool {
	if c == nil {
		return q.MinChange == 0 && q.MaxChange == 0
	}
	return c.Score >= q.MinChange && (q.MaxChange == 0 || c.Score < q.MaxChange)
}

func (q Query) isTimeless() bool { return q.From.IsZero() && q.Until.IsZero() }

func (q Query) hasTime(t taken.Time) bool {
	return q.isTimeless() || !t.IsZero() && !t.Before(q.From) && (q.Until.IsZero() || t.Before(q.Until))
}

// keys returns the part of the catalog that can hold what the query picks.
func (q Query) keys() db.Keys {
	order := []byte{byte(q.Order)}
	keys := db.WithPrefix(order)
	if q.Order == ByChange {
		keys.Start = slices.Concat(order, scoreKey(q.MinChange))
		if q.MaxChange > 0 {
			keys.End = slices.Concat(order, scoreKey(q.MaxChange))
		}
	} else {
		slack := int64(0)
		if q.From.HasZone() || q.Until.HasZone() {
			slack = 2 * 24 * 60 * 60 // no two zones differ by more
		}
		keys.Start = slices.Concat(order, shownKey(q.From.Shown()-slack))
		if !q.Until.IsZero() {
			keys.End = slices.Concat(order, shownKey(q.Until.Shown()+slack))
		}
	}
	keys.Backward = q.Backward
	switch {
	case len(q.After) == 0:
	case q.Backward && bytes.Compare(q.After, keys.End) < 0:
		keys.End = q.After
	case !q.Backward && bytes.Compare(q.After, keys.Start) >= 0:
		keys.Start = slices.Concat(q.After, []byte{0})
	}
	return keys
}

// A Hit is a card that a query has picked.
type Hit struct {
	Place []byte // in the query's order
	Kind  Kind
	Key   []byte
}

// shelfOf returns the shelf of a query's peer, or that of all if its files have come under another name too.
func (in *Inbox) shelfOf(q Query) []byte {
	name, _, _ := strings.Cut(q.Folder, "/")
	if q.Peer.IsZero() {
		return shelf(name)
	}
	for r, err := range in.db.Records(peerNames, db.WithPrefix(q.Peer[:])) {
		if err != nil || string(r.Key[len(q.Peer):]) != name {
			return shelf("")
		}
	}
	return shelf(name)
}

// Search yields the cards that a query picks. It reads no record, and keeps nothing in memory.
func (in *Inbox) Search(q Query) iter.Seq2[Hit, error] {
	return func(yield func(Hit, error) bool) {
		prefix, keys := in.shelfOf(q), q.keys()
		keys.Start, keys.End = slices.Concat(prefix, keys.Start), slices.Concat(prefix, keys.End)
		for r, err := range in.db.Records(catalog, keys) {
			if err != nil {
				yield(Hit{}, err)
				return
			}
			place := r.Key[len(prefix):]
			name, record, _ := bytes.Cut(place[1+8*(1+int(q.Order)):], []byte{0})
			clock, peer, _ := bytes.Cut(r.Value[16:], []byte(" "))
			var change *Change
			if score := math.Float64frombits(binary.BigEndian.Uint64(r.Value)); score >= 0 {
				change = &Change{Score: score}
			}
			hit := Hit{place, Kind(record[0]), record[1:]}
			if q.Only != 0 && q.Only != hit.Kind || !q.hasFolder(r.Value[8:16], string(peer), string(name)) || !q.hasChange(change) {
				continue
			}
			var t taken.Time
			if !q.isTimeless() {
				t, _ = taken.Parse(string(clock)) // else it has none
			}
			if q.hasTime(t) && !yield(hit, nil) {
				return
			}
		}
	}
}

// Arrival returns the arrival of a hit, or fs.ErrNotExist if its file is not there.
func (in *Inbox) Arrival(h Hit) (Arrival, error) { return in.Get(binary.BigEndian.Uint64(h.Key)) }

// OriginalOf returns the arrival that has replaced a preview, or fs.ErrNotExist.
func (in *Inbox) OriginalOf(offer []byte) (Arrival, error) {
	var seq uint64
	if err := in.db.View(func(tx *db.Tx) error { seq = tx.Number(originals, offer); return nil }); err != nil {
		return Arrival{}, err
	}
	if seq == 0 {
		return Arrival{}, fs.ErrNotExist
	}
	return in.Get(seq)
}

// Catalog has fill put all cards of a kind into the catalog, unless they are there. They
// are not after an upgrade from 0.2, a restore or a repair.
func (in *Inbox) Catalog(kind Kind, fill func() error) error {
	in.cataloging.Lock()
	defer in.cataloging.Unlock()
	key, complete := []byte{byte(kind)}, false
	if err := in.db.View(func(tx *db.Tx) error { complete = tx.Get(cataloged, key) != nil; return nil }); err != nil || complete {
		return err
	}
	if err := fill(); err != nil {
		return err
	}
	return in.db.Update(func(tx *db.Tx) error { tx.Put(cataloged, key, nil); return nil })
}

// CatalogArrivals is the fill of arrivals. It reads the files of those that lack their Taken.
func (in *Inbox) CatalogArrivals(ctx context.Context) error {
	return inChunks(in.indexed(0, math.MaxUint64), func(chunk []Arrival) error {
		for i, a := range chunk {
			if a.Taken.IsZero() {
				chunk[i].Taken = in.readTaken(a.Path, a.ModTime)
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		return in.db.Update(func(tx *db.Tx) error {
			for _, read := range chunk {
				var a Arrival // as it is by now
				if json.Unmarshal(tx.Get(arrivals, seqKey(read.Seq)), &a) != nil {
					continue
				}
				a.Card().Delete(tx)
				a.Taken = read.Taken
				a.Card().Put(tx)
				if err := putJSON(tx, arrivals, seqKey(a.Seq), a); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func (in *Inbox) readTaken(path string, modified time.Time) taken.Time {
	if file, err := os.OpenInRoot(in.dir, path); err == nil {
		defer file.Close()
		if info, err := file.Stat(); err == nil {
			return taken.Of(io.NewSectionReader(file, 0, info.Size()), modified)
		}
	}
	return taken.OfFile(modified.Local())
}
