package outbox

import (
	"context"
	"crypto/sha256"
	"image"
	"math"
	"path"
	"slices"
	"strings"
	"sync"

	scoring "github.com/edged/edged/internal/change"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
)

// A scene is stored in the commit that queues its picture, so it outlasts a power
// cut at no sync of its own. It is safe to lose: the next few pictures then count as changed.
var (
	sceneBucket = db.Plain("scenes")      // a source's key → its scene, wrapped by the store key
	sceneRing   = db.Plain("scene order") // the sources' keys, as they were first stored
)

// maxScenes is how many sources are remembered. A scene takes 60 kB.
const maxScenes = 64

// scenes are those that this run has used.
type scenes struct {
	mu    sync.Mutex
	byKey map[string]*scoring.Scene
}

// sourceOf returns the folder whose pictures a file is compared with. Cameras begin a folder for each
// day or each thousand pictures, such as 2026-05-01 or 101MEDIA, and those count as the one above.
func sourceOf(name string) string {
	folders := strings.Split(path.Dir(name), "/")
	isNumbered := func(folder string) bool { return folder != "" && '0' <= folder[0] && folder[0] <= '9' }
	return path.Join(folders[0], path.Join(slices.DeleteFunc(folders[1:], isNumbered)...))
}

func sceneLabel(key []byte) string { return "scene v1 " + string(key) }

// score notes in the record how much the picture has changed. It returns what stores the scene.
// Pictures come here once each, in the order of the queue.
func (a *addition) score(ctx context.Context) (store func(*db.Tx)) {
	if !a.Preview {
		return func(*db.Tx) {}
	}
	_, small, err := a.opt.Exchange.Draw(ctx, a.draft.Original(), [sha256.Size]byte(a.record.SHA256), a.PreviewSize)
	if err != nil { // its preview will say why
		return func(*db.Tx) {}
	}
	sum := a.index.key.MAC("scene v1", []byte(sourceOf(a.Name)))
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
