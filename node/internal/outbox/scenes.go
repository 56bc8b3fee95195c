package outbox

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"image"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/edged/edged/crypto/identity"
	scoring "github.com/edged/edged/internal/change"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
)

// A scene is stored in the commit that queues its picture, so it outlasts a power
// cut at no sync of its own. It is safe to lose: the next few pictures then count as changed.
var (
	sceneBucket = db.Plain("scenes")      // a source's key → its scene, wrapped by the store key
	sceneRing   = db.Plain("scene order") // the sources' keys, as they were first stored

	// A picture that is added again, as for another peer, keeps its score. It would match itself.
	scoreBucket = db.Plain("scores") // a name and a content's key → their Change
	scoreRing   = db.Plain("score order")
)

// So many sources and pictures are remembered. A scene takes 60 kB.
const maxScenes, maxScores = 64, 4096

// scenes are those that this run has used.
type scenes struct {
	mu    sync.Mutex
	byKey map[string]*scoring.Scene
}

// Cameras begin a folder for each day, or for each thousand pictures.
var (
	dated   = regexp.MustCompile(`^((19|20)\d\d([-_.T ]?\d\d){0,5}|\d\d[-_.]\d\d[-_.]\d{2,4})$`)
	counted = regexp.MustCompile(`^[1-9]\d\d[A-Za-z_]\w{4}$`) // as 101MEDIA
)

// sourceOf returns the folder whose pictures a file is compared with: its own, less those of a date or a count.
func sourceOf(name string) string {
	inDate := false
	return path.Join(slices.DeleteFunc(strings.Split(path.Dir(name), "/"), func(folder string) bool {
		inDate = dated.MatchString(folder) || inDate && strings.Trim(folder, "0123456789") == ""
		return inDate || counted.MatchString(folder)
	})...)
}

func sceneLabel(key []byte) string { return "scene v1 " + string(key) }

// score notes in the record how much the picture has changed. It returns what stores the scene.
// Pictures come here in the order of the queue.
func (a *addition) score(ctx context.Context) (store func(*db.Tx)) {
	if !a.Preview {
		return func(*db.Tx) {}
	}
	picture := a.index.nameKey(identity.ID{}, a.record.Name, a.record.SHA256)
	if a.opt.DB.View(func(tx *db.Tx) error { return json.Unmarshal(tx.Get(scoreBucket, picture), &a.record.Change) }) == nil {
		return func(*db.Tx) {}
	}
	_, small, err := a.opt.Exchange.Draw(ctx, a.draft.Original(), [sha256.Size]byte(a.record.SHA256), a.PreviewSize)
	if err != nil { // its preview will say why
		return func(*db.Tx) {}
	}
	sum := a.index.key.MAC("scene v1", []byte(a.Source), []byte(sourceOf(a.Name)))
	key := sum[:12]
	result, scene := a.observe(key, small)
	// Rounded down, a score stays on its side of the threshold.
	cut := func(share float64) float64 { return math.Floor(share*1000) / 1000 }
	r := result.Region
	a.record.Change = &inbox.Change{Score: cut(result.Score), X: cut(r.X), Y: cut(r.Y), Width: cut(r.Width), Height: cut(r.Height)}
	return func(tx *db.Tx) {
		if a.record.Borrowed { // a full card has better uses for its room
			return
		}
		if tx.Get(sceneBucket, key) == nil {
			tx.Append(sceneRing, key, maxScenes, func(_ uint64, oldest []byte) { tx.Delete(sceneBucket, oldest) })
		}
		tx.Put(sceneBucket, key, a.index.key.Wrap(sceneLabel(key), scene))
		tx.Append(scoreRing, picture, maxScores, func(_ uint64, oldest []byte) { tx.Delete(scoreBucket, oldest) })
		tx.Put(scoreBucket, picture, mustJSON(a.record.Change))
	}
}

// observe returns a picture's score, and its source's scene as it is afterwards.
func (o *Outbox) observe(key []byte, small *image.RGBA) (scoring.Result, []byte) {
	s := &o.scenes
	s.mu.Lock()
	defer s.mu.Unlock()
	scene := s.byKey[string(key)]
	if scene == nil {
		scene = new(scoring.Scene)
		_ = o.opt.DB.View(func(tx *db.Tx) error { // after an error, the scene is new
			plain, _ := o.index.key.Unwrap(sceneLabel(key), tx.Get(sceneBucket, key))
			return scene.UnmarshalBinary(plain)
		})
		if s.byKey == nil || len(s.byKey) == maxScenes {
			s.byKey = map[string]*scoring.Scene{}
		}
		s.byKey[string(key)] = scene
	}
	result := scene.Observe(small)
	encoded, _ := scene.MarshalBinary() // it cannot fail
	return result, encoded
}

// isUnchanged reports false for a file without a score, of which nothing is known.
func isUnchanged(c *inbox.Change) bool {
	return c != nil && !(scoring.Result{Score: c.Score}).Changed()
}
