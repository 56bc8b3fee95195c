package watch

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/edged/edged/storage/db"
)

// historyBucket holds each camera's history, under its prefix. A gateway that sleeps takes one picture in a run.
var historyBucket = db.Plain("watch.cameras v1")

// A cameraHistory is how a camera has answered of late.
type cameraHistory struct {
	Login    []byte `json:"login"` // a MAC of the URL that it is about
	Refusals int    `json:"refusals,omitzero"`
	// Rest is how long the login must yet wait.
	Rest time.Duration `json:"rest,omitzero"`

	Frame uint32 `json:"frame"`
	Same  int64  `json:"same"` // pictures in a row with that frame
}

// Many cameras lock an account after a few wrong passwords. These are the waits after the first refusals,
// in multiples of Options.Settle: 1 min, 10 min and 1 h by default. A camera that is starting may refuse once.
var loginPauses = []int{12, longQuiet, abandoned}

// resting adds to a refused login what the watch does about it.
func resting(refusal error) error {
	return fmt.Errorf("%w; it is asked less and less often, so that it does not lock the account", refusal)
}

// A camera counts as frozen after so many equal pictures, over at least so long.
const frozenPictures, frozenTime = 10, time.Minute

var errFrozen = errors.New("the camera keeps giving the very same picture; restart it")

// recall reads the camera's history. A board may not know how long it was off, so a start counts as ten minutes.
func (f *folder) recall() {
	address, _ := f.opt.DB.StoreKey().Unwrap(urlLabel, f.Camera.URL) // takePicture reports it
	login := f.opt.DB.StoreKey().MAC(urlLabel, address)
	err := f.opt.DB.View(func(tx *db.Tx) error { return json.Unmarshal(tx.Get(historyBucket, f.prefix[:]), &f.history) })
	if err != nil || string(f.history.Login) != string(login[:8]) {
		f.history = cameraHistory{Login: login[:8]}
	}
	f.history.Rest -= longQuiet * f.opt.Settle
	if f.history.Rest > 0 {
		f.loginAt = time.Now().Add(f.history.Rest)
		_ = f.opt.DB.Update(f.storeHistory) // or else the wait is longer
	}
}

func (f *folder) noteRefusal() {
	f.history.Rest = time.Duration(loginPauses[min(f.history.Refusals, len(loginPauses)-1)]) * f.opt.Settle
	f.history.Refusals++
	f.loginAt = time.Now().Add(f.history.Rest)
	_ = f.opt.DB.Update(f.storeHistory) // or else a restart ends the wait
}

func (f *folder) noteFrame(frame uint32) {
	if f.history.Frame != frame {
		f.history.Same = 0
	}
	f.history = cameraHistory{Login: f.history.Login, Frame: frame, Same: f.history.Same + 1}
}

func (f *folder) storeHistory(tx *db.Tx) error {
	value, err := json.Marshal(f.history)
	tx.Put(historyBucket, f.prefix[:], value)
	return err
}

func (f *folder) frozen() bool {
	return f.history.Same >= max(frozenPictures, int64(frozenTime/f.Camera.Every))
}
